//! A mutex: its data, and a lock that has none.

#![expect(unsafe_code, reason = "the data is kept apart from the lock that guards it")]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::raw_mutex::{RawGuard, RawMutex};
use super::traits::{guard_traits, lock_traits};
use crate::engine::exec::sync::{self, Contract};
use crate::engine::exec::{Handle, Op, OpKind, WaitLimit};
use crate::engine::sim::time::Instant;
use crate::site::Site;

/// parking_lot's `Mutex`.
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    data: UnsafeCell<T>,
}

// SAFETY: as for parking_lot's. The real lock lets one thread at a time use the data.
unsafe impl<T> Sync for Mutex<T> where T: Send + ?Sized {}

/// Unlocks its [`Mutex`] when dropped.
#[must_use = "the mutex unlocks at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    inner: Held<'a, T>,
}

struct Held<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    raw: RawGuard<'a>,
    /// A shared guard gives `&T`, so it is `Sync` only if that is.
    data: PhantomData<&'a mut T>,
}

/// parking_lot's `const_mutex`.
#[track_caller]
pub const fn const_mutex<T>(value: T) -> Mutex<T> {
    Mutex::new(value)
}

impl<T> Mutex<T> {
    /// An unlocked mutex. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex::new(), data: UnsafeCell::new(value) }
    }

    /// A mutex that reports call by a name.
    #[doc(hidden)]
    pub fn named(value: T, name: impl FnOnce() -> String) -> Self {
        let mutex = Self::new(value);
        mutex.raw.name(name);
        mutex
    }

    /// Unwraps the data.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks, waiting for as long as it takes.
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.acquire(Op::here(OpKind::Lock), OpKind::Unlock, WaitLimit::Unlimited)
            .expect("an untimed lock succeeds")
    }

    /// Locks, unless the mutex is held.
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.acquire(Op::here(OpKind::TryLock), OpKind::Unlock, WaitLimit::Never)
    }

    /// Locks, waiting at most `timeout`.
    #[track_caller]
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.acquire(Op::here(OpKind::Lock), OpKind::Unlock, WaitLimit::For(timeout))
    }

    /// Locks, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_lock_until(&self, deadline: Instant) -> Option<MutexGuard<'_, T>> {
        self.try_lock_for(deadline.remaining())
    }

    /// Whether the mutex is held.
    #[track_caller]
    pub fn is_locked(&self) -> bool {
        self.raw.is_locked(Op::here(OpKind::Inspect))
    }

    /// The data, which an exclusive borrow needs no lock for.
    pub const fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    /// A raw pointer to the data.
    pub const fn data_ptr(&self) -> *mut T {
        self.data.get()
    }

    #[doc(hidden)]
    pub fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: the real lock is held.
        self.raw.peek().map(|_held| read(unsafe { &*self.data.get() }))
    }

    pub(crate) fn acquire(
        &self,
        op: Op,
        unlock: OpKind,
        limit: WaitLimit,
    ) -> Option<MutexGuard<'_, T>> {
        let raw = self.raw.acquire(op, unlock, limit)?;
        Some(MutexGuard { inner: Held { mutex: self, raw, data: PhantomData } })
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The mutex that this guard holds.
    pub fn mutex(guard: &Self) -> &'a Mutex<T> {
        guard.inner.mutex
    }

    /// Unlocks for the length of `f`, and locks again even if that panics.
    #[track_caller]
    pub fn unlocked<F: FnOnce() -> U, U>(guard: &mut Self, f: F) -> U {
        struct Relock<'g, 'a>(&'g mut RawGuard<'a>, Op);

        impl Drop for Relock<'_, '_> {
            fn drop(&mut self) {
                self.0.acquire_again(self.1);
            }
        }

        guard.inner.raw.release();
        let _relock = Relock(&mut guard.inner.raw, Op::here(OpKind::Relock));
        f()
    }

    /// Unlocks. A check lets any thread go next, the waiting ones among them.
    pub fn unlock_fair(mut guard: Self) {
        guard.inner.raw.release_fairly_if_real();
    }

    /// Lets a waiting thread take the mutex, and then takes it back.
    #[track_caller]
    pub fn bump(guard: &mut Self) {
        if !guard.inner.raw.bump_if_real() {
            Self::unlocked(guard, || ());
        }
    }

    /// Waits on a condvar. Returns whether the wait timed out.
    pub(super) fn wait_on(
        &mut self,
        condvar: &Handle<sync::Condvar>,
        real: &parking_lot::Condvar,
        contract: Contract,
        timeout: Option<Duration>,
        site: Site,
    ) -> bool {
        self.inner.raw.wait_on(condvar, real, contract, timeout, site)
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        self.inner.raw.release();
    }
}

impl<T: ?Sized> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.raw.expect_held();
        // SAFETY: the real lock is held, and it takes `&mut self` to let go of that.
        unsafe { &*self.mutex.data.get() }
    }
}

impl<T: ?Sized> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.raw.note_mutable_borrow();
        // SAFETY: as above, and no other guard holds it.
        unsafe { &mut *self.mutex.data.get() }
    }
}

lock_traits!(Mutex, debug);
guard_traits!(MutexGuard, mut);
