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

mod backend;
mod batch;
#[cfg(feature = "shuttle")]
pub mod check;
mod context;
mod coordinator;
mod error;
pub mod example;
#[cfg(any(feature = "shuttle", feature = "cli"))]
#[doc(hidden)]
pub mod format;
pub mod input;
mod queue;
pub mod record;
#[cfg(feature = "shuttle")]
pub mod sim;
#[cfg(feature = "shuttle")]
mod world;

pub use backend::{Backend, Native};
pub use batch::{Batches, LastBatch};
pub use coordinator::{Coordinator, Finished, OwnedCoordinator, RunError, Snapshot, Worker};
pub use error::{BoxError, Error, ErrorKind};
pub use queue::{
    BlockedCall, CallKind, EnqueueError, IntoIter, Pending, QueueConfig, QueueSnapshot, Receiver,
    Sender,
};

/// The manual's Rust code, as doctests.
#[cfg(all(doctest, feature = "shuttle"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/pipeline.md")]
struct Manual;
