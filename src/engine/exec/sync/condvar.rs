//! A condition variable, and every way that a wait on it can end.
//!
//! A wait joins the waiters and unlocks. Then one of:
//!
//! - Notified: it retakes the mutex.
//! - Spurious: it retakes the mutex while still among the waiters. Leaving them
//!   earlier would add schedules but no behaviour.
//! - Deadline: the clock jumps; later it leaves the waiters, having timed out
//!   or been notified late; later still it retakes the mutex.
//!
//! The deadline's three steps are merged wherever no outcome needs them apart. Joining
//! and leaving commute, since any waiter may be picked, so they count as reads.
//! Until a model asks whether a wait timed out, a notified wait does not.

use std::time::Duration;

use super::mutex::Mutex;
use crate::engine::exec::context::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::Value;
use crate::engine::exec::execution::Execution;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{
    Access, Conditions, Firing, Footprint, Op, OpKind, PendingOp, Timer, WakeReason,
};
use crate::engine::exec::semantics::Rules;
use crate::site::Site;

/// What a wait promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contract {
    /// No spurious wake-ups, and a notified wait never reports a timeout. Waiting
    /// with two mutexes at once panics.
    ParkingLot,
    /// Neither is ruled out: std uses POSIX condvars on some platforms.
    Std,
    /// std's, for a caller that does not ask whether the wait timed out.
    StdWithoutResult,
}

#[derive(Clone, Copy)]
struct Waiter {
    thread: ThreadId,
    mutex: Ref<Mutex>,
    /// A notification rules out its timeout, as it does a spurious wake-up.
    is_timeout_withheld: bool,
}

#[derive(Default)]
pub struct Condvar {
    waiters: Vec<Waiter>,
    /// Those that a `notify_one` picked from among several, until they return.
    singled_out: Vec<ThreadId>,
    first_mutex: Option<ObjectId>,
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
        self.begin_wait(condvar, mutex, contract, site);
        release_data();
        let mut execution = self.execution();
        let (me, wake) = (execution.current(), execution.prepare_wait());
        Mutex::release(&mut execution, mutex);
        let leaving = Access::read(condvar);
        drop(execution);

