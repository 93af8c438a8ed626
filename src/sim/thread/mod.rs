//! `std::thread`.
//!
//! As in std, a thread's panic goes to whoever joins it. One that nobody joins
//! fails the check.

mod handle;
mod local;
mod scope;
mod spawn;

use std::time::Duration;

pub use std::thread::{available_parallelism, Result};

pub use handle::{current, park, park_timeout, Thread, ThreadId};
pub use local::{AccessError, LocalKey};
pub use scope::{scope, Scope, ScopedJoinHandle};
pub use spawn::{spawn, Builder, JoinHandle};

use super::steering::hold;
use crate::backend::{Op, Site};
use crate::world::{Gate, Hold, Model};

/// Whether this thread is unwinding. Inside a check std's answer is true for
/// every thread while any one unwinds; this one is per thread.
pub fn panicking() -> bool {
    std::thread::panicking() && Model::current().is_none_or(|model| model.world().is_unwinding())
}

/// Sleeps in virtual time. Like a timeout, a sleep may end while other threads
/// can still run, so a test that sleeps to order its threads fails.
#[track_caller]
pub fn sleep(duration: Duration) {
    let Some(model) = Model::current() else {
        return std::thread::sleep(duration);
    };
    let op = Op::here("sleeps");
    let timer = model.timer(Some(duration), op.site);
    let never = model.world().prepare_wait();
    model.pass(Gate::signal(op, never).about(None).until(timer));
}

/// Lets other threads run. A thread that keeps yielding at one line is taken to
/// be spinning: see [`Check::yields`](crate::check::Check::yields).
#[track_caller]
pub fn yield_now() {
    let Some(model) = Model::current() else {
        return std::thread::yield_now();
    };
    yield_at(&model, std::panic::Location::caller());
}

pub(super) fn yield_at(model: &Model, site: Site) {
    // The search can switch threads at the next operation anyway.
    if !model.spend_yield(site) {
        hold(model, Op { verb: "spins", site }, Hold::Spin);
    }
}
