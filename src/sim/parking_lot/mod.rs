//! `Mutex`, `RwLock` and `Condvar` in the shape of the parking_lot crate: no
//! poisoning, timed locks, and a condvar that never wakes spuriously.
//!
//! The locks of [`sync`](super::sync) are these, plus poisoning.

mod condvar;
mod mutex;
mod rwlock;

pub use condvar::{Condvar, WaitTimeoutResult};
pub use mutex::{Mutex, MutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(super) use condvar::Contract;

/// The traits that std and parking_lot give a lock, through its `new`.
macro_rules! lock_traits {
    ($lock:ident) => {
        impl<T: Default> Default for $lock<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        /// Formatting is not a scheduling point.
        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut lock = f.debug_struct(stringify!($lock));
                if self.peek(|data| _ = lock.field("data", &data)).is_none() {
                    lock.field("data", &format_args!("<locked>"));
                }
                lock.finish_non_exhaustive()
            }
        }
    };
}

/// The traits of a guard that gives access through its field `inner`.
macro_rules! guard_traits {
    ($guard:ident, mut) => {
        $crate::sim::parking_lot::guard_traits!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.inner
            }
        }
    };
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.inner
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized + std::fmt::Display> std::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

pub(super) use {guard_traits, lock_traits};
