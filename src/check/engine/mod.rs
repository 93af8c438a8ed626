//! The worker's side of a search: shuttle or loom runs the model threads.

#[cfg(feature = "loom")]
pub(super) mod loom;
pub(super) mod shuttle;

mod desk;

pub(super) use desk::{Body, Brief, Desk, Done, Order};

/// A search's unit of work, which knows the engine that runs it.
pub(super) trait Job: Send + Sized + 'static {
    /// Runs jobs of this type on the calling thread.
    fn serve(desk: Desk<Self>);
}

impl<S: super::search::Strategy + Send + 'static> Job for S {
    fn serve(desk: Desk<Self>) {
        shuttle::serve(desk);
    }
}

#[cfg(feature = "loom")]
impl Job for super::search::loom::LoomJob {
    fn serve(desk: Desk<Self>) {
        loom::serve(desk);
    }
}
