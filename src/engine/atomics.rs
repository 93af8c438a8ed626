//! The atomic types, for each way of telling which object of a schedule an atomic is.
//!
//! `sim`'s atomics have a handle. Those of the stand-in for std must have std's layout, so they are
//! known by their address. Those of the stand-in for loom have other constructors.

use std::rc::Rc;
use std::sync::atomic::{self as real, Ordering};

use crate::engine::exec::sync::{Atomic, AtomicOp};
use crate::engine::exec::{Action, Context, Handle, Op, OpKind, Ref, Value};

/// What an atomic holds besides its value.
pub trait Locate {
    /// Whether its operations can race with accesses that are not atomic.
    const IS_WATCHED: bool = false;

    /// Takes the step of an operation on the atomic at `address`. `None` outside a check.
    fn step(&self, address: usize, op: Op) -> Option<(Rc<Context>, Ref<Atomic>)>;

    /// Follows an operation on so many bytes at `address`.
    fn after(_address: usize, _size: usize, _writes: bool) {}

    /// Says that the current thread has the atomic to itself.
    fn own(&self) {}
}

impl Locate for Handle<Atomic> {
    #[inline]
    fn step(&self, _: usize, op: Op) -> Option<(Rc<Context>, Ref<Atomic>)> {
        let (cx, atomic) = self.find_for(op.kind)?;
        cx.begin_atomic_access(atomic, op);
        Some((cx, atomic))
    }

    fn own(&self) {
        // The borrow may rest on an `Arc`, which the search cannot see.
        if let Some((cx, atomic)) = self.find_if_current() {
            cx.own_atomic(atomic);
        }
    }
}

/// An operation of a model that has taken its step.
pub struct Step {
    cx: Rc<Context>,
    atomic: Ref<Atomic>,
    op: Op,
    is_watched: bool,
    address: usize,
    after: fn(usize, usize, bool),
}

impl Step {
    /// Not inlined, so that there is one copy, which stays optimised in a debug build of its caller.
    #[inline(never)]
    #[track_caller]
    pub fn take<L: Locate>(identity: &L, address: usize, kind: OpKind) -> Option<Self> {
        let op = Op::here(kind);
        let (cx, atomic) = identity.step(address, op)?;
        Some(Self { cx, atomic, op, is_watched: L::IS_WATCHED, address, after: L::after })
    }

    /// Performs the operation on the `value`. Returns what it read: as `Ok`, if it wrote too.
    #[inline(never)]
    pub fn finish(
        self,
        action: Action<'_>,
        order: Ordering,
        value: &dyn Holder,
        show: fn(u64) -> Value,
    ) -> Result<u64, u64> {
        let Self { cx, atomic, op, is_watched, address, after } = self;
        let after = &|writes| after(address, size_of_val(value), writes);
        let access = AtomicOp { op, action, order, show, is_watched, after };
        cx.end_atomic_access(atomic, &access, value.get(), &|bits| value.set(bits))
    }
}

/// One of std's atomics, which holds the latest value of a simulated one. These functions are not
/// generic, since a copy in an instrumented crate would pass for the use of an `Arc`'s count.
pub trait Holder {
    fn get(&self) -> u64;
    fn set(&self, bits: u64);
}

pub trait AsHolder {
    fn as_holder(&self) -> &dyn Holder;
}

macro_rules! holders {
    (@holds $atomic:ty) => {
        impl Holder for $atomic {
            #[inline(never)]
            fn get(&self) -> u64 {
                self.load(Ordering::Relaxed).to_bits()
            }

            #[inline(never)]
            fn set(&self, bits: u64) {
                self.store(Bits::from_bits(bits), Ordering::Relaxed);
            }
        }
    };
    ($($atomic:ty),*) => {$(
        holders!(@holds $atomic);

        impl AsHolder for $atomic {
            #[inline]
            fn as_holder(&self) -> &dyn Holder {
                self
            }
        }
    )*};
}

holders!(@holds real::AtomicPtr<()>);
holders!(
    real::AtomicBool,
    real::AtomicU8,
    real::AtomicU16,
    real::AtomicU32,
    real::AtomicU64,
    real::AtomicUsize,
    real::AtomicI8,
    real::AtomicI16,
    real::AtomicI32,
    real::AtomicI64,
    real::AtomicIsize
);

impl<T> AsHolder for real::AtomicPtr<T> {
    #[inline]
    #[expect(unsafe_code, reason = "it forgets what the pointer points to")]
    fn as_holder(&self) -> &dyn Holder {
        // SAFETY: all thin pointers have one layout, and every access is atomic.
        unsafe { real::AtomicPtr::<()>::from_ptr(self.as_ptr().cast()) }
    }
}

/// With any other ordering the real atomic is called, and panics.
pub fn can_load(order: Ordering) -> bool {
    !matches!(order, Ordering::Release | Ordering::AcqRel)
}

pub fn can_store(order: Ordering) -> bool {
    !matches!(order, Ordering::Acquire | Ordering::AcqRel)
}

