//! What the worker on the current thread is doing, for the code that it calls.
//!
//! A sender is dropped before its owner's error is known, and a source is an
//! iterator that is never told where its items go. Both ask here.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::pipeline::backend::{Backend, Lock, LockOf, Primitives, Raw};
use crate::pipeline::error::Error;
use crate::site::{Op, Site, Verb};

/// How long a queue waits for the result of a worker that dropped its sender. A
/// worker that runs on may be waiting for that queue's consumer.
const RESULT_WAIT: Duration = Duration::from_secs(2);

/// The queue that a runner fills.
pub(crate) trait Output: Send + Sync {
    fn capacity(&self) -> usize;
    /// Cheap enough to ask between any two records.
    fn is_closed(&self, op: Op) -> bool;
}

/// Ends the queue of a dropped sender, with the worker's failure if it has one.
pub(crate) type EndQueue = Box<dyn FnOnce(Option<&Error>) + Send>;

type Undecided<B> = LockOf<B, Vec<EndQueue>>;

pub(crate) struct Context<B: Backend> {
    output: Option<Arc<dyn Output>>,
    /// Errors that this worker's sources have met and not yet yielded.
    deferred_errors: Cell<usize>,
    undecided: OnceCell<(Site, Arc<Undecided<B>>)>,
    alarm: RefCell<Option<<Raw<B> as Primitives>::Alarm>>,
}

/// Keeps a context current, until it is dropped.
pub(crate) struct Entered<B: Backend> {
    context: Rc<Context<B>>,
    outer: Option<Rc<dyn Any>>,
    failure: Option<Error>,
}

impl<B: Backend> Context<B> {
    pub fn enter(output: Option<Arc<dyn Output>>) -> Entered<B> {
        let context = Rc::new(Self {
            output,
            deferred_errors: Cell::new(0),
            undecided: OnceCell::new(),
            alarm: RefCell::new(None),
        });
        let outer = Raw::<B>::local();
        Raw::<B>::set_local(Some(context.clone()));
        Entered { context, outer, failure: None }
    }

    /// `None` on a thread that is not a worker.
    pub fn current() -> Option<Rc<Self>> {
        Raw::<B>::local()?.downcast().ok()
    }

    pub fn output(&self) -> Option<&dyn Output> {
        self.output.as_deref()
    }

    pub fn has_deferred_error(&self) -> bool {
        self.deferred_errors.get() > 0
    }

    pub fn count_deferred_errors(&self, change: isize) {
        self.deferred_errors.update(|count| count.saturating_add_signed(change));
    }

    /// Calls `end` when this worker ends, or [`RESULT_WAIT`] after the last such call.
    pub fn end_with_result(&self, site: Site, end: EndQueue) {
        let new_list = || (site, Arc::new(Lock::new(Vec::new(), || "dropped senders".to_owned())));
        let (_, undecided) = self.undecided.get_or_init(new_list);
        undecided.lock(Op { verb: Verb::Silent, site }).push(end);
        let shared = Arc::downgrade(undecided);
        let give_up = move || {
            if let Some(undecided) = shared.upgrade() {
                end_all::<B>(&undecided, None, site);
            }
        };
        match Raw::<B>::alarm(RESULT_WAIT, site, Box::new(give_up)) {
            Ok(alarm) => drop(self.alarm.replace(Some(alarm))),
            // With no alarm, waiting could be for ever.
            Err(_) => end_all::<B>(undecided, None, site),
        }
    }
}

fn end_all<B: Backend>(undecided: &Undecided<B>, failure: Option<&Error>, site: Site) {
    let ends = std::mem::take(&mut *undecided.lock(Op { verb: Verb::Silent, site }));
    for end in ends {
        end(failure);
    }
}

impl<B: Backend> Entered<B> {
    /// Leaves, with the failure that the worker ended with.
    pub fn leave(mut self, failure: Option<Error>) {
        self.failure = failure;
    }
}

impl<B: Backend> Drop for Entered<B> {
    fn drop(&mut self) {
        Raw::<B>::set_local(self.outer.take());
        if let Some((site, undecided)) = self.context.undecided.get() {
            end_all::<B>(undecided, self.failure.as_ref(), site);
        }
    }
}
