//! Versions of `std::{sync, thread, time}` whose every operation a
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

pub use super::backend::Sim;
pub use crate::engine::sim::*;
