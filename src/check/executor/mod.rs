//! The worker's side of a search: shuttle or loom runs the model threads.

mod coroutines;
#[cfg(selvedge_runtime)]
mod forked;
#[cfg(selvedge_runtime)]
mod hang;
#[cfg(feature = "loom")]
pub(super) mod loom;
#[cfg(not(selvedge_runtime))]
mod shuttle;
mod stack;
mod worker;

#[cfg(not(selvedge_runtime))]
pub(super) use coroutines::provoke_hook;
#[cfg(selvedge_runtime)]
pub(super) use hang::{Expected, Limits};
pub(crate) use worker::Body;
pub(super) use worker::{JobRequest, JobResult, Message, SharedConfig, WorkerState};

/// A search's unit of work, which knows the executor that runs it.
pub(super) trait Job: Send + Sized + 'static {
    /// Runs jobs of this type on the calling thread.
    fn serve(worker: WorkerState<Self>);
}

impl<S: super::search::Strategy + Send + 'static> Job for S {
    fn serve(worker: WorkerState<Self>) {
        #[cfg(selvedge_runtime)]
        forked::serve(worker);
        #[cfg(not(selvedge_runtime))]
        shuttle::serve(worker);
    }
}

#[cfg(feature = "loom")]
impl Job for super::search::loom::LoomJob {
    fn serve(worker: WorkerState<Self>) {
        loom::serve(worker);
    }
}
