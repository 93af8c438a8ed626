//! Queue bookkeeping. No locks, clocks or threads.
//!
//! - Conserved: a submitted item is pending, buffered, delivered or handed
//!   back, and only one of these.
//! - Settled: when a method returns, neither line's head can advance.
//! - Whole: a dequeue takes its whole batch or nothing, so a timeout has
//!   nothing to undo.
//! - Honest: an end caused by a failure, a stop or a lost sender is never
//!   reported as clean, and never yields a short batch.
//!
//! Nothing here drops a `T`: its destructor might use this queue.

use std::collections::VecDeque;
use std::sync::Arc;

use super::buffer::Buffer;
use super::call::{Answer, Answers, Call, Demand, Offer, Ticket};
use super::config::QueueConfig;
use crate::pipeline::error::{Error, ErrorKind};

/// A call in a line. `waiter` is `None` only while its caller holds the lock.
pub(super) struct Waiting<R, W> {
    ticket: Ticket,
    pub request: R,
    pub waiter: Option<W>,
}

/// The buffer comes first, to share a cache line with the lock: they are all
/// that the fast paths write.
#[repr(C)]
pub(super) struct State<T, W> {
    buffer: Buffer<T>,
    pub name: Arc<str>,
    pub capacity: usize,
    min_after_dequeue: usize,
    pub enqueues: VecDeque<Waiting<Offer<T>, W>>,
    pub dequeues: VecDeque<Waiting<Demand, W>>,
    last_ticket: Ticket,
    pub closed: bool,
    /// Why the queue did not end cleanly. Implies `closed`, with no enqueues.
    pub cause: Option<Error>,
    pub senders: usize,
    /// A worker dropped a sender, so the queue's end awaits its cause.
    is_undecided: bool,
    pub receivers: usize,
}

impl<T, W> State<T, W> {
    pub fn new(config: &QueueConfig) -> Self {
        Self {
            name: config.name.as_str().into(),
            capacity: config.capacity,
            min_after_dequeue: config.shuffle.map_or(0, |shuffle| shuffle.min_after_dequeue),
            buffer: Buffer::new(config.shuffle),
            enqueues: VecDeque::new(),
            dequeues: VecDeque::new(),
            last_ticket: Ticket(0),
            closed: false,
            cause: None,
            senders: 1,
            is_undecided: false,
            receivers: 1,
        }
    }

    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// No further item can arrive, and it is known why.
    fn has_ended(&self) -> bool {
        self.closed && self.enqueues.is_empty() && (!self.is_undecided || self.cause.is_some())
    }

    fn nobody_waits(&self) -> bool {
        self.enqueues.is_empty() && self.dequeues.is_empty()
    }

    /// The fast path of a single enqueue. Hands the item back if the general
    /// path is needed.
    #[inline]
    pub fn push_unopposed(&mut self, item: T) -> Option<T> {
        if self.closed || !self.nobody_waits() || self.size() >= self.capacity {
            return Some(item);
        }
        self.buffer.push(item);
        None
    }

    /// The fast path of a single dequeue.
    #[inline]
    pub fn pop_unopposed(&mut self) -> Option<T> {
        if !self.nobody_waits() || self.size() <= self.min_after_dequeue {
            return None;
        }
        self.buffer.pop()
    }

    /// The fast path of an enqueue that fits whole. Hands the items back otherwise.
    #[inline]
    pub fn push_many_unopposed(&mut self, items: Vec<T>) -> Option<Vec<T>> {
        let room = self.capacity.saturating_sub(self.size());
        if self.closed || !self.nobody_waits() || items.len() > room {
            return Some(items);
        }
        self.buffer.push_from(&mut items.into_iter(), usize::MAX);
        None
    }

    /// The fast path of a dequeue whose whole batch is there.
    #[inline]
    pub fn pop_many_unopposed(&mut self, count: usize) -> Option<Vec<T>> {
        let is_there = self.size().saturating_sub(self.min_after_dequeue) >= count;
        (self.nobody_waits() && is_there).then(|| self.buffer.pop_many(count))
    }

