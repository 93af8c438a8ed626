//! The worker's side of a search: shuttle or loom runs the model threads.

#[cfg(feature = "loom")]
pub(super) mod loom;
pub(super) mod shuttle;

mod stack;
mod worker;

pub(super) use worker::{Body, JobRequest, JobResult, Message, SharedConfig, WorkerState};

/// A search's unit of work, which knows the executor that runs it.
pub(super) trait Job: Send + Sized + 'static {
    /// Runs jobs of this type on the calling thread.
    fn serve(worker: WorkerState<Self>);
}

impl<S: super::search::Strategy + Send + 'static> Job for S {
    fn serve(worker: WorkerState<Self>) {
        shuttle::serve(worker);
    }
}

#[cfg(feature = "loom")]
impl Job for super::search::loom::LoomJob {
    fn serve(worker: WorkerState<Self>) {
        loom::serve(worker);
    }
}
