//! `std::sync`.
//!
//! `Arc` and `Weak` are std's own, so that `Arc<dyn Trait>` and `self: Arc<Self>`
//! keep working. The search therefore cannot see their counts, as it can those in [`counted`].

pub mod atomic;
mod barrier;
mod condvar;
pub mod counted;
mod lazy_lock;
pub mod mpsc;
mod mutex;
mod once;
mod once_lock;
mod poison;
mod rwlock;

pub use std::sync::{Arc, LockResult, PoisonError, TryLockError, TryLockResult, Weak};

pub use super::parking_lot::WaitTimeoutResult;
pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::Condvar;
pub use lazy_lock::LazyLock;
pub use mutex::{Mutex, MutexGuard};
#[expect(deprecated, reason = "std still has it")]
pub use once::ONCE_INIT;
pub use once::{Once, OnceState};
pub use once_lock::OnceLock;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
