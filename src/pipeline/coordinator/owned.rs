//! Owning a pipeline: whoever owns it stops it, joins it and takes its errors.

use std::fmt;
use std::ops::Deref;
use std::panic::{resume_unwind, Location};

use super::{Coordinator, Finished, RunError};
use crate::pipeline::backend::{Backend, Lock, Native, Primitives, Raw, Slot};
use crate::pipeline::error::{BoxError, Error, ErrorKind};
use crate::site::{panic_text, Op, Site, Verb};

impl Coordinator {
    /// Runs `body`, then stops the pipeline and joins every worker.
    ///
    /// # Errors
    /// Every error of the body and the workers, first cause first, even one
    /// raised after a clean stop.
    ///
    /// # Panics
    /// If `body` panics, once the workers are joined.
    ///
    /// ```
    /// use selvedge::Coordinator;
    ///
    /// let run = Coordinator::run(|c| {
    ///     let worker = c.spawn("adder", |_| Ok(1 + 1));
    ///     Ok(worker.join()?)
    /// })?;
    /// assert_eq!(run.value, 2);
    /// # Ok::<(), selvedge::RunError>(())
    /// ```
    #[track_caller]
    pub fn run<T>(
        body: impl FnOnce(&Self) -> Result<T, BoxError>,
    ) -> Result<Finished<T>, RunError> {
        Self::run_in(Native, body)
    }
}

impl<B: Backend> Coordinator<B> {
    /// [`run`](Coordinator::run) on the given backend: `Sim`, inside a check.
    #[track_caller]
    pub fn run_in<T>(
        backend: B,
        body: impl FnOnce(&Self) -> Result<T, BoxError>,
    ) -> Result<Finished<T>, RunError> {
        let site = Location::caller();
        let owner = OwnedCoordinator::new_in(backend);
        let result = match Raw::<B>::catch(|| body(&owner)) {
            Ok(result) => result.map_err(|error| owner.report(None, error, site)),
            Err(payload) => {
                let message = format!("the pipeline's body panicked: {}", panic_text(&*payload));
                owner.report(None, message.into(), site).shown();
                // Dropping the owner joins, and prints the errors nobody saw.
                resume_unwind(payload)
            }
        };
        let Finished { discarded, .. } = owner.join()?;
        // Only a stop ends the body early without being on record.
        let stopped = |stop| RunError { errors: vec![stop], discarded };
        result.map(|value| Finished { value, discarded }).map_err(stopped)
    }

    /// Stops, waits for the workers, and takes the errors.
    fn stop_and_join(&self, site: Site) -> Vec<Error> {
        let op = Op { verb: Verb::StopAndJoin, site };
        let mut state = self.state.lock(op);
        state.stop_cleanly(site);
        let deadline = state
            .grace_period
            .map(|period| (period, Raw::<B>::now(op.site).saturating_add(period)));
        let mut stragglers = Vec::new();
        // A worker may start others, so look again after each round.
        loop {
            let unjoined = state.workers.iter().filter(|worker| worker.claim_for_join());
            let round: Vec<_> = unjoined.cloned().collect();
            // Once every worker is joined, no runner will yield a deferred error.
            let deferred = if round.is_empty() { self.deferred.take_all() } else { Vec::new() };
            if round.is_empty() && deferred.is_empty() {
                break;
            }
            drop(state);
            for (thread, error) in deferred {
                self.report(Some(thread.as_str()), error, site);
            }
            for worker in round {
                let left = deadline.map(|(_, at)| at.saturating_sub(Raw::<B>::now(op.site)));
                if !worker.join(left, op.site) {
                    stragglers.push(worker);
                }
            }
            state = self.state.lock(op);
        }
        state.joined = true;
        // They stay on record, so that a straggler's echo is still known as one.
        let mut errors = state.errors.clone();
        stragglers.retain(|worker| !worker.done.was_filled(op));
        if let Some((period, _)) = deadline.filter(|_| !stragglers.is_empty()) {
            let names: Vec<_> =
                stragglers.iter().map(|worker| format!("{:?}", worker.name)).collect();
            let message = format!("still running {period:?} after the stop: {}", names.join(", "));
            errors.push(Error::new(ErrorKind::StillRunning, message));
        }
        errors
    }
}

/// A [`Coordinator`] for a pipeline that lives in a struct.
///
/// Call [`join`](Self::join) to get the errors. Dropping it also stops and
/// joins, and then **panics** if the pipeline failed and no caller was told.
/// If a caller has received one of its errors, or the thread is already
/// panicking, it prints the others instead.
///
/// ```
/// use selvedge::input::{range, Epochs};
/// use selvedge::{Batches, LastBatch, OwnedCoordinator, QueueConfig};
///
/// struct Loader {
///     batches: Batches<u64>,
///     pipeline: OwnedCoordinator,
/// }
///
/// let pipeline = OwnedCoordinator::new();
/// let config = QueueConfig::fifo("batches", 8);
/// let batches = pipeline.batch_join(config, 2, LastBatch::Allow, [range(0..3, Epochs::forever())?])?;
/// let loader = Loader { batches, pipeline };
///
/// assert_eq!(loader.batches.next_batch()?, Some(vec![0, 1]));
/// loader.pipeline.join()?;
/// # Ok::<(), selvedge::BoxError>(())
/// ```
#[must_use = "dropping it stops the pipeline"]
pub struct OwnedCoordinator<B: Backend = Native> {
    coordinator: Coordinator<B>,
    created: Site,
    joined: bool,
}

impl OwnedCoordinator {
    /// A coordinator with no workers yet.
    #[track_caller]
    pub fn new() -> Self {
        Self::new_in(Native)
    }
}

impl Default for OwnedCoordinator {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend> OwnedCoordinator<B> {
    /// [`new`](OwnedCoordinator::new) on the given backend: `Sim`, inside a check.
    #[track_caller]
    pub fn new_in(_backend: B) -> Self {
        Self { coordinator: Coordinator::new(), created: Location::caller(), joined: false }
    }

    /// Stops the pipeline and joins every worker.
    ///
    /// # Errors
    /// Every error of the workers, first cause first.
    #[track_caller]
    pub fn join(mut self) -> Result<Finished, RunError> {
        self.joined = true;
        let errors = self.stop_and_join(Location::caller());
        let discarded = self.discards.total();
        if errors.is_empty() {
            Ok(Finished { value: (), discarded })
        } else {
            Err(RunError { errors, discarded })
        }
    }
}

impl<B: Backend> Deref for OwnedCoordinator<B> {
    type Target = Coordinator<B>;

    fn deref(&self) -> &Coordinator<B> {
        &self.coordinator
    }
}

impl<B: Backend> Drop for OwnedCoordinator<B> {
    fn drop(&mut self) {
        if self.joined {
            return;
        }
        let mut errors = self.stop_and_join(self.created);
        // A caller that holds one error is probably returning it, and a panic
        // would replace it.
        let knows_of_failure = errors.iter().any(Error::was_seen) || Raw::<B>::panicking();
        errors.retain(|error| !error.was_seen());
        if errors.is_empty() {
            return;
        }
        let unseen = RunError { errors, discarded: self.discards.total() };
        let message =
            format!("a pipeline was dropped with an error that nobody had seen: {unseen}");
        assert!(knows_of_failure, "{message}; call `join` to receive it");
        Raw::<B>::print(message);
    }
}

impl<B: Backend> fmt::Debug for OwnedCoordinator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedCoordinator").finish_non_exhaustive()
    }
}
