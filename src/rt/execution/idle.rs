//! What happens when no thread can run: spinners get a turn, time passes, and at
//! last a thread in `wait_until_blocked` wakes.
//!
//! - Fair: neither a spinner nor a polling loop can starve the others for ever.
//! - Order-free: every choice here depends only on the threads' own state, so
//!   schedules that differ in the order of independent steps idle alike.
//!
//! Tokens depend on these constants and tie-breaks.

use std::time::Duration;

use super::Execution;
use crate::rt::ids::ThreadId;
use crate::rt::op::{IdleWait, Timer};

/// Turns a spinner gets before time starts to pass.
const SPINS_BEFORE_TIME: u32 = 32;
/// Idle rounds after which a watcher counts pollers as blocked.
const ROUNDS_BEFORE_WATCHER: u32 = 100;
/// Deadlines passed one by one before time starts to leap. Without leaps, a brief
/// poll for a distant event would look like a livelock.
const DEADLINES_BEFORE_LEAPS: u32 = 1_000;

const SHORTEST_LEAP: Duration = Duration::from_millis(1);
/// Only a loop that has long changed nothing takes this long for a slice.
const WAITING_SLICE: Duration = Duration::from_secs(1);
/// Turns in which nothing changes and no timer is pending, after which a test
/// that has no step limit is a livelock.
const MOST_FUTILE_TURNS: u32 = 1 << 20;

/// A stretch of time that doubles with each round past `threshold`.
fn leap(rounds: u32, threshold: u32) -> Duration {
    rounds.checked_sub(threshold).map_or(Duration::ZERO, |late| SHORTEST_LEAP * (1 << late.min(22)))
}

#[derive(Default)]
pub(super) struct Idling {
    rounds: u32,
    watched_rounds: u32,
    timer_rounds: u32,
    timers_went_last: bool,
    /// The number of steps when the schedule last idled.
    latest: Option<u32>,
}

impl Execution {
    pub(in crate::rt) fn can_idle(&self) -> bool {
        let mut waiting = self.threads.waiting().peekable();
        waiting.peek().is_some()
            && (self.may_end_blocked()
                || self.deadlines().next().is_some()
                || waiting.any(|(_, _, pending)| pending.idle_wait.is_some()))
    }

    /// Whether the latter half of the schedule had a moment when nothing could run.
    pub fn was_idle_lately(&self) -> bool {
        self.idling.latest.is_some_and(|steps| steps > self.scheduling.steps / 2)
    }

    /// When the main thread's wait will time out.
    #[cfg(selvedge_runtime)]
    pub fn main_deadline(&self) -> Option<Duration> {
        let timers = &self.threads[ThreadId::MAIN].pending()?.timers;
        timers.iter().filter(|timer| !timer.needs_waking).map(|timer| timer.deadline).min()
    }

    pub fn idlings(&self) -> u32 {
        self.idling.rounds
    }

    fn may_end_blocked(&self) -> bool {
        self.semantics.allow_blocked && self.threads[ThreadId::MAIN].is_finished()
    }

    pub(super) fn idle(&mut self) {
        if self.may_end_blocked() {
            return self.conclude();
        }
        self.idling.rounds += 1;
        let mut timers = self.threads.waiting().flat_map(|(_, _, pending)| &pending.timers);
        self.observations.needs.usual_timing |= timers.any(|timer| timer.needs_waking);
        drop(timers);
        if self.end_slices() {
            return;
        }
        self.idling.latest = Some(self.scheduling.steps);
        let spinner = self.next_in(IdleWait::Spin);
        let deadlines: Vec<_> = self.deadlines().collect();
        if let Some(watcher) = self.next_in(IdleWait::Watch) {
            self.idling.watched_rounds += 1;
            let is_quiet = spinner.is_none() && deadlines.is_empty();
            if is_quiet || self.idling.watched_rounds > ROUNDS_BEFORE_WATCHER {
                self.idling.watched_rounds = 0;
                return self.wake(watcher);
            }
        }
        match spinner.map(|spinner| (spinner, self.threads[spinner].idle_turns())) {
            Some((spinner, turns)) if deadlines.is_empty() => {
                // The spinner may be watching the clock, so let it run ever faster.
                let longest = self.semantics.max_delay.map(|delay| delay.max(SHORTEST_LEAP));
                self.time
                    .skip(leap(turns, SPINS_BEFORE_TIME).min(longest.unwrap_or(Duration::MAX)));
                self.let_spin(spinner);
                if self.semantics.slice > 0 && turns > MOST_FUTILE_TURNS {
                    self.fail_livelock();
                }
            }
            Some((spinner, turns)) if turns < SPINS_BEFORE_TIME || self.idling.timers_went_last => {
                self.let_spin(spinner)
            }
            _ => self.pass_deadlines(&deadlines),
        }
    }

