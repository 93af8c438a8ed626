//! One-time initialisation, built from a flag and a lock.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::atomic::{AtomicBool, Ordering::SeqCst};
use crate::sim::parking_lot::{Condvar, Mutex};

/// [`std::sync::Once`].
#[derive(Debug)]
pub struct Once {
    is_complete: AtomicBool,
    /// Held by the running initialiser. True from its start to its return, so
    /// still true after a panic.
    is_poisoned: Mutex<bool>,
    completion: Condvar,
}

/// What [`Once::call_once_force`] knows of earlier attempts.
#[derive(Debug)]
pub struct OnceState(bool);

impl OnceState {
    /// Whether an earlier initialiser panicked.
    pub fn is_poisoned(&self) -> bool {
        self.0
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
            f(&OnceState(std::mem::replace(&mut is_poisoned, true)));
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
        assert!(!*self.is_poisoned.lock(), "Once instance has previously been poisoned");
        self.wait_force();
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

impl UnwindSafe for Once {}
impl RefUnwindSafe for Once {}

/// [`std::sync::OnceLock`].
pub struct OnceLock<T> {
    once: Once,
    value: std::sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    /// An empty cell.
    #[track_caller]
    pub const fn new() -> Self {
        Self { once: Once::new(), value: std::sync::OnceLock::new() }
    }

    /// The value, if it has been set.
    #[track_caller]
    pub fn get(&self) -> Option<&T> {
        self.once.is_completed().then(|| self.value.get()).flatten()
    }

    /// The value, if it has been set.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    /// Waits until the value has been set.
    #[track_caller]
    pub fn wait(&self) -> &T {
        self.once.wait_force();
        self.value.wait()
    }

    /// Sets the value, or hands it back if there already is one.
    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut unused = Some(value);
        self.get_or_init(|| unused.take().expect("an initialiser runs once"));
        unused.map_or(Ok(()), Err)
    }

    /// The value, made by `f` if there is none yet.
    #[track_caller]
    pub fn get_or_init<F: FnOnce() -> T>(&self, f: F) -> &T {
        self.once.call_once_force(|_| drop(self.value.set(f())));
        self.value.wait()
    }

    /// Unwraps the value, if it has been set.
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// Empties the cell.
    #[track_caller]
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }
}

impl<T> Default for OnceLock<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self {
            once: Once { is_complete: AtomicBool::new(true), ..Once::new() },
            value: value.into(),
        }
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.get().cloned().map_or_else(Self::new, Self::from)
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// [`std::sync::LazyLock`].
pub struct LazyLock<T, F = fn() -> T> {
    cell: OnceLock<T>,
    make: std::sync::Mutex<Option<F>>,
}

impl<T, F: FnOnce() -> T> LazyLock<T, F> {
    /// A value that `f` makes on first use.
    #[track_caller]
    pub const fn new(f: F) -> Self {
        Self { cell: OnceLock::new(), make: std::sync::Mutex::new(Some(f)) }
    }

    /// The value, made now if need be.
    #[track_caller]
    pub fn force(this: &Self) -> &T {
        this.cell.get_or_init(|| {
            let make = this.make.lock().ok().and_then(|mut make| make.take());
            make.expect("LazyLock instance has previously been poisoned")()
        })
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[track_caller]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T: fmt::Debug, F> fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LazyLock").field(&self.cell.value.get()).finish()
    }
}
