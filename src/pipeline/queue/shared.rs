//! The blocking shell around the state machine: ordered hand-off.
//!
//! - Handed off: whoever holds the lock completes blocked calls, in order. A
//!   woken caller finds its answer in its slot and never retakes the lock.
//! - Answered once: a call leaves its line either with an answer, which will
//!   reach its slot, or by withdrawing itself.
//! - Unlocked: slots are filled, and items dropped, after the lock is released.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::Arc;
use std::time::Duration;

use super::call::{Answer, Answers, Call, Ticket};
use super::config::QueueConfig;
use super::snapshot::{BlockedCall, CallKind, QueueSnapshot};
use super::state::State;
use crate::pipeline::backend::{Backend, Lock, LockOf, Primitives, Raw, Slot, SlotOf, ThreadName};
use crate::pipeline::context::Output;
use crate::pipeline::error::Error;
use crate::site::{Describe, Op, Site, Verb};

/// The items that a pipeline has thrown away. Additions commute and the total
/// is read after the join, so the checker need not see it.
#[derive(Clone, Debug, Default)]
pub(crate) struct DiscardCount(Arc<AtomicU64>);

impl DiscardCount {
    pub fn discard<T>(&self, items: Vec<T>) {
        self.0.fetch_add(items.len() as u64, Ordering::Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A blocked caller.
pub(super) struct Waiter<T: Send + 'static, B: Backend> {
    slot: SlotOf<B, Answer<T>>,
    thread: ThreadName,
}

pub(super) type Locked<T, B> = State<T, Arc<Waiter<T, B>>>;
pub(super) type Due<T, B> = Answers<T, Arc<Waiter<T, B>>>;
type Guard<'a, T, B> = <LockOf<B, Locked<T, B>> as Lock<Locked<T, B>>>::Guard<'a>;

/// Aligned so that the lock begins a cache line, away from the `Arc`'s counts.
#[repr(C, align(64))]
pub(crate) struct Shared<T: Send + 'static, B: Backend> {
    state: LockOf<B, Locked<T, B>>,
    pub(super) name: Arc<str>,
    capacity: usize,
    /// A copy of `State::closed`, written under the lock.
    closed: AtomicBool,
    pub(super) created: Site,
    pub(super) discards: DiscardCount,
}

impl<T: Send + 'static, B: Backend> Shared<T, B> {
    pub fn new(
        config: &QueueConfig,
        discards: DiscardCount,
        created: Site,
    ) -> Result<Arc<Self>, Error> {
        config.validate()?;
        let state = State::new(config);
        Ok(Arc::new(Self {
            name: state.name.clone(),
            capacity: config.capacity,
            closed: AtomicBool::new(false),
            state: Lock::new(state, || format!("{:?}", config.name)),
            created,
            discards,
        }))
    }

