//! A model checker for threaded Rust in which timeouts really fire, and input
//! pipelines proved with it.
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | Check threaded code | `check::Check`, and the primitives in `sim` | `shuttle`, or `loom` for both engines |
//! | Run an input pipeline | [`Coordinator`], [`Coordinator::batch_join`], [`input`] | |
//! | Read and write TFRecord files | [`record`], [`example`] | |
//! | Gate CI, or inspect files | The `selvedge` command | `cli` |
//!
//! In a pipeline, only a clean end of the data looks like one. Close, stop and
//! timeouts never hang, lose an item or drop an error.
//!
//! ```
//! use selvedge::{Coordinator, LastBatch, QueueConfig};
//!
//! let run = Coordinator::run(|c| {
//!     let source = ["1", "2", "3", "x"].map(str::parse::<u8>);
//!     for batch in c.batch_join(QueueConfig::fifo("rows", 8), 2, LastBatch::Allow, [source])? {
//!         assert_eq!(batch?, [1, 2]);
//!     }
//!     Ok(())
//! });
//! // The 3 was not passed off as a smaller final batch.
//! assert!(run.unwrap_err().to_string().contains("invalid digit"));
//! ```

#[cfg(feature = "shuttle")]
pub mod check;
pub mod example;
#[cfg(any(feature = "shuttle", feature = "cli"))]
#[doc(hidden)]
pub mod format;
mod pipeline;
pub mod record;
#[cfg(feature = "shuttle")]
mod rt;
#[cfg(feature = "shuttle")]
pub mod sim;
mod site;

pub use pipeline::input;
pub use pipeline::{
    Backend, Batches, BlockedCall, BoxError, CallKind, Coordinator, EnqueueError, Error, ErrorKind,
    Finished, IntoIter, LastBatch, Native, OwnedCoordinator, Pending, QueueConfig, QueueSnapshot,
    Receiver, RunError, Sender, Snapshot, Worker,
};

/// The manual's Rust code, as doctests.
#[cfg(all(doctest, feature = "shuttle"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/pipeline.md")]
struct Manual;