        let relock = Access::write(mutex).when(Conditions::READY);
        let notified = Footprint::of(Access::read(wake).when(Conditions::READY));
        let unnotified = Footprint::of(Access::read(wake).when(Conditions::BLOCKED));
        // For std, leaving before the mutex is free only changes what the wait reports.
        let ending = || match contract {
            Contract::ParkingLot => unnotified.clone().and(leaving),
            Contract::Std | Contract::StdWithoutResult => Footprint::of(relock).and(leaving),
        };
        let mut timer = timer.map(|timer| self.ending_wait(timer, ending()));
        let withheld = timer.as_mut().filter(|timer| self.withholds_timeout(timer, contract));
        let is_timeout_withheld = withheld.is_some();
        if let Some(timer) = withheld {
            timer.footprint = unnotified.clone().and(relock).and(leaving);
            let mut execution = self.execution();
            execution.time().withhold_timeout();
            // Only a model has code that runs after its schedules, and could read the result there.
            if execution.semantics().rules == Rules::Model {
                execution.observations().cuts.note(Cut::UnreadResult, site);
            }
        }
        self.execution().update_unobservably(condvar, |condvar| {
            condvar.singled_out.retain(|&thread| thread != me);
            condvar.waiters.push(Waiter { thread: me, mutex, is_timeout_withheld });
        });
        let mut wait = PendingOp::new(Op::at(OpKind::Wait, site), notified.and(relock))
            .about(condvar)
            .until(timer);
        if contract != Contract::ParkingLot {
            wait.spurious = Some(unnotified.and(relock).and(leaving));
        }
        let mut has_timed_out = false;
        match self.step(wait) {
            WakeReason::Timeout(_) => {
                has_timed_out = self.go_on_after_deadline(condvar, relock, contract, site);
            }
            WakeReason::Spurious => leave(&mut self.execution(), condvar),
            WakeReason::Ready | WakeReason::Idle => {}
        }
        Mutex::acquire(&mut self.execution(), mutex);
        has_timed_out
    }

    /// Timing out once notified differs from waking only in what the wait reports.
    fn withholds_timeout(&self, timer: &Timer, contract: Contract) -> bool {
        contract == Contract::Std
            && self.may_end_wait(timer)
            && !self.execution().semantics().refinements.timeout_results
    }

    fn begin_wait(&self, condvar: Ref<Condvar>, mutex: Ref<Mutex>, contract: Contract, site: Site) {
        let mut execution = self.execution();
        let first_mutex = execution.update_unobservably(condvar, |condvar| {
            *condvar.first_mutex.get_or_insert(mutex.into())
        });
        let mut begin = PendingOp::on(Op::at(OpKind::BeginWait, site), Access::read(condvar));
        if execution.semantics().refinements.release_steps {
            begin.ready = Footprint::of(Access::write(condvar)).and(Access::write(mutex));
        }
        drop(execution);
        if first_mutex != mutex.into() {
            // Whether this panics depends on who else waits, so joining must be a write.
            self.need_release_steps();
        }
        self.step(begin);
        assert!(
            contract != Contract::ParkingLot || !self.has_waiter_with_another_mutex(condvar, mutex),
            "attempted to use a condition variable with more than one mutex"
        );
    }

    fn has_waiter_with_another_mutex(&self, condvar: Ref<Condvar>, mutex: Ref<Mutex>) -> bool {
        let execution = self.execution();
        let mut waiters = execution.objects().get(condvar).waiters.iter();
        !execution.has_ended() && waiters.any(|waiter| ObjectId::from(waiter.mutex) != mutex.into())
    }

    /// Takes whichever steps the timeout has left to take. Returns whether the wait timed out.
    fn go_on_after_deadline(
        &self,
        condvar: Ref<Condvar>,
        relock: Access,
        contract: Contract,
        site: Site,
    ) -> bool {
        let (leave_op, relock_op) = (Op::at(OpKind::Leave, site), Op::at(OpKind::Relock, site));
        let leaving = Access::read(condvar);
        let has_left = self.has_timeout_ended_wait();
        if contract == Contract::StdWithoutResult && !has_left && self.may_stay_a_waiter() {
            let ready = Footprint::of(relock).and(leaving);
            self.step(PendingOp::new(relock_op, ready).about(relock.object));
            leave(&mut self.execution(), condvar);
            return true;
        }
        if has_left {
            self.execution().note_op(leave_op, condvar.into());
        } else {
            self.step(PendingOp::on(leave_op, leaving));
        }
        let has_timed_out = self.leave_after_deadline(condvar, contract, has_left);
        if has_left && contract != Contract::ParkingLot {
            self.execution().note_op(relock_op, relock.object);
        } else {
            self.step(PendingOp::on(relock_op, relock));
        }
        has_timed_out
    }

    /// Whether the current thread, which has just timed out, may be held up for any time.
    fn may_stay_a_waiter(&self) -> bool {
        let mut execution = self.execution();
        execution.semantics().max_delay.is_none()
            && execution.me().timeouts().fired().is_some_and(|timer| timer.firing != Firing::Due)
    }

    /// With `has_timed_out`, it stands for having left before any notification.
    fn leave_after_deadline(
        &self,
        condvar: Ref<Condvar>,
        contract: Contract,
        has_timed_out: bool,
    ) -> bool {
        let mut execution = self.execution();
        leave(&mut execution, condvar);
        let (me, wake) = (execution.current(), execution.me().signals().wake);
        let is_notified = execution.is_raised(wake);
        execution.observe((is_notified && !has_timed_out).into());
        // POSIX lets a wait that times out use up a signal. That differs from a
        // plain timeout only if another waiter could have had the signal.
        let may_use_up = is_notified
            && contract != Contract::ParkingLot
            && execution.objects().get(condvar).singled_out.contains(&me);
        drop(execution);
        let uses_up = may_use_up && (has_timed_out || self.choose_among(2) == 1);
        let result = match (is_notified, uses_up) {
            (false, _) => Value::TimedOut,
            (true, true) => Value::NotificationUsedUp,
            (true, false) if has_timed_out => Value::NotificationMissed,
            (true, false) => Value::NotifiedLate,
        };
        self.execution().show(result);
        result != Value::NotifiedLate
    }
}

fn leave(execution: &mut Execution, condvar: Ref<Condvar>) {
    let me = execution.current();
    execution.update_unobservably(condvar, |condvar| {
        condvar.waiters.retain(|waiter| waiter.thread != me)
    });
}

fn notify(execution: &mut Execution, Waiter { thread, mutex, is_timeout_withheld }: Waiter) {
    let waiter = &execution.threads()[thread];
    let could_wake = (is_timeout_withheld || waiter.budgets().may_wake_spuriously())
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
