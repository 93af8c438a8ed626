//! Timers that a future owns, and so outlast any one wait.
//!
//! Such a timer may pass during a wait of its task, and also just as it is polled.
//!
//! - Late: it need not notice that another thread's early timeout has moved the clock. So it
//!   reads the clock only once its own thread has timed out, or the schedule has idled.

use std::time::Duration;

use super::clock::FOREVER;
use super::Context;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::op::{Firing, Footprint, Op, OpKind, PendingOp, Timer, WakeReason};
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimerUse {
    Sleep,
    /// It limits a wait for something else.
    Timeout,
}

/// It changes whenever a thread can be sure that the clock has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ClockMark {
    thread: ThreadId,
    timeouts: u32,
    idlings: u32,
}

/// A timer that has not been polled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    start: Duration,
    length: Duration,
    site: Site,
    mark: ClockMark,
}

#[derive(Clone, Debug)]
pub(crate) struct TaskTimer {
    timer: Timer,
    /// When it was last known not to have passed.
    mark: ClockMark,
}

impl TaskTimer {
    pub(in crate::engine::exec) fn timer(&self) -> &Timer {
        &self.timer
    }

    pub fn site(&self) -> Site {
        self.timer.site
    }

    /// `None` if the passing of time alone is not to end its wait.
    pub fn deadline(&self) -> Option<Duration> {
        (!self.timer.needs_waking).then_some(self.timer.deadline)
    }
}

impl Context {
    /// `None` if it is too far off ever to pass.
    pub(crate) fn deadline_in(&self, length: Duration, site: Site) -> Option<Deadline> {
        (length < FOREVER).then(|| {
            let start = self.start_of_timer(site);
            Deadline { start, length, site, mark: self.clock_mark() }
        })
    }

    /// For its first poll, which may end a turn of a loop.
    pub(crate) fn start_task_timer(&self, deadline: Deadline, usage: TimerUse) -> TaskTimer {
        let Deadline { start, length, site, mark } = deadline;
        let mut timer = self.start_timer(length, usage == TimerUse::Sleep, site, || start);
        timer.awaits_another &= usage == TimerUse::Timeout;
        timer.needs_waking &= usage == TimerUse::Timeout;
        TaskTimer { timer, mark }
    }

    fn clock_mark(&self) -> ClockMark {
        let mut execution = self.execution();
        let (thread, idlings) = (execution.current(), execution.idlings());
        ClockMark { thread, timeouts: execution.me().timeouts().count(), idlings }
    }

    /// Whether the clock is known to be past it. `now` keeps one reading for several timers.
    pub(crate) fn has_passed(&self, timer: &mut TaskTimer, now: &mut Option<Duration>) -> bool {
        let mark = self.clock_mark();
        std::mem::replace(&mut timer.mark, mark) != mark
            && *now.get_or_insert_with(|| self.own_elapsed(timer.site())) > timer.timer.deadline
    }

    pub(crate) fn is_clock_past(&self, timer: &TaskTimer) -> bool {
        self.own_elapsed(timer.site()) > timer.timer.deadline
    }

    /// Whether its thread is held up until the deadline, just before this poll. However brief
    /// the timer is, that takes an early timeout. One of no length takes none, and may be
    /// pending all the same, since runtimes round deadlines up.
    pub(crate) fn passes_at_poll(&self, TaskTimer { timer, .. }: &TaskTimer) -> bool {
        let firing = match timer.firing {
            // Turns that repeat one another take no decisions.
            _ if self.execution().me().spins().is_alone() => return false,
            Firing::Due => Firing::Free,
            _ if self.execution().me().budgets().may_time_out_early() => {
                Firing::Budgeted { is_retry: true }
            }
            _ => return false,
        };
        let poll = PendingOp::new(Op::at(OpKind::PollTimer, timer.site), Footprint::default());
        let timer = Timer { firing, awaits_another: false, needs_waking: false, ..timer.clone() };
        self.step(poll.until(Some(timer))) != WakeReason::Ready
    }

    /// Says that a timer was dropped before any wait had a chance to end by it.
    pub(crate) fn note_unused_timer(&self, TaskTimer { timer, .. }: &TaskTimer) {
        let mut execution = self.execution();
        let lacks_budget = execution.semantics().early_timeouts > 0
            && !execution.me().budgets().may_time_out_early();
        if lacks_budget && !execution.has_ended() && execution.time().is_near(timer.deadline) {
            execution.observations().note_timer_cut(timer);
        }
    }
}
