//! `map`: one source, a function on many threads, and one queue of results.
//!
//! - Bounded: a worker needs a permit to take an item, and the permit returns only when that
//!   item's result has had its turn.
//! - In order: one worker at a time passes results on. An error or a panic waits for its turn
//!   like a result, so the same items always precede it.
//! - Kept: while an error waits, the coordinator has it too.
//!
//! The source has a lock of its own, since it may block. No thread holds both locks.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::pipeline::backend::{Backend, Lock, LockOf, Primitives, Raw};
use crate::pipeline::coordinator::{Coordinator, Deferred, OnError};
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::queue::{Pending, QueueConfig, Receiver, Sender};
use crate::site::{panic_text, Op, Verb};

/// Each is a thread, so more can only be a mistake.
pub(crate) const MOST_WORKERS: usize = 4096;

impl<B: Backend> Coordinator<B> {
    /// Runs `function` on each item of `source`, on `workers` threads, and queues the results
    /// in the source's order.
    ///
    /// The first error or panic, of either, follows the results before it, and the join returns
    /// it too. It stops the pipeline only once a consumer returns it, so it keeps its place through
    /// further maps.
    ///
    /// Beside what the queue holds, at most `workers` plus its capacity items are under way.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if `workers` is 0 or over 4,096, or
    /// the queue's settings are invalid.
    ///
    /// ```
    /// use selvedge::input::{range, Epochs};
    /// use selvedge::{Coordinator, QueueConfig};
    ///
    /// Coordinator::run(|c| {
    ///     let numbers = range(1..5, Epochs::once())?;
    ///     let squares = c.map(QueueConfig::fifo("squares", 8), 3, numbers, |n| Ok(n * n))?;
    ///     assert_eq!(squares.dequeue_up_to(9)?, Some(vec![1, 4, 9, 16]));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), selvedge::RunError>(())
    /// ```
    #[track_caller]
    #[doc(alias = "num_parallel_calls")]
    pub fn map<T, U, E, S, F>(
        &self,
        config: QueueConfig,
        workers: usize,
        source: S,
        function: F,
    ) -> Result<Receiver<U, B>, Error>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<T, E>, IntoIter: Send + 'static>,
        F: Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    {
        let (name, window) = (config.name().to_owned(), config.capacity().saturating_add(workers));
        let (senders, results) = self.queue_for_workers(config, workers)?;
        let permits = QueueConfig::fifo(format!("{name}, under way"), window);
        let (permits_taken, permits_returned) = self.without_counting_discards().queue(permits)?;
        let stage = Arc::new(Ordered {
            work: Work::new(&name, source.into_iter(), function),
            permits_taken,
            permits_returned,
            results: Lock::new(Results::new(), || format!("the results of {name:?}")),
            coordinator: self.clone(),
        });
        for (index, sender) in senders.into_iter().enumerate() {
            let worker = OrderedWorker { stage: stage.clone(), is_passing_on: false };
            self.feed_until(OnError::EndQueue, &format!("{name}, worker {index}"), sender, worker);
        }
        Ok(results)
    }

    /// [`map`](Self::map), with each result queued as soon as it is ready. A slow item then
    /// holds up no other, and an error stops the pipeline at once.
    ///
    /// Beside what the queue holds, each worker has one item.
    #[track_caller]
    pub fn map_unordered<T, U, E, S, F>(
        &self,
        config: QueueConfig,
        workers: usize,
        source: S,
        function: F,
    ) -> Result<Receiver<U, B>, Error>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        S: IntoIterator<Item = Result<T, E>, IntoIter: Send + 'static>,
        F: Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    {
        let name = config.name().to_owned();
        let (senders, results) = self.queue_for_workers(config, workers)?;
        let work = Arc::new(Work::<_, _, B>::new(&name, source.into_iter(), function));
        for (index, sender) in senders.into_iter().enumerate() {
            let work = work.clone();
            let results = std::iter::from_fn(move || Some(work.next()?.1));
            self.feed(&format!("{name}, worker {index}"), sender, results);
        }
        Ok(results)
    }

    /// Every worker has its sender before any starts, so a quick one cannot close the queue.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "it is the pair that `queue` gives")]
    fn queue_for_workers<U: Send + 'static>(
        &self,
        config: QueueConfig,
        workers: usize,
    ) -> Result<(Vec<Sender<U, B>>, Receiver<U, B>), Error> {
        if !(1..=MOST_WORKERS).contains(&workers) {
            let name = config.name();
            return Err(Error::invalid(format!(
                "{name:?} has {workers} workers; it needs from 1 to {MOST_WORKERS}"
            )));
        }
        let (sender, receiver) = self.queue(config)?;
        Ok((vec![sender; workers], receiver))
    }
}

