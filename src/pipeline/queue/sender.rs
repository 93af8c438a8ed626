//! The sending end of a queue.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Answer, Call, Offer};
use super::shared::Shared;
use crate::pipeline::backend::{Backend, Native};
use crate::pipeline::context::{Context, Output};
use crate::pipeline::error::{Error, ErrorKind};
use crate::site::{Op, Site, Verb};

/// What [`Sender::close`] does with enqueues that are already waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pending {
    /// They go on waiting, and their items are still delivered.
    Complete,
    /// They fail, and get back the items that had not gone in.
    #[doc(alias = "cancel_pending_enqueues")]
    Cancel,
}

/// The sending end of a queue. Clone it for more producers.
///
/// End with [`finish`](Self::finish) or [`close`](Self::close). Dropping a
/// sender of an open queue abandons the queue: receivers get
/// [`ErrorKind::Abandoned`], so a producer that died never looks like the end
/// of the data. If a [worker](crate::Coordinator::spawn) drops it and then fails,
/// they get that failure instead.
#[must_use = "dropping a sender abandons its queue; call `finish` to end it cleanly"]
pub struct Sender<T: Send + 'static, B: Backend = Native> {
    queue: Arc<Shared<T, B>>,
    retired: bool,
}

impl<T: Send + 'static, B: Backend> Sender<T, B> {
    pub(super) fn first(queue: Arc<Shared<T, B>>) -> Self {
        Self { queue, retired: false }
    }

    /// Adds one item, waiting for room.
    ///
    /// # Errors
    /// The queue is closed, stopped or failed. The error holds the item.
    #[track_caller]
    #[inline]
    pub fn enqueue(&self, item: T) -> Result<(), EnqueueError<T>> {
        self.send_one(item, None, Op::here(Verb::Enqueue))
    }

    /// [`enqueue`](Self::enqueue), waiting at most `timeout`. Zero never waits.
    #[track_caller]
    pub fn enqueue_timeout(&self, item: T, timeout: Duration) -> Result<(), EnqueueError<T>> {
        self.send_one(item, Some(timeout), Op::here(Verb::Enqueue))
    }

    /// Adds the items in order as room appears, never interleaved with another
    /// enqueue. With no items it succeeds at once.
    ///
    /// # Errors
    /// The queue is closed, stopped or failed. Items that went in stay in, and
    /// the error holds the rest.
    #[track_caller]
    pub fn enqueue_many(&self, items: Vec<T>) -> Result<(), EnqueueError<Vec<T>>> {
        self.send_many(items, None, Op::here(Verb::Enqueue))
    }

    /// [`enqueue_many`](Self::enqueue_many), waiting at most `timeout` in all.
    /// Zero never waits.
    #[track_caller]
    pub fn enqueue_many_timeout(
        &self,
        items: Vec<T>,
        timeout: Duration,
    ) -> Result<(), EnqueueError<Vec<T>>> {
        self.send_many(items, Some(timeout), Op::here(Verb::Enqueue))
    }

    /// Closes the queue for all senders, as a clean end of the data. It never
    /// blocks, and may be repeated.
    #[track_caller]
    pub fn close(&self, pending: Pending) {
        self.queue.update(Op::here(Verb::Close), |state, answers| match pending {
            Pending::Complete => state.close(answers),
            Pending::Cancel => state.cancel(answers),
        });
    }

    /// Retires this sender. The queue closes cleanly when all have finished.
    #[track_caller]
    pub fn finish(self) {
        self.retire(None, std::panic::Location::caller());
    }

    /// How many items are buffered.
    #[track_caller]
    pub fn size(&self) -> usize {
        self.queue.lock(Op::here(Verb::Inspect)).size()
    }

    /// Whether the queue refuses new enqueues.
    #[track_caller]
    pub fn is_closed(&self) -> bool {
        self.queue.lock(Op::here(Verb::Inspect)).closed
    }

    pub(crate) fn output(&self) -> Arc<dyn Output> {
        self.queue.clone()
    }

    /// Retires this sender; with a cause, it first ends the queue for everyone.
    pub(crate) fn retire(mut self, cause: Option<&Error>, site: Site) {
        self.retired = true;
        let verb = Verb::RetireSender;
        self.queue.update(Op { verb, site }, |state, answers| {
            if let Some(cause) = cause {
                state.abort(cause, answers);
            }
            state.finish_sender(answers);
        });
    }

    #[inline]
    pub(crate) fn send_one(
        &self,
        item: T,
        timeout: Option<Duration>,
        op: Op,
    ) -> Result<(), EnqueueError<T>> {
        let mut state = self.queue.lock(op);
        let Some(item) = state.push_unopposed(item) else {
            return Ok(());
        };
        let call = Call::Enqueue(Offer::One(Some(item)));
        let answer = self.queue.call(state, call, timeout, op.site);
        into_result(answer).map_err(|EnqueueError { reason, mut unsent }| EnqueueError {
            reason,
            unsent: unsent.pop().expect("a refused item is handed back"),
        })
    }

    pub(crate) fn send_many(
        &self,
        items: Vec<T>,
        timeout: Option<Duration>,
        op: Op,
    ) -> Result<(), EnqueueError<Vec<T>>> {
        if items.is_empty() {
            return Ok(());
        }
        let mut state = self.queue.lock(op);
        let Some(items) = state.push_many_unopposed(items) else {
            return Ok(());
        };
        let call = Call::Enqueue(Offer::Many(items.into_iter()));
        into_result(self.queue.call(state, call, timeout, op.site))
    }
}

