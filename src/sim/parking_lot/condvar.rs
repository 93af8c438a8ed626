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

use super::MutexGuard;
use crate::backend::{Op, Site};
use crate::sim::origin::Origin;
use crate::sim::time::Instant;
use crate::world::{
    Access, Footprint, Gate, Model, ObjectId, ThreadId, Value, Way, World, OPEN, SHUT,
};

/// What a wait promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sim) enum Contract {
    /// No spurious wake-ups, and a notified wait never reports a timeout.
    ParkingLot,
    /// Neither is ruled out: std uses POSIX condvars on some platforms.
    Std,
}

/// parking_lot's `Condvar`. `notify_one` may wake any one waiter.
#[derive(Debug)]
pub struct Condvar {
    origin: Origin,
    real: parking_lot::Condvar,
}

/// Whether a timed wait timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(pub(in crate::sim) bool);

impl WaitTimeoutResult {
    /// Whether the wait is known to have timed out.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// A condvar with no waiters. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new() -> Self {
        Self { origin: Origin::new("condvar"), real: parking_lot::Condvar::new() }
    }

    /// Wakes one waiter, and returns whether there was one.
    #[track_caller]
    pub fn notify_one(&self) -> bool {
        let Some((model, condvar)) = self.origin.find() else {
            return self.real.notify_one();
        };
        model.pass(Gate::on(Op::here("notifies one on"), Access::write(condvar)));
        let waiters = model.world().object(condvar).members.len();
        if waiters == 0 {
            model.note_result(Value::Word("no waiter"));
            return false;
        }
        let place = model.choose(waiters);
        let mut world = model.world();
        let waiter = world.object(condvar).members.remove(place);
        world.threads[waiter].singled_out = waiters > 1;
        world.note_result(Value::Thread(waiter));
        notify(&mut world, waiter);
        true
    }

    /// Wakes every waiter, and returns how many there were.
    #[track_caller]
    pub fn notify_all(&self) -> usize {
        let Some((model, condvar)) = self.origin.find() else {
            return self.real.notify_all();
        };
        model.pass(Gate::on(Op::here("notifies all on"), Access::write(condvar)));
        let mut world = model.world();
        let waiters = world.object(condvar).members.len();
        if waiters == 0 {
            world.note_result(Value::Word("no waiter"));
        }
        while let Some(waiter) = world.object(condvar).members.pop() {
            notify(&mut world, waiter);
        }
        waiters
    }

    /// Unlocks, waits for a notification, and locks again.
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_as(Contract::ParkingLot, guard, None);
    }

    /// [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.wait_as(Contract::ParkingLot, guard, Some(timeout))
    }

    /// [`wait`](Self::wait), until `deadline` at most.
    #[track_caller]
    pub fn wait_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.wait_for(guard, deadline.remaining())
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
    ) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// [`wait_while`](Self::wait_while), for at most `timeout`.
    #[track_caller]
    pub fn wait_while_for<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        let Some(deadline) = Instant::private_now().checked_add(timeout) else {
            self.wait_while(guard, condition);
            return WaitTimeoutResult(false);
        };
        self.wait_while_until(guard, condition, deadline)
    }

    /// [`wait_while`](Self::wait_while), until `deadline` at most.
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        let mut result = WaitTimeoutResult(false);
        while !result.timed_out() && condition(guard) {
            result = self.wait_until(guard, deadline);
        }
        result
    }

    #[track_caller]
    pub(in crate::sim) fn wait_as<T: ?Sized>(
        &self,
        contract: Contract,
        guard: &mut MutexGuard<'_, T>,
        timeout: Option<Duration>,
    ) -> WaitTimeoutResult {
        let Some(((model, condvar), mutex)) = self.origin.find().zip(guard.object) else {
            let real = guard.inner.0.as_mut().expect("a guard holds its lock");
            return WaitTimeoutResult(match timeout {
                Some(timeout) => self.real.wait_for(real, timeout).timed_out(),
                None => {
                    self.real.wait(real);
                    false
                }
            });
        };
        let wait =
            Wait { model: &model, condvar, mutex, contract, site: std::panic::Location::caller() };
        let timed_out = wait.run(timeout, &mut |world| guard.give_up(world, mutex));
        guard.take_back(&model, mutex);
        WaitTimeoutResult(timed_out)
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

fn notify(world: &mut World, waiter: ThreadId) {
    let (me, state) = (world.current, &world.threads[waiter]);
    let could_wake = state.spurious_wakeups > 0
        && state.gate.as_ref().is_some_and(|gate| gate.spurious.is_some());
    if let Some(mutex) = state.relocks.filter(|_| could_wake) {
        let is_hidden = world.object(mutex).members.iter().any(|&holder| holder != me);
        world.steps.last_mut().expect("notifying is a step").hides_a_wakeup |= is_hidden;
    }
    world.wake(waiter);
}

struct Wait<'a> {
    model: &'a Model,
    condvar: ObjectId,
    mutex: ObjectId,
    contract: Contract,
    site: Site,
}

impl Wait<'_> {
    /// Returns, with the mutex free to take, whether the wait timed out.
    fn run(&self, timeout: Option<Duration>, unlock: &mut dyn FnMut(&mut World)) -> bool {
        let &Self { model, condvar, mutex, contract, site } = self;
        let timer = model.timer(timeout, site);
        let mut begin = Gate::on(Op { verb: "unlocks, to wait on", site }, Access::write(condvar));
        if model.world().rules.detail.gated_releases {
            begin.ready = begin.ready.and(Access::write(mutex));
        }
        model.pass(begin);

        let mut world = model.world();
        let (me, wake) = (world.current, world.prepare_wait());
        world.object(condvar).members.push(me);
        (world.me().relocks, world.me().singled_out) = (Some(mutex), false);
        unlock(&mut world);
        drop(world);

        let relock = Access::write(mutex).when(OPEN);
        let unnotified =
            Footprint::of(Access::read(wake).when(SHUT)).and(relock).and(Access::write(condvar));
        let way = model.pass(Gate {
            ready: Footprint::of(Access::read(wake).when(OPEN)).and(relock),
            spurious: (contract == Contract::Std).then_some(unnotified),
            ..Gate::on(Op { verb: "waits on", site }, Access::write(condvar)).until(timer)
        });
        if way == Way::Timeout {
            let timed_out = self.leave_after_deadline(wake);
            model.pass(Gate::on(Op { verb: "relocks", site }, relock));
            return timed_out;
        }
        if way == Way::Spurious {
            model.world().leave(condvar);
        }
        false
    }

    fn leave_after_deadline(&self, wake: ObjectId) -> bool {
        let &Self { model, condvar, site, .. } = self;
        model.pass(Gate::on(Op { verb: "leaves", site }, Access::write(condvar)));
        let mut world = model.world();
        world.leave(condvar);
        let is_notified = world.is(wake, OPEN);
        // POSIX lets a wait that times out use up a signal. That differs from a
        // plain timeout only if another waiter could have had the signal.
        let may_swallow = is_notified && self.contract == Contract::Std && world.me().singled_out;
        drop(world);
        let swallows = may_swallow && model.choose(2) == 1;
        model.note_result(Value::Word(match (is_notified, swallows) {
            (false, _) => "timed out",
            (true, false) => "notified late",
            (true, true) => "timed out, using up the notification",
        }));
        !is_notified || swallows
    }
}