struct Work<S: Send + 'static, F, B: Backend> {
    /// How many items have been taken, and the source until it ends or fails.
    source: LockOf<B, (u64, Option<S>)>,
    function: F,
    op: Op,
}

impl<S: Send + 'static, F, B: Backend> Work<S, F, B> {
    #[track_caller]
    fn new(name: &str, source: S, function: F) -> Self {
        let source = Lock::new((0, Some(source)), || format!("the source of {name:?}"));
        Self { source, function, op: Op::here(Verb::TakeItem) }
    }

    /// The number of the next item, and its result.
    fn next<T, U, E>(&self) -> Option<(u64, Result<U, BoxError>)>
    where
        E: Into<BoxError>,
        S: Iterator<Item = Result<T, E>>,
        F: Fn(T) -> Result<U, BoxError>,
    {
        let mut guard = self.source.lock(self.op);
        let (taken, source) = &mut *guard;
        let mut items = source.take()?;
        let item = unless_panic::<B, _>(|| items.next().transpose().map_err(Into::into));
        let number = std::mem::replace(taken, *taken + 1);
        if matches!(item, Ok(Some(_))) {
            *source = Some(items);
        }
        drop(guard);
        let item = item.transpose()?;
        Some((number, item.and_then(|item| unless_panic::<B, _>(|| (self.function)(item)))))
    }
}

fn unless_panic<B: Backend, R>(work: impl FnOnce() -> Result<R, BoxError>) -> Result<R, BoxError> {
    Raw::<B>::catch(work)
        .unwrap_or_else(|panic| Err(format!("panicked: {}", panic_text(&*panic)).into()))
}

struct Ordered<U: Send + 'static, S: Send + 'static, F, B: Backend> {
    work: Work<S, F, B>,
    /// A queue, so that a stop wakes a worker that waits for a permit.
    permits_taken: Sender<(), B>,
    permits_returned: Receiver<(), B>,
    results: LockOf<B, Results<U>>,
    coordinator: Coordinator<B>,
}

/// Those that wait for their turn.
struct Results<U> {
    waiting: BTreeMap<u64, Result<U, Deferred>>,
    next: u64,
    /// Some worker is passing results on, and will look again before it stops.
    is_attended: bool,
}

impl<U> Results<U> {
    fn new() -> Self {
        Self { waiting: BTreeMap::new(), next: 0, is_attended: false }
    }

    /// Whoever gets a result must pass it on, and ask again.
    fn take_next(&mut self) -> Option<Result<U, Deferred>> {
        let result = self.waiting.remove(&self.next);
        self.is_attended = result.is_some();
        self.next += u64::from(self.is_attended);
        result
    }
}

/// The results that one worker passes on, whichever worker made them.
struct OrderedWorker<U: Send + 'static, S: Send + 'static, F, B: Backend> {
    stage: Arc<Ordered<U, S, F, B>>,
    is_passing_on: bool,
}

impl<T, U, E, S, F, B> Iterator for OrderedWorker<U, S, F, B>
where
    U: Send + 'static,
    E: Into<BoxError>,
    S: Iterator<Item = Result<T, E>> + Send + 'static,
    F: Fn(T) -> Result<U, BoxError>,
    B: Backend,
{
    type Item = Result<U, BoxError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (stage, op) = (&*self.stage, Op { verb: Verb::Reorder, ..self.stage.work.op });
        let mut next = None;
        if self.is_passing_on {
            // It has the permit of the result that it has just passed on.
            stage.permits_returned.dequeue().ok()?;
            next = stage.results.lock(op).take_next();
        }
        while next.is_none() {
            self.is_passing_on = false;
            stage
                .permits_taken
                .enqueue(())
                .map_err(|refused| refused.reason().passed_back())
                .ok()?;
            let (number, result) = stage.work.next()?;
            let result = result.map_err(|error| stage.coordinator.defer(error));
            let mut results = stage.results.lock(op);
            results.waiting.insert(number, result);
            next = if results.is_attended { None } else { results.take_next() };
        }
        self.is_passing_on = true;
        next.map(|result| result.map_err(Deferred::take::<B>))
    }
}

/// If its result was refused or was an error, no later one will have a turn, and no permit will return.
impl<U: Send + 'static, S: Send + 'static, F, B: Backend> Drop for OrderedWorker<U, S, F, B> {
    fn drop(&mut self) {
        if self.is_passing_on {
            self.stage.permits_taken.close(Pending::Cancel);
        }
    }
}

impl<U: Send + 'static, S: Send + 'static, F, B: Backend> Drop for Ordered<U, S, F, B> {
    fn drop(&mut self) {
        self.permits_taken.close(Pending::Cancel);
        let op = Op { verb: Verb::Silent, ..self.work.op };
        let waiting = std::mem::take(&mut self.results.lock(op).waiting);
        self.coordinator.discards().discard(waiting.into_values().flatten().collect());
    }
}
