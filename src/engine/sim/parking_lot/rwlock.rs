//! A reader-writer lock. The runtime decides who holds it; a real one guards the data.

use std::time::Duration;

use super::raw_rwlock as real;
use super::traits::{guard_traits, lock_traits};
use crate::engine::exec::{sync, Context, Handle, Op, OpKind, WaitLimit};
use crate::engine::sim::time::Instant;
use crate::site::Site;

/// parking_lot's `RwLock`. A waiting writer shuts out new readers until the lock
/// comes free.
pub struct RwLock<T: ?Sized> {
    handle: Handle<sync::RwLock>,
    data: real::RwLock<T>,
}

/// Releases a read lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    // Dropped in this order: the first may switch threads and must find the real
    // lock held, and the last may switch and must find it free.
    _release: Release<'a>,
    /// A mapped guard is covariant, as std's read guard is.
    inner: real::MappedReadGuard<'a, T>,
    _after: AfterRelease,
}

/// Releases a write lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    release: Release<'a>,
    inner: real::WriteGuard<'a, T>,
    after: AfterRelease,
}

/// parking_lot's `const_rwlock`.
#[track_caller]
pub const fn const_rwlock<T>(value: T) -> RwLock<T> {
    RwLock::new(value)
}

struct Release<'a>(&'a Handle<sync::RwLock>, Site);

struct AfterRelease(Site);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if let Some((cx, lock)) = self.0.find_if_current() {
            cx.rwlock_unlock(lock, Op::at(OpKind::Unlock, self.1));
        }
    }
}

impl Drop for AfterRelease {
    fn drop(&mut self) {
        if let Some(cx) = Context::current() {
            cx.hidden_switch(self.0);
        }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns the write lock into a read lock, letting no writer in between.
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        if let Some((cx, lock)) = guard.release.0.find() {
            cx.rwlock_downgrade(lock, Op::here(OpKind::Downgrade));
        }
        let Self { release, inner, after } = guard;
        RwLockReadGuard {
            _release: release,
            inner: real::ReadGuard::map(real::WriteGuard::downgrade(inner), |data| data),
            _after: after,
        }
    }
}

impl<T> RwLock<T> {
    /// An unlocked lock. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self { handle: Handle::new(), data: real::RwLock::new(value) }
    }

    /// Unwraps the data.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading, waiting for as long as it takes.
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.acquire_read(WaitLimit::Unlimited).expect("an untimed lock succeeds")
    }

    /// Locks for reading, unless a writer holds the lock or waits for it.
    #[track_caller]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.acquire_read(WaitLimit::Never)
    }

    /// Locks for reading, waiting at most `timeout`.
    #[track_caller]
    pub fn try_read_for(&self, timeout: Duration) -> Option<RwLockReadGuard<'_, T>> {
        self.acquire_read(WaitLimit::For(timeout))
    }

    /// Locks for reading, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_read_until(&self, deadline: Instant) -> Option<RwLockReadGuard<'_, T>> {
        self.try_read_for(deadline.remaining())
    }

    /// Locks for writing, waiting for as long as it takes.
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.acquire_write(WaitLimit::Unlimited).expect("an untimed lock succeeds")
    }

    /// Locks for writing, unless the lock is held.
    #[track_caller]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.acquire_write(WaitLimit::Never)
    }

    /// Locks for writing, waiting at most `timeout`.
    #[track_caller]
    pub fn try_write_for(&self, timeout: Duration) -> Option<RwLockWriteGuard<'_, T>> {
        self.acquire_write(WaitLimit::For(timeout))
    }

    /// Locks for writing, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_write_until(&self, deadline: Instant) -> Option<RwLockWriteGuard<'_, T>> {
        self.try_write_for(deadline.remaining())
    }

    /// Whether the lock is held.
    #[track_caller]
    pub fn is_locked(&self) -> bool {
        let op = Op::here(OpKind::Inspect);
        self.handle
            .find()
            .map_or_else(|| self.data.is_locked(), |(cx, lock)| cx.rwlock_inspect(lock, op).0)
    }

    /// Whether a writer holds the lock, or waits for its readers to leave.
    #[track_caller]
    pub fn is_locked_exclusive(&self) -> bool {
        let op = Op::here(OpKind::Inspect);
        self.handle.find().map_or_else(
            || self.data.is_locked_exclusive(),
            |(cx, lock)| cx.rwlock_inspect(lock, op).1,
        )
    }

    /// A raw pointer to the data.
    pub const fn data_ptr(&self) -> *mut T {
        self.data.data_ptr()
    }

    /// The data, which an exclusive borrow needs no lock for.
    pub const fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    pub(in crate::engine::sim) fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.data.try_read().map(|data| read(&data))
    }

    #[track_caller]
    fn acquire_read(&self, limit: WaitLimit) -> Option<RwLockReadGuard<'_, T>> {
        let op = Op::here(OpKind::ReadLock);
        let inner = match (self.handle.find(), limit) {
            (Some((cx, lock)), _) => cx.rwlock_read(lock, limit, op).then(|| self.data.read())?,
            (None, WaitLimit::Never) => self.data.try_read()?,
            (None, WaitLimit::For(timeout)) => self.data.try_read_for(timeout)?,
            (None, WaitLimit::Unlimited) => self.data.read(),
        };
        Some(RwLockReadGuard {
            _release: Release(&self.handle, op.site),
            inner: real::ReadGuard::map(inner, |data| data),
            _after: AfterRelease(op.site),
        })
    }

    #[track_caller]
    fn acquire_write(&self, limit: WaitLimit) -> Option<RwLockWriteGuard<'_, T>> {
        let op = Op::here(OpKind::WriteLock);
        let inner = match (self.handle.find(), limit) {
            (Some((cx, lock)), _) => cx.rwlock_write(lock, limit, op).then(|| self.data.write())?,
            (None, WaitLimit::Never) => self.data.try_write()?,
            (None, WaitLimit::For(timeout)) => self.data.try_write_for(timeout)?,
            (None, WaitLimit::Unlimited) => self.data.write(),
        };
        Some(RwLockWriteGuard {
            release: Release(&self.handle, op.site),
            inner,
            after: AfterRelease(op.site),
        })
    }
}

lock_traits!(RwLock, debug);
guard_traits!(RwLockReadGuard);
guard_traits!(RwLockWriteGuard, mut);
