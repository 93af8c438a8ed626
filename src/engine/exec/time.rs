//! Virtual time: one clock, which moves only to just past a deadline.
//!
//! - Monotonic: the clock never runs backwards, for any thread.
//! - Past: a timer that has fired is strictly behind the clock.
//! - Declared when it matters: an early timeout moves the clock without declaring
//!   it, until something could depend on the order. [`Time::needs_steps`] then
//!   says so, and the search starts over with clock accesses as steps.
//! - Prompt: under a `max_delay`, no early timeout takes the clock further than that
//!   from the latest moment at which nothing could run.

use std::time::{Duration, Instant};

use super::ids::{ThreadId, Who};
use super::semantics::Semantics;
use crate::site::Site;

const OVERSHOOT: Duration = Duration::from_nanos(1);
/// What reading the clock takes, if computing takes time. Work between two readings cannot be seen,
/// so the first readings after an idle moment take long enough to measure.
const TICK: Duration = Duration::from_nanos(50);
const LONG_TICK: Duration = Duration::from_micros(1);
const LONG_TICKS: u32 = 2_000;
/// Deadlines this close pass together, so that overshoots do not order them.
const TIE: Duration = Duration::from_micros(1);
/// Where computing takes time, this stands for both of those. It is Linux's timer slack, by which a
/// real wait runs over.
const SLACK: Duration = Duration::from_micros(50);

/// A timer that belongs to no thread, and never fires early. The thread for its
/// action starts only if it fires, so an unused one costs no schedules.
pub(super) struct Alarm {
    pub deadline: Duration,
    pub site: Site,
    pub action: Box<dyn FnOnce()>,
}

pub(super) struct Time {
    /// The real instant that stands for zero. No earlier instant is ahead of it.
    origin: Instant,
    now: Duration,
    max_delay: Option<Duration>,
    /// The latest deadline that may pass early.
    horizon: Duration,
    /// Since the latest idle moment.
    ticks: u32,
    overshoot: Duration,
    tie: Duration,
    fired_early: Who,
    /// Those that compared the clock with a deadline of their own.
    compared: Who,
    is_order_observed: bool,
    was_read: bool,
    /// A wait was not allowed to time out once notified, as if nobody would ask which it did.
    has_withheld_timeout: bool,
    was_result_read: bool,
    denies_lost_wakeups: bool,
    alarms: Vec<Option<Alarm>>,
}

impl Default for Time {
    fn default() -> Self {
        Self {
            origin: Instant::now(),
            now: Duration::ZERO,
            max_delay: None,
            horizon: Duration::MAX,
            ticks: 0,
            overshoot: OVERSHOOT,
            tie: TIE,
            fired_early: Who::Nobody,
            compared: Who::Nobody,
            is_order_observed: false,
            was_read: false,
            has_withheld_timeout: false,
            was_result_read: false,
            denies_lost_wakeups: false,
            alarms: Vec::new(),
        }
    }
}

impl Time {
    pub fn reset(&mut self, semantics: &Semantics) {
        self.now = Duration::ZERO;
        self.max_delay = semantics.max_delay;
        self.denies_lost_wakeups = semantics.deny_lost_wakeups;
        (self.overshoot, self.tie) =
            if semantics.rules.computing_takes_time() { (SLACK, SLACK) } else { (OVERSHOOT, TIE) };
        self.renew_horizon();
        self.fired_early = Who::Nobody;
        self.compared = Who::Nobody;
        self.is_order_observed = false;
        self.was_read = false;
        self.has_withheld_timeout = false;
        self.was_result_read = false;
        self.alarms.clear();
    }

    /// Says that no thread has been held up until now.
    pub fn renew_horizon(&mut self) {
        self.ticks = 0;
        self.horizon = self.max_delay.map_or(Duration::MAX, |delay| self.now.saturating_add(delay));
    }

    #[inline]
    pub fn is_near(&self, deadline: Duration) -> bool {
        deadline <= self.horizon
    }

    /// How much longer the threads that can run may be held up.
    pub fn delay_left(&self) -> Duration {
        self.horizon.saturating_sub(self.now)
    }

    /// Returns the time that a reading has taken.
    pub fn tick(&mut self) -> Duration {
        let time = if self.ticks < LONG_TICKS { LONG_TICK } else { TICK };
        self.ticks = self.ticks.saturating_add(1);
        self.now += time;
        time
    }

    /// Whether the clock has been read since the latest idle moment, where that takes time.
    pub fn was_read_lately(&self) -> bool {
        self.ticks > 0
    }

