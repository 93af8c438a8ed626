//! What happens when no thread can run: spinners get a turn, time passes, and at last a thread in
//! `wait_until_blocked` wakes.
//!
//! - Fair: neither a spinner nor a polling loop can starve the others for ever.

use std::time::Duration;

use super::{doubled, BRIEF};
use crate::engine::exec::semantics::Semantics;

/// Turns a spinner gets before time starts to pass.
const SPINS_BEFORE_TIME: u32 = 32;
/// Idle rounds after which a watcher counts pollers as blocked.
const ROUNDS_BEFORE_WATCHER: u32 = 100;
/// Deadlines passed one by one before time starts to leap. Without leaps, a brief
/// poll for a distant event would look like a livelock.
const DEADLINES_BEFORE_LEAPS: u32 = 1_000;
/// Only a loop that has long changed nothing takes this long for a slice.
const WAITING_SLICE: Duration = Duration::from_secs(1);
/// Turns in which nothing changes and no timer is pending, after which a test
/// that has no step limit is a livelock.
const MOST_FUTILE_TURNS: u32 = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::engine::exec) enum IdleAction {
    WakeWatcher,
    /// The spinner gets a turn, after this much time.
    Spin(Duration),
    /// The earliest deadline passes, and at least this much time.
    PassDeadlines(Duration),
    /// The spinner gets a last turn, after this much time, and the schedule is a livelock.
    GiveUp(Duration),
}

#[derive(Default)]
pub(in crate::engine::exec) struct Idling {
    rounds: u32,
    watched_rounds: u32,
    timer_rounds: u32,
    timers_went_last: bool,
    /// The number of steps when the threads were last found to be waiting.
    latest: Option<u32>,
    /// Since the latest round, a thread has loaded a value that another had changed.
    has_handed_over: bool,
}

fn leap(rounds: u32, threshold: u32) -> Duration {
    rounds.checked_sub(threshold).map_or(Duration::ZERO, |late| doubled(BRIEF, late))
}

impl Idling {
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// Whether the threads were waiting at some time in the latter half of so many steps.
    pub fn was_lately(&self, steps: u32) -> bool {
        self.latest.is_some_and(|latest| latest > steps / 2)
    }

    pub fn note_hand_over(&mut self) {
        self.has_handed_over = true;
    }

    /// Whether the spinners are passing work among themselves, and so are not waiting for time to pass.
    /// Each turn of such loops looks like the last, since what they count is in plain memory.
    pub fn are_spinners_at_work(&mut self, watches_time: bool, semantics: &Semantics) -> bool {
        std::mem::take(&mut self.has_handed_over)
            && !watches_time
            && semantics.rules.computing_takes_time()
    }

    /// Counts a round. If time slices end in it, `slice` is the time of the shortest.
    pub fn begin_round(&mut self, steps: u32, slice: Option<Duration>) {
        self.rounds += 1;
        if slice.is_none_or(|time| time >= WAITING_SLICE) {
            self.latest = Some(steps);
        }
    }

    /// For a round in which no slice ends. `spinner` gives the turns that the next spinner has had.
    pub fn decide(
        &mut self,
        spinner: Option<u32>,
        has_watcher: bool,
        has_deadlines: bool,
        semantics: &Semantics,
    ) -> IdleAction {
        if has_watcher {
            self.watched_rounds += 1;
            if (spinner.is_none() && !has_deadlines) || self.watched_rounds > ROUNDS_BEFORE_WATCHER
            {
                self.watched_rounds = 0;
                return IdleAction::WakeWatcher;
            }
        }
        let timers_went_last = std::mem::take(&mut self.timers_went_last);
        match spinner {
            Some(turns) if !has_deadlines => {
                let longest = semantics.max_delay.map_or(Duration::MAX, |delay| delay.max(BRIEF));
                let time = leap(turns, SPINS_BEFORE_TIME).min(longest);
                match semantics.rules.computing_takes_time() && turns > MOST_FUTILE_TURNS {
                    true => IdleAction::GiveUp(time),
                    false => IdleAction::Spin(time),
                }
            }
            Some(turns) if turns < SPINS_BEFORE_TIME || timers_went_last => {
                IdleAction::Spin(Duration::ZERO)
            }
            _ => IdleAction::PassDeadlines(self.pass_deadlines(semantics)),
        }
    }

    /// Counts a round in which deadlines pass. Returns the least time that passes with them.
    pub fn pass_deadlines(&mut self, semantics: &Semantics) -> Duration {
        self.timers_went_last = true;
        self.timer_rounds += 1;
        // A leap holds up whoever has the earliest deadline.
        let rounds = if semantics.max_delay.is_some() { 0 } else { self.timer_rounds };
        leap(rounds, DEADLINES_BEFORE_LEAPS)
    }
}

#[cfg(test)]
mod tests {
    use super::IdleAction::{PassDeadlines, Spin, WakeWatcher};
    use super::*;

    const NONE: Duration = Duration::ZERO;

    #[test]
    fn a_long_spinner_and_the_timers_take_turns() {
        let (mut idling, semantics) = (Idling::default(), Semantics::default());
        let actions =
            [31, 32, 32, 33].map(|turns| idling.decide(Some(turns), false, true, &semantics));
        assert_eq!(actions, [Spin(NONE), PassDeadlines(NONE), Spin(NONE), PassDeadlines(NONE)]);
    }

    #[test]
    fn time_leaps_for_a_lone_spinner_but_by_no_more_than_the_longest_delay() {
        for (max_delay, millis) in [(None, 256), (Some(BRIEF * 3), 3), (Some(NONE), 1)] {
            let semantics = Semantics { max_delay, ..Semantics::default() };
            let action = Idling::default().decide(Some(40), false, false, &semantics);
            assert_eq!(action, Spin(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_watcher_wakes_at_once_if_all_is_quiet_and_in_the_end_beside_a_poller() {
        let (mut idling, semantics) = (Idling::default(), Semantics::default());
        assert_eq!(idling.decide(None, true, false, &semantics), WakeWatcher);
        let wakes = |_: &u32| idling.decide(None, true, true, &semantics) == WakeWatcher;
        assert_eq!((1..1_000).find(wakes), Some(101));
    }
}
