//! What wakes a task, and what its handle waits for.
//!
//! A task is a future that one model thread polls. Its timers are further ways for that
//! thread's wait to end, so they need no thread of their own.
//!
//! - Merged: all the wake-ups that came before a poll give that one poll.
//! - Private: only the polling thread reads or changes its list of timers. Another thread
//!   withdraws one by a message, which ends the wait.

use std::time::Duration;

use crate::engine::exec::context::{Child, Context, TaskTimer};
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::Value;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{
    Access, Conditions, Firing, Footprint, Op, OpKind, PendingOp, Timer, WakeReason,
};
use crate::engine::exec::sorted_by;
use crate::engine::exec::waiting::Effect;
use crate::site::{Describe, Site};

/// A [`WakeReason`] can name no more.
const MOST_TIMERS: usize = u8::MAX as usize;

#[derive(Default)]
pub(crate) struct Task {
    poller: Option<ThreadId>,
    is_woken: bool,
    is_aborted: bool,
    withdrawn: Vec<u32>,
    /// Only its own thread reads and writes this, so it takes no step.
    has_woken_itself: bool,
}

/// The end of a spawned task.
#[derive(Default)]
pub(crate) struct Completion {
    is_finished: bool,
}

/// What a pending task waits with.
pub(crate) struct TaskWait<'a> {
    /// Where it was spawned, or where `block_on` was called.
    pub site: Site,
    pub is_spawned: bool,
    /// With the number by which each is withdrawn.
    pub timers: Vec<(u32, &'a TaskTimer)>,
    /// The task whose handle it polled last.
    pub awaited: Option<Child>,
    pub describe_waker: Describe,
}

/// How a task's wait ended.
pub(crate) struct TaskWaitEnd {
    /// It was woken, or is to be polled without cause.
    pub needs_poll: bool,
    pub is_aborted: bool,
    pub fired: Option<u32>,
    pub withdrawn: Vec<u32>,
}

impl Primitive for Task {
    const KIND: ObjectKind = ObjectKind::Task;
}

impl Machine for Task {
    fn conditions(&self) -> Conditions {
        Conditions::ready_if(self.is_woken || self.is_aborted || !self.withdrawn.is_empty())
    }
}

impl Primitive for Completion {
    const KIND: ObjectKind = ObjectKind::Task;
}

impl Machine for Completion {}

impl Context {
    /// Says that the current thread is the one that polls.
    pub(crate) fn task_begin(&self, task: Ref<Task>) {
        let mut execution = self.execution();
        let me = execution.current();
        execution.update_unobservably(task, |task| task.poller = Some(me));
        execution.observations().is_active = true;
    }

    /// Says that no thread will poll it again.
    pub(crate) fn task_end(&self, task: Ref<Task>) {
        let end = |task: &mut Task| (task.poller, task.has_woken_itself) = (None, false);
        self.execution().update_unobservably(task, end);
    }

    /// The look that a spawned task takes before its first poll.
    pub(crate) fn task_is_aborted(&self, task: Ref<Task>, site: Site) -> bool {
        self.step(PendingOp::on(Op::at(OpKind::Silent, site), Access::read(task)));
        let mut execution = self.execution();
        execution.acquire(task, Part::Whole);
        execution.objects().get(task).is_aborted
    }

    /// It never unwinds, since destructors wake tasks.
    pub(crate) fn task_wake(&self, task: Ref<Task>, site: Site) {
        let poller = self.execution().objects().get(task).poller;
        if poller == Some(self.current_thread()) {
            return self.execution().update_unobservably(task, |task| task.has_woken_itself = true);
        }
        self.signal_task(task, Op::at(OpKind::Wake, site), poller, |task| task.is_woken = true);
    }

    pub(crate) fn task_abort(&self, task: Ref<Task>, child: Child, site: Site) {
        let op = Op::at(OpKind::Abort, site);
        self.signal_task(task, op, Some(child.thread()), |task| task.is_aborted = true);
    }

    fn signal_task(&self, task: Ref<Task>, op: Op, name: Option<ThreadId>, set: fn(&mut Task)) {
        let mut signal = PendingOp::new(op, Footprint::of(Access::write(task)));
        signal.subject = name.map(|thread| self.subject_for(thread));
        self.step_in_destructor(signal);
        self.execution().update(task, set);
        self.execution().release(task, Part::Whole);
        self.hidden_switch(op.site);
    }

    /// Takes a timer from a task that is not the one being polled.
    pub(crate) fn task_withdraw_timer(&self, task: Ref<Task>, timer: u32, site: Site) {
        self.step_in_destructor(PendingOp::on(Op::at(OpKind::Silent, site), Access::write(task)));
        self.execution().update(task, |task| task.withdrawn.push(timer));
    }

    pub(crate) fn task_has_woken_itself(&self, task: Ref<Task>) -> bool {
        self.execution().objects().get(task).has_woken_itself
    }

    /// The same, and the poll that follows answers it.
    pub(crate) fn task_take_own_wake(&self, task: Ref<Task>) -> bool {
        let take = |task: &mut Task| std::mem::take(&mut task.has_woken_itself);
        self.execution().update_unobservably(task, take)
    }

