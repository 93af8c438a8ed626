//! How a queue is set up.

use crate::pipeline::error::Error;

/// A queue's name, capacity and order.
///
/// The name appears in errors, snapshots and deadlock reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueConfig {
    pub(super) name: String,
    pub(super) capacity: usize,
    pub(super) shuffle: Option<Shuffle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shuffle {
    pub min_after_dequeue: usize,
    pub seed: u64,
}

impl QueueConfig {
    /// First in, first out.
    #[doc(alias = "FIFOQueue")]
    pub fn fifo(name: impl Into<String>, capacity: usize) -> Self {
        Self { name: name.into(), capacity, shuffle: None }
    }

    /// Items leave in random order, and until the queue ends a dequeue leaves
    /// at least `min_after_dequeue` behind to mix with later ones.
    ///
    /// The same seed and the same order of calls give the same order of items.
    #[doc(alias = "RandomShuffleQueue", alias = "shuffle_batch")]
    pub fn shuffle(
        name: impl Into<String>,
        capacity: usize,
        min_after_dequeue: usize,
        seed: u64,
    ) -> Self {
        Self { shuffle: Some(Shuffle { min_after_dequeue, seed }), ..Self::fifo(name, capacity) }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        let Self { name, capacity, .. } = self;
        if *capacity == 0 {
            return Err(Error::invalid(format!(
                "queue {name:?} has capacity 0; it must hold at least 1 item"
            )));
        }
        match self.shuffle.map(|shuffle| shuffle.min_after_dequeue) {
            Some(minimum) if minimum >= *capacity => Err(Error::invalid(format!(
                "queue {name:?} has capacity {capacity}; it must exceed min_after_dequeue ({minimum})"
            ))),
            _ => Ok(()),
        }
    }
}
