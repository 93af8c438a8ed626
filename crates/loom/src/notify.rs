//! A notification for one waiter.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use selvedge_engine::exec::{sync, Handle};
use selvedge_engine::site::Site;

/// As in loom, one wait on it may end without cause.
#[derive(Debug)]
pub struct Notify {
    handle: Handle<sync::Notify>,
    has_waiter: AtomicBool,
}

impl Notify {
    #[track_caller]
    pub fn new() -> Self {
        Self { handle: Handle::new(), has_waiter: AtomicBool::new(false) }
    }

    #[track_caller]
    pub fn notify(&self) {
        self.notify_from(Location::caller());
    }

    pub(crate) fn created(&self) -> Site {
        self.handle.created()
    }

    pub(crate) fn notify_from(&self, site: Site) {
        self.handle.find().inspect(|(cx, notify)| cx.notify(*notify, site));
    }

    #[track_caller]
    pub fn wait(&self) {
        let (cx, notify) = self.handle.find().expect("`Notify` works only inside `loom::model`");
        assert!(!self.has_waiter.swap(true, Relaxed), "only a single thread may wait on `Notify`");
        cx.await_notification(notify, Location::caller());
        self.has_waiter.store(false, Relaxed);
    }
}

impl Default for Notify {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}
