//! `std::thread`.
//!
//! As in std, a thread's panic goes to whoever joins it. One that nobody joins
//! fails the check, unless that allows detached panics.

mod child;
mod handle;
mod local;
mod scope;
mod spawn;

use std::panic::Location;
use std::time::Duration;

pub use std::thread::{available_parallelism, Result};
#[doc(hidden)]
pub use std::thread_local as real_thread_local;

pub use handle::{current, park, park_timeout, Thread, ThreadId};
#[doc(hidden)]
pub use local::LocalDefinition;
pub use local::{AccessError, LocalKey};
pub use scope::{scope, Scope, ScopedJoinHandle};
pub use spawn::{spawn, Builder, JoinHandle};

use crate::engine::exec::Context;

/// Whether this thread is unwinding. Inside a check std's answer is true for
/// every thread while any one unwinds; this one is per thread.
#[inline(never)]
pub fn panicking() -> bool {
    std::thread::panicking() && Context::current().is_none_or(|cx| cx.is_unwinding())
}

/// Sleeps in virtual time. Like a timeout, a sleep may end while other threads
/// can still run, so a test that sleeps to order its threads fails.
#[track_caller]
pub fn sleep(duration: Duration) {
    match Context::current() {
        Some(cx) => cx.sleep(duration, Location::caller()),
        None => std::thread::sleep(duration),
    }
}

/// [`sleep`], in milliseconds.
#[deprecated = "replaced by `sleep`"]
#[track_caller]
pub fn sleep_ms(ms: u32) {
    sleep(Duration::from_millis(ms.into()));
}

/// [`park_timeout`], in milliseconds.
#[deprecated = "replaced by `park_timeout`"]
#[track_caller]
pub fn park_timeout_ms(ms: u32) {
    park_timeout(Duration::from_millis(ms.into()));
}

/// Lets other threads run. A loop that keeps yielding is explored both as a wait
/// and as a back-off that runs out: see [`Check::yields`](crate::check::Check::yields).
#[track_caller]
pub fn yield_now() {
    match Context::current() {
        Some(cx) => cx.yield_now(Location::caller()),
        None => std::thread::yield_now(),
    }
}
