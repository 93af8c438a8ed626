//! `std::sync::atomic`.
//!
//! A check explores atomics as sequentially consistent, whatever ordering is
//! asked for, and its report warns if a weaker one was. A weak compare-exchange
//! never fails spuriously.

use std::fmt;
use std::panic::Location;
use std::sync::atomic as real;

pub use std::sync::atomic::{compiler_fence, Ordering};

use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::world::{Access, Gate, Model, ObjectId, Value};

/// [`std::sync::atomic::fence`]. Under sequential consistency it adds nothing.
#[track_caller]
pub fn fence(order: Ordering) {
    if let Some(model) = Model::current() {
        note_ordering(&model, order);
    }
    real::fence(order);
}

#[track_caller]
fn note_ordering(model: &Model, order: Ordering) {
    if order != Ordering::SeqCst {
        model.world().seen.weak_ordering.get_or_insert(Location::caller());
    }
}

/// Passes the gate of one operation, which then runs on the real atomic.
#[track_caller]
fn step<R>(
    origin: &Origin,
    (verb, access): (&'static str, fn(ObjectId) -> Access),
    order: Ordering,
    operation: impl FnOnce() -> (R, Value),
) -> R {
    let Some((model, object)) = origin.find() else {
        return operation().0;
    };
    model.pass(Gate::on(Op::here(verb), access(object)));
    note_ordering(&model, order);
    let (result, shown) = operation();
    model.note_result(shown);
    result
}

macro_rules! atomic {
    ($name:ident $(<$generic:ident>)?, $value:ty, $show:expr, [$($update:ident),*]) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`].")]
        pub struct $name $(<$generic>)? {
            origin: Origin,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            /// An atomic holding `value`. Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self { origin: Origin::new("atomic"), real: real::$name::new(value) }
            }

            /// The value, which an exclusive borrow needs no ordering for.
            pub fn get_mut(&mut self) -> &mut $value {
                self.real.get_mut()
            }

            /// Unwraps the value.
            pub fn into_inner(self) -> $value {
                self.real.into_inner()
            }

            /// Reads the value.
            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                step(&self.origin, ("loads", Access::read), order, || {
                    let value = self.real.load(order);
                    (value, $show(value))
                })
            }

            /// Writes the value.
            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                step(&self.origin, ("stores", Access::write), order, || (self.real.store(value, order), $show(value)));
            }

            /// Writes `new` if the value is `current`, and returns what it was.
            #[track_caller]
            pub fn compare_exchange(&self, current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                let weakest = if success == Ordering::SeqCst { failure } else { success };
                step(&self.origin, ("compare_exchange", Access::write), weakest, || {
                    let result = self.real.compare_exchange(current, new, success, failure);
                    (result, Value::Word(if result.is_ok() { "Ok" } else { "Err" }))
                })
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
                pub fn $update(&self, value: $value, order: Ordering) -> $value {
                    step(&self.origin, (stringify!($update), Access::write), order, || {
                        let previous = self.real.$update(value, order);
                        (previous, $show(previous))
                    })
                }
            )*
        }

        impl $(<$generic>)? Default for $name $(<$generic>)? {
            #[track_caller]
            fn default() -> Self {
                Self { origin: Origin::new("atomic"), real: Default::default() }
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
                self.real.fmt(f)
            }
        }
    };
}

macro_rules! atomic_integers {
    ($($name:ident: $value:ty),*) => {$(
        atomic!(
            $name,
            $value,
            |value| Value::Int(value as i128),
            [swap, fetch_add, fetch_sub, fetch_and, fetch_nand, fetch_or, fetch_xor, fetch_max, fetch_min]
        );
    )*};
}

atomic_integers!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic_integers!(AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);
atomic!(AtomicBool, bool, Value::Bool, [swap, fetch_and, fetch_nand, fetch_or, fetch_xor]);
atomic!(AtomicPtr<T>, *mut T, pointer, [swap]);

/// Addresses differ between runs, so a timeline leaves them out.
fn pointer<T>(value: *mut T) -> Value {
    Value::Word(if value.is_null() { "null" } else { "a pointer" })
}

impl AtomicBool {
    /// Inverts the value, and returns what it was.
    #[track_caller]
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
