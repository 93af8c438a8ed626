//! Stand-ins for `std::{sync, thread, time}` whose every operation a
//! [`Check`](crate::check::Check) can schedule.
//!
//! They have std's paths and signatures, and outside a check they behave as the
//! real ones. So code under test changes one import:
//!
//! ```
//! #[cfg(test)]
//! use selvedge::sim::{sync, thread, time};
//! #[cfg(not(test))]
//! use std::{sync, thread, time};
//! ```
//!
//! Threads may communicate only through these types. The search cannot see
//! anything else, and will not reorder accesses to it.

mod backend;
mod origin;
pub mod parking_lot;
mod per_schedule;
mod steering;
pub mod sync;
pub mod thread;
pub mod time;
mod tracked;
mod waits;

pub use backend::Sim;
pub use per_schedule::PerSchedule;
pub use steering::{choose, log, reach, wait_until_blocked};
pub use tracked::Tracked;

#[doc(inline)]
pub use crate::__selvedge_thread_local as thread_local;

/// `std::hint`, with a `spin_loop` that the search understands.
pub mod hint {
    pub use std::hint::black_box;

    /// Inside a check, the same as [`yield_now`](super::thread::yield_now).
    #[track_caller]
    pub fn spin_loop() {
        match crate::world::Model::current() {
            Some(_) => super::thread::yield_now(),
            None => std::hint::spin_loop(),
        }
    }
}

/// `std::panic`, with a `catch_unwind` that lets a failed schedule unwind.
pub mod panic {
    pub use std::panic::{panic_any, resume_unwind, AssertUnwindSafe, RefUnwindSafe, UnwindSafe};

    /// [`std::panic::catch_unwind`]. std's also works in a model, but this one
    /// keeps poisoning exact when two threads unwind at once.
    pub fn catch_unwind<F: FnOnce() -> R + UnwindSafe, R>(f: F) -> std::thread::Result<R> {
        match crate::world::Model::current() {
            Some(model) => model.catch(f),
            None => std::panic::catch_unwind(f),
        }
    }
}
