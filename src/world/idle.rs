//! What happens when no thread can run: spinners get a turn, time passes, and
//! at last a thread in `wait_until_blocked` wakes.
//!
//! - Fair: neither a spinner nor a polling loop can starve the others for ever.
//! - Order-free: every choice here depends only on the threads' own state, so
//!   schedules that differ in the order of independent steps idle alike.

use std::time::Duration;

use super::{Hold, ThreadId, World};

/// Turns a spinner gets before time starts to pass.
const SPIN_PATIENCE: u32 = 32;
/// Idle rounds a watcher sits through before it counts pollers as blocked.
const WATCH_PATIENCE: u32 = 100;
/// Deadlines reached one by one before time starts to leap. Without leaps, a
/// brief poll for a distant event would look like a livelock.
const TIMER_PATIENCE: u32 = 1_000;

/// A stretch of time that doubles with each round past `patience`.
fn leap(rounds: u32, patience: u32) -> Duration {
    rounds
        .checked_sub(patience)
        .map_or(Duration::ZERO, |late| Duration::from_millis(1 << late.min(22)))
}

#[derive(Default)]
pub(super) struct Idling {
    watched_rounds: u32,
    timer_rounds: u32,
    timers_went_last: bool,
}

impl World {
    pub(super) fn can_idle(&self) -> bool {
        let mut gates = self.threads.iter().filter_map(|thread| thread.gate.as_ref()).peekable();
        gates.peek().is_some()
            && (self.may_end_blocked()
                || self.next_alarm().is_some()
                || gates.any(|gate| gate.timer.is_some() || gate.hold.is_some()))
    }

    fn may_end_blocked(&self) -> bool {
        self.rules.allow_blocked && self.threads[0].finished
    }

    pub(super) fn idle(&mut self) {
        if self.may_end_blocked() {
            return self.conclude();
        }
        let spinner = self.holding(Hold::Spin);
        let gates = self.threads.iter().filter_map(|thread| thread.gate.as_ref());
        let earliest =
            gates.filter_map(|gate| Some(gate.timer?.deadline)).chain(self.next_alarm()).min();
        if let Some(watcher) = self.holding(Hold::Watch) {
            self.idling.watched_rounds += 1;
            let quiet = spinner.is_none() && earliest.is_none();
            if quiet || self.idling.watched_rounds > WATCH_PATIENCE {
                self.idling.watched_rounds = 0;
                return self.wake(watcher);
            }
        }
        let spins = spinner.map_or(0, |spinner| self.threads[spinner].held_spins);
        match (spinner, earliest) {
            (Some(spinner), None) => {
                // The spinner may be watching the clock, so let it run ever faster.
                self.clock += leap(spins, SPIN_PATIENCE);
                self.let_spin(spinner);
            }
            (Some(spinner), Some(_)) if spins < SPIN_PATIENCE || self.idling.timers_went_last => {
                self.let_spin(spinner);
            }
            (_, Some(earliest)) => self.reach(earliest),
            (None, None) => unreachable!("the world idles only when something can change"),
        }
    }

    fn holding(&self, hold: Hold) -> Option<ThreadId> {
        let is_held = |&id: &ThreadId| {
            self.threads[id].gate.as_ref().is_some_and(|gate| gate.hold == Some(hold))
        };
        let held = (0..self.threads.len()).filter(is_held);
        held.min_by_key(|&id| (self.threads[id].held_spins, self.threads[id].key))
    }

    fn let_spin(&mut self, spinner: ThreadId) {
        self.idling.timers_went_last = false;
        self.threads[spinner].held_spins += 1;
        self.wake(spinner);
    }

    /// Makes due every timer that ends by `time`.
    fn reach(&mut self, time: Duration) {
        self.idling.timers_went_last = true;
        self.idling.timer_rounds += 1;
        self.clock = time.max(self.clock + leap(self.idling.timer_rounds, TIMER_PATIENCE));
        let time = self.clock;
        let gates = self.threads.iter_mut().filter_map(|thread| thread.gate.as_mut());
        for timer in gates.filter_map(|gate| gate.timer.as_mut()) {
            timer.due |= timer.deadline <= time;
        }
    }
}
