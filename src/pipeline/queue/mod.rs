//! Bounded queues that end honestly.
//!
//! A [`Coordinator`](crate::Coordinator) makes them, so that a stop reaches
//! every one.

mod buffer;
mod call;
mod config;
mod receiver;
mod sender;
mod shared;
mod snapshot;
mod state;

pub use config::QueueConfig;
pub use receiver::{IntoIter, Receiver};
pub use sender::{EnqueueError, Pending, Sender};
pub use snapshot::{BlockedCall, CallKind, QueueSnapshot};

pub(crate) use shared::{AnyQueue, DiscardCount, Shared};

/// The first sender and receiver, which a new queue already counts.
pub(crate) fn ends<T: Send + 'static, B: crate::pipeline::backend::Backend>(
    queue: std::sync::Arc<Shared<T, B>>,
) -> (Sender<T, B>, Receiver<T, B>) {
    (Sender::first(queue.clone()), Receiver::first(queue))
}
