//! `std::sync::atomic`.
//!
//! A check follows the C++20 memory model, so a load may find a stale value, and a weak
//! compare-exchange may fail spuriously. See [`Check::stale_reads`](crate::check::Check::stale_reads).

use std::fmt;
use std::rc::Rc;
use std::sync::atomic as real;

pub use std::sync::atomic::{compiler_fence, Ordering};

use crate::rt::sync::{Atomic, AtomicOp};
use crate::rt::{Action, Context, Op, OpKind, Ref, Value};

/// [`std::sync::atomic::fence`].
#[track_caller]
pub fn fence(order: Ordering) {
    match Context::current() {
        Some(cx) if order != Ordering::Relaxed => cx.fence(order),
        _ => real::fence(order),
    }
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

/// An operation of a model that has taken its step.
struct Step {
    cx: Rc<Context>,
    atomic: Ref<Atomic>,
    op: Op,
}

impl Step {
    /// `None` outside a check.
    #[cfg(not(selvedge_runtime))]
    #[inline]
    #[track_caller]
    fn take(identity: &Identity, _address: *const (), kind: OpKind) -> Option<Self> {
        let ((cx, atomic), op) = (identity.find()?, Op::here(kind));
        cx.begin_atomic_access(atomic, op);
        Some(Self { cx, atomic, op })
    }

    /// Not inlined, so that it stays optimised in a debug build of its caller.
    #[cfg(selvedge_runtime)]
    #[inline(never)]
    #[track_caller]
    fn take(_: &Identity, address: *const (), kind: OpKind) -> Option<Self> {
        let (cx, op) = (Context::current()?, Op::here(kind));
        let atomic = cx.atomic_at(address.addr(), op);
        cx.begin_atomic_access(atomic, op);
        crate::process::heap::expect_live(&cx, address.addr());
        Some(Self { cx, atomic, op })
    }
}

/// With any other ordering the real atomic is called, and panics.
fn can_load(order: Ordering) -> bool {
    !matches!(order, Ordering::Release | Ordering::AcqRel)
}

fn can_store(order: Ordering) -> bool {
    !matches!(order, Ordering::Acquire | Ordering::AcqRel)
}

/// What an atomic can hold.
trait Bits: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
    fn show(bits: u64) -> Value;
}

impl Bits for bool {
    fn to_bits(self) -> u64 {
        self.into()
    }

    fn from_bits(bits: u64) -> Self {
        bits != 0
    }

    fn show(bits: u64) -> Value {
        Value::Bool(bits != 0)
    }
}

