//! `std::sync::atomic`.
//!
//! A check explores atomics as sequentially consistent, whatever ordering is
//! asked for, and its report warns if threads share one with a weaker one. A weak compare-exchange
//! never fails spuriously.

use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic as real;

pub use std::sync::atomic::{compiler_fence, Ordering};

use crate::rt::sync::Atomic;
use crate::rt::{Context, Op, OpKind, Ref, Value};

/// [`std::sync::atomic::fence`]. Under sequential consistency it adds nothing.
#[track_caller]
pub fn fence(order: Ordering) {
    if let Some(cx) = Context::current() {
        cx.fence(order, Location::caller());
    }
    real::fence(order);
}

/// The same as [`spin_loop`](crate::sim::hint::spin_loop).
#[deprecated = "use `hint::spin_loop`"]
#[track_caller]
pub fn spin_loop_hint() {
    crate::sim::hint::spin_loop();
}

/// Which object of the schedule an atomic is.
#[cfg(not(selvedge_runtime))]
type Identity = crate::rt::Handle<Atomic>;

/// Code that was not written for us may rely on std's layout, so an atomic is
/// known by its address.
#[cfg(selvedge_runtime)]
struct Identity;

#[cfg(selvedge_runtime)]
impl Identity {
    const fn new() -> Self {
        Self
    }
}

/// An operation that has taken its step, and is to run on the real atomic.
struct Step {
    model: Option<(Rc<Context>, Ref<Atomic>)>,
    op: Op,
}

impl Step {
    #[cfg(not(selvedge_runtime))]
    #[inline]
    #[track_caller]
    fn take(identity: &Identity, _address: *const (), kind: OpKind) -> Self {
        let (model, op) = (identity.find(), Op::here(kind));
        model.iter().for_each(|(cx, atomic)| cx.begin_atomic_access(*atomic, op));
        Self { model, op }
    }

    /// Not inlined, so that it stays optimised in a debug build of its caller.
    #[cfg(selvedge_runtime)]
    #[inline(never)]
    #[track_caller]
    fn take(_: &Identity, address: *const (), kind: OpKind) -> Self {
        let op = Op::here(kind);
        let model = Context::current().map(|cx| {
            let atomic = cx.atomic_at(address.addr(), op);
            cx.begin_atomic_access(atomic, op);
            crate::process::heap::expect_live(&cx, address.addr());
            (cx, atomic)
        });
        Self { model, op }
    }

    /// `seen` is the value that it read, or else wrote.
    fn finish(self, order: Ordering, seen: Value) {
        self.finish_showing(order, seen, seen);
    }

    fn finish_showing(self, order: Ordering, seen: Value, shown: Value) {
        if let Some((cx, atomic)) = self.model {
            cx.end_atomic_access(atomic, self.op, order, seen, shown);
        }
    }
}

