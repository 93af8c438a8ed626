//! Samplers that run whatever has the highest priority, and differ in what has one.

use fastrand::Rng;

use super::length::Length;
use crate::engine::exec::{mix, Execution, ThreadId, Transition, WakeReason};
use crate::engine::wire::wire;
use crate::site::Site;

/// Depths are mixed: a schedule with too many change points misses shallow bugs.
const CHANGE_POINTS: [usize; 8] = [0, 1, 1, 1, 2, 2, 3, 4];

/// Drawn as a u64, so that every platform draws alike.
pub(super) fn below(rng: &mut Rng, bound: usize) -> usize {
    rng.u64(..bound as u64) as usize
}

/// The same in every run, as an address is not.
pub(super) fn hash_of(site: Site) -> u64 {
    mix(u64::from(site.line()) << 32 | u64::from(site.column()), site.file().len() as u64)
}

/// What operations must have in common to share a priority, besides their place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// How many steps their threads have taken, which tells a loop's turns apart.
    Position,
    /// Their object, however their threads came to it.
    Access,
}

/// A thread's priorities. Higher runs first.
#[derive(Clone, Copy)]
struct Rank {
    own: i64,
    /// The wait that `optional` was drawn for.
    serial: u32,
    /// Whether this wait may end spuriously, or else by a timeout, and with what priority.
    optional: Option<(bool, i64)>,
}

#[derive(Default)]
pub(super) struct Priorities {
    ranks: Vec<Rank>,
    change_points: Vec<u64>,
    /// By thread, the decisions at which it was the running one, even if no other could run.
    own_decisions: Vec<u64>,
    /// By grain, and then by thread.
    lengths: Vec<Vec<Length>>,
    grain: usize,
    /// By thread, among its own decisions.
    own_change_points: Vec<Vec<u64>>,
    /// Turns a kind of operation into its priority in this schedule.
    salt: Option<u64>,
}

wire!(plain Rank);
wire!(struct Priorities {
    ranks, change_points, own_decisions, lengths, grain, own_change_points, salt
});

impl Priorities {
    /// With no `decisions` expected, there are no change points.
    pub fn reset(&mut self, rng: &mut Rng, decisions: u64, grain: usize) {
        let latest = std::mem::take(&mut self.own_decisions);
        let lengths = self.lengths();
        lengths.resize(lengths.len().max(latest.len()), Length::default());
        lengths.iter_mut().zip(latest).for_each(|(length, own)| length.note(own));
        self.grain = grain;
        self.own_change_points.clear();
        self.ranks.clear();
        self.change_points.clear();
        self.salt = None;
        if decisions == 0 {
            self.lengths().clear();
        } else {
            for _ in 0..CHANGE_POINTS[below(rng, CHANGE_POINTS.len())] {
                self.change_points.push(rng.u64(..decisions));
            }
        }
    }

    /// PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010): a priority for
    /// each thread, and a few points at which the running one drops to the lowest.
    pub fn pick_by_thread(&mut self, rng: &mut Rng, execution: &Execution, decision: u64) -> usize {
        self.add_threads(rng, execution);
        if let Some(running) =
            execution.running().filter(|_| self.change_points.contains(&decision))
        {
            self.ranks[running.index()].own = -(decision as i64) - 1;
        }
        self.highest(rng, execution, |_, own| own)
    }

    fn lengths(&mut self) -> &mut Vec<Length> {
        self.lengths.resize(self.lengths.len().max(self.grain + 1), Vec::new());
        &mut self.lengths[self.grain]
    }

    pub fn count_decision(&mut self, execution: &Execution) {
        if let Some(running) = execution.running() {
            self.own_decisions.resize(execution.thread_count(), 0);
            self.own_decisions[running.index()] += 1;
        }
    }

    pub fn pick_by_own_points(
        &mut self,
        rng: &mut Rng,
        execution: &Execution,
        decision: u64,
    ) -> usize {
        self.add_threads(rng, execution);
        for thread in self.own_change_points.len()..execution.thread_count() {
            let decisions = self.lengths().get(thread).map_or(0, |length| length.guess(rng));
            self.own_change_points.push(own_change_points(rng, decisions));
        }
        if let Some(running) = execution.running().map(|thread| thread.index()) {
            if self.own_change_points[running]
                .contains(self.own_decisions.get(running).unwrap_or(&0))
            {
                self.ranks[running].own = -(decision as i64) - 1;
            }
        }
        self.highest(rng, execution, |_, own| own)
    }

