//! Reading the clock, and starting timers.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Choice, Context};
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::{EventKind, Value};
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::op::{Access, Firing, Footprint, Op, OpKind, PendingOp, Timer};
use crate::engine::exec::time::Alarm;
use crate::engine::exec::waiting::{is_brief, Effect};
use crate::site::Site;

/// Waits longer than this never time out, which keeps the clock from overflowing.
pub(super) const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// Cancels its alarm when dropped.
pub struct AlarmGuard {
    cx: Rc<Context>,
    number: usize,
}

impl Context {
    /// The present, for any thread to see.
    pub(crate) fn now(&self, site: Site) -> Instant {
        let elapsed = self.elapsed(site);
        self.execution().time().origin() + elapsed
    }

    /// The same, as the time since the schedule began.
    pub fn elapsed(&self, site: Site) -> Duration {
        self.count_in_slice(Effect::ReadsClock, site);
        self.execution().time().observe();
        let mut elapsed = self.read_clock(Op::at(OpKind::ReadClock, site));
        if self.execution().time().count_reading() {
            elapsed += self.hold_up(site);
            self.execution().observations().cuts.note(Cut::Readings, None);
        }
        let mut execution = self.execution();
        if execution.semantics().refinements.clock_steps {
            execution.show(Value::Time(elapsed));
        } else if execution.me().spins().is_recording() {
            // It was no step, but a loop that watches the clock must be known as one.
            execution.me().spins().record(site, &Footprint::of(Access::read(ObjectId::CLOCK)));
        }
        elapsed
    }

    /// Where computing takes time, a thread may once find that it has been held up for as
    /// long as any can be. Returns for how long.
    fn hold_up(&self, site: Site) -> Duration {
        let mut execution = self.execution();
        let (semantics, delay) = (*execution.semantics(), execution.time().delay_left());
        let is_possible = semantics.rules.computing_takes_time()
            && semantics.max_delay.is_some()
            && execution.thread_count() > 1;
        if !is_possible
            || delay.is_zero()
            || execution.me().budgets().was_held_up()
            || execution.me().spins().is_alone()
        {
            return Duration::ZERO;
        }
        drop(execution);
        if self.decide(Choice::Delay) == 0 {
            return Duration::ZERO;
        }
        let mut execution = self.execution();
        execution.me().budgets_mut().mark_held_up();
        execution.time().skip(delay);
        execution.note(EventKind::HeldUp(delay), Some(site));
        delay
    }

    /// The present, for a thread that only compares it with its own deadlines.
    pub(crate) fn own_now(&self, site: Site) -> Instant {
        let elapsed = self.own_elapsed(site);
        self.execution().time().origin() + elapsed
    }

    /// The same, as the time since the schedule began.
    pub fn own_elapsed(&self, site: Site) -> Duration {
        let me = self.execution().current();
        self.execution().time().compare(me);
        let elapsed = self.read_clock(Op::at(OpKind::Silent, site));
        self.execution().me().timeouts_mut().note_own_reading();
        elapsed
    }

    fn read_clock(&self, op: Op) -> Duration {
        let semantics = *self.execution().semantics();
        let ticks = semantics.rules.computing_takes_time() && op.kind == OpKind::ReadClock;
        if semantics.refinements.clock_steps {
            let read = Footprint::of(Access::read(ObjectId::CLOCK));
            let footprint = if ticks { read.and(Access::write(ObjectId::CLOCK)) } else { read };
            self.step(PendingOp::new(op, footprint));
        }
        let mut execution = self.execution();
        if ticks {
            execution.tick();
        }
        let me = execution.current();
        let now = execution.time().now();
        execution.symmetry().observe(me, now.as_nanos() as u64);
        now
    }

    /// Starts the timer of a wait that the current thread is about to begin.
    #[inline]
    pub(in crate::engine::exec) fn timer(
        &self,
        timeout: Option<Duration>,
        site: Site,
    ) -> Option<Timer> {
        let timeout = timeout.filter(|timeout| *timeout < FOREVER)?;
        Some(self.start_timer(timeout, false, site, || self.start_of_timer(site)))
    }

    /// [`timer`](Self::timer), for a sleep or a park.
    pub(in crate::engine::exec) fn pause_timer(
        &self,
        timeout: Option<Duration>,
        site: Site,
    ) -> Option<Timer> {
        let timeout = timeout.filter(|timeout| *timeout < FOREVER)?;
        Some(self.start_timer(timeout, true, site, || self.start_of_timer(site)))
    }

