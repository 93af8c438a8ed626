//! `std::sync`.
//!
//! `Arc` and `Weak` are std's own, so that `Arc<dyn Trait>` and `self: Arc<Self>`
//! keep working. Their counts are therefore not scheduling points.

pub mod atomic;
mod barrier;
mod condvar;
pub mod mpsc;
mod mutex;
mod once;
mod poison;
mod rwlock;

pub use std::sync::{Arc, LockResult, PoisonError, TryLockError, TryLockResult, Weak};

pub use super::parking_lot::WaitTimeoutResult;
pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::Condvar;
pub use mutex::{Mutex, MutexGuard};
pub use once::{LazyLock, Once, OnceLock, OnceState};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
