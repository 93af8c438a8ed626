//! `std::sync::atomic`.
//!
//! A check follows the C++20 memory model, so a load may find a stale value, and a weak
//! compare-exchange may fail spuriously. See [`Check::stale_reads`](crate::check::Check::stale_reads).

use std::sync::atomic as real;

pub use std::sync::atomic::{compiler_fence, Ordering};

use crate::engine::exec::sync::Atomic;
use crate::engine::exec::{Context, Handle};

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
    crate::engine::sim::hint::spin_loop();
}

macro_rules! with_handle {
    ($name:ident $(<$generic:ident>)?, $value:ty) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`].")]
        pub struct $name $(<$generic>)? {
            identity: Handle<Atomic>,
            real: real::$name $(<$generic>)?,
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            /// An atomic holding `value`. Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self { identity: Handle::new(), real: real::$name::new(value) }
            }
        }
    };
}

crate::__selvedge_atomics!(with_handle, inline);
crate::__selvedge_atomic_constants!();
