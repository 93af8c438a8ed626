//! A runner: a process that runs many schedules, and is restored to a snapshot after each.
//!
//! It only ever reports that a schedule has passed. At anything else it stops, or ends, and a fork runs
//! that schedule instead.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use selvedge_confinement::calls::exit;
use selvedge_engine::exec::{Context, Semantics};
use selvedge_engine::executor::{Body, Expected, Job};
use selvedge_engine::protocol::test_run::Request;

use super::hang::Limits;
use super::message::ScheduleEnd;
use super::schedule::{Keeping, Schedule, Supervisor};
use super::task::{Mailbox, State, Task};
use crate::{process, snapshot};

/// Where a runner takes its snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    BeforeTest,
    /// It then runs only the schedules that would have had the same set-up.
    AfterSetUp,
}

struct Restorer {
    mailbox: &'static Mailbox,
    task: RefCell<Task>,
}

/// Returns only if the process cannot be restored.
pub(super) fn run(
    body: Body,
    stack_size: usize,
    start: Start,
    mailbox: &'static Mailbox,
) -> io::Result<()> {
    let limits = Limits::new(Expected::Unknown, Duration::ZERO);
    let (schedule, cx) = Schedule::prepare(body, stack_size, limits, Keeping::default())?;
    cx.drop_events();
    snapshot::prepare()?;
    if start == Start::BeforeTest {
        snapshot::take()?;
    }
    let (semantics, strategy, mut task) = next_schedule(mailbox);
    if let Some((request, test)) = &task.trial {
        process::begin(Request::decode(request).ok_or(io::ErrorKind::InvalidData)?, test);
    }
    schedule.set_limits(Limits::new(task.expected, task.stall_limit));
    cx.replace_history(std::mem::take(&mut task.history));
    cx.begin(semantics, strategy.reads_steps());
    schedule.run(&cx, strategy, Rc::new(Restorer { mailbox, task: RefCell::new(task) }))
}

/// Waits for a task that has another schedule, and begins that.
fn next_schedule(mailbox: &Mailbox) -> (Semantics, Job, Task) {
    loop {
        while let state @ (State::Done | State::Stopped | State::Unsuited) = mailbox.state() {
            mailbox.wait_while(state, None);
        }
        let (mut strategy, task) = mailbox.take();
        let may_continue = task.schedules < task.allowance
            && !mailbox.is_cancelled.load(Relaxed)
            && task.deadline.is_none_or(|deadline| Instant::now() < deadline);
        if let Some(semantics) = may_continue.then(|| strategy.begin()).flatten() {
            return (semantics, strategy, task);
        }
        mailbox.put(&strategy, &task);
        mailbox.set(State::Done);
    }
}

impl Supervisor for Restorer {
    /// One that takes long is left to a fork, so its CPU time does not matter.
    #[inline]
    fn beat(&self) -> (Duration, bool) {
        (Duration::ZERO, self.mailbox.is_late.load(Relaxed))
    }

    fn after_set_up(&self, schedule: &Schedule, cx: &Context) {
        if snapshot::is_taken() {
            return;
        }
        if !cx.view().is_setting_up() || snapshot::take().is_err() {
            exit(1);
        }
        // Each restoring comes back to here.
        loop {
            let (semantics, strategy, mut task) = next_schedule(self.mailbox);
            if cx.adopt(semantics, strategy.reads_steps(), std::mem::take(&mut task.history)) {
                schedule.set_limits(Limits::new(task.expected, task.stall_limit));
                let restorer = Self { mailbox: self.mailbox, task: RefCell::new(task) };
                return schedule.hand_to(strategy, Rc::new(restorer));
            }
            self.mailbox.set(State::Unsuited);
        }
    }

    fn finish(&self, strategy: &Job, end: Option<ScheduleEnd>) -> ! {
        match end {
            None => {}
            Some(ScheduleEnd { fault: Some(_), .. }) => self.mailbox.set(State::Stopped),
            Some(ScheduleEnd { seen, history, fault: None }) => {
                let mut task = self.task.borrow_mut();
                task.schedules += 1;
                task.seen.absorb(seen);
                task.history = history;
                self.mailbox.put(strategy, &task);
            }
        }
        snapshot::restore()
    }
}
