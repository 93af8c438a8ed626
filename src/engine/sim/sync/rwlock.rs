//! A reader-writer lock with poisoning.

use std::sync::{LockResult, TryLockResult};

use super::poison::{poisonable, Poison, PoisonGuard};
use crate::engine::exec::{Op, OpKind};
use crate::engine::sim::parking_lot::{
    self,
    traits::{guard_traits, lock_traits},
};

/// [`std::sync::RwLock`]. As on Linux, a waiting writer shuts out new readers
/// until the lock comes free.
pub struct RwLock<T: ?Sized> {
    poison: Poison,
    inner: parking_lot::RwLock<T>,
}

/// Releases a read lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    inner: parking_lot::RwLockReadGuard<'a, T>,
}

/// Releases a write lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    _poison: PoisonGuard<'a>,
    inner: parking_lot::RwLockWriteGuard<'a, T>,
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading, waiting for as long as it takes.
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        self.poison.check(RwLockReadGuard { inner: self.inner.read() })
    }

    /// Locks for reading, unless a writer holds the lock or waits for it.
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        self.poison.check_attempt(self.inner.try_read().map(|inner| RwLockReadGuard { inner }))
    }

    /// Locks for writing, waiting for as long as it takes.
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        self.poison.check(self.guard(self.inner.write()))
    }

    /// Locks for writing, unless the lock is held.
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        self.poison.check_attempt(self.inner.try_write().map(|inner| self.guard(inner)))
    }

    fn guard<'a>(&'a self, inner: parking_lot::RwLockWriteGuard<'a, T>) -> RwLockWriteGuard<'a, T> {
        RwLockWriteGuard { _poison: self.poison.guard(), inner }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns the write lock into a read lock, letting no writer in between.
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let Self { _poison, inner } = guard;
        // As in std, this never poisons the lock.
        std::mem::forget(_poison);
        RwLockReadGuard { inner: parking_lot::RwLockWriteGuard::downgrade(inner) }
    }
}

// SAFETY: a shared guard gives only `&T`.
#[expect(unsafe_code, reason = "std's guard is `Sync` whether or not its data is `Send`")]
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<T: ?Sized> std::panic::UnwindSafe for RwLockReadGuard<'_, T> {}
impl<T: ?Sized> std::panic::RefUnwindSafe for RwLockReadGuard<'_, T> {}
impl<T: ?Sized> std::panic::UnwindSafe for RwLockWriteGuard<'_, T> {}
impl<T: ?Sized> std::panic::RefUnwindSafe for RwLockWriteGuard<'_, T> {}

poisonable!(RwLock, try_read, format_args!("<locked>"));
guard_traits!(RwLockReadGuard);
guard_traits!(RwLockWriteGuard, mut);
