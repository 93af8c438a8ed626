//! What a blocking call asks of a queue, and what it gets back.

use crate::pipeline::error::Error;

/// The items of an enqueue that have not gone in yet.
pub(super) enum Offer<T> {
    One(Option<T>),
    Many(std::vec::IntoIter<T>),
}

impl<T> Offer<T> {
    pub fn len(&self) -> usize {
        match self {
            Self::One(item) => usize::from(item.is_some()),
            Self::Many(items) => items.len(),
        }
    }

    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(item) => item.into_iter().collect(),
            Self::Many(items) => items.collect(),
        }
    }
}

/// What a dequeue asks for.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    One,
    Exactly(usize),
    /// Fewer only once the queue has ended cleanly.
    UpTo(usize),
}

impl Demand {
    pub fn count(self) -> usize {
        match self {
            Self::One => 1,
            Self::Exactly(count) | Self::UpTo(count) => count,
        }
    }
}

pub(super) enum Call<T> {
    Enqueue(Offer<T>),
    Dequeue(Demand),
}

pub(super) enum Answer<T> {
    Enqueued,
    Refused {
        unsent: Vec<T>,
        reason: Error,
    },
    Item(T),
    Batch(Vec<T>),
    /// The queue ended cleanly and is empty.
    End,
    Failed(Error),
}

/// Identifies a call while it waits in a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(pub u64);

/// The answers that one change to the queue produced, to be delivered once
/// the lock is released. `W` is the way to reach a blocked caller.
#[must_use]
pub(super) struct Answers<T, W> {
    /// For the call that made the change, which has not blocked.
    pub own: Option<Answer<T>>,
    pub blocked: smallvec::SmallVec<[(W, Answer<T>); 1]>,
}

impl<T, W> Answers<T, W> {
    pub fn none() -> Self {
        Self { own: None, blocked: smallvec::SmallVec::new() }
    }

    pub fn give(&mut self, waiter: Option<W>, answer: Answer<T>) {
        match waiter {
            Some(waiter) => self.blocked.push((waiter, answer)),
            None => self.own = Some(answer),
        }
    }
}