    #[inline]
    pub(super) fn lock(&self, op: Op) -> Guard<'_, T, B> {
        self.state.lock(op)
    }

    /// Applies a change that never blocks, then wakes the callers it answered.
    pub(super) fn update<R>(
        &self,
        op: Op,
        change: impl FnOnce(&mut Locked<T, B>, &mut Due<T, B>) -> R,
    ) -> R {
        let mut answers = Answers::none();
        let mut state = self.lock(op);
        let result = change(&mut state, &mut answers);
        self.closed.store(state.closed, Ordering::Relaxed);
        drop(state);
        self.deliver(&mut answers, op.site);
        result
    }

    /// Makes a call, blocking if need be. It takes the guard so that a missed
    /// fast path costs no second lock.
    pub(super) fn call(
        self: &Arc<Self>,
        mut state: Guard<'_, T, B>,
        call: Call<T>,
        timeout: Option<Duration>,
        site: Site,
    ) -> Answer<T> {
        let (kind, count) = match &call {
            Call::Enqueue(offer) => (CallKind::Enqueue, offer.len()),
            Call::Dequeue(demand) => (CallKind::Dequeue, demand.count()),
        };
        let mut answers = Answers::none();
        let ticket = state.submit(call, &mut answers);
        let is_vain_poll = answers.own.is_none() && timeout == Some(Duration::ZERO);
        if is_vain_poll {
            state.withdraw(ticket, &mut answers);
        }
        let immediate = answers.own.take().ok_or_else(|| {
            let waiter = Arc::new(Waiter { slot: Slot::new(), thread: Raw::<B>::thread_name() });
            state.block(ticket, waiter.clone());
            waiter
        });
        drop(state);
        self.deliver(&mut answers, site);
        if is_vain_poll {
            Raw::<B>::polled_in_vain(site);
        }
        immediate.unwrap_or_else(|waiter| {
            let why = || self.describe(kind, count);
            self.await_answer(&waiter, ticket, timeout, site, why)
        })
    }

    fn await_answer(
        &self,
        waiter: &Waiter<T, B>,
        ticket: Ticket,
        mut timeout: Option<Duration>,
        site: Site,
        why: impl Fn() -> Describe,
    ) -> Answer<T> {
        loop {
            let verb = Verb::AwaitAnswer;
            if let Some(answer) = waiter.slot.wait(timeout, Op { verb, site }, &why) {
                return answer;
            }
            let verb = Verb::Withdraw;
            let withdrawn = self.update(Op { verb, site }, |state, answers| {
                state.withdraw(ticket, answers);
                answers.own.take()
            });
            if let Some(answer) = withdrawn {
                return answer;
            }
            // The call completed first, so its answer is on the way.
            timeout = None;
        }
    }

    fn deliver(&self, answers: &mut Due<T, B>, site: Site) {
        for (waiter, answer) in answers.blocked.drain(..) {
            let verb = Verb::Answer;
            waiter.slot.fill(answer, Op { verb, site });
        }
    }

    fn describe(self: &Arc<Self>, kind: CallKind, count: usize) -> Describe {
        let queue = self.clone();
        Box::new(move || {
            let state = queue.state.peek(|state| queue.snapshot_of(state).summary());
            let state = state.unwrap_or_else(|| format!("{:?}", queue.name));
            match kind {
                CallKind::Enqueue => format!("enqueues {count} on {state}"),
                CallKind::Dequeue => format!("dequeues {count} from {state}"),
            }
        })
    }

    fn snapshot_of(&self, state: &Locked<T, B>) -> QueueSnapshot {
        let enqueues = state.enqueues.iter();
        let enqueues = enqueues.map(|call| (&call.waiter, CallKind::Enqueue, call.request.len()));
        let dequeues = state.dequeues.iter();
        let dequeues = dequeues.map(|call| (&call.waiter, CallKind::Dequeue, call.request.count()));
        let blocked = enqueues.chain(dequeues).filter_map(|(waiter, kind, items)| {
            let thread = waiter.as_ref()?.thread.as_str().to_owned();
            Some(BlockedCall { thread, kind, items })
        });
        QueueSnapshot {
            name: self.name.to_string(),
            size: state.size(),
            capacity: state.capacity,
            closed: state.closed,
            senders: state.senders,
            receivers: state.receivers,
            blocked: blocked.collect(),
        }
    }
}

impl<T: Send + 'static, B: Backend> Output for Shared<T, B> {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn is_closed(&self, op: Op) -> bool {
        self.state.read_flag(&self.closed, op)
    }
}

/// What a coordinator needs of a queue, whatever its items.
pub(crate) trait AnyQueue: Send + Sync {
    /// Aborts the queue and keeps it locked, so that one stop can end many
    /// queues before anyone sees any of them end.
    fn abort_and_hold(&self, cause: &Error, site: Site) -> Box<dyn HeldQueue + '_>;
    fn snapshot(&self, site: Site) -> QueueSnapshot;
}

pub(crate) trait HeldQueue {
    /// Unlocks the queue and wakes its blocked callers.
    fn release(self: Box<Self>, site: Site);
}

struct Held<'a, T: Send + 'static, B: Backend> {
    queue: &'a Shared<T, B>,
    state: Guard<'a, T, B>,
    answers: Due<T, B>,
}

impl<T: Send + 'static, B: Backend> AnyQueue for Shared<T, B> {
    fn abort_and_hold(&self, cause: &Error, site: Site) -> Box<dyn HeldQueue + '_> {
        let mut held = Held {
            queue: self,
            state: self.lock(Op { verb: Verb::Stop, site }),
            answers: Answers::none(),
        };
        held.state.abort(cause, &mut held.answers);
        self.closed.store(true, Ordering::Relaxed);
        Box::new(held)
    }

    fn snapshot(&self, site: Site) -> QueueSnapshot {
        self.snapshot_of(&self.lock(Op { verb: Verb::Inspect, site }))
    }
}

impl<T: Send + 'static, B: Backend> HeldQueue for Held<'_, T, B> {
    fn release(self: Box<Self>, site: Site) {
        let Self { queue, state, mut answers } = *self;
        drop(state);
        queue.deliver(&mut answers, site);
    }
}
