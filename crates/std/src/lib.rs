//! Stands in for `std`: the same, with the simulated threads, locks and atomics.
//!
//! `time` is std's own, since the host defines the C function that it calls.

pub use ::std::*;
// For `extern crate std as core`.
#[doc(hidden)]
pub use selvedge_core::__selvedge;
pub use selvedge_core::__selvedge::sim::{sync, thread_local};
pub use selvedge_core::ptr;

pub mod alloc {
    pub use ::std::alloc::*;
    pub use selvedge_host::System;
}

pub mod arch {
    pub use ::std::arch::*;
    pub use selvedge_macros::asm;
}

pub mod hint {
    pub use ::std::hint::*;
    pub use selvedge_engine::sim::hint::spin_loop;
}

pub mod panic {
    pub use ::std::panic::*;
    pub use selvedge_engine::sim::panic::{catch_unwind, resume_unwind};
    pub use selvedge_host::{set_hook, take_hook};
}

pub mod thread {
    use ::std::num::NonZeroUsize;

    pub use selvedge_engine::sim::thread::*;

    /// The same on every machine, so that a token replays anywhere.
    pub fn available_parallelism() -> ::std::io::Result<NonZeroUsize> {
        Ok(NonZeroUsize::MIN.saturating_add(1))
    }
}

macro_rules! preludes {
    ($($edition:ident)*) => {
        pub mod prelude {$(
            pub mod $edition {
                pub use ::std::prelude::$edition::*;
                pub use selvedge_macros::{global_allocator, test};

                pub use crate::thread_local;
            }
        )*}
    };
}

preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);
