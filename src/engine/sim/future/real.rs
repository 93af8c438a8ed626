//! Tasks and timers outside a check.

use std::collections::BTreeMap;
use std::future::Future;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// It leaves the thread's own `park` to the future.
#[derive(Default)]
pub(super) struct Parker {
    state: Mutex<ParkerState>,
    changed: Condvar,
}

#[derive(Default)]
struct ParkerState {
    is_woken: bool,
    is_aborted: bool,
}

impl Parker {
    /// `None` if it was aborted.
    pub fn run<F: Future>(self: Arc<Self>, future: F) -> Option<F::Output> {
        let (mut future, waker) = (pin!(future), Waker::from(self.clone()));
        while !self.state.lock().is_aborted {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| !state.is_woken && !state.is_aborted);
            state.is_woken = false;
        }
        None
    }

    pub fn abort(&self) {
        self.state.lock().is_aborted = true;
        self.changed.notify_one();
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.state.lock().is_woken = true;
        self.changed.notify_one();
    }
}

/// The waker of each timer that has been polled, by its deadline and number.
static TIMERS: Mutex<BTreeMap<(Instant, u64), Waker>> = Mutex::new(BTreeMap::new());
static TIMERS_CHANGED: Condvar = Condvar::new();

/// `None` if its deadline cannot be represented.
#[derive(Debug)]
pub(super) struct Timer(Option<(Instant, u64)>);

impl Timer {
    pub fn new(duration: Duration) -> Self {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let deadline = Instant::now().checked_add(duration);
        Self(deadline.map(|deadline| (deadline, NUMBERS.fetch_add(1, Relaxed))))
    }

    pub fn poll(&self, waker: &Waker) -> Poll<()> {
        static THREAD: Once = Once::new();
        let Some(key @ (deadline, _)) = self.0 else { return Poll::Pending };
        if Instant::now() >= deadline {
            self.withdraw();
            return Poll::Ready(());
        }
        THREAD.call_once(|| {
            let builder = std::thread::Builder::new().name("timers".to_owned());
            builder.spawn(fire_timers).expect("failed to spawn the thread for timers");
        });
        let waker = waker.clone();
        // A waker is the user's code, so it is dropped after the lock is released.
        let _replaced = TIMERS.lock().insert(key, waker);
        TIMERS_CHANGED.notify_one();
        Poll::Pending
    }

    fn withdraw(&self) {
        let _waker = self.0.and_then(|key| TIMERS.lock().remove(&key));
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.withdraw();
    }
}

fn fire_timers() {
    let mut timers = TIMERS.lock();
    loop {
        let Some(next) = timers.first_entry() else {
            TIMERS_CHANGED.wait(&mut timers);
            continue;
        };
        let (deadline, _) = *next.key();
        if Instant::now() < deadline {
            TIMERS_CHANGED.wait_until(&mut timers, deadline);
        } else {
            // One waker's panic must not stop every other timer.
            let wake = AssertUnwindSafe(next.remove());
            MutexGuard::unlocked(&mut timers, || _ = catch_unwind(move || { wake }.0.wake()));
        }
    }
}
