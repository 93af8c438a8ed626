//! The facades, with std's and parking_lot's API. `library::sim` has their documentation.

pub mod cell;
pub mod future;
pub mod hint;
pub mod panic;
pub mod parking_lot;
mod per_schedule;
mod private;
mod steering;
pub mod sync;
pub mod thread;
pub mod time;
mod tracked;

pub use per_schedule::PerSchedule;
pub use steering::{choose, identical_threads, log, reach, wait_until_blocked};
pub use tracked::Tracked;

#[doc(inline)]
pub use crate::__selvedge_thread_local as thread_local;
