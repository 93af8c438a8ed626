//! loom's `UnsafeCell` also lends its pointer through guards, and forbids a write that
//! overlaps another access even in one thread.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

pub use selvedge_engine::sim::cell::Cell;

use selvedge_engine::exec::{sync, Context, Handle, Op, OpKind, Ref};

pub struct UnsafeCell<T: ?Sized> {
    handle: Handle<sync::Cell>,
    value: std::cell::UnsafeCell<T>,
}

/// An access that lasts until it is dropped. Empty outside a model.
struct Loan(Option<(Rc<Context>, Ref<sync::Cell>, Op)>);

impl Loan {
    #[track_caller]
    fn new(handle: &Handle<sync::Cell>, kind: OpKind) -> Self {
        let Some((cx, cell)) = handle.find() else { return Self(None) };
        let op = Op::here(kind);
        cx.cell_access(cell, op, false);
        assert!(cx.lend_cell(cell, kind), "an `UnsafeCell` is written while it is lent out");
        Self(Some((cx, cell, op)))
    }
}

impl UnwindSafe for Loan {}
impl RefUnwindSafe for Loan {}

impl Drop for Loan {
    fn drop(&mut self) {
        let is_running = |cx: &Rc<_>| Context::current().is_some_and(|now| Rc::ptr_eq(cx, &now));
        if let Some((cx, cell, op)) = self.0.take().filter(|(cx, ..)| is_running(cx)) {
            cx.return_cell(cell);
            cx.cell_access(cell, op, true);
        }
    }
}

impl<T> UnsafeCell<T> {
    #[track_caller]
    pub fn new(value: T) -> Self {
        let (handle, op) = (Handle::new(), Op::here(OpKind::Create));
        handle.find().inspect(|(cx, cell)| cx.cell_access(*cell, op, false));
        Self { handle, value: value.into() }
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    #[track_caller]
    pub fn with<F: FnOnce(*const T) -> R, R>(&self, read: F) -> R {
        self.get().with(read)
    }

    #[track_caller]
    pub fn with_mut<F: FnOnce(*mut T) -> R, R>(&self, write: F) -> R {
        self.get_mut().with(write)
    }

    #[track_caller]
    pub fn get(&self) -> ConstPtr<T> {
        ConstPtr { pointer: self.value.get(), _loan: Loan::new(&self.handle, OpKind::Read) }
    }

    #[track_caller]
    pub fn get_mut(&self) -> MutPtr<T> {
        MutPtr { pointer: self.value.get(), _loan: Loan::new(&self.handle, OpKind::Write) }
    }
}

impl<T: Default> Default for UnsafeCell<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for UnsafeCell<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized> fmt::Debug for UnsafeCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnsafeCell").finish_non_exhaustive()
    }
}

macro_rules! guard {
    ($name:ident, $pointer:ty, $($mutable:ident)?) => {
        pub struct $name<T: ?Sized> {
            pointer: $pointer,
            _loan: Loan,
        }

        impl<T: ?Sized> $name<T> {
            /// # Safety
            /// As for dereferencing the pointer.
            #[expect(unsafe_code, reason = "loom's is unsafe")]
            #[allow(clippy::mut_from_ref, reason = "loom's has this signature")]
            pub unsafe fn deref(&self) -> &$($mutable)? T {
                // SAFETY: the caller makes the same promise.
                unsafe { &$($mutable)? *self.pointer }
            }

            pub fn with<F: FnOnce($pointer) -> R, R>(&self, access: F) -> R {
                access(self.pointer)
            }
        }

        impl<T: ?Sized> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.pointer).finish()
            }
        }
    };
}

guard!(ConstPtr, *const T,);
guard!(MutPtr, *mut T, mut);