    pub(super) fn start_timer(
        &self,
        timeout: Duration,
        is_pause: bool,
        site: Site,
        start: impl FnOnce() -> Duration,
    ) -> Timer {
        let is_retry = self
            .execution()
            .me()
            .timeouts()
            .steps_since_timeout_at(site)
            .is_some_and(|steps| steps > 0);
        let is_brief = is_brief(timeout, is_pause && is_retry, self.execution().semantics());
        let deadline = start() + timeout.max(Duration::from_nanos(1));
        let firing = if timeout.is_zero() && self.end_turn(site) {
            Firing::Due
        } else if !timeout.is_zero() && is_brief && self.end_turn(site) {
            Firing::Free
        } else {
            Firing::Budgeted { is_retry: is_retry || timeout.is_zero() || is_brief }
        };
        let is_step = self.execution().semantics().refinements.clock_steps;
        let footprint = if is_step {
            Footprint::of(Access::write(ObjectId::CLOCK))
        } else {
            Footprint::default()
        };
        let awaits_another = !timeout.is_zero();
        let needs_waking = awaits_another && self.execution().time().denies_lost_wakeups();
        Timer { site, deadline, footprint, firing, ends_wait: false, awaits_another, needs_waking }
    }

    /// A timeout that was just worked out from a deadline ends at that deadline.
    pub(super) fn start_of_timer(&self, site: Site) -> Duration {
        let mut execution = self.execution();
        if execution.me().timeouts().has_just_read_clock() {
            return execution.time().now();
        }
        drop(execution);
        self.read_clock(Op::at(OpKind::Silent, site))
    }

    /// Has an early timeout end its wait in the same step, with these accesses. That leaves
    /// out a deadline that passes some time before, or in vain, which only the clock could show.
    #[inline]
    pub(in crate::engine::exec) fn ending_wait(&self, timer: Timer, ending: Footprint) -> Timer {
        let mut execution = self.execution();
        if timer.firing == Firing::Due || execution.semantics().refinements.clock_steps {
            return timer;
        }
        if timer.firing == Firing::Free || execution.me().budgets().may_time_out_early() {
            let me = execution.current();
            execution.time().note_early_timeout(me);
        }
        Timer { footprint: ending, ends_wait: true, ..timer }
    }

    /// Whether a timer that has been through `ending_wait` could end its wait early.
    pub(in crate::engine::exec) fn may_end_wait(&self, timer: &Timer) -> bool {
        let is_free = timer.firing == Firing::Free || timer.needs_waking;
        timer.ends_wait && (is_free || self.execution().me().budgets().may_time_out_early())
    }

    /// Says that this model asks whether its waits timed out.
    pub fn read_timeout_result(&self) {
        self.execution().time().read_result();
    }

    /// After a timeout: whether that has ended the wait.
    pub(in crate::engine::exec) fn has_timeout_ended_wait(&self) -> bool {
        self.execution().me().timeouts().fired().is_some_and(|timer| timer.ends_wait)
    }

    pub fn sleep(&self, duration: Duration, site: Site) {
        self.count_in_slice(Effect::None, site);
        let timer = self.pause_timer(Some(duration), site);
        let timer =
            timer.map(|timer| Timer { awaits_another: false, needs_waking: false, ..timer });
        let mut execution = self.execution();
        let is_long = timer.as_ref().is_some_and(|timer| !execution.time().is_near(timer.deadline));
        if is_long && execution.threads().unfinished() > 1 {
            execution.observations().cuts.note(Cut::LongSleep, site);
        }
        let never = execution.prepare_wait();
        drop(execution);
        self.step(PendingOp::signal(Op::at(OpKind::Sleep, site), never).until(timer));
    }

    /// Runs `action` on a new thread once `delay` has passed with nothing to run.
    pub fn set_alarm(
        self: Rc<Self>,
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce()>,
    ) -> AlarmGuard {
        let deadline = self.read_clock(Op::at(OpKind::Silent, site)) + delay;
        let number = self.execution().time().add_alarm(Alarm { deadline, site, action });
        AlarmGuard { cx: self, number }
    }

    pub(super) fn start_due_alarms(&self) {
        while !self.execution().has_ended() {
            let Some(alarm) = self.execution().time().take_due_alarm() else { return };
            let cx = Context::current().expect("an executor runs a model");
            // With no thread for it, the alarm does not go off.
            let _ = cx.add_thread(Some("alarm".into()), None, alarm.site, alarm.action);
        }
    }
}

impl Drop for AlarmGuard {
    fn drop(&mut self) {
        let _cancelled = self.cx.execution().time().cancel_alarm(self.number);
    }
}
