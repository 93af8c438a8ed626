//! Values that are not atomic, and whose data races fail a check.
//!
//! Two accesses race if one is a write, and neither happens before the other. Making a
//! cell counts as a write. As with std's cells, a type that shares one among threads
//! promises that this is safe, with `unsafe impl Sync`: the check tests that promise.
//!
//! ```
//! use selvedge::check::{Check, FailureKind};
//! use selvedge::sim::sync::atomic::{AtomicBool, Ordering::*};
//! use selvedge::sim::{cell::Cell, thread};
//!
//! struct Mailbox(Cell<u32>, AtomicBool);
//! // SAFETY: the flag is meant to order the accesses to the cell.
//! unsafe impl Sync for Mailbox {}
//!
//! let deliver = |order| move || {
//!     let mailbox = &Mailbox(Cell::new(0), AtomicBool::new(false));
//!     thread::scope(|scope| {
//!         scope.spawn(move || (mailbox.0.set(7), mailbox.1.store(true, order)));
//!         assert!(!mailbox.1.load(Acquire) || mailbox.0.get() == 7);
//!     });
//! };
//! Check::exhaustive().assert(deliver(Release));
//! let failure = Check::exhaustive().run(deliver(Relaxed)).unwrap_err();
//! assert_eq!(failure.kind(), FailureKind::DataRace);
//! ```

use std::{cell as real, fmt};

use crate::engine::exec::{sync, Context, Handle, Op, OpKind};

/// Tells the running check of each access to one value.
struct Watch(Handle<sync::Cell>);

impl Watch {
    #[track_caller]
    fn new() -> Self {
        let watch = Self(Handle::new());
        watch.record(Op::here(OpKind::Create), false);
        watch
    }

    fn record(&self, op: Op, is_end: bool) {
        if let Some((cx, cell)) = self.0.find() {
            cx.cell_access(cell, op, is_end);
        }
    }

    #[track_caller]
    fn end(&self) {
        if Context::current().is_none_or(|cx| cx.rules().unwrapping_writes()) {
            self.record(Op::here(OpKind::Write), false);
        }
    }

    /// The access lasts for all of `access`, which may have operations of its own.
    #[track_caller]
    fn during<R>(&self, kind: OpKind, access: impl FnOnce() -> R) -> R {
        let op = Op::here(kind);
        self.record(op, false);
        let result = access();
        self.record(op, true);
        result
    }
}

/// [`std::cell::UnsafeCell`], whose pointer is lent for the length of a closure.
pub struct UnsafeCell<T: ?Sized> {
    watch: Watch,
    value: real::UnsafeCell<T>,
}

impl<T> UnsafeCell<T> {
    /// A cell holding `value`. Reports name it by the line of this call.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self { watch: Watch::new(), value: real::UnsafeCell::new(value) }
    }

    /// Unwraps the value.
    #[track_caller]
    pub fn into_inner(self) -> T {
        self.watch.end();
        self.value.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Lends a pointer through which to read.
    #[track_caller]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        self.watch.during(OpKind::Read, || read(self.value.get()))
    }

    /// Lends a pointer through which to read and write.
    #[track_caller]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        self.watch.during(OpKind::Write, || write(self.value.get()))
    }
}

impl<T: ?Sized> fmt::Debug for UnsafeCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnsafeCell").finish_non_exhaustive()
    }
}

/// [`std::cell::Cell`].
pub struct Cell<T> {
    watch: Watch,
    value: real::Cell<T>,
}

impl<T> Cell<T> {
    /// A cell holding `value`. Reports name it by the line of this call.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self { watch: Watch::new(), value: real::Cell::new(value) }
    }

    /// A copy of the value.
    #[track_caller]
    pub fn get(&self) -> T
    where
        T: Copy,
    {
        self.watch.record(Op::here(OpKind::Read), false);
        self.value.get()
    }

    /// Writes `value`, and drops the old one.
    #[track_caller]
    pub fn set(&self, value: T) {
        self.replace(value);
    }

    /// Writes `value`, and returns the old one.
    #[track_caller]
    pub fn replace(&self, value: T) -> T {
        self.watch.record(Op::here(OpKind::Write), false);
        self.value.replace(value)
    }

    /// Returns the value, and leaves the default.
    #[track_caller]
    pub fn take(&self) -> T
    where
        T: Default,
    {
        self.replace(T::default())
    }

    /// Exchanges the values of two cells.
    #[track_caller]
    pub fn swap(&self, other: &Self) {
        let op = Op::here(OpKind::Write);
        [self, other].into_iter().for_each(|cell| cell.watch.record(op, false));
        self.value.swap(&other.value);
    }

    /// Unwraps the value.
    #[track_caller]
    pub fn into_inner(self) -> T {
        self.watch.end();
        self.value.into_inner()
    }
}

impl<T: Copy> Clone for Cell<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl<T: Copy + PartialEq> PartialEq for Cell<T> {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Copy + Eq> Eq for Cell<T> {}

impl<T: Copy + PartialOrd> PartialOrd for Cell<T> {
    #[track_caller]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

impl<T: Copy + Ord> Ord for Cell<T> {
    #[track_caller]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.get().cmp(&other.get())
    }
}

impl<T> fmt::Debug for Cell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cell").finish_non_exhaustive()
    }
}

macro_rules! conversions {
    ($($cell:ident),*) => {$(
        impl<T: Default> Default for $cell<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $cell<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }
    )*};
}

conversions!(UnsafeCell, Cell);
