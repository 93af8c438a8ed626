//! A small async runtime whose every wake-up, timer and cancellation a
//! [`Check`](crate::check::Check) can schedule.
//!
//! Tasks and threads mix in one search. Outside a check each task has a real thread, and
//! timers run on real time.
//!
//! ```
//! use selvedge::check::Check;
//! use selvedge::sim::future::{block_on, spawn, timeout};
//! use selvedge::sim::{self, time::Duration};
//!
//! Check::exhaustive().must_reach("in time").must_reach("too late").assert(|| {
//!     let answer = spawn(async { 42 });
//!     match block_on(timeout(Duration::from_secs(60), answer)) {
//!         Ok(_) => sim::reach("in time"),
//!         Err(_) => sim::reach("too late"),
//!     }
//! });
//! ```

mod cancel;
mod driver;
mod join;
mod real;
mod sleep;
mod task;

use std::future::{poll_fn, Future, IntoFuture};
use std::panic::Location;
use std::task::Poll;

pub use cancel::cancellable;
pub use join::{spawn, JoinError, JoinHandle};
pub use sleep::{sleep, timeout, Elapsed, Sleep};

use driver::Driver;
use task::Task;

/// Polls a future on this thread until it is ready.
///
/// Inside a check it may also be polled without cause, within
/// [`Check::spurious_wakeups`](crate::check::Check::spurious_wakeups).
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    Task::new(false).run(future.into_future()).expect("only a spawned task can be aborted")
}

/// Lets other tasks run, and the other futures of this one. A loop that keeps yielding is
/// explored as one around [`thread::yield_now`](super::thread::yield_now) is.
#[track_caller]
pub fn yield_now() -> impl Future<Output = ()> + Unpin {
    let (site, mut has_yielded) = (Location::caller(), false);
    poll_fn(move |context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        match (Driver::current(), crate::engine::exec::Context::current()) {
            (Some(driver), _) => driver.note_yield(site),
            (None, Some(cx)) => cx.yield_now(site),
            (None, None) => std::thread::yield_now(),
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
