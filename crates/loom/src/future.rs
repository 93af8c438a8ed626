//! Running one future on a thread.

use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::alloc::Owned;
use crate::notify::Notify;
use crate::thread::yield_now;
use selvedge_engine::sim::parking_lot::Mutex;

/// Nothing can tell which clone of a waker goes last, so its counts are no steps.
struct Task {
    notify: Notify,
    _owned: Owned,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify.notify_from(self.notify.created());
    }
}

/// The future may be polled once without cause. A waker that is never dropped is a leak.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    let task = Arc::new(Task { notify: Notify::new(), _owned: Owned::new() });
    let waker = Waker::from(task.clone());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => task.notify.wait(),
        }
    }
}

#[derive(Debug)]
pub struct AtomicWaker(Mutex<Option<Waker>>);

impl AtomicWaker {
    #[track_caller]
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// If it races with another call, it wakes the task at once.
    #[track_caller]
    pub fn register(&self, waker: Waker) {
        match self.0.try_lock() {
            Some(mut slot) => *slot = Some(waker),
            None => {
                waker.wake();
                yield_now();
            }
        }
    }

    #[track_caller]
    pub fn register_by_ref(&self, waker: &Waker) {
        self.register(waker.clone());
    }

    #[track_caller]
    pub fn wake(&self) {
        self.take_waker().into_iter().for_each(Waker::wake);
    }

    #[track_caller]
    pub fn take_waker(&self) -> Option<Waker> {
        self.0.lock().take()
    }
}

impl std::panic::RefUnwindSafe for AtomicWaker {}

impl Default for AtomicWaker {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}
