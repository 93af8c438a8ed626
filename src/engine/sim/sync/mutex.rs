//! A mutex with poisoning.

use std::sync::{LockResult, TryLockResult};

use super::poison::{poisonable, Poison, PoisonGuard};
use crate::engine::exec::{Op, OpKind};
use crate::engine::sim::parking_lot::{
    self,
    traits::{guard_traits, lock_traits},
};

/// [`std::sync::Mutex`].
pub struct Mutex<T: ?Sized> {
    poison: Poison,
    inner: parking_lot::Mutex<T>,
}

/// Unlocks its [`Mutex`] when dropped.
#[must_use = "the mutex unlocks at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    poison: PoisonGuard<'a>,
    inner: parking_lot::MutexGuard<'a, T>,
}

impl<T: ?Sized> Mutex<T> {
    /// Locks, waiting for as long as it takes.
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        self.poison.check(self.guard(self.inner.lock()))
    }

    /// Locks, unless the mutex is held.
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        self.poison.check_attempt(self.inner.try_lock().map(|inner| self.guard(inner)))
    }

    fn guard<'a>(&'a self, inner: parking_lot::MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        MutexGuard { poison: self.poison.guard(), inner }
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The guard that a condvar waits with, and the flag that it then checks.
    pub(super) fn parts(&mut self) -> (&mut parking_lot::MutexGuard<'a, T>, &'a Poison) {
        (&mut self.inner, self.poison.poison())
    }
}

// SAFETY: a shared guard gives only `&T`.
#[expect(unsafe_code, reason = "std's guard is `Sync` whether or not its data is `Send`")]
unsafe impl<T: ?Sized + Sync> Sync for MutexGuard<'_, T> {}

impl<T: ?Sized> std::panic::UnwindSafe for MutexGuard<'_, T> {}
impl<T: ?Sized> std::panic::RefUnwindSafe for MutexGuard<'_, T> {}

poisonable!(Mutex, try_lock, "<locked>");
guard_traits!(MutexGuard, mut);
