//! Stands in for `core`: the same, with the simulated atomics.

pub use ::core::*;

pub mod sync {
    pub use selvedge_runtime::sim::sync::atomic;
}

pub mod arch {
    pub use ::core::arch::*;
    pub use selvedge_attributes::asm;
}

pub mod hint {
    pub use ::core::hint::*;
    pub use selvedge_runtime::sim::hint::spin_loop;
}

pub mod ptr {
    pub use ::core::ptr::*;

    /// # Safety
    /// As for core's.
    #[inline]
    #[track_caller]
    pub unsafe fn read_volatile<T>(source: *const T) -> T {
        selvedge_runtime::note_volatile_read();
        // SAFETY: the caller makes the same promise.
        unsafe { source.read_volatile() }
    }
}

macro_rules! preludes {
    ($($edition:ident)*) => {
        pub mod prelude {$(
            pub mod $edition {
                pub use ::core::prelude::$edition::*;
                pub use selvedge_attributes::{global_allocator, test};
            }
        )*}
    };
}

preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);

/// What the attributes expand to, and what a crate's own `selvedge` re-exports.
#[doc(hidden)]
pub mod __selvedge {
    pub use ::core::arch::asm as real_asm;
    pub use ::core::prelude::v1::test as real_test;
    pub use selvedge_runtime::check::whole_test::{run_test, Expected};
    pub use selvedge_runtime::process::set_users_allocator;
    pub use selvedge_runtime::{check, sim};

    pub fn full_fence() {
        sim::sync::atomic::fence(sim::sync::atomic::Ordering::SeqCst);
    }
}