fn into_result<T>(answer: Answer<T>) -> Result<(), EnqueueError<Vec<T>>> {
    match answer {
        Answer::Enqueued => Ok(()),
        Answer::Refused { unsent, reason } => Err(EnqueueError { reason: reason.shown(), unsent }),
        _ => unreachable!("an enqueue got a dequeue's answer"),
    }
}

impl<T: Send + 'static, B: Backend> Clone for Sender<T, B> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.queue.lock(Op::here(Verb::AddSender)).senders += 1;
        Self::first(self.queue.clone())
    }
}

impl<T: Send + 'static, B: Backend> Drop for Sender<T, B> {
    fn drop(&mut self) {
        if self.retired {
            return;
        }
        let op = Op { verb: Verb::DropSender, site: self.queue.created };
        let worker = self.queue.update(op, |state, answers| {
            match Context::<B>::current().filter(|_| !state.closed) {
                Some(worker) => state.lose_sender_undecided().then_some(worker),
                None => {
                    state.lose_sender(answers);
                    None
                }
            }
        });
        if let Some(worker) = worker {
            let (queue, op) = (self.queue.clone(), Op { verb: Verb::End, ..op });
            let end = move |failure: Option<&Error>| {
                queue.update(op, |state, answers| state.decide(failure, answers));
            };
            worker.end_with_result(op.site, Box::new(end));
        }
    }
}

impl<T: Send + 'static, B: Backend> fmt::Debug for Sender<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.queue.name).finish()
    }
}

/// A refused enqueue, holding whatever did not go in.
pub struct EnqueueError<P> {
    reason: Error,
    unsent: P,
}

impl<P> EnqueueError<P> {
    /// Why the enqueue was refused, for matching.
    pub fn kind(&self) -> ErrorKind {
        self.reason.kind()
    }

    /// Why the enqueue was refused.
    pub fn reason(&self) -> &Error {
        &self.reason
    }

    /// The refused items, in their original order.
    pub fn into_unsent(self) -> P {
        self.unsent
    }
}

impl<P> fmt::Debug for EnqueueError<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnqueueError").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<P> fmt::Display for EnqueueError<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl<P> std::error::Error for EnqueueError<P> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.reason)
    }
}