    /// Partial-order sampling (Yuan, Yang and Gu, CAV 2018): a priority for each
    /// pending operation, drawn again when a conflicting one runs.
    pub fn pick_by_operation(&mut self, rng: &mut Rng, execution: &Execution) -> usize {
        self.pick_unless_held(rng, execution, |_| false)
    }

    /// The same, but a thread that is held runs only when no other can.
    pub fn pick_unless_held(
        &mut self,
        rng: &mut Rng,
        execution: &Execution,
        is_held: impl Fn(ThreadId) -> bool,
    ) -> usize {
        self.add_threads(rng, execution);
        let picked =
            self.highest(
                rng,
                execution,
                |option, own| if is_held(option.thread) { -own / 2 } else { own },
            );
        let option = execution.options()[picked];
        let Some(footprint) = execution.footprint_of(option) else { return picked };
        for &other in execution.options() {
            let conflicts =
                execution.footprint_of(other).is_some_and(|other| other.conflicts_with(footprint));
            if other.thread == option.thread || conflicts {
                self.ranks[other.thread.index()].own = rng.i64(1..);
            }
        }
        picked
    }

    /// A priority for each kind of operation, whichever thread does it. So it holds up
    /// a hundred threads at one point as readily as it holds up one.
    pub fn pick_by_kind(
        &mut self,
        rng: &mut Rng,
        execution: &Execution,
        likeness: Likeness,
    ) -> usize {
        self.add_threads(rng, execution);
        let salt = *self.salt.get_or_insert_with(|| rng.u64(..));
        let picked = self.highest(rng, execution, |option, own| {
            let shared = Rng::with_seed(mix(salt, kind_of(execution, option, likeness))).u32(..);
            i64::from(shared) << 31 | own >> 32
        });
        self.ranks[execution.options()[picked].thread.index()].own = rng.i64(1..);
        picked
    }

    fn add_threads(&mut self, rng: &mut Rng, execution: &Execution) {
        while self.ranks.len() < execution.thread_count() {
            self.ranks.push(Rank { own: rng.i64(1..), serial: u32::MAX, optional: None });
        }
    }

    /// `ordinary` gives an ordinary option's priority, from its thread's own.
    fn highest(
        &mut self,
        rng: &mut Rng,
        execution: &Execution,
        ordinary: impl Fn(Transition, i64) -> i64,
    ) -> usize {
        let priorities = execution.options().iter().map(|&option| {
            let rank = &mut self.ranks[option.thread.index()];
            if option.reason == WakeReason::Idle {
                i64::MIN + 1
            } else if !execution.is_optional(option)
                || (execution.is_brief(option) && below(rng, 8) > 0)
            {
                ordinary(option, rank.own)
            } else {
                rank.of_optional(rng, execution.serial(option.thread), option.reason)
            }
        });
        priorities.enumerate().max_by_key(|&(_, priority)| priority).map_or(0, |(index, _)| index)
    }
}

impl Rank {
    fn of_optional(&mut self, rng: &mut Rng, serial: u32, reason: WakeReason) -> i64 {
        if self.serial != serial {
            let is_spurious = [Some(false), Some(false), Some(true), None, None][below(rng, 5)];
            self.optional = is_spurious.map(|is_spurious| (is_spurious, rng.i64(1..)));
            self.serial = serial;
        }
        match self.optional {
            Some((is_spurious, priority)) if is_spurious == (reason == WakeReason::Spurious) => {
                priority
            }
            _ => i64::MIN,
        }
    }
}

/// A window in which a thread must be interrupted twice is a few steps long, so points come in pairs too.
fn own_change_points(rng: &mut Rng, decisions: u64) -> Vec<u64> {
    let range = ..decisions.max(1);
    let (first, other, gap) = (rng.u64(range), rng.u64(range), rng.u64(1..=3));
    match below(rng, 6) {
        0 => Vec::new(),
        1 | 2 => vec![first],
        3 | 4 => vec![first, first + gap],
        _ => vec![first, other],
    }
}

fn kind_of(execution: &Execution, option: Transition, likeness: Likeness) -> u64 {
    let site = execution.next_op(option.thread).map_or(0, |op| hash_of(op.site));
    let detail = match likeness {
        Likeness::Position => execution.serial(option.thread) as usize,
        Likeness::Access => {
            let last = execution.footprint_of(option).and_then(|own| own.accesses().last());
            last.map_or(0, |last| last.object.index())
        }
    };
    mix(site, detail as u64)
}
