//! Poisoning. std's own would blame every model thread for one thread's panic.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::sim::thread::panicking;
use crate::world::{Access, Gate, Model};

/// The flag is an object of its own, because it can be read and cleared
/// without the lock.
pub(super) struct Poison {
    origin: Origin,
    is_set: AtomicBool,
    was_ever_set: AtomicBool,
}

/// Poisons its lock if dropped by a panic that began while the lock was held.
/// A guard drops it before releasing the lock.
pub(super) struct Witness<'a> {
    pub poison: &'a Poison,
    was_panicking: bool,
}

impl Poison {
    #[track_caller]
    pub const fn new() -> Self {
        Self {
            origin: Origin::new("lock"),
            is_set: AtomicBool::new(false),
            was_ever_set: AtomicBool::new(false),
        }
    }

    pub fn witness(&self) -> Witness<'_> {
        Witness { poison: self, was_panicking: panicking() }
    }

    /// For a caller that holds the lock. Only a holder can set the flag, so one
    /// that was never set races with nothing and needs no step.
    pub fn check<T>(&self, value: T) -> LockResult<T> {
        if self.was_ever_set.load(Relaxed)
            && self.read(Op { verb: "looks for poison in", site: self.origin.created })
        {
            Err(PoisonError::new(value))
        } else {
            Ok(value)
        }
    }

    pub fn check_attempt<T>(&self, attempt: Option<T>) -> TryLockResult<T> {
        Ok(self.check(attempt.ok_or(TryLockError::WouldBlock)?)?)
    }

    pub fn read(&self, op: Op) -> bool {
        if let Some((model, flag)) = self.origin.find() {
            model.pass(Gate::on(op, Access::read(flag)));
        }
        self.is_set.load(Relaxed)
    }

    pub fn write(&self, is_set: bool, op: Op) {
        if let Some((model, flag)) = self.origin.find() {
            model.pass_in_destructor(Gate::on(op, Access::write(flag)));
        }
        self.is_set.store(is_set, Relaxed);
        self.was_ever_set.fetch_or(is_set, Relaxed);
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        // A schedule that has ended unwinds its threads, which is no panic of theirs.
        let is_teardown = || Model::current().is_some_and(|model| model.world().ending);
        if !self.was_panicking && panicking() && !is_teardown() {
            self.poison.write(true, Op { verb: "poisons", site: self.poison.origin.created });
        }
    }
}

/// What `Mutex` and `RwLock` share, given the fields `poison` and `inner`.
macro_rules! poisonable {
    ($lock:ident) => {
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
                self.poison.read(Op::here("looks for poison in"))
            }

            /// Marks the data as sound again.
            #[track_caller]
            pub fn clear_poison(&self) {
                self.poison.write(false, Op::here("clears the poison of"));
            }

            fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
                self.inner.peek(read)
            }
        }

        impl<T: ?Sized> std::panic::UnwindSafe for $lock<T> {}
        impl<T: ?Sized> std::panic::RefUnwindSafe for $lock<T> {}

        parking_lot::lock_traits!($lock);
    };
}

pub(super) use poisonable;