    pub fn origin(&self) -> Instant {
        self.origin
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    /// Notes a reading that any thread might see.
    pub fn observe(&mut self) {
        self.is_order_observed = true;
    }

    /// Whether a reading has been made before this one.
    pub fn count_reading(&mut self) -> bool {
        std::mem::replace(&mut self.was_read, true)
    }

    /// Notes a reading that its thread only compares with its own deadline.
    pub fn compare(&mut self, thread: ThreadId) {
        self.compared.add(thread);
    }

    /// Whether the order of clock accesses could have mattered to this schedule.
    pub fn needs_steps(&self) -> bool {
        let saw_anothers_timeout = match (self.fired_early, self.compared) {
            (Who::Nobody, _) | (_, Who::Nobody) => false,
            (fired, compared) => fired == Who::Several || fired != compared,
        };
        self.is_order_observed || saw_anothers_timeout
    }

    pub fn withhold_timeout(&mut self) {
        self.has_withheld_timeout = true;
    }

    pub fn denies_lost_wakeups(&self) -> bool {
        self.denies_lost_wakeups
    }

    pub fn allow_lost_wakeups(&mut self) {
        self.denies_lost_wakeups = false;
    }

    pub fn read_result(&mut self) {
        self.was_result_read = true;
    }

    /// Whether this schedule could have told a timeout that was withheld from a notification.
    pub fn needs_results(&self) -> bool {
        self.has_withheld_timeout && (self.was_result_read || self.compared != Who::Nobody)
    }

    pub fn fire(&mut self, thread: ThreadId, deadline: Duration, is_early: bool) {
        self.now = self.now.max(deadline + self.overshoot);
        if is_early {
            self.note_early_timeout(thread);
        }
    }

    /// Notes a timeout that has fired early, or could have with no effect but on the clock.
    pub fn note_early_timeout(&mut self, thread: ThreadId) {
        self.fired_early.add(thread);
    }

    pub fn skip(&mut self, stretch: Duration) {
        self.now += stretch;
    }

    /// Passes the earliest of `deadlines`, and at least `stretch`. Returns the
    /// time by which a deadline must come to be due.
    pub fn pass_earliest(&mut self, deadlines: &[Duration], stretch: Duration) -> Duration {
        let earliest = deadlines.iter().min().copied().unwrap_or_default();
        self.now = earliest.max(self.now + stretch);
        // A timer begun after another's early timeout has a later deadline.
        self.is_order_observed |= deadlines.len() > 1 && self.fired_early != Who::Nobody;
        let due_by = self.now + self.tie;
        let latest_due = deadlines.iter().filter(|&&deadline| deadline <= due_by).max();
        self.now = self.now.max(latest_due.map_or(self.now, |&deadline| deadline + self.overshoot));
        due_by
    }

    /// Returns the number by which it can be cancelled.
    pub fn add_alarm(&mut self, alarm: Alarm) -> usize {
        self.alarms.push(Some(alarm));
        self.alarms.len() - 1
    }

    pub fn cancel_alarm(&mut self, number: usize) -> Option<Alarm> {
        self.alarms[number].take()
    }

    pub fn alarm_deadlines(&self) -> impl Iterator<Item = Duration> + '_ {
        self.alarms.iter().flatten().map(|alarm| alarm.deadline)
    }

    pub fn take_due_alarm(&mut self) -> Option<Alarm> {
        let now = self.now;
        self.alarms.iter_mut().find_map(|alarm| alarm.take_if(|alarm| alarm.deadline <= now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const MAIN: ThreadId = ThreadId::MAIN;

    fn clock(max_delay: Option<Duration>) -> Time {
        let mut time = Time::default();
        time.reset(&Semantics { max_delay, ..Semantics::default() });
        time
    }

    #[test]
    fn a_timer_that_has_fired_is_behind_a_clock_that_never_runs_backwards() {
        let mut time = clock(None);
        time.fire(MAIN, SECOND * 2, true);
        let after_first = time.now();
        time.fire(MAIN, SECOND, true);
        assert!(after_first > SECOND * 2 && time.now() == after_first);
    }

    #[test]
    fn deadlines_that_nearly_tie_pass_together() {
        let deadlines = [SECOND * 2, SECOND, SECOND + TIE / 2];
        let mut time = clock(None);
        let due_by = time.pass_earliest(&deadlines, Duration::ZERO);
        assert_eq!(deadlines.map(|deadline| deadline <= due_by), [false, true, true]);
        assert_eq!(deadlines.map(|deadline| deadline < time.now()), [false, true, true]);
    }

    #[test]
    fn early_timeouts_share_one_delay_until_nothing_can_run() {
        let mut time = clock(Some(SECOND * 3));
        time.skip(SECOND * 2);
        assert_eq!((time.delay_left(), time.is_near(SECOND * 4)), (SECOND, false));
        time.renew_horizon();
        assert_eq!((time.delay_left(), time.is_near(SECOND * 4)), (SECOND * 3, true));
    }

    #[test]
    fn only_the_first_readings_after_an_idle_moment_take_a_microsecond() {
        let mut time = clock(None);
        (0..LONG_TICKS + 20).for_each(|_| _ = time.tick());
        assert_eq!(time.now(), Duration::from_micros(2_001));
        time.renew_horizon();
        assert_eq!(time.tick(), LONG_TICK);
    }

    #[test]
    fn the_order_matters_once_a_thread_could_see_anothers_early_timeout() {
        let mut time = clock(None);
        time.fire(MAIN, SECOND, true);
        time.compare(MAIN);
        assert!(!time.needs_steps());
        time.compare(ThreadId::from_index(1));
        assert!(time.needs_steps());
    }
}
