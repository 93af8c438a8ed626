//! A queue as it stood at one moment.

use std::fmt;

/// A queue's fill, and who was waiting on it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSnapshot {
    /// The name from its [`QueueConfig`](super::QueueConfig).
    pub name: String,
    /// Items buffered. It exceeds the capacity while a larger batch collects.
    pub size: usize,
    /// The capacity from its [`QueueConfig`](super::QueueConfig).
    pub capacity: usize,
    /// Whether it refuses new enqueues.
    pub closed: bool,
    /// Senders that have neither finished nor been dropped.
    pub senders: usize,
    /// Receivers that have not been dropped.
    pub receivers: usize,
    /// Waiting enqueues, then waiting dequeues, each in order of arrival.
    pub blocked: Vec<BlockedCall>,
}

/// A call that was waiting on a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockedCall {
    /// The calling thread's name.
    pub thread: String,
    /// Which end of the queue it waits at.
    pub kind: CallKind,
    /// The items it has yet to enqueue, or the batch size it asked for.
    pub items: usize,
}

/// The two ends of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallKind {
    /// Waiting for room.
    Enqueue,
    /// Waiting for items.
    Dequeue,
}

impl QueueSnapshot {
    pub(crate) fn is_in_use(&self) -> bool {
        self.senders > 0 || self.receivers > 0
    }

    pub(super) fn summary(&self) -> String {
        let state = match (self.closed, self.senders) {
            (true, _) => "closed".to_owned(),
            (false, 1) => "open, 1 sender".to_owned(),
            (false, senders) => format!("open, {senders} senders"),
        };
        format!("{:?} ({}/{}, {state})", self.name, self.size, self.capacity)
    }
}

impl fmt::Display for QueueSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {}", self.summary())?;
        self.blocked.iter().try_for_each(|call| {
            let verb = match call.kind {
                CallKind::Enqueue => "enqueue",
                CallKind::Dequeue => "dequeue",
            };
            write!(f, "\n  {:?} waits to {verb} {}", call.thread, call.items)
        })
    }
}
