//! Poisoning. std's own would blame every model thread for one thread's panic.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use crate::engine::exec::{sync, Context, Handle, Op, OpKind};
use crate::engine::sim::thread::panicking;

pub(super) struct Poison {
    handle: Handle<sync::PoisonFlag>,
    is_set: AtomicBool,
    was_ever_set: AtomicBool,
}

/// Poisons its lock if dropped by a panic that began while the lock was held.
/// A lock's guard drops it before releasing the lock.
pub(super) struct PoisonGuard<'a> {
    poison: &'a Poison,
    was_panicking: bool,
}

impl Poison {
    #[track_caller]
    pub const fn new() -> Self {
        Self {
            handle: Handle::new(),
            is_set: AtomicBool::new(false),
            was_ever_set: AtomicBool::new(false),
        }
    }

    #[inline(never)]
    pub fn guard(&self) -> PoisonGuard<'_> {
        PoisonGuard { poison: self, was_panicking: panicking() }
    }

    /// For a caller that holds the lock. Only a holder can set the flag, so one
    /// that was never set races with nothing and needs no step.
    pub fn check<T>(&self, value: T) -> LockResult<T> {
        if self.is_seen_by_holder() {
            Err(PoisonError::new(value))
        } else {
            Ok(value)
        }
    }

    #[inline(never)]
    fn is_seen_by_holder(&self) -> bool {
        self.was_ever_set.load(Relaxed)
            && self.read(Op::at(OpKind::CheckPoison, self.handle.created()))
    }

    pub fn check_attempt<T>(&self, attempt: Option<T>) -> TryLockResult<T> {
        Ok(self.check(attempt.ok_or(TryLockError::WouldBlock)?)?)
    }

    pub fn read(&self, op: Op) -> bool {
        self.handle
            .find()
            .map_or_else(|| self.peek(), |(cx, flag)| cx.poison_read(flag, op, || self.peek()))
    }

    /// Not a scheduling point.
    pub fn peek(&self) -> bool {
        self.is_set.load(Relaxed)
    }

    pub fn write(&self, is_set: bool, op: Op) {
        if let Some((cx, flag)) = self.handle.find() {
            cx.poison_write(flag, op);
        }
        self.is_set.store(is_set, Relaxed);
        self.was_ever_set.fetch_or(is_set, Relaxed);
    }
}

impl<'a> PoisonGuard<'a> {
    pub fn poison(&self) -> &'a Poison {
        self.poison
    }
}

impl Drop for PoisonGuard<'_> {
    fn drop(&mut self) {
        // A schedule that has ended unwinds its threads, which is no panic of theirs.
        let is_teardown = || Context::current().is_some_and(|cx| cx.has_ended());
        if !self.was_panicking && panicking() && !is_teardown() {
            self.poison.write(true, Op::at(OpKind::Poison, self.poison.handle.created()));
        }
    }
}

/// What `Mutex` and `RwLock` share, given the fields `poison` and `inner`.
macro_rules! poisonable {
    ($lock:ident, $try:ident, $locked:expr) => {
        impl<T> $lock<T> {
            /// An unlocked lock. Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: T) -> Self {
                Self { poison: Poison::new(), inner: parking_lot::$lock::new(value) }
            }

            /// Unwraps the data.
            pub fn into_inner(self) -> LockResult<T> {
                self.poison.check(self.inner.into_inner())
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The data, which an exclusive borrow needs no lock for.
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.poison.check(self.inner.get_mut())
            }

            /// Whether a thread panicked while it could change the data.
            #[track_caller]
            pub fn is_poisoned(&self) -> bool {
                self.poison.read(Op::here(OpKind::CheckPoison))
            }

            /// Marks the data as sound again.
            #[track_caller]
            pub fn clear_poison(&self) {
                self.poison.write(false, Op::here(OpKind::ClearPoison));
            }
        }

        /// In a model, formatting is not a scheduling point. In an unmodified test it tries the lock.
        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut lock = f.debug_struct(stringify!($lock));
                let mut show = |data: &T| _ = lock.field("data", &data);
                let shown = match $crate::engine::exec::Context::sees_std() {
                    true => self.inner.$try().map(|data| show(&data)),
                    false => self.inner.peek(show),
                };
                if shown.is_none() {
                    lock.field("data", &$locked);
                }
                lock.field("poisoned", &self.poison.peek()).finish_non_exhaustive()
            }
        }

        impl<T: ?Sized> std::panic::UnwindSafe for $lock<T> {}
        impl<T: ?Sized> std::panic::RefUnwindSafe for $lock<T> {}

        lock_traits!($lock);
    };
}

pub(super) use poisonable;
