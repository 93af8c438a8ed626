//! Bounded queues that end honestly.
//!
//! A [`Coordinator`](crate::Coordinator) makes them, so that a stop reaches
//! every one. Blocked calls wait in two first-come lines, one of enqueues and
//! one of dequeues, and only the head of a line acts.
//!
//! ```
//! use selvedge::{Coordinator, QueueConfig};
//!
//! Coordinator::run(|c| {
//!     let (tx, rx) = c.queue(QueueConfig::fifo("rows", 8))?;
//!     tx.enqueue_many(vec![1, 2, 3])?;
//!     tx.finish();
//!     assert_eq!(rx.dequeue_up_to(2)?, Some(vec![1, 2]));
//!     assert_eq!(rx.dequeue_up_to(2)?, Some(vec![3]));
//!     assert_eq!(rx.dequeue_up_to(2)?, None);
//!     Ok(())
//! })?;
//! # Ok::<(), selvedge::RunError>(())
//! ```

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