impl<T> Bits for *mut T {
    fn to_bits(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn from_bits(bits: u64) -> Self {
        std::ptr::with_exposed_provenance_mut(bits as usize)
    }

    fn show(bits: u64) -> Value {
        Value::Pointer(bits)
    }
}

macro_rules! atomic {
    ($name:ident $(<$generic:ident>)?, $value:ty, [$($update:ident: $operand:ty),*]) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`].")]
        #[cfg_attr(selvedge_runtime, repr(transparent))]
        pub struct $name $(<$generic>)? {
            identity: Identity,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            /// An atomic holding `value`. Reports name it by the line of this call.
            #[cfg(not(selvedge_loom))]
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self::constant(value)
            }

            #[track_caller]
            pub(crate) const fn constant(value: $value) -> Self {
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
            fn step(&self, kind: OpKind) -> Option<Step> {
                Step::take(&self.identity, std::ptr::from_ref(self).cast(), kind)
            }

            /// Returns the value that it read: as `Ok`, if it wrote too.
            fn finish(&self, step: Step, action: Action<'_>, order: Ordering) -> Result<$value, $value> {
                let access = AtomicOp { op: step.op, action, order, show: <$value as Bits>::show };
                let latest = self.real.load(Ordering::Relaxed).to_bits();
                let keep = |bits| self.real.store(Bits::from_bits(bits), Ordering::Relaxed);
                let result = step.cx.end_atomic_access(step.atomic, &access, latest, &keep);
                result.map(Bits::from_bits).map_err(Bits::from_bits)
            }

            /// The value, which an exclusive borrow needs no ordering for.
            pub fn get_mut(&mut self) -> &mut $value {
                // The borrow may rest on an `Arc`, which the search cannot see.
                #[cfg(not(selvedge_runtime))]
                self.identity.find_if_current().inspect(|(cx, atomic)| cx.own_atomic(*atomic));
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
                match self.step(OpKind::Load).filter(|_| can_load(order)) {
                    Some(step) => self.finish(step, Action::Load, order).unwrap_or_else(|value| value),
                    None => self.real.load(order),
                }
            }

            /// Writes the value.
            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                match self.step(OpKind::Store).filter(|_| can_store(order)) {
                    Some(step) => _ = self.finish(step, Action::Store(value.to_bits()), order),
                    None => self.real.store(value, order),
                }
            }

            /// Writes `new` if the value is `current`, and returns what it was.
            #[track_caller]
            pub fn compare_exchange(&self, current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                let action = Action::Exchange { expected: current.to_bits(), new: new.to_bits(), failure, is_weak: false };
                match self.step(OpKind::Update(&"compare_exchange")).filter(|_| can_load(failure)) {
                    Some(step) => self.finish(step, action, success),
                    None => self.real.compare_exchange(current, new, success, failure),
                }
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

            /// [`compare_exchange`](Self::compare_exchange), which may also fail spuriously.
            #[track_caller]
            pub fn compare_exchange_weak(&self, current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                let action = Action::Exchange { expected: current.to_bits(), new: new.to_bits(), failure, is_weak: true };
                match self.step(OpKind::Update(&"compare_exchange_weak")).filter(|_| can_load(failure)) {
                    Some(step) => self.finish(step, action, success),
                    None => self.real.compare_exchange_weak(current, new, success, failure),
                }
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
                    let Some(step) = self.step(OpKind::Update(&stringify!($update))) else {
                        return self.real.$update(value, order);
                    };
                    let update = |bits| {
                        let copy = real::$name::new(<$value as Bits>::from_bits(bits));
                        copy.$update(value, Ordering::Relaxed);
                        copy.into_inner().to_bits()
                    };
                    self.finish(step, Action::Update(&update), order).unwrap_or_else(|value| value)
                }
            )*
        }

        /// Each of these is an access that is not atomic, and so can be a data race.
        #[cfg(selvedge_loom)]
        impl $(<$generic>)? $name $(<$generic>)? {
            #[track_caller]
            fn access_plainly(&self, kind: OpKind) {
                let op = Op::here(kind);
                self.identity.find().inspect(|(cx, atomic)| cx.access_plainly(*atomic, op));
            }

            #[track_caller]
            pub fn new(value: $value) -> Self {
                let atomic = Self::constant(value);
                atomic.access_plainly(OpKind::Create);
                atomic
            }

            #[track_caller]
            pub fn with_mut<R>(&mut self, access: impl FnOnce(&mut $value) -> R) -> R {
                self.access_plainly(OpKind::Write);
                let result = access(self.real.get_mut());
                self.access_plainly(OpKind::Write);
                result
            }

            /// # Safety
            /// Every store must happen before it.
            #[track_caller]
            #[expect(unsafe_code, reason = "loom's is unsafe")]
            pub unsafe fn unsync_load(&self) -> $value {
                self.access_plainly(OpKind::Read);
                self.real.load(Ordering::Relaxed)
            }
        }

        impl $(<$generic>)? Default for $name $(<$generic>)? {
            #[track_caller]
            fn default() -> Self {
                Self::new(Default::default())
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
        impl Bits for $value {
            fn to_bits(self) -> u64 {
                self as u64
            }

            fn from_bits(bits: u64) -> Self {
                bits as Self
            }

            fn show(bits: u64) -> Value {
                Value::$show(bits as _)
            }
        }

        atomic!(
            $name,
            $value,
            [
                swap: $value, fetch_add: $value, fetch_sub: $value, fetch_and: $value, fetch_nand: $value,
                fetch_or: $value, fetch_xor: $value, fetch_max: $value, fetch_min: $value
            ]
        );
    )*};
}

atomic_integers!(Unsigned; AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic_integers!(Signed; AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);
atomic!(AtomicBool, bool, [swap: bool, fetch_and: bool, fetch_nand: bool, fetch_or: bool, fetch_xor: bool]);
atomic!(
    AtomicPtr<T>,
    *mut T,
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
        pub const $name: $atomic = $atomic::constant($value);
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

#[cfg(selvedge_loom)]
impl<T> std::panic::UnwindSafe for AtomicPtr<T> {}