macro_rules! atomic {
    ($name:ident $(<$generic:ident>)?, $value:ty, $show:expr, [$($update:ident: $operand:ty),*]) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`].")]
        #[cfg_attr(selvedge_runtime, repr(transparent))]
        pub struct $name $(<$generic>)? {
            identity: Identity,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            /// An atomic holding `value`. Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self { identity: Identity::new(), real: real::$name::new(value) }
            }

            /// The atomic at `pointer`.
            ///
            /// # Safety
            /// As for std's.
            #[cfg(selvedge_runtime)]
            #[expect(unsafe_code, reason = "std's is unsafe")]
            pub const unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a Self {
                // SAFETY: the type is transparent, and the caller promises the rest.
                unsafe { &*pointer.cast() }
            }

            #[track_caller]
            fn step(&self, kind: OpKind) -> Step {
                Step::take(&self.identity, std::ptr::from_ref(self).cast(), kind)
            }

            /// The value, which an exclusive borrow needs no ordering for.
            pub fn get_mut(&mut self) -> &mut $value {
                self.real.get_mut()
            }

            /// Unwraps the value.
            pub const fn into_inner(self) -> $value {
                self.real.into_inner()
            }

            /// A raw pointer to the value. The search cannot see accesses through it.
            pub const fn as_ptr(&self) -> *mut $value {
                self.real.as_ptr()
            }

            /// Reads the value.
            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                let step = self.step(OpKind::Load);
                let value = self.real.load(order);
                step.finish(order, $show(value));
                value
            }

            /// Writes the value.
            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                let step = self.step(OpKind::Store);
                self.real.store(value, order);
                step.finish(order, $show(value));
            }

            /// Writes `new` if the value is `current`, and returns what it was.
            #[track_caller]
            pub fn compare_exchange(&self, current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                let weakest = if success == Ordering::SeqCst { failure } else { success };
                let step = self.step(OpKind::Update(&"compare_exchange"));
                let result = self.real.compare_exchange(current, new, success, failure);
                let (Ok(seen) | Err(seen)) = result;
                step.finish_showing(weakest, $show(seen), Value::Exchanged(result.is_ok()));
                result
            }

            /// Writes `new` if the value is `current`, and returns what it was.
            #[deprecated = "use `compare_exchange`"]
            #[track_caller]
            pub fn compare_and_swap(&self, current: $value, new: $value, order: Ordering) -> $value {
                let failure = match order {
                    Ordering::Release => Ordering::Relaxed,
                    Ordering::AcqRel => Ordering::Acquire,
                    order => order,
                };
                self.compare_exchange(current, new, order, failure).unwrap_or_else(|value| value)
            }

            /// The same as [`compare_exchange`](Self::compare_exchange).
            #[track_caller]
            pub fn compare_exchange_weak(&self, current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                self.compare_exchange(current, new, success, failure)
            }

            /// Applies `f` until its result can be stored, or it returns `None`.
            #[track_caller]
            pub fn fetch_update<F>(&self, set_order: Ordering, fetch_order: Ordering, mut f: F) -> Result<$value, $value>
            where
                F: FnMut($value) -> Option<$value>,
            {
                let mut previous = self.load(fetch_order);
                while let Some(next) = f(previous) {
                    match self.compare_exchange(previous, next, set_order, fetch_order) {
                        Ok(replaced) => return Ok(replaced),
                        Err(changed) => previous = changed,
                    }
                }
                Err(previous)
            }

            /// The same as [`fetch_update`](Self::fetch_update).
            #[track_caller]
            pub fn try_update(&self, set_order: Ordering, fetch_order: Ordering, f: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                self.fetch_update(set_order, fetch_order, f)
            }

            /// Applies `f` until its result can be stored, and returns the value it replaced.
            #[track_caller]
            pub fn update(&self, set_order: Ordering, fetch_order: Ordering, mut f: impl FnMut($value) -> $value) -> $value {
                self.fetch_update(set_order, fetch_order, |value| Some(f(value))).unwrap_or_else(|value| value)
            }

            $(
                #[doc = concat!("As std's `", stringify!($update), "`: returns the previous value.")]
                #[track_caller]
                pub fn $update(&self, value: $operand, order: Ordering) -> $value {
                    let step = self.step(OpKind::Update(&stringify!($update)));
                    let previous = self.real.$update(value, order);
                    step.finish(order, $show(previous));
                    previous
                }
            )*
        }

        impl $(<$generic>)? Default for $name $(<$generic>)? {
            #[track_caller]
            fn default() -> Self {
                Self { identity: Identity::new(), real: Default::default() }
            }
        }

        impl $(<$generic>)? From<$value> for $name $(<$generic>)? {
            #[track_caller]
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        /// Formatting is not a scheduling point.
        impl $(<$generic>)? fmt::Debug for $name $(<$generic>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.real, f)
            }
        }
    };
}

macro_rules! atomic_integers {
    ($show:ident; $($name:ident: $value:ty),*) => {$(
        atomic!(
            $name,
            $value,
            |value| Value::$show(value as _),
            [
                swap: $value, fetch_add: $value, fetch_sub: $value, fetch_and: $value, fetch_nand: $value,
                fetch_or: $value, fetch_xor: $value, fetch_max: $value, fetch_min: $value
            ]
        );
    )*};
}

atomic_integers!(Unsigned; AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic_integers!(Signed; AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);
atomic!(AtomicBool, bool, Value::Bool, [swap: bool, fetch_and: bool, fetch_nand: bool, fetch_or: bool, fetch_xor: bool]);
atomic!(
    AtomicPtr<T>,
    *mut T,
    |value: *mut T| Value::Pointer(value.addr() as u64),
    [
        swap: *mut T, fetch_ptr_add: usize, fetch_ptr_sub: usize, fetch_byte_add: usize,
        fetch_byte_sub: usize, fetch_and: usize, fetch_or: usize, fetch_xor: usize
    ]
);

macro_rules! initial_values {
    ($($name:ident: $atomic:ident = $value:expr),*) => {$(
        #[doc = concat!("The same as `", stringify!($atomic), "::new(", stringify!($value), ")`.")]
        #[deprecated = "`new` is a `const fn`"]
        #[expect(clippy::declare_interior_mutable_const, reason = "std's is one")]
        pub const $name: $atomic = $atomic::new($value);
    )*};
}

initial_values!(ATOMIC_BOOL_INIT: AtomicBool = false, ATOMIC_ISIZE_INIT: AtomicIsize = 0, ATOMIC_USIZE_INIT: AtomicUsize = 0);

impl<T> fmt::Pointer for AtomicPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Pointer::fmt(&self.real, f)
    }
}

impl AtomicBool {
    /// Inverts the value, and returns what it was.
    #[track_caller]
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