    /// Puts a call at the back of its line. If `answers.own` stays empty, the
    /// caller must `block` or `withdraw` before it releases the lock.
    pub fn submit(&mut self, call: Call<T>, answers: &mut Answers<T, W>) -> Ticket {
        self.last_ticket.0 += 1;
        let ticket = self.last_ticket;
        match call {
            Call::Enqueue(offer) if self.closed => answers.own = Some(self.refuse(offer)),
            Call::Enqueue(offer) => self.enqueues.push_back(Waiting::new(ticket, offer)),
            Call::Dequeue(demand) => self.dequeues.push_back(Waiting::new(ticket, demand)),
        }
        self.settle(answers);
        ticket
    }

    /// Leaves the call just submitted in its line, to be answered later.
    pub fn block(&mut self, ticket: Ticket, waiter: W) {
        let enqueue = self.enqueues.back_mut().filter(|call| call.ticket == ticket);
        match (enqueue, self.dequeues.back_mut()) {
            (Some(call), _) => call.waiter = Some(waiter),
            (None, Some(call)) => call.waiter = Some(waiter),
            (None, None) => unreachable!("an unanswered call is in a line"),
        }
    }

    /// Times a call out. `answers.own` stays empty if it has been answered:
    /// a completed call beats its timeout.
    pub fn withdraw(&mut self, ticket: Ticket, answers: &mut Answers<T, W>) {
        if let Some(offer) = remove(&mut self.enqueues, ticket) {
            let (unsent, reason) = (offer.into_vec(), self.timed_out("room in"));
            answers.own = Some(Answer::Refused { unsent, reason });
        } else if remove(&mut self.dequeues, ticket).is_some() {
            answers.own = Some(Answer::Failed(self.timed_out("items from")));
        }
        // The call may have headed its line, or been all that kept a closed
        // queue from ending.
        self.settle(answers);
    }

    /// Refuses new enqueues, and lets the waiting ones complete.
    pub fn close(&mut self, answers: &mut Answers<T, W>) {
        self.closed = true;
        self.settle(answers);
    }

    /// Refuses new enqueues and the waiting ones.
    pub fn cancel(&mut self, answers: &mut Answers<T, W>) {
        while let Some(call) = self.enqueues.pop_front() {
            answers.give(call.waiter, self.refuse(call.request));
        }
        self.close(answers);
    }

    /// Ends the queue with a cause, unless it has ended already. A failure
    /// still replaces `Abandoned`, which is often its first symptom.
    pub fn abort(&mut self, cause: &Error, answers: &mut Answers<T, W>) {
        let explains_abandonment = cause.kind() == ErrorKind::Failed
            && self.cause.as_ref().map(Error::kind) == Some(ErrorKind::Abandoned);
        if !self.has_ended() || explains_abandonment {
            self.cause = Some(cause.clone());
            self.cancel(answers);
        }
    }

    pub fn finish_sender(&mut self, answers: &mut Answers<T, W>) {
        self.senders -= 1;
        if self.senders == 0 {
            self.close(answers);
        }
    }

    pub fn lose_sender(&mut self, answers: &mut Answers<T, W>) {
        self.senders -= 1;
        if !self.closed {
            self.abort(&self.abandoned(), answers);
        }
    }

    /// Loses a sender of an open queue, which cannot end cleanly from now on.
    /// Returns whether it is the first so lost, in which case `decide` must follow.
    pub fn lose_sender_undecided(&mut self) -> bool {
        self.senders -= 1;
        !std::mem::replace(&mut self.is_undecided, true)
    }

    /// Ends the queue with the failure of the worker that lost a sender, or as
    /// abandoned.
    pub fn decide(&mut self, failure: Option<&Error>, answers: &mut Answers<T, W>) {
        self.abort(&failure.cloned().unwrap_or_else(|| self.abandoned()), answers);
    }

    /// Returns the items that nobody is left to receive.
    pub fn lose_receiver(&mut self, answers: &mut Answers<T, W>) -> Vec<T> {
        self.receivers -= 1;
        if self.receivers > 0 {
            return Vec::new();
        }
        if !self.has_ended() {
            let message = format!("queue {:?} has no receivers left", self.name);
            self.abort(&Error::new(ErrorKind::Stopped, message), answers);
        }
        self.buffer.take_all()
    }

