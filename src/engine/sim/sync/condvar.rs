//! A condition variable with std's signatures and std's weaker promises.

use std::fmt;
use std::sync::{LockResult, PoisonError};
use std::time::Duration;

use super::MutexGuard;
use crate::engine::exec::sync::Contract;
use crate::engine::sim::parking_lot::{self, WaitTimeoutResult};
use crate::engine::sim::time::Instant;

/// [`std::sync::Condvar`].
///
/// A check explores spurious wake-ups, each waiter being the one that
/// `notify_one` picks, and each way that a timed wait can end.
pub struct Condvar(parking_lot::Condvar);

type Timed<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Condvar {
    /// A condvar with no waiters. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    /// Wakes one waiter, if there is one.
    #[track_caller]
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiter.
    #[track_caller]
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// Unlocks, waits for a notification, and locks again.
    #[track_caller]
    pub fn wait<'a, T>(&self, mut guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (inner, poison) = guard.parts();
        self.0.wait_as(Contract::Std, inner, None);
        poison.check(guard)
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>>
    where
        F: FnMut(&mut T) -> bool,
    {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> Timed<'a, T> {
        let (inner, poison) = guard.parts();
        let result = self.0.wait_as(Contract::Std, inner, Some(timeout));
        poison.check((guard, result))
    }

    /// [`wait_timeout`](Self::wait_timeout). The flag is false if it timed out.
    #[deprecated = "replaced by `wait_timeout`"]
    #[track_caller]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let convert = |(guard, result): (_, WaitTimeoutResult)| (guard, !result.timed_out());
        let result = self.wait_timeout(guard, Duration::from_millis(ms.into()));
        result.map(convert).map_err(|poison| PoisonError::new(convert(poison.into_inner())))
    }

    /// [`wait_while`](Self::wait_while), for at most `timeout`. It has timed out
    /// only if the condition still holds.
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: F,
    ) -> Timed<'a, T>
    where
        F: FnMut(&mut T) -> bool,
    {
        let start = Instant::own_now();
        while condition(&mut guard) {
            let left = timeout.saturating_sub(Instant::own_now() - start);
            if left.is_zero() {
                return Ok((guard, WaitTimeoutResult::new(true)));
            }
            let (inner, poison) = guard.parts();
            let result = self.0.wait_as(Contract::StdWithoutResult, inner, Some(left));
            guard = poison.check((guard, result))?.0;
        }
        Ok((guard, WaitTimeoutResult::new(false)))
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
        self.0.fmt(f)
    }
}

impl std::panic::UnwindSafe for Condvar {}
impl std::panic::RefUnwindSafe for Condvar {}
