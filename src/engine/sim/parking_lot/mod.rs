//! `Mutex`, `RwLock` and `Condvar` in the shape of the parking_lot crate: no
//! poisoning, timed locks, and a condvar that never wakes spuriously.
//!
//! The locks of [`sync`](super::sync) are these, plus poisoning. There are no mapped
//! or upgradable guards, and no fair, reentrant or recursive locks.

mod condvar;
mod mutex;
mod raw_mutex;
mod raw_rwlock;
mod rwlock;
mod timeout_result;
pub(super) mod traits;

pub use condvar::Condvar;
pub use mutex::{const_mutex, Mutex, MutexGuard};
pub use rwlock::{const_rwlock, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use timeout_result::WaitTimeoutResult;
