//! The receiving end of a queue.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Answer, Call, Demand};
use super::shared::Shared;
use crate::pipeline::backend::{Backend, Native};
use crate::pipeline::error::Error;
use crate::site::{Op, Verb};

/// The receiving end of a queue. Clone it for more consumers.
///
/// Every dequeue returns `Ok(None)` at a clean end of the data, and only then.
/// After a failure or a stop it returns the whole batches still buffered, then
/// the cause. Dropping the last receiver fails all enqueues, and counts the
/// buffered items as discarded.
pub struct Receiver<T: Send + 'static, B: Backend = Native> {
    queue: Arc<Shared<T, B>>,
}

impl<T: Send + 'static, B: Backend> Receiver<T, B> {
    pub(super) fn first(queue: Arc<Shared<T, B>>) -> Self {
        Self { queue }
    }

    /// Removes one item, waiting for it.
    ///
    /// # Errors
    /// The queue is empty, and was stopped, failed or abandoned.
    #[track_caller]
    #[inline]
    pub fn dequeue(&self) -> Result<Option<T>, Error> {
        self.take_one(None, Op::here(Verb::Dequeue))
    }

    /// [`dequeue`](Self::dequeue), waiting at most `timeout`. Zero never waits.
    #[track_caller]
    pub fn dequeue_timeout(&self, timeout: Duration) -> Result<Option<T>, Error> {
        self.take_one(Some(timeout), Op::here(Verb::Dequeue))
    }

    /// Removes exactly `count` items, or none. `count` may exceed the capacity.
    ///
    /// # Errors
    /// [`ShortBatch`](crate::ErrorKind::ShortBatch) if the data ended with some
    /// items left, but fewer than `count`; otherwise the cause of a stop or a
    /// failure. The items stay in the queue.
    #[track_caller]
    pub fn dequeue_many(&self, count: usize) -> Result<Option<Vec<T>>, Error> {
        self.take_batch(Demand::Exactly(count), None)
    }

    /// [`dequeue_many`](Self::dequeue_many), waiting at most `timeout`. A call
    /// that times out has taken nothing. Zero never waits.
    #[track_caller]
    pub fn dequeue_many_timeout(
        &self,
        count: usize,
        timeout: Duration,
    ) -> Result<Option<Vec<T>>, Error> {
        self.take_batch(Demand::Exactly(count), Some(timeout))
    }

    /// Waits for `count` items, and returns fewer only at a clean end.
    ///
    /// # Errors
    /// The cause of a stop or a failure, once fewer than `count` are left.
    /// Those stay available to [`drain`](Self::drain).
    #[track_caller]
    pub fn dequeue_up_to(&self, count: usize) -> Result<Option<Vec<T>>, Error> {
        self.take_batch(Demand::UpTo(count), None)
    }

    /// [`dequeue_up_to`](Self::dequeue_up_to), waiting at most `timeout`. A
    /// call that times out has taken nothing. Zero never waits.
    #[track_caller]
    pub fn dequeue_up_to_timeout(
        &self,
        count: usize,
        timeout: Duration,
    ) -> Result<Option<Vec<T>>, Error> {
        self.take_batch(Demand::UpTo(count), Some(timeout))
    }

    /// Removes whatever is buffered now, without waiting and however the queue
    /// ended. Waiting enqueues then move into the room this makes.
    #[track_caller]
    pub fn drain(&self) -> Vec<T> {
        self.queue.update(Op::here(Verb::Drain), |state, answers| state.drain(answers))
    }

    /// How many items are buffered.
    #[track_caller]
    pub fn size(&self) -> usize {
        self.queue.lock(Op::here(Verb::Inspect)).size()
    }

    /// Whether the queue refuses new enqueues. Items may still be on their way.
    #[track_caller]
    pub fn is_closed(&self) -> bool {
        self.queue.lock(Op::here(Verb::Inspect)).closed
    }

    /// Throws items away, on the run's record.
    pub(crate) fn discard(&self, items: Vec<T>) {
        self.queue.discards.discard(items);
    }

    #[inline]
    fn take_one(&self, timeout: Option<Duration>, op: Op) -> Result<Option<T>, Error> {
        let mut state = self.queue.lock(op);
        if let Some(item) = state.pop_unopposed() {
            return Ok(Some(item));
        }
        match self.queue.call(state, Call::Dequeue(Demand::One), timeout, op.site) {
            Answer::Item(item) => Ok(Some(item)),
            other => end_of(other),
        }
    }

    #[track_caller]
    fn take_batch(
        &self,
        demand: Demand,
        timeout: Option<Duration>,
    ) -> Result<Option<Vec<T>>, Error> {
        if demand.count() == 0 {
            return Ok(Some(Vec::new()));
        }
        let op = Op::here(Verb::Dequeue);
        let mut state = self.queue.lock(op);
        if let Some(items) = state.pop_many_unopposed(demand.count()) {
            return Ok(Some(items));
        }
        match self.queue.call(state, Call::Dequeue(demand), timeout, op.site) {
            Answer::Batch(items) => Ok(Some(items)),
            other => end_of(other),
        }
    }
}

fn end_of<T, R>(answer: Answer<T>) -> Result<Option<R>, Error> {
    match answer {
        Answer::End => Ok(None),
        Answer::Failed(error) => Err(error.shown()),
        _ => unreachable!("a dequeue got another call's answer"),
    }
}

impl<T: Send + 'static, B: Backend> Clone for Receiver<T, B> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.queue.lock(Op::here(Verb::AddReceiver)).receivers += 1;
        Self::first(self.queue.clone())
    }
}

impl<T: Send + 'static, B: Backend> Drop for Receiver<T, B> {
    fn drop(&mut self) {
        let (verb, site) = (Verb::DropReceiver, self.queue.created);
        let stranded =
            self.queue.update(Op { verb, site }, |state, answers| state.lose_receiver(answers));
        self.discard(stranded);
    }
}

impl<T: Send + 'static, B: Backend> fmt::Debug for Receiver<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.queue.name).finish()
    }
}

impl<T: Send + 'static, B: Backend> IntoIterator for Receiver<T, B> {
    type Item = Result<T, Error>;
    type IntoIter = IntoIter<T, B>;

    #[track_caller]
    fn into_iter(self) -> IntoIter<T, B> {
        IntoIter { receiver: self, op: Op::here(Verb::Dequeue), ended: false }
    }
}

/// A queue's items, one by one. An error is yielded once, as the last item.
pub struct IntoIter<T: Send + 'static, B: Backend = Native> {
    receiver: Receiver<T, B>,
    op: Op,
    ended: bool,
}

impl<T: Send + 'static, B: Backend> Iterator for IntoIter<T, B> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let next = self.receiver.take_one(None, self.op).transpose();
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl<T: Send + 'static, B: Backend> FusedIterator for IntoIter<T, B> {}

impl<T: Send + 'static, B: Backend> fmt::Debug for IntoIter<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IntoIter").field(&self.receiver).finish()
    }
}
