//! A task, real or modelled: what polls a future, and what an abort is sent to.

use std::future::Future;
use std::sync::Arc;

use super::driver::{self, Inbox};
use super::real::Parker;
use crate::engine::exec::{Child, Context, Handle};
use crate::engine::sim::private::share;
use crate::site::Site;

#[derive(Clone)]
pub(super) enum Task {
    Real(Arc<Parker>),
    Model { inbox: Inbox, is_spawned: bool },
}

impl Task {
    #[track_caller]
    pub fn new(is_spawned: bool) -> Self {
        match Context::current() {
            Some(_) => Self::Model { inbox: share(Handle::new()), is_spawned },
            None => Self::Real(Arc::default()),
        }
    }

    /// `None` if it was aborted. Either way the future has been dropped.
    pub fn run<F: Future>(self, future: F) -> Option<F::Output> {
        match self {
            Self::Real(parker) => parker.run(future),
            Self::Model { inbox, is_spawned } => driver::run(inbox, is_spawned, future),
        }
    }

    /// `thread` polls it, if it is modelled.
    pub fn abort(&self, thread: Option<Child>, site: Site) {
        match (self, thread) {
            (Self::Real(parker), _) => parker.abort(),
            (Self::Model { inbox, .. }, Some(thread)) => {
                inbox.find_if_current().inspect(|(cx, task)| cx.task_abort(*task, thread, site));
            }
            (Self::Model { .. }, None) => unreachable!("a model's task has a model thread"),
        }
    }

    /// Makes it part of the schedule before any other thread can know of it.
    pub fn register(&self) {
        if let Self::Model { inbox, .. } = self {
            inbox.find();
        }
    }
}
