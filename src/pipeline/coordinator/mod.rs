//! Threads, queues, one stop that reaches them all, and every error.
//!
//! - Reached: a stop ends every queue of this coordinator, even one made later.
//! - Atomic: all queues end together, so a worker that sees the stop cannot
//!   finish or abandon a queue that has not seen it yet.
//! - Recorded: a worker's error is on record before the worker counts as done.
//!
//! Lock order: the coordinator, then its queues in order of creation. Nothing
//! else holds two locks.

mod deferred;
mod feed;
mod outcome;
mod owned;
mod snapshot;
mod stop;
mod worker;

use std::fmt;
use std::panic::Location;
use std::sync::atomic::AtomicBool;
use std::sync::Arc;
use std::time::Duration;

pub use outcome::{Finished, RunError};
pub use owned::OwnedCoordinator;
pub use snapshot::Snapshot;
pub use worker::Worker;

pub(crate) use deferred::Deferred;
pub(crate) use feed::OnError;

use crate::pipeline::backend::{Backend, Lock, LockOf, Native, SlotOf};
use crate::pipeline::error::Error;
use crate::pipeline::queue::{ends, AnyQueue, DiscardCount, QueueConfig, Receiver, Sender, Shared};
use crate::site::{Op, Verb};
use deferred::DeferredErrors;
use worker::Registration;

/// Starts a pipeline's threads, makes its queues, and stops them all.
///
/// Get one from [`run`](Self::run), or from an [`OwnedCoordinator`] for a
/// pipeline that lives in a struct. Clones are handles to the same coordinator.
pub struct Coordinator<B: Backend = Native> {
    state: Arc<LockOf<B, State<B>>>,
    stopping: Arc<AtomicBool>,
    discards: DiscardCount,
    deferred: DeferredErrors,
}

struct State<B: Backend> {
    /// The cause that the stop gave to the queues.
    stop: Option<Error>,
    /// Whether there is a stop, for readers that do not take the lock.
    stopping: Arc<AtomicBool>,
    stop_waiters: Vec<Arc<SlotOf<B, ()>>>,
    errors: Vec<Error>,
    queues: Vec<Arc<dyn AnyQueue>>,
    workers: Vec<Arc<Registration<B>>>,
    grace_period: Option<Duration>,
    /// The errors have been collected, so a new worker's could not be.
    joined: bool,
}

impl<B: Backend> Coordinator<B> {
    fn new() -> Self {
        let state = State {
            stop: None,
            stopping: Arc::default(),
            stop_waiters: Vec::new(),
            errors: Vec::new(),
            queues: Vec::new(),
            workers: Vec::new(),
            grace_period: None,
            joined: false,
        };
        Self {
            stopping: state.stopping.clone(),
            state: Arc::new(Lock::new(state, || "the coordinator".to_owned())),
            discards: DiscardCount::default(),
            deferred: DeferredErrors::default(),
        }
    }

    /// A handle whose queues and runners add nothing to the count of discarded items.
    pub(crate) fn without_counting_discards(&self) -> Self {
        Self { discards: DiscardCount::default(), ..self.clone() }
    }

    pub(crate) fn discards(&self) -> DiscardCount {
        self.discards.clone()
    }

    /// Makes a bounded queue that this coordinator's stop will reach.
    ///
    /// Blocked calls wait in two first-come lines, one of enqueues and one of
    /// dequeues, and only the head of a line acts.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the capacity is 0,
    /// or does not exceed a shuffle queue's minimum.
    ///
    /// ```
    /// use selvedge::{Coordinator, QueueConfig};
    ///
    /// Coordinator::run(|c| {
    ///     let (tx, rx) = c.queue(QueueConfig::fifo("rows", 8))?;
    ///     tx.enqueue_many(vec![1, 2, 3])?;
    ///     tx.finish();
    ///     assert_eq!(rx.dequeue_up_to(2)?, Some(vec![1, 2]));
    ///     assert_eq!(rx.dequeue_up_to(2)?, Some(vec![3]));
    ///     assert_eq!(rx.dequeue_up_to(2)?, None);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), selvedge::RunError>(())
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "the pair reads better in the docs than an alias")]
    pub fn queue<T: Send + 'static>(
        &self,
        config: QueueConfig,
    ) -> Result<(Sender<T, B>, Receiver<T, B>), Error> {
        let site = Location::caller();
        let queue = Shared::<T, B>::new(&config, self.discards.clone(), site)?;
        let mut state = self.state.lock(Op::here(Verb::AddQueue));
        if let Some(cause) = &state.stop {
            queue.abort_and_hold(cause, site).release(site);
        }
        prune(&mut state.queues, |queue| queue.snapshot(site).is_in_use());
        state.queues.push(queue.clone());
        Ok(ends(queue))
    }

    /// Limits how long the final join waits after the stop.
    ///
    /// A stop wakes every queue call, but cannot wake other I/O. When the period
    /// ends, the join leaves the stragglers running and names them in an error.
    /// Without one it waits for as long as it takes.
    #[track_caller]
    #[doc(alias = "stop_grace_period_secs")]
    pub fn set_grace_period(&self, period: Duration) {
        self.state.lock(Op::here(Verb::Configure)).grace_period = Some(period);
    }
}

/// Forgets dead entries whenever a long list is about to grow, so that a
/// long-lived coordinator holds memory in proportion to what is alive.
fn prune<T>(list: &mut Vec<T>, is_alive: impl FnMut(&T) -> bool) {
    const SHORT: usize = 16;
    if list.len() >= SHORT && list.len() == list.capacity() {
        list.retain(is_alive);
        list.reserve(list.len());
    }
}

impl<B: Backend> Clone for Coordinator<B> {
    fn clone(&self) -> Self {
        Self {
            state: self.state.clone(),
            stopping: self.stopping.clone(),
            discards: self.discards.clone(),
            deferred: self.deferred.clone(),
        }
    }
}

impl<B: Backend> fmt::Debug for Coordinator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coordinator").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn pruning_bounds_the_list_at_a_constant_cost_per_entry() {
        for alive in [0, 10, 1_000] {
            let (mut list, mut looks) = (Vec::new(), 0);
            for entry in 0..10_000 {
                super::prune(&mut list, |&entry| {
                    looks += 1;
                    entry < alive
                });
                list.push(entry);
                assert!(entry >= 16 || looks == 0, "a short list is left alone");
            }
            assert!(
                list.len() <= 4 * alive + 16 && looks <= 3 * 10_000,
                "{} left, {looks} looks",
                list.len()
            );
        }
    }
}
