//! A sampler that holds threads up just after operations in the user's own code.
//!
//! A test on a runtime takes thousands of steps in that, and a few in its own code. Its own bugs lie
//! between those few, where a thread must wait while others get a long way.

use fastrand::Rng;

use super::priorities::hash_of;
use crate::engine::exec::{mix, Execution, ThreadId, Transition};
use crate::engine::wire::wire;
use crate::site::Site;

/// In a schedule, one of so many of the user's lines holds threads up.
const ODDS: [u64; 3] = [4, 6, 8];
/// It is of use where the user's code has at most one of this many steps,
const LEAST_DILUTION: u64 = 8;
/// and a schedule has at least so many. The other samplers do better in a shorter one.
const LEAST_LENGTH: u64 = 200;

#[derive(Default)]
pub(super) struct Holds {
    salt: u64,
    /// With none, this schedule holds no thread.
    odds: Option<u64>,
    /// Of all the schedules so far.
    schedules: u64,
    steps: u64,
    users_steps: u64,
    /// By thread.
    is_held: Vec<bool>,
}

wire!(struct Holds { salt, odds, schedules, steps, users_steps; default is_held });

/// The compiler gives the files of the workspace relative paths.
fn is_users(site: Site) -> bool {
    !site.file().starts_with('/')
}

impl Holds {
    pub fn is_of_use(&self) -> bool {
        self.users_steps > 0
            && self.steps >= (self.users_steps * LEAST_DILUTION).max(self.schedules * LEAST_LENGTH)
    }

    pub fn begin_schedule(&mut self, rng: Option<&mut Rng>) {
        self.is_held.clear();
        self.schedules += 1;
        self.odds = rng.map(|rng| {
            self.salt = rng.u64(..);
            ODDS[rng.u64(..ODDS.len() as u64) as usize]
        });
    }

    pub fn is_held(&self, thread: ThreadId) -> bool {
        self.is_held.get(thread.index()) == Some(&true)
    }

    /// Precedes each step.
    pub fn note(&mut self, execution: &Execution, by: Transition) {
        let site = execution.next_op(by.thread).map(|op| op.site).filter(|&site| is_users(site));
        self.steps += 1;
        self.users_steps += u64::from(site.is_some());
        if let Some(odds) = self.odds {
            self.is_held.resize(execution.thread_count(), false);
            let holds = |site| Rng::with_seed(mix(self.salt, hash_of(site))).u64(..odds) == 0;
            self.is_held[by.thread.index()] = site.is_some_and(holds);
        }
    }
}