    pub fn drain(&mut self, answers: &mut Answers<T, W>) -> Vec<T> {
        let items = self.buffer.take_all();
        self.settle(answers);
        items
    }

    fn settle(&mut self, answers: &mut Answers<T, W>) {
        loop {
            while self.advance_enqueue(answers) {}
            if !self.advance_dequeue(answers) {
                return;
            }
        }
    }

    /// The buffer may outgrow the capacity to fill the first waiting batch.
    fn room(&self) -> usize {
        let wanted = self.dequeues.front().map_or(0, |call| call.request.count());
        let limit = self.capacity.max(wanted.saturating_add(self.min_after_dequeue));
        limit.saturating_sub(self.size())
    }

    /// Returns whether the first enqueue completed.
    fn advance_enqueue(&mut self, answers: &mut Answers<T, W>) -> bool {
        let room = self.room();
        match self.enqueues.front_mut().map(|call| &mut call.request) {
            Some(Offer::Many(items)) => self.buffer.push_from(items, room),
            Some(Offer::One(item)) => {
                if let Some(item) = item.take_if(|_| room > 0) {
                    self.buffer.push(item);
                }
            }
            None => return false,
        }
        let Some(call) = self.enqueues.pop_front_if(|call| call.request.len() == 0) else {
            return false;
        };
        answers.give(call.waiter, Answer::Enqueued);
        true
    }

    /// Returns whether the first dequeue completed.
    fn advance_dequeue(&mut self, answers: &mut Answers<T, W>) -> bool {
        let Some(demand) = self.dequeues.front().map(|call| call.request) else {
            return false;
        };
        let Some(answer) = self.satisfy(demand) else {
            return false;
        };
        answers.give(self.dequeues.pop_front().and_then(|call| call.waiter), answer);
        true
    }

    fn satisfy(&mut self, demand: Demand) -> Option<Answer<T>> {
        let (size, ended) = (self.size(), self.has_ended());
        let reserved = if ended { 0 } else { self.min_after_dequeue };
        if size.saturating_sub(reserved) >= demand.count() {
            return match demand {
                Demand::One => self.buffer.pop().map(Answer::Item),
                _ => Some(Answer::Batch(self.buffer.pop_many(demand.count()))),
            };
        }
        if !ended {
            return None;
        }
        Some(match (&self.cause, demand) {
            (Some(cause), _) => Answer::Failed(cause.clone()),
            (None, _) if size == 0 => Answer::End,
            (None, Demand::UpTo(_)) => Answer::Batch(self.buffer.pop_many(size)),
            (None, _) => Answer::Failed(Error::short_batch(&self.name, demand.count(), size)),
        })
    }

    fn refuse(&self, offer: Offer<T>) -> Answer<T> {
        let closed = || Error::new(ErrorKind::Closed, format!("queue {:?} is closed", self.name));
        Answer::Refused {
            unsent: offer.into_vec(),
            reason: self.cause.clone().unwrap_or_else(closed),
        }
    }

    fn abandoned(&self) -> Error {
        let message = format!(
            "queue {:?} was abandoned: a sender was dropped without `finish` or `close`",
            self.name
        );
        Error::new(ErrorKind::Abandoned, message)
    }

    fn timed_out(&self, waiting_for: &str) -> Error {
        let (name, size, capacity) = (&self.name, self.size(), self.capacity);
        let message =
            format!("timed out waiting for {waiting_for} queue {name:?} ({size}/{capacity})");
        Error::new(ErrorKind::TimedOut, message)
    }
}

impl<R, W> Waiting<R, W> {
    fn new(ticket: Ticket, request: R) -> Self {
        Self { ticket, request, waiter: None }
    }
}

fn remove<R, W>(line: &mut VecDeque<Waiting<R, W>>, ticket: Ticket) -> Option<R> {
    let place = line.iter().position(|call| call.ticket == ticket)?;
    line.remove(place).map(|call| call.request)
}
