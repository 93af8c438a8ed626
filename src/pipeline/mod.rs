//! The input pipeline: queues, a coordinator, batching and sources, generic over
//! a backend so that the code that ships is the code that is checked.

pub(crate) mod backend;
mod batch;
mod context;
mod coordinator;
mod error;
pub mod input;
mod map;
mod queue;

pub use backend::{Backend, Native};
pub use batch::{Batches, LastBatch};
pub use coordinator::{Coordinator, Finished, OwnedCoordinator, RunError, Snapshot, Worker};
pub use error::{BoxError, Error, ErrorKind};
pub use queue::{
    BlockedCall, CallKind, EnqueueError, IntoIter, Pending, QueueConfig, QueueSnapshot, Receiver,
    Sender,
};
