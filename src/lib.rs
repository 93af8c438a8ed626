//! selvedge finds concurrency bugs by running a test through many schedules of its threads. It also has an
//! input pipeline, whose shipping code it checks.
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | Check tests as they are | The `selvedge test` command | `cli` |
//! | Write a model of threaded or async code | `check::Check`, and the primitives in `sim` | `shuttle`, or `loom` to add `Check::loom` |
//! | Check an object for linearizability | `spec::Spec` | `proptest` |
//! | Load batches that can be repeated and resumed | [`input::LoaderConfig`] | |
//! | Run an input pipeline | [`Coordinator`], [`Coordinator::batch_join`], [`input`] | |
//! | Read and write TFRecord files | [`record`], [`example`] | |
//! | Run models in CI, or inspect record files | `selvedge check`, `selvedge records` | `cli` |
//!
//! The manual, with a tutorial and a glossary, is in the package's `docs` folder.
//!
//! In a pipeline, only a clean end of the data looks like one. For a few threads and items, its models prove
//! that a close, a stop or a timeout never hangs, loses an item or drops an error.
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

#[cfg(all(feature = "shuttle", not(selvedge_hosted)))]
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it is no part of the API")]
pub mod engine;
#[cfg(all(feature = "shuttle", not(selvedge_hosted)))]
mod library;
mod pipeline;
#[cfg(any(feature = "shuttle", feature = "cli"))]
#[doc(hidden)]
pub mod protocol;
#[cfg(any(feature = "shuttle", feature = "cli"))]
#[doc(hidden)]
pub mod report_format;
mod site;
#[cfg(feature = "proptest")]
pub mod spec;
mod tfrecord;

#[cfg(all(feature = "shuttle", not(selvedge_hosted)))]
use library::host;
#[cfg(all(feature = "shuttle", not(selvedge_hosted)))]
pub use library::{check, sim};

/// `selvedge test` builds this crate on its stand-in for std, whose engine is the one that runs.
#[cfg(all(feature = "shuttle", selvedge_hosted))]
#[doc(hidden)]
pub use __selvedge::__support::engine;
#[cfg(all(feature = "shuttle", selvedge_hosted))]
pub use engine::check;

/// The production backend is then in the model too.
#[cfg(all(feature = "shuttle", selvedge_hosted))]
pub mod sim {
    pub use __selvedge::__support::sim::*;

    pub use crate::Native as Sim;
}

pub use pipeline::input;
pub use pipeline::{
    Backend, Batches, BlockedCall, BoxError, CallKind, Coordinator, EnqueueError, Error, ErrorKind,
    Finished, IntoIter, LastBatch, Native, OwnedCoordinator, Pending, QueueConfig, QueueSnapshot,
    Receiver, RunError, Sender, Snapshot, Worker,
};
pub use tfrecord::{example, record};

/// The manual's Rust code, as doctests.
#[cfg(all(doctest, feature = "shuttle"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/concepts/memory.md")]
#[doc = include_str!("../docs/concepts/spin-loops.md")]
#[doc = include_str!("../docs/concepts/time.md")]
#[doc = include_str!("../docs/models/async.md")]
#[doc = include_str!("../docs/models/tutorial.md")]
#[doc = include_str!("../docs/pipeline/loader.md")]
#[doc = include_str!("../docs/pipeline/queues.md")]
struct Manual;
