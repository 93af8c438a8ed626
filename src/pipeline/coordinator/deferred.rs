//! Errors that a source has met while reading ahead, and not yet yielded.
//!
//! - Once: the source takes such an error back when its turn comes. If the
//!   source is never asked again, the join returns it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{prune, Coordinator};
use crate::pipeline::backend::{Backend, Primitives, Raw, ThreadName};
use crate::pipeline::context::Context;
use crate::pipeline::error::{BoxError, Error};

impl UnwindSafe for DeferredErrors {}
impl RefUnwindSafe for DeferredErrors {}

/// The source and the join each try to take the error, and either order
/// delivers it once, so the checker need not see these locks.
type Shared = Arc<Mutex<Option<BoxError>>>;

#[derive(Clone, Default)]
pub(super) struct DeferredErrors(Arc<Mutex<Vec<(ThreadName, Shared)>>>);

impl DeferredErrors {
    /// Each error that no source has taken back, with the thread that met it.
    pub fn take_all(&self) -> Vec<(ThreadName, BoxError)> {
        let entries = std::mem::take(&mut *self.0.lock());
        entries.into_iter().filter_map(|(name, error)| Some((name, error.lock().take()?))).collect()
    }
}

/// A source's claim on an error that it will yield next.
pub(crate) struct Deferred(Shared);

impl Deferred {
    /// The error, or a stop if the join has returned it already.
    pub fn take<B: Backend>(self) -> BoxError {
        if let Some(context) = Context::<B>::current() {
            context.count_deferred_errors(-1);
        }
        let error = self.0.lock().take();
        error.unwrap_or_else(|| Error::stopped().into())
    }
}

impl<B: Backend> Coordinator<B> {
    pub(crate) fn defer(&self, error: BoxError) -> Deferred {
        if let Some(context) = Context::<B>::current() {
            context.count_deferred_errors(1);
        }
        let (name, error) = (Raw::<B>::thread_name(), Arc::new(Mutex::new(Some(error))));
        let mut entries = self.deferred.0.lock();
        prune(&mut entries, |(_, error)| error.lock().is_some());
        entries.push((name, error.clone()));
        Deferred(error)
    }
}
