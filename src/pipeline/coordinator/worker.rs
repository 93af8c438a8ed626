//! Worker threads.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::Duration;

use super::{prune, Coordinator};
use crate::pipeline::backend::{Backend, Lock, Native, Primitives, Raw, Slot, SlotOf};
use crate::pipeline::context::{Context, Output};
use crate::pipeline::error::{BoxError, Error, ErrorKind};
use crate::site::{panic_text, Describe, Op, Site, Verb};

/// A worker as its coordinator knows it.
pub(super) struct Registration<B: Backend> {
    pub name: Arc<str>,
    /// Filled once the worker has reported its error and dropped all it owned.
    pub done: SlotOf<B, ()>,
    /// Read and written only under the coordinator's lock.
    claimed: AtomicBool,
    /// Only for giving the thread back to the operating system.
    thread: parking_lot::Mutex<Option<<Raw<B> as Primitives>::Thread>>,
}

impl<B: Backend> Registration<B> {
    /// True the first time only.
    pub fn claim_for_join(&self) -> bool {
        !self.claimed.swap(true, Ordering::Relaxed)
    }

    /// Returns whether the worker finished in time.
    pub fn join(&self, timeout: Option<Duration>, site: Site) -> bool {
        let op = Op { verb: Verb::JoinWorker, site };
        let finished = self.done.wait(timeout, op, || joins(&self.name)).is_some();
        let thread = self.thread.lock().take_if(|_| finished);
        if let Some(thread) = thread {
            Raw::<B>::reap(thread);
        }
        finished
    }
}

fn joins(name: &Arc<str>) -> Describe {
    let name = name.clone();
    Box::new(move || format!("joins {name:?}"))
}

/// A way to wait for one worker's result.
///
/// Dropping it is fine: the coordinator still joins the worker, and still
/// returns its error.
pub struct Worker<T: Send + 'static, B: Backend = Native> {
    name: Arc<str>,
    result: Arc<SlotOf<B, Result<T, Error>>>,
}

impl<T: Send + 'static, B: Backend> Worker<T, B> {
    /// Waits for the worker, without stopping it.
    ///
    /// # Errors
    /// The worker's error or panic, or the stop that it ended with.
    #[track_caller]
    pub fn join(self) -> Result<T, Error> {
        let result = self.result.wait(None, Op::here(Verb::JoinWorker), || joins(&self.name));
        result.expect("an untimed wait yields a value").map_err(Error::shown)
    }
}

impl<T: Send + 'static, B: Backend> fmt::Debug for Worker<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.name).finish()
    }
}

impl<B: Backend> Coordinator<B> {
    /// Runs `work` on a new thread.
    ///
    /// An error or a panic stops the pipeline and is returned by the final
    /// join, as is a failure to start the thread. Ending with the
    /// [`Stopped`](ErrorKind::Stopped) error of a queue call is a normal exit,
    /// however that error is wrapped.
    ///
    /// If `work` drops a sender of an open queue, that queue waits for the result,
    /// so that its receivers get the worker's error and not
    /// [`Abandoned`](ErrorKind::Abandoned). It waits for at most two seconds.
    #[track_caller]
    pub fn spawn<T, F>(&self, name: &str, work: F) -> Worker<T, B>
    where
        T: Send + 'static,
        F: FnOnce(&Self) -> Result<T, BoxError> + Send + 'static,
    {
        let site = Location::caller();
        let worker: Worker<T, B> = Worker { name: name.into(), result: Arc::new(Slot::new()) };
        let (name, result) = (worker.name.clone(), worker.result.clone());
        let op = Op { verb: Verb::Silent, site };
        let started = self.start(&worker.name, site, move |coordinator| {
            result.fill(coordinator.supervise(&name, site, None, || work(coordinator)), op);
        });
        if let Err(error) = started {
            worker.result.fill(Err(error), op);
        }
        worker
    }

    /// Runs `work`, and reports its error or panic. Only then do the queues whose
    /// senders it dropped end. `output` is the queue that a runner fills.
    pub(super) fn supervise<T>(
        &self,
        name: &str,
        site: Site,
        output: Option<Arc<dyn Output>>,
        work: impl FnOnce() -> Result<T, BoxError>,
    ) -> Result<T, Error> {
        let context = Context::<B>::enter(output);
        let panicked = |payload: Box<_>| Err(format!("panicked: {}", panic_text(&*payload)).into());
        let result = Raw::<B>::catch(work).unwrap_or_else(panicked);
        let result = result.map_err(|error| self.report(Some(name), error, site));
        let failure = result.as_ref().err().filter(|error| error.kind() == ErrorKind::Failed);
        context.leave(failure.cloned());
        result
    }

    /// Registers a thread, and starts it.
    pub(super) fn start(
        &self,
        name: &Arc<str>,
        site: Site,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<(), Error> {
        let registration = self.register(name, site)?;
        let (coordinator, own) = (self.clone(), registration.clone());
        let op = Op { verb: Verb::Finish, site };
        let run = move || {
            // Supervised as a whole, since even a destructor may panic.
            let _ = coordinator.supervise(&own.name, site, None, || {
                body(&coordinator);
                Ok(())
            });
            own.done.fill((), op);
        };
        match Raw::<B>::spawn(name, site, Box::new(run)) {
            Ok(thread) => {
                *registration.thread.lock() = Some(thread);
                Ok(())
            }
            Err(error) => {
                let why = format!("cannot start its thread: {error}");
                let error =
                    self.report(Some(name), std::io::Error::new(error.kind(), why).into(), site);
                registration.done.fill((), op);
                Err(error)
            }
        }
    }

    fn register(&self, name: &Arc<str>, site: Site) -> Result<Arc<Registration<B>>, Error> {
        let op = Op { verb: Verb::Silent, site };
        let mut state = self.state.lock(op);
        if state.joined {
            let message = format!("{name:?} was not started: its coordinator has been joined");
            return Err(Error::new(ErrorKind::Stopped, message));
        }
        prune(&mut state.workers, |worker| !worker.done.was_filled(op));
        let registration = Arc::new(Registration {
            name: name.clone(),
            done: Slot::new(),
            claimed: AtomicBool::new(false),
            thread: parking_lot::Mutex::new(None),
        });
        state.workers.push(registration.clone());
        Ok(registration)
    }
}
