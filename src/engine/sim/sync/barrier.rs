//! A barrier.

use std::fmt;
use std::panic::Location;

use crate::engine::exec::{sync, Handle};

/// [`std::sync::Barrier`]. The last thread to arrive is the leader.
pub struct Barrier {
    handle: Handle<sync::Barrier>,
    threads: usize,
    real: std::sync::Barrier,
}

/// Tells one thread of each round that it leads.
#[derive(Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl BarrierWaitResult {
    /// True for exactly one thread of each round.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}

impl Barrier {
    /// A barrier that opens each time `threads` threads wait at it.
    #[track_caller]
    pub const fn new(threads: usize) -> Self {
        Self { handle: Handle::new(), threads, real: std::sync::Barrier::new(threads) }
    }

    /// Waits for the rest of this round's threads.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        let is_leader = match self.handle.find() {
            Some((cx, barrier)) => cx.barrier_wait(barrier, self.threads, Location::caller()),
            None => self.real.wait().is_leader(),
        };
        BarrierWaitResult { is_leader }
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.real.fmt(f)
    }
}