    /// Lets the threads whose slices are over go on, with the spinners, once the
    /// time of the shortest slice has passed. False if there are none.
    fn end_slices(&mut self) -> bool {
        let (mut busy, mut shortest) = (Vec::new(), None::<Duration>);
        for (id, _, pending) in self.threads.waiting().filter(|_| self.semantics.slice > 0) {
            match pending.idle_wait {
                Some(IdleWait::Slice(time)) => shortest = Some(time.min(shortest.unwrap_or(time))),
                Some(IdleWait::Spin) => {}
                _ => continue,
            }
            busy.push(id);
        }
        let Some(time) = shortest else { return false };
        self.observations.slice_cut |=
            busy.len() > 1 || self.scheduling.movers.has_other_than(busy[0]);
        if time >= WAITING_SLICE {
            self.idling.latest = Some(self.scheduling.steps);
        }
        busy.into_iter().for_each(|thread| self.wake(thread));
        if self.time_to_next_deadline().is_some_and(|left| left <= time) {
            self.pass_deadlines(&Vec::from_iter(self.deadlines()));
        } else {
            self.time.skip(time);
        }
        true
    }

    fn deadlines(&self) -> impl Iterator<Item = Duration> + '_ {
        let timers = self.threads.waiting().flat_map(|(_, _, pending)| &pending.timers);
        let timers = timers.filter(|timer| !timer.needs_waking);
        let watched = self.threads.waiting().filter_map(|(_, thread, _)| thread.watched_deadline());
        timers.map(|timer| timer.deadline).chain(watched).chain(self.time.alarm_deadlines())
    }

    pub(in crate::rt) fn time_to_next_deadline(&self) -> Option<Duration> {
        Some(self.deadlines().min()?.saturating_sub(self.time.now()))
    }

    fn next_in(&mut self, wait: IdleWait) -> Option<ThreadId> {
        let waiting =
            self.threads.waiting().filter(|(_, _, pending)| pending.idle_wait == Some(wait));
        // The tie-break tells identical threads apart.
        self.observations.needs.distinct_threads |=
            !self.symmetry.is_empty() && waiting.clone().count() > 1;
        waiting.min_by_key(|(_, thread, _)| (thread.idle_turns(), thread.key())).map(|(id, ..)| id)
    }

    fn let_spin(&mut self, spinner: ThreadId) {
        self.idling.timers_went_last = false;
        self.threads[spinner].count_idle_turn();
        self.wake(spinner);
    }

    fn pass_deadlines(&mut self, deadlines: &[Duration]) {
        self.idling.timers_went_last = true;
        self.idling.timer_rounds += 1;
        // A leap holds up whoever has the earliest deadline.
        let rounds = if self.semantics.max_delay.is_some() { 0 } else { self.idling.timer_rounds };
        let due_by = self.time.pass_earliest(deadlines, leap(rounds, DEADLINES_BEFORE_LEAPS));
        let timers = self.threads.pending_mut().flat_map(|pending| &mut pending.timers);
        timers.filter(|timer| timer.deadline <= due_by).for_each(Timer::pass_deadline);
    }
}
