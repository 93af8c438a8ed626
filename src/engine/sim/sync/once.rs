//! One-time initialisation, built from a flag and a lock.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::atomic::{AtomicBool, Ordering::SeqCst};
use crate::engine::sim::parking_lot::{Condvar, Mutex};

/// The same as [`Once::new`].
#[deprecated = "`Once::new` is a `const fn`"]
#[expect(clippy::declare_interior_mutable_const, reason = "std's is one")]
pub const ONCE_INIT: Once = Once::new();

/// Wakes the waiters if an initialiser panics, so that they can see the poison.
struct WakesWaiters<'a>(&'a Condvar);

impl Drop for WakesWaiters<'_> {
    fn drop(&mut self) {
        self.0.notify_all();
    }
}

/// [`std::sync::Once`].
pub struct Once {
    is_complete: AtomicBool,
    /// Held by the running initialiser. True from its start to its return, so
    /// still true after a panic.
    is_poisoned: Mutex<bool>,
    completion: Condvar,
}

/// What [`Once::call_once_force`] knows of earlier attempts.
#[derive(Debug)]
pub struct OnceState {
    poisoned: bool,
}

impl OnceState {
    /// Whether an earlier initialiser panicked.
    pub fn is_poisoned(&self) -> bool {
        self.poisoned
    }
}

impl Once {
    /// A `Once` that has not run.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "std's has no `Default`")]
    pub const fn new() -> Self {
        Self {
            is_complete: AtomicBool::new(false),
            is_poisoned: Mutex::new(false),
            completion: Condvar::new(),
        }
    }

    #[track_caller]
    pub(super) fn completed() -> Self {
        Self { is_complete: AtomicBool::new(true), ..Self::new() }
    }

    /// Runs `f` unless an earlier call completed, and waits for one under way.
    ///
    /// # Panics
    /// If an earlier initialiser panicked.
    #[track_caller]
    pub fn call_once<F: FnOnce()>(&self, f: F) {
        self.call_once_force(|state| {
            assert!(!state.is_poisoned(), "Once instance has previously been poisoned");
            f();
        });
    }

    /// [`call_once`](Self::call_once), even after an initialiser panicked.
    #[track_caller]
    pub fn call_once_force<F: FnOnce(&OnceState)>(&self, f: F) {
        if self.is_completed() {
            return;
        }
        let mut is_poisoned = self.is_poisoned.lock();
        if !self.is_completed() {
            let wakes_waiters = WakesWaiters(&self.completion);
            f(&OnceState { poisoned: std::mem::replace(&mut is_poisoned, true) });
            std::mem::forget(wakes_waiters);
            *is_poisoned = false;
            self.is_complete.store(true, SeqCst);
            self.completion.notify_all();
        }
    }

    /// Whether an initialiser has returned.
    #[track_caller]
    pub fn is_completed(&self) -> bool {
        self.is_complete.load(SeqCst)
    }

    /// Waits until an initialiser has returned.
    ///
    /// # Panics
    /// If an earlier initialiser panicked.
    #[track_caller]
    pub fn wait(&self) {
        let mut is_poisoned = self.is_poisoned.lock();
        while !*is_poisoned && !self.is_completed() {
            self.completion.wait(&mut is_poisoned);
        }
        assert!(!*is_poisoned, "Once instance has previously been poisoned");
    }

    /// [`wait`](Self::wait), even after an initialiser panicked.
    #[track_caller]
    pub fn wait_force(&self) {
        let mut guard = self.is_poisoned.lock();
        while !self.is_completed() {
            self.completion.wait(&mut guard);
        }
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

impl UnwindSafe for Once {}
impl RefUnwindSafe for Once {}
