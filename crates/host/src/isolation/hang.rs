//! Deciding that a schedule in a process of its own will never end.
//!
//! - Load-free: the evidence is steps, virtual time and CPU time, never the wall clock.
//! - Compared: a schedule hangs if it takes far more than another schedule of the same test did.
//!   With none to compare, it hangs only if it has waited for a minute of virtual time.
//!   Otherwise it may merely be long, and ends as [`Cause::OutOfTime`].
//! - Fair: an unusual order can make a schedule slow. So a long sample stops interrupting
//!   threads, well before it is judged.

use std::time::Duration;

use selvedge_engine::exec::{Cause, Execution, Length};
use selvedge_engine::executor::Expected;

use crate::process::{self, child::Usage};

/// libtest, too, takes a test that has run for this long to be suspect.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A schedule with fewer waits than this spends its CPU time on something other than waiting.
const FEWEST_WAITS: u32 = 1_000;
/// A low time limit does not turn slow schedules into hangs.
const LEAST_CPU_TIME: Duration = Duration::from_secs(10);
/// A schedule may take this many times the CPU time and the virtual time of the known one,
const TIME_RATIO: u32 = 10;
/// and this many times its steps.
const STEP_RATIO: u32 = 100;
/// The further steps that it may take, for each second of its CPU time.
const STEPS_PER_SECOND: u32 = 1_000_000;
/// A schedule that only waits is judged at this part of its steps.
const WAITING_SHARE: u32 = 10;
/// A sample stops interrupting threads at this many times the known steps, and this many more.
const PLAIN_RATIO: u32 = 20;
const PLAIN_STEPS: u32 = 50_000;
/// With none to compare, a schedule whose clock is ahead of its CPU time may take this many
/// times the limit. At the default limit, that is enough to get to [`LONGEST_WAIT`].
const WAITING_RATIO: u32 = 6;
/// Any other that takes steps may take this many times the default limit. A step costs several times what
/// the real operation does, and one whole schedule is worth more than the wait.
const STEPPING_RATIO: u32 = 3;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    expected: Expected,
    /// For one schedule of unknown length.
    cpu_time: Duration,
    /// That is the default.
    is_patient: bool,
}

/// What to do with a schedule that is taking steps.
pub(super) enum Action {
    /// Interrupt no more threads.
    FinishPlainly,
    EndAsLivelock,
    End(Cause),
}

/// Watches one schedule from within.
#[derive(Default)]
pub(super) struct Judge {
    /// At the latest look.
    cpu_time: Duration,
    /// The end of main's latest wait with a deadline over [`LONGEST_WAIT`] away, which is sure to end.
    waiting_since: Duration,
}

impl Limits {
    pub fn new(expected: Expected, cpu_time: Duration) -> Self {
        let is_patient = process::request().is_some_and(|request| request.is_patient);
        Self { expected, cpu_time, is_patient }
    }

    pub(super) fn expected(self) -> Expected {
        self.expected
    }

    /// The step at which a schedule is a livelock.
    pub fn steps(self) -> u32 {
        let seconds = self.cpu_time.max(LEAST_CPU_TIME).as_secs().try_into().unwrap_or(u32::MAX);
        let known = self.known().steps.saturating_mul(STEP_RATIO);
        known.saturating_add(STEPS_PER_SECOND.saturating_mul(seconds))
    }

    pub(super) fn known(self) -> Length {
        match self.expected {
            Expected::Like(length) => length,
            Expected::Unknown | Expected::Repeat { .. } => Length::default(),
        }
    }

    fn budget(self) -> Duration {
        let least = self.cpu_time.max(LEAST_CPU_TIME);
        match self.expected {
            Expected::Unknown => self.cpu_time,
            Expected::Like(known) => least.saturating_add(known.cpu_time * TIME_RATIO),
            Expected::Repeat { .. } => least.saturating_mul(TIME_RATIO * WAITING_RATIO),
        }
    }

    /// The CPU time of a schedule of unknown length that is taking steps.
    fn for_first(self, is_clock_ahead: bool) -> Duration {
        self.cpu_time.saturating_mul(match (is_clock_ahead, self.is_patient) {
            (true, _) => WAITING_RATIO,
            (false, true) => STEPPING_RATIO,
            (false, false) => 1,
        })
    }

    /// Whether a thread that has taken no step for this long is to be stopped.
    pub(super) fn is_stuck(self, usage: Usage) -> bool {
        match self.expected {
            Expected::Repeat { ends_computing: true, .. } => {
                usage.since_step >= self.cpu_time.max(LEAST_CPU_TIME) / 2
            }
            _ => usage.cpu_time >= self.budget() && usage.since_step >= self.budget() / 2,
        }
    }

