//! A condition variable, and every way that a wait on it can end.
//!
//! A wait joins the waiters and unlocks. Then one of:
//!
//! - Notified: it retakes the mutex.
//! - Spurious: it retakes the mutex while still among the waiters. Leaving them
//!   earlier would add schedules but no behaviour.
//! - Deadline: the clock jumps; later it leaves the waiters, having timed out
//!   or been notified late; later still it retakes the mutex.

use std::time::Duration;

use super::mutex::Mutex;
use crate::rt::context::Context;
use crate::rt::event::Value;
use crate::rt::execution::Execution;
use crate::rt::handle::Primitive;
use crate::rt::ids::{ObjectId, ThreadId};
use crate::rt::legacy::Correction;
use crate::rt::objects::{Machine, ObjectKind, Ref};
use crate::rt::op::{Access, Conditions, Footprint, Op, OpKind, PendingOp, WakeReason};
use crate::site::Site;

/// What a wait promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contract {
    /// No spurious wake-ups, and a notified wait never reports a timeout. Waiting
    /// with two mutexes at once panics.
    ParkingLot,
    /// Neither is ruled out: std uses POSIX condvars on some platforms.
    Std,
}

#[derive(Clone, Copy)]
struct Waiter {
    thread: ThreadId,
    mutex: Ref<Mutex>,
}

#[derive(Default)]
pub(crate) struct Condvar {
    waiters: Vec<Waiter>,
    /// Those that a `notify_one` picked from among several, until they return.
    singled_out: Vec<ThreadId>,
}

impl Primitive for Condvar {
    const KIND: ObjectKind = ObjectKind::Condvar;
}

impl Machine for Condvar {}

impl Context {
    /// Returns whether there was a waiter.
    pub fn condvar_notify_one(&self, condvar: Ref<Condvar>, site: Site) -> bool {
        let waiters = self.begin_notify(condvar, Op::at(OpKind::NotifyOne, site));
        if waiters > 0 {
            let place = self.choose_among(waiters);
            let mut execution = self.execution();
            let waiter = execution.update(condvar, |condvar| {
                let waiter = condvar.waiters.remove(place);
                condvar.singled_out.extend((waiters > 1).then_some(waiter.thread));
                waiter
            });
            execution.show(Value::Thread(waiter.thread));
            notify(&mut execution, waiter);
        }
        self.hidden_switch(site);
        waiters > 0
    }

    /// Returns how many waiters there were.
    pub fn condvar_notify_all(&self, condvar: Ref<Condvar>, site: Site) -> usize {
        let waiters = self.begin_notify(condvar, Op::at(OpKind::NotifyAll, site));
        let mut execution = self.execution();
        while let Some(waiter) =
            execution.update_unobservably(condvar, |condvar| condvar.waiters.pop())
        {
            notify(&mut execution, waiter);
        }
        drop(execution);
        self.hidden_switch(site);
        waiters
    }

    fn begin_notify(&self, condvar: Ref<Condvar>, op: Op) -> usize {
        self.step(PendingOp::on(op, Access::write(condvar)));
        let mut execution = self.execution();
        let waiters = execution.objects().get(condvar).waiters.len();
        execution.observe(waiters as u64);
        if waiters == 0 {
            execution.show(Value::NoWaiter);
        }
        waiters
    }

    /// Returns, holding the mutex again, whether the wait timed out. `release_data`
    /// is called as the mutex is released; if the wait unwinds, it is not retaken.
    pub fn condvar_wait(
        &self,
        condvar: Ref<Condvar>,
        mutex: Ref<Mutex>,
        contract: Contract,
        timeout: Option<Duration>,
        site: Site,
        release_data: &mut dyn FnMut(),
    ) -> bool {
        let timer = self.timer(timeout, site);
        let mut begin = PendingOp::on(Op::at(OpKind::BeginWait, site), Access::write(condvar));
        if self.execution().semantics().refinements.release_steps {
            begin.ready = begin.ready.and(Access::write(mutex));
        }
        self.step(begin);
        assert!(
            contract == Contract::Std || !self.has_waiter_with_another_mutex(condvar, mutex),
            "attempted to use a condition variable with more than one mutex"
        );

        release_data();
        let mut execution = self.execution();
        let (me, wake) = (execution.current(), execution.prepare_wait());
        execution.update(condvar, |condvar| {
            condvar.singled_out.retain(|&thread| thread != me);
            condvar.waiters.push(Waiter { thread: me, mutex });
        });
        Mutex::release(&mut execution, mutex);
        drop(execution);

        let relock = Access::write(mutex).when(Conditions::READY);
        let notified = Footprint::of(Access::read(wake).when(Conditions::READY)).and(relock);
        let mut wait =
            PendingOp::new(Op::at(OpKind::Wait, site), notified).about(condvar).until(timer);
        if contract == Contract::Std {
            let unnotified = Footprint::of(Access::read(wake).when(Conditions::BLOCKED));
            wait.spurious = Some(unnotified.and(relock).and(Access::write(condvar)));
        }
        let mut has_timed_out = false;
        match self.step(wait) {
            WakeReason::Timeout(_) => {
                has_timed_out = self.leave_after_deadline(condvar, contract, site);
                self.step(PendingOp::on(Op::at(OpKind::Relock, site), relock));
            }
            WakeReason::Spurious => leave(&mut self.execution(), condvar),
            WakeReason::Ready | WakeReason::Idle => {}
        }
        Mutex::acquire(&mut self.execution(), mutex);
        has_timed_out
    }

    fn has_waiter_with_another_mutex(&self, condvar: Ref<Condvar>, mutex: Ref<Mutex>) -> bool {
        let execution = self.execution();
        let mut waiters = execution.objects().get(condvar).waiters.iter();
        execution.has(Correction::MisusePanics)
            && !execution.has_ended()
            && waiters.any(|waiter| ObjectId::from(waiter.mutex) != mutex.into())
    }

    fn leave_after_deadline(&self, condvar: Ref<Condvar>, contract: Contract, site: Site) -> bool {
        self.step(PendingOp::on(Op::at(OpKind::Leave, site), Access::write(condvar)));
        let mut execution = self.execution();
        leave(&mut execution, condvar);
        let (me, wake) = (execution.current(), execution.me().signals().wake);
        let is_notified = execution.is_raised(wake);
        execution.observe(is_notified.into());
        // POSIX lets a wait that times out use up a signal. That differs from a
        // plain timeout only if another waiter could have had the signal.
        let may_use_up = is_notified
            && contract == Contract::Std
            && execution.objects().get(condvar).singled_out.contains(&me);
        drop(execution);
        let uses_up = may_use_up && self.choose_among(2) == 1;
        self.execution().show(match (is_notified, uses_up) {
            (false, _) => Value::TimedOut,
            (true, false) => Value::NotifiedLate,
            (true, true) => Value::NotificationUsedUp,
        });
        !is_notified || uses_up
    }
}

fn leave(execution: &mut Execution, condvar: Ref<Condvar>) {
    let me = execution.current();
    execution.update(condvar, |condvar| condvar.waiters.retain(|waiter| waiter.thread != me));
}

fn notify(execution: &mut Execution, Waiter { thread, mutex }: Waiter) {
    let waiter = &execution.threads()[thread];
    let could_wake = waiter.may_wake_spuriously()
        && waiter.pending().is_some_and(|pending| pending.spurious.is_some());
    if could_wake
        && execution
            .objects()
            .get(mutex)
            .holder()
            .is_some_and(|holder| holder != execution.current())
    {
        execution.mark_hidden_wakeup();
    }
    execution.wake(thread);
}