/// What an atomic can hold.
pub trait Bits: Copy {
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

macro_rules! integer_bits {
    ($show:ident: $($value:ty),*) => {$(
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
    )*};
}

integer_bits!(Unsigned: u8, u16, u32, u64, usize);
integer_bits!(Signed: i8, i16, i32, i64, isize);

/// Defines every atomic type. `$declare` is given each one's name and value type. It declares a
/// struct of `real`, which is std's atomic, and `identity`, which is [`Locate`], and its `new`.
/// `$inlining` is the attribute of its operations: `inline` ones are compiled only if they are used.
#[doc(hidden)]
#[macro_export]
macro_rules! __selvedge_atomics {
    ($declare:ident, $inlining:meta) => {
        $crate::__selvedge_atomics!(
            @integers $declare, $inlining; AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize,
            AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicI64 i64, AtomicIsize isize
        );
        $crate::__selvedge_atomics!(
            @one $declare, $inlining, AtomicBool, bool,
            [swap: bool, fetch_and: bool, fetch_nand: bool, fetch_or: bool, fetch_xor: bool]
        );
        $crate::__selvedge_atomics!(
            @one $declare, $inlining, AtomicPtr<T>, *mut T,
            [
                swap: *mut T, fetch_ptr_add: usize, fetch_ptr_sub: usize, fetch_byte_add: usize,
                fetch_byte_sub: usize, fetch_and: usize, fetch_or: usize, fetch_xor: usize
            ]
        );

        impl<T> ::std::fmt::Pointer for AtomicPtr<T> {
            #[inline]
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Pointer::fmt(&self.real, f)
            }
        }

        impl AtomicBool {
            /// Inverts the value, and returns what it was.
            #[track_caller]
            #[$inlining]
            pub fn fetch_not(&self, order: ::std::sync::atomic::Ordering) -> bool {
                self.fetch_xor(true, order)
            }
        }
    };
    (@integers $declare:ident, $inlining:meta; $($name:ident $value:ty),*) => {$(
        $crate::__selvedge_atomics!(
            @one $declare, $inlining, $name, $value,
            [
                swap: $value, fetch_add: $value, fetch_sub: $value, fetch_and: $value, fetch_nand: $value,
                fetch_or: $value, fetch_xor: $value, fetch_max: $value, fetch_min: $value
            ]
        );
    )*};
    (@one $declare:ident, $inlining:meta, $name:ident $(<$generic:ident>)?, $value:ty, [$($update:ident: $operand:ty),*]) => {
        $declare!($name $(<$generic>)?, $value);

        const _: () = {
        use ::std::fmt;
        use ::std::sync::atomic::{self as real, Ordering};

        use $crate::engine::atomics::{can_load, can_store, AsHolder, Bits, Locate, Step};
        use $crate::engine::exec::{Action, OpKind};

        impl $(<$generic>)? $name $(<$generic>)? {
            #[track_caller]
            #[inline]
            fn step(&self, kind: OpKind) -> Option<Step> {
                Step::take(&self.identity, ::std::ptr::from_ref(self).addr(), kind)
            }

            #[inline]
            fn finish(&self, step: Step, action: Action<'_>, order: Ordering) -> Result<$value, $value> {
                let result = step.finish(action, order, self.real.as_holder(), <$value as Bits>::show);
                result.map(Bits::from_bits).map_err(Bits::from_bits)
            }

            /// The value, which an exclusive borrow needs no ordering for.
            #[inline]
            pub fn get_mut(&mut self) -> &mut $value {
                self.identity.own();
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
            #[$inlining]
            pub fn load(&self, order: Ordering) -> $value {
                match self.step(OpKind::Load).filter(|_| can_load(order)) {
                    Some(step) => self.finish(step, Action::Load, order).unwrap_or_else(|value| value),
                    None => self.real.load(order),
                }
            }

            /// Writes the value.
            #[track_caller]
            #[$inlining]
            pub fn store(&self, value: $value, order: Ordering) {
                match self.step(OpKind::Store).filter(|_| can_store(order)) {
                    Some(step) => _ = self.finish(step, Action::Store(value.to_bits()), order),
                    None => self.real.store(value, order),
                }
            }

            /// Writes `new` if the value is `current`, and returns what it was.
            #[track_caller]
            #[$inlining]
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
            #[$inlining]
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
            #[$inlining]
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
                #[$inlining]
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

        /// In a model, formatting is not a scheduling point. In an unmodified test it is a load.
        impl $(<$generic>)? fmt::Debug for $name $(<$generic>)? {
            #[inline]
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match $crate::engine::exec::Context::sees_std() {
                    true => fmt::Debug::fmt(&self.load(Ordering::Relaxed), f),
                    false => fmt::Debug::fmt(&self.real, f),
                }
            }
        }
        };
    };
}

/// Defines std's deprecated constants, for atomics whose `new` is a `const fn`.
#[doc(hidden)]
#[macro_export]
macro_rules! __selvedge_atomic_constants {
    () => {
        $crate::__selvedge_atomic_constants!(
            ATOMIC_BOOL_INIT: AtomicBool = false, ATOMIC_ISIZE_INIT: AtomicIsize = 0, ATOMIC_USIZE_INIT: AtomicUsize = 0
        );
    };
    ($($name:ident: $atomic:ident = $value:expr),+) => {$(
        #[doc = concat!("The same as `", stringify!($atomic), "::new(", stringify!($value), ")`.")]
        #[deprecated = "`new` is a `const fn`"]
        #[allow(clippy::declare_interior_mutable_const, reason = "std's is one")]
        pub const $name: $atomic = $atomic::new($value);
    )+};
}
