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
//! Async code has `future`.
//!
//! Threads may communicate only through these types. The search cannot see
//! anything else, and will not reorder accesses to it.

#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
mod backend;
pub mod cell;
#[cfg(not(selvedge_loom))]
pub mod future;
pub mod hint;
pub mod panic;
pub mod parking_lot;
mod per_schedule;
mod steering;
pub mod sync;
pub mod thread;
pub mod time;
mod tracked;

#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
pub use backend::Sim;
pub use per_schedule::PerSchedule;
pub use steering::{choose, identical_threads, log, reach, wait_until_blocked};
pub use tracked::Tracked;

#[doc(inline)]
pub use crate::__selvedge_thread_local as thread_local;
