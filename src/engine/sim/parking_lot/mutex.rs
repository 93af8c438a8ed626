//! A mutex. The runtime decides who holds it; a real one guards the data.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::traits::{guard_traits, lock_traits};
use crate::engine::exec::sync::{self, Contract};
use crate::engine::exec::{Handle, Op, OpKind, Ref, WaitLimit};
use crate::engine::sim::time::Instant;
use crate::site::Site;

/// parking_lot's `Mutex`.
pub struct Mutex<T: ?Sized> {
    handle: Handle<sync::Mutex>,
    data: parking_lot::Mutex<T>,
}

/// Unlocks its [`Mutex`] when dropped.
#[must_use = "the mutex unlocks at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    inner: RealGuard<'a, T>,
    /// The mutex in a model.
    object: Option<Ref<sync::Mutex>>,
    unlock: Op,
}

struct RealGuard<'a, T: ?Sized> {
    /// `None` while a condvar wait or [`MutexGuard::unlocked`] has released the mutex.
    held: Option<parking_lot::MutexGuard<'a, T>>,
    was_borrowed_mutably: bool,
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
        Self { handle: Handle::new(), data: parking_lot::Mutex::new(value) }
    }

    /// A mutex that reports call by a name.
    #[doc(hidden)]
    pub fn named(value: T, name: impl FnOnce() -> String) -> Self {
        let mutex = Self::new(value);
        if let Some((cx, object)) = mutex.handle.find() {
            cx.mutex_name(object, name().into());
        }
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
        match self.handle.find() {
            Some((cx, object)) => cx.mutex_is_locked(object, Op::here(OpKind::Inspect)),
            None => self.data.is_locked(),
        }
    }

    /// The data, which an exclusive borrow needs no lock for.
    pub const fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    /// A raw pointer to the data.
    pub const fn data_ptr(&self) -> *mut T {
        self.data.data_ptr()
    }

    #[doc(hidden)]
    pub fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.data.try_lock().map(|data| read(&data))
    }

    pub(crate) fn acquire(
        &self,
        op: Op,
        unlock: OpKind,
        limit: WaitLimit,
    ) -> Option<MutexGuard<'_, T>> {
        let (inner, object) = match (self.handle.find(), limit) {
            (Some((cx, object)), _) if cx.mutex_lock(object, limit, op) => {
                (self.data.lock(), Some(object))
            }
            (Some(_), _) => return None,
            (None, WaitLimit::Never) => (self.data.try_lock()?, None),
            (None, WaitLimit::For(timeout)) => (self.data.try_lock_for(timeout)?, None),
            (None, WaitLimit::Unlimited) => (self.data.lock(), None),
        };
        Some(MutexGuard {
            mutex: self,
            inner: RealGuard { held: Some(inner), was_borrowed_mutably: false },
            object,
            unlock: Op::at(unlock, op.site),
        })
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The mutex that this guard holds.
    pub fn mutex(guard: &Self) -> &'a Mutex<T> {
        guard.mutex
    }

    /// Unlocks for the length of `f`, and locks again even if that panics.
    #[track_caller]
    pub fn unlocked<F: FnOnce() -> U, U>(guard: &mut Self, f: F) -> U {
        struct Relock<'g, 'a, T: ?Sized>(&'g mut MutexGuard<'a, T>, Op);

        impl<T: ?Sized> Drop for Relock<'_, '_, T> {
            fn drop(&mut self) {
                let relocked = self.0.mutex.acquire(self.1, OpKind::Unlock, WaitLimit::Unlimited);
                *self.0 = relocked.expect("an untimed lock succeeds");
            }
        }

        guard.release();
        let _relock = Relock(guard, Op::here(OpKind::Relock));
        f()
    }

    /// Unlocks. A check lets any thread go next, the waiting ones among them.
    pub fn unlock_fair(mut guard: Self) {
        if let Some(real) = guard.inner.held.take_if(|_| guard.object.is_none()) {
            parking_lot::MutexGuard::unlock_fair(real);
        }
    }

    /// Lets a waiting thread take the mutex, and then takes it back.
    #[track_caller]
    pub fn bump(guard: &mut Self) {
        match &mut guard.inner.held {
            Some(real) if guard.object.is_none() => parking_lot::MutexGuard::bump(real),
            _ => Self::unlocked(guard, || ()),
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
        let Some(((cx, condvar), mutex)) = condvar.find().zip(self.object) else {
            let guard = self.inner.held.as_mut().expect("a guard holds its lock");
            return match timeout {
                Some(timeout) => real.wait_for(guard, timeout).timed_out(),
                None => {
                    real.wait(guard);
                    false
                }
            };
        };
        let has_timed_out = cx
            .condvar_wait(condvar, mutex, contract, timeout, site, &mut || self.inner.held = None);
        self.inner.held = Some(self.mutex.data.lock());
        has_timed_out
    }

    fn release(&mut self) {
        let Some(real) = self.inner.held.take() else { return };
        if let Some((cx, object)) = self.object.and_then(|_| self.mutex.handle.find_if_current()) {
            if self.inner.was_borrowed_mutably {
                cx.note_hidden_effects();
            }
            cx.mutex_unlock(object, self.unlock);
            drop(real);
            cx.hidden_switch(self.unlock.site);
        }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        self.release();
    }
}

impl<T: ?Sized> Deref for RealGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_deref().expect("a guard holds its lock except during a wait")
    }
}

impl<T: ?Sized> DerefMut for RealGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.was_borrowed_mutably = true;
        self.held.as_deref_mut().expect("a guard holds its lock except during a wait")
    }
}

lock_traits!(Mutex, debug);
guard_traits!(MutexGuard, mut);
