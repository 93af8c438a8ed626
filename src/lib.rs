//! A model checker for threaded Rust in which timeouts really fire, and input
//! pipelines proved with it.

mod backend;
mod batch;
#[cfg(feature = "shuttle")]
pub mod check;
mod coordinator;
mod error;
pub mod example;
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