    /// A yield, during which time does not pass the task's next `deadline` unnoticed.
    pub(crate) fn task_yield(&self, deadline: Option<Duration>, site: Site) {
        self.execution().me().timeouts_mut().watch_deadline(deadline);
        self.yield_now(site);
        self.execution().me().timeouts_mut().watch_deadline(None);
    }

    /// Waits for a wake-up, an abort, a withdrawal or a timer. A task that has woken itself
    /// only takes in what has come.
    pub(crate) fn task_wait(&self, task: Ref<Task>, wait: TaskWait<'_>) -> TaskWaitEnd {
        let TaskWait { site, is_spawned, timers, awaited, describe_waker } = wait;
        self.count_in_slice(Effect::Changes, site);
        let look = Access::write(task);
        let (present, absent) = match self.task_has_woken_itself(task) {
            true => (look, None),
            false => (look.when(Conditions::READY), Some(look.when(Conditions::BLOCKED))),
        };
        let mut pending =
            PendingOp::new(Op::at(OpKind::AwaitWake { is_spawned }, site), Footprint::of(present));
        pending.subject = awaited.map(|child| self.subject_for(child.thread()));
        pending.describe = Some(describe_waker);
        pending.spurious = absent.map(Footprint::of);
        let timers = self.distinct_timers(timers);
        // A deadline that passes once the task is woken is found by the timer's own poll.
        pending.timers.extend(timers.iter().map(|(_, timer)| {
            // That of a loop fires early as it does when due, or each turn would look new.
            if matches!(timer.firing, Firing::Free | Firing::Budgeted { is_retry: true }) {
                return Timer::clone(timer);
            }
            let footprint = timer.footprint.clone().and(absent.unwrap_or(look));
            Timer { footprint, ends_wait: true, ..Timer::clone(timer) }
        }));

        let reason = self.step(pending);
        let fired = match reason {
            WakeReason::Timeout(index) => Some(timers[usize::from(index)].0),
            _ => None,
        };
        if fired.is_some() && !self.has_timeout_ended_wait() {
            self.step(PendingOp::on(Op::at(OpKind::Silent, site), look));
        }
        let mut execution = self.execution();
        let (is_woken, is_aborted, withdrawn) = execution.update(task, |task| {
            let withdrawn = std::mem::take(&mut task.withdrawn);
            (std::mem::take(&mut task.is_woken), task.is_aborted, withdrawn)
        });
        if is_woken || is_aborted {
            execution.acquire(task, Part::Whole);
        }
        if is_woken {
            execution.observe(1);
        }
        let needs_poll = is_woken || reason == WakeReason::Spurious;
        TaskWaitEnd { needs_poll, is_aborted, fired, withdrawn }
    }

    /// One of each deadline, earliest first. Whichever fires takes the clock past its equals.
    fn distinct_timers<'a>(&self, timers: Vec<(u32, &'a TaskTimer)>) -> Vec<(u32, &'a Timer)> {
        let timers: Vec<_> = timers.into_iter().map(|(id, own)| (id, own.timer())).collect();
        if timers.len() > 1 {
            let me = self.current_thread();
            self.execution().time().compare(me);
        }
        let mut timers = sorted_by(timers, |(_, timer)| timer.deadline.as_nanos());
        timers.dedup_by_key(|(_, timer)| (timer.deadline, timer.firing, timer.needs_waking));
        timers.truncate(MOST_TIMERS);
        timers
    }

    /// The caller must store the result before its next operation.
    pub(crate) fn task_finish(&self, completion: Ref<Completion>, site: Site) {
        let finish = Footprint::of(Access::write(completion));
        self.step(PendingOp::new(Op::at(OpKind::Finish, site), finish));
        self.execution().update(completion, |completion| completion.is_finished = true);
        self.execution().release(completion, Part::Whole);
    }

    /// A look by the task's handle. Only with `DropHandle` does it never unwind.
    pub(crate) fn task_inspect(&self, completion: Ref<Completion>, child: Child, op: Op) {
        let look = PendingOp::new(op, Footprint::of(Access::read(completion)));
        self.step_in_destructor(look.about(self.subject_for(child.thread())));
        if op.kind != OpKind::DropHandle {
            self.unwind_if_ended();
        }
        let mut execution = self.execution();
        let is_finished = execution.objects().get(completion).is_finished;
        execution.acquire(completion, Part::Whole);
        execution.observe(is_finished.into());
        execution.show(Value::Finished(is_finished));
    }

    /// Says that the handle has given the task's result, and with that any panic.
    pub(crate) fn task_joined(&self, child: Child) {
        self.execution().thread_mut(child.thread()).panics_mut().mark_joined();
    }

    pub(crate) fn note_foreign_waker(&self, site: Site) {
        if !self.rules().sees_std() {
            self.execution().observations().cuts.note(Cut::ForeignWaker, site);
        }
    }

    /// An object that reports name as this thread.
    fn subject_for(&self, thread: ThreadId) -> ObjectId {
        self.execution().threads()[thread].signals().exited.into()
    }
}
