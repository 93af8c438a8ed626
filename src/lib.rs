//! A model checker for threaded Rust in which timeouts really fire, and input
//! pipelines proved with it.

mod backend;
mod batch;
mod coordinator;
mod error;
mod queue;

pub use backend::{Backend, Native};
pub use batch::{Batches, LastBatch};
pub use coordinator::{Coordinator, Finished, OwnedCoordinator, RunError, Snapshot, Worker};
pub use error::{BoxError, Error, ErrorKind};
pub use queue::{
    BlockedCall, CallKind, EnqueueError, IntoIter, Pending, QueueConfig, QueueSnapshot, Receiver, Sender,
};
