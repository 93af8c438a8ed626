//! Stopping, and recording why.

use std::panic::Location;
use std::sync::atomic::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::{Coordinator, State};
use crate::pipeline::backend::{Backend, Lock, Primitives, Raw, Slot, SlotOf};
use crate::pipeline::error::{BoxError, Error, ErrorKind};
use crate::site::{Describe, Op, Site, Verb};

impl<B: Backend> Coordinator<B> {
    /// Stops the pipeline: every open queue ends with [`ErrorKind::Stopped`],
    /// which wakes every blocked call. It may be repeated.
    #[track_caller]
    pub fn request_stop(&self) {
        self.state.lock(Op::here(Verb::RequestStop)).stop_cleanly(Location::caller());
    }

    /// Whether a stop was requested, or something failed.
    #[track_caller]
    pub fn should_stop(&self) -> bool {
        self.state.lock(Op::here(Verb::Poll)).stop.is_some()
    }

    /// [`should_stop`](Self::should_stop), cheap enough to ask between any two records.
    pub(crate) fn is_stopping(&self, op: Op) -> bool {
        self.state.read_flag(&self.stopping, op)
    }

    /// Blocks until [`should_stop`](Self::should_stop) is true.
    #[track_caller]
    pub fn wait_for_stop(&self) {
        self.await_stop(None);
    }

    /// [`wait_for_stop`](Self::wait_for_stop), waiting at most `timeout`.
    /// Returns whether the pipeline has stopped. Zero never waits.
    #[track_caller]
    pub fn wait_for_stop_timeout(&self, timeout: Duration) -> bool {
        self.await_stop(Some(timeout))
    }

    #[track_caller]
    fn await_stop(&self, timeout: Option<Duration>) -> bool {
        let mut state = self.state.lock(Op::here(Verb::Poll));
        if state.stop.is_some() {
            return true;
        }
        if timeout == Some(Duration::ZERO) {
            drop(state);
            Raw::<B>::polled_in_vain(Location::caller());
            return false;
        }
        let slot = Arc::new(SlotOf::<B, ()>::new());
        state.stop_waiters.push(slot.clone());
        drop(state);

        let why = || -> Describe { Box::new(|| "waits for a stop".to_owned()) };
        if slot.wait(timeout, Op::here(Verb::AwaitStop), why).is_some() {
            return true;
        }
        let mut state = self.state.lock(Op::here(Verb::Poll));
        state.stop_waiters.retain(|other| !Arc::ptr_eq(other, &slot));
        state.stop.is_some()
    }

    /// Takes the error that a worker, or the pipeline's body, ended with.
    ///
    /// A stop, or a failure on record, that merely came back through a queue is
    /// not news. Anything else is recorded, and stops the pipeline.
    pub(super) fn report(&self, worker: Option<&str>, error: BoxError, site: Site) -> Error {
        self.put_on_record(worker, error, true, site)
    }

    /// The same, for an error that the caller is about to pass on. That stops nothing, so later
    /// stages can deliver what came before it.
    pub(crate) fn record(&self, worker: Option<&str>, error: BoxError, site: Site) -> Error {
        self.put_on_record(worker, error, false, site)
    }

    fn put_on_record(
        &self,
        worker: Option<&str>,
        error: BoxError,
        stops: bool,
        site: Site,
    ) -> Error {
        let received = Error::within(&*error);
        if let Some(stop) = received.as_ref().filter(|got| got.kind() == ErrorKind::Stopped) {
            return stop.clone();
        }
        // Made first, because formatting the error runs the user's code.
        let failure = Error::failed(worker, error);
        let error = failure.cause().expect("a failure has a cause");

        let mut state = self.state.lock(Op { verb: Verb::Report, site });
        if let Some(known) = state.errors.iter().find(|known| known.is_within(error)).cloned() {
            known.passed_back();
            if stops && state.stop.is_none() {
                state.stop_with(&known, site);
            }
            return known;
        }
        received.iter().for_each(Error::passed_back);
        let error = match received {
            Some(lost) if lost.kind() == ErrorKind::Abandoned => lost,
            _ => failure.clone(),
        };
        // A failure outranks the abandonment that its own unwinding caused.
        let is_symptom = |error: &Error| error.kind() == ErrorKind::Abandoned;
        let place = if is_symptom(&error) {
            state.errors.len()
        } else {
            state.errors.partition_point(|known| !is_symptom(known))
        };
        state.errors.insert(place, error.clone());
        if stops && (place == 0 || state.stop.is_none()) {
            state.stop_with(&error, site);
        }
        error
    }
}

impl<B: Backend> State<B> {
    pub(super) fn stop_cleanly(&mut self, site: Site) {
        if self.stop.is_none() {
            self.stop_with(&Error::stopped(), site);
        }
    }

    fn stop_with(&mut self, cause: &Error, site: Site) {
        self.stop = Some(cause.clone());
        self.stopping.store(true, Ordering::Relaxed);
        let held: Vec<_> =
            self.queues.iter().map(|queue| queue.abort_and_hold(cause, site)).collect();
        for queue in held {
            queue.release(site);
        }
        for waiter in self.stop_waiters.drain(..) {
            waiter.fill((), Op { verb: Verb::AnnounceStop, site });
        }
    }
}