    /// Whether a process has ignored every attempt to stop it.
    pub(super) fn is_lost(self, usage: Usage) -> bool {
        usage.since_step / 2 >= self.budget()
    }

    /// The steps before which a stuck thread is left to go on, since the first run got past it.
    pub(super) fn steps_before_stuck(self) -> u32 {
        match self.expected {
            Expected::Repeat { steps, ends_computing: true } => steps,
            _ => 0,
        }
    }

    /// Whether a stuck thread hangs, and is not merely slow.
    pub(super) fn can_tell_stuck(self) -> bool {
        matches!(self.expected, Expected::Like(_) | Expected::Repeat { ends_computing: true, .. })
    }
}

impl Judge {
    /// Precedes each step. The CPU time changes only once in many.
    #[inline]
    pub fn look(
        &mut self,
        limits: Limits,
        execution: &Execution,
        cpu_time: Duration,
    ) -> Option<Action> {
        if std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time {
            if let Some(action) = self.judge(limits, execution) {
                return Some(action);
            }
        }
        let Expected::Like(known) = limits.expected else { return None };
        let is_long = execution.steps().saturating_sub(PLAIN_STEPS) / PLAIN_RATIO >= known.steps
            && execution.steps() >= PLAIN_STEPS;
        is_long.then_some(Action::FinishPlainly)
    }

    #[cold]
    fn judge(&mut self, limits: Limits, execution: &Execution) -> Option<Action> {
        let (now, budget) = (execution.elapsed(), limits.budget());
        if let Some(deadline) = execution.main_deadline().filter(|&end| end > now + LONGEST_WAIT) {
            self.waiting_since = deadline;
        }
        let has_waited = execution.was_idle_lately()
            && execution.idlings() >= FEWEST_WAITS
            && now.saturating_sub(self.waiting_since)
                >= LONGEST_WAIT + limits.known().time * TIME_RATIO;
        let is_spent = self.cpu_time >= budget;
        match limits.expected {
            Expected::Like(known) => {
                let is_long = execution.steps() >= limits.steps() / WAITING_SHARE;
                // A step may cost far more in one order than in another, so CPU time alone shows no loop.
                if is_spent && execution.steps() / TIME_RATIO < known.steps {
                    return Some(Action::End(Cause::OutOfTime));
                }
                if is_spent || (is_long && has_waited) {
                    return Some(Action::EndAsLivelock);
                }
                (self.cpu_time >= budget / 2).then_some(Action::FinishPlainly)
            }
            Expected::Unknown if has_waited => {
                let is_long = self.cpu_time >= budget.max(LEAST_CPU_TIME)
                    || execution.steps() >= limits.steps();
                is_long.then_some(Action::EndAsLivelock)
            }
            Expected::Unknown if self.cpu_time < limits.for_first(now >= self.cpu_time) => None,
            _ => is_spent.then_some(Action::End(Cause::OutOfTime)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn usage(cpu_time: u32, since_step: u32) -> Usage {
        Usage { cpu_time: SECOND * cpu_time, since_step: SECOND * since_step, ..Usage::default() }
    }

    #[test]
    fn a_thread_is_stuck_only_after_far_longer_than_the_known_schedule_took() {
        let known = Length { cpu_time: SECOND * 2, ..Length::default() };
        let limits = Limits::new(Expected::Like(known), SECOND);
        let usages = [usage(29, 29), usage(30, 14), usage(30, 15)];
        assert_eq!(usages.map(|usage| limits.is_stuck(usage)), [false, false, true]);
        assert!(limits.can_tell_stuck());
    }

    #[test]
    fn a_first_schedule_that_is_stopped_may_only_be_long() {
        let limits = Limits::new(Expected::Unknown, SECOND);
        assert!(limits.is_stuck(usage(1, 1)) && !limits.can_tell_stuck());
    }

    #[test]
    fn a_first_schedule_that_takes_steps_outlasts_only_the_default_limit() {
        let given = Limits::new(Expected::Unknown, SECOND * 10);
        let default = Limits { is_patient: true, ..given };
        let times = [given.for_first(false), default.for_first(false), given.for_first(true)];
        assert_eq!(times.map(|time| time.as_secs()), [10, 30, 60]);
        assert!(default.is_stuck(usage(10, 5)));
    }

    #[test]
    fn a_low_time_limit_does_not_lower_the_step_limit() {
        let like = Expected::Like(Length { steps: 5, ..Length::default() });
        let steps = [1, 10, 20].map(|seconds| Limits::new(like, SECOND * seconds).steps());
        assert_eq!(steps, [10_000_500, 10_000_500, 20_000_500]);
    }
}
