//! Stands in for `core`: the same, with the simulated atomics.

pub use ::core::*;

pub mod sync {
    pub mod atomic;
}

pub mod arch {
    pub use ::core::arch::*;
    pub use selvedge_macros::asm;

    pub mod x86_64 {
        pub use ::core::arch::x86_64::*;
        pub use selvedge_host::{__rdtscp, _rdtsc};

        /// # Safety
        /// As for core's.
        #[inline]
        #[target_feature(enable = "sse2")]
        pub fn _mm_mfence() {
            crate::__support::full_fence();
        }
    }
}

pub mod hint {
    pub use ::core::hint::*;
    pub use selvedge_engine::sim::hint::spin_loop;
}

pub mod ptr {
    pub use ::core::ptr::*;

    /// # Safety
    /// As for core's.
    #[inline]
    #[track_caller]
    #[expect(unsafe_code, reason = "core's is unsafe")]
    pub unsafe fn read_volatile<T>(source: *const T) -> T {
        selvedge_host::note_volatile_read(source.addr(), size_of::<T>());
        // SAFETY: the caller makes the same promise.
        unsafe { source.read_volatile() }
    }
}

macro_rules! preludes {
    ($($edition:ident)*) => {
        pub mod prelude {$(
            pub mod $edition {
                pub use ::core::prelude::$edition::*;
                pub use selvedge_macros::{global_allocator, test};
            }
        )*}
    };
}

preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);

/// What the attributes expand to, and what a crate's own `selvedge` re-exports. Every crate knows this
/// one as `__selvedge` too, since it may have another `core`.
#[doc(hidden)]
pub mod __support {
    pub use ::core::arch::asm as real_asm;
    pub use ::core::prelude::v1::test as real_test;
    pub use selvedge_engine as engine;
    pub use selvedge_host::{
        around_locked_instruction, enter, report, runtime, set_users_allocator, Expected, Test,
    };
    pub use selvedge_macros::entry;

    /// The engine's, with the atomics that have std's layout.
    pub mod sim {
        pub use selvedge_engine::sim::*;

        pub mod sync {
            pub use selvedge_engine::sim::sync::*;

            pub use crate::sync::atomic;
        }
    }

    pub fn full_fence() {
        sim::sync::atomic::fence(sim::sync::atomic::Ordering::SeqCst);
    }
}
