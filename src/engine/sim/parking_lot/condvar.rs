//! A condition variable.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::{MutexGuard, WaitTimeoutResult};
use crate::engine::exec::sync::{self, Contract};
use crate::engine::exec::Handle;
use crate::engine::sim::time::Instant;

/// parking_lot's `Condvar`. `notify_one` may wake any one waiter.
pub struct Condvar {
    handle: Handle<sync::Condvar>,
    real: parking_lot::Condvar,
}

impl Condvar {
    /// A condvar with no waiters. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new() -> Self {
        Self { handle: Handle::new(), real: parking_lot::Condvar::new() }
    }

    /// Wakes one waiter, and returns whether there was one.
    #[track_caller]
    pub fn notify_one(&self) -> bool {
        match self.handle.find() {
            Some((cx, condvar)) => cx.condvar_notify_one(condvar, Location::caller()),
            None => self.real.notify_one(),
        }
    }

    /// Wakes every waiter, and returns how many there were.
    #[track_caller]
    pub fn notify_all(&self) -> usize {
        match self.handle.find() {
            Some((cx, condvar)) => cx.condvar_notify_all(condvar, Location::caller()),
            None => self.real.notify_all(),
        }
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
        let Some(deadline) = Instant::own_now().checked_add(timeout) else {
            self.wait_while(guard, condition);
            return WaitTimeoutResult::new(false);
        };
        self.wait_while_until(guard, condition, deadline)
    }

    /// [`wait_while`](Self::wait_while), until `deadline` at most. It has timed out only if the
    /// condition still holds.
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        while condition(guard) {
            if self.wait_until(guard, deadline).timed_out() {
                return WaitTimeoutResult::new(condition(guard));
            }
        }
        WaitTimeoutResult::new(false)
    }

    #[track_caller]
    pub(in crate::engine::sim) fn wait_as<T: ?Sized>(
        &self,
        contract: Contract,
        guard: &mut MutexGuard<'_, T>,
        timeout: Option<Duration>,
    ) -> WaitTimeoutResult {
        WaitTimeoutResult::new(guard.wait_on(
            &self.handle,
            &self.real,
            contract,
            timeout,
            Location::caller(),
        ))
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
