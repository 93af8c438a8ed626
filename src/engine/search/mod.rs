//! Whole searches: a proof with its samples, a replay, the shrinking of a failure, and what a pass covers.

pub mod coverage;
pub(crate) mod driver;
mod findings;
mod outlook;
pub(crate) mod regression;
pub(crate) mod replay;
pub(crate) mod shrink;
pub(crate) mod token;

pub use findings::{Extent, Findings, Limit};
