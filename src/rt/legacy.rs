//! The first release's rules, which only an `s1-` token asks for.
//!
//! Every difference from them is a [`Correction`]. Where one is off, it allocates
//! no object and adds no step or option, so the old schedules stay as they were.

use std::time::Duration;

use super::ids::ThreadId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    #[default]
    V2,
}

/// Each says what version 1 did instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Correction {
    /// The pipeline knew no worker context, read no stop flag, and its polls were
    /// not yields.
    Pipeline,
    /// Yields were counted by line for the whole schedule, and a thread past its
    /// count could only wait. Brief waits were like long ones.
    Spins,
    /// Each thread had [its own clock](PrivateClocks), which stopped exactly at a deadline.
    OneClock,
    /// A thread's result was published, and its scope released, only at its exit.
    /// Dropping its handle was no step, and joining oneself was a deadlock.
    ThreadLifecycle,
    /// Every value was destroyed, `set` ran the initialiser, and a destructor's
    /// panic was like the thread's own.
    ThreadLocals,
    /// Only a panic with a text was seen to begin, and a caught one might never
    /// be seen to end.
    Unwinding,
    /// A waiting writer shut readers out even once the lock was free.
    ReadersBarge,
    /// A panicking initialiser woke nobody.
    OncePoison,
    /// A thread name could hold a NUL, and a parking_lot condvar took any mutex.
    MisusePanics,
    /// Use from a thread outside the model went unnoticed.
    ForeignThreads,
    /// A blocked thread whose destructor could not finish was a deadlock.
    BlockedThreadsAtExit,
    /// A timeout and what it ends were always separate steps, each timer read the
    /// clock, and every use of a condvar or a channel conflicted with every other.
    FewerOrders,
    /// A switch counted as a preemption where only an eager step had kept a thread from blocking.
    FreeSwitches,
}

impl Version {
    pub fn has(self, _: Correction) -> bool {
        self == Self::V2
    }
}

/// A timeout moved only its own thread's clock, until something read an `Instant`.
#[derive(Default)]
pub(super) struct PrivateClocks {
    own_times: Vec<Duration>,
    is_observed: bool,
}

impl PrivateClocks {
    pub fn new(is_observed: bool) -> Self {
        Self { own_times: Vec::new(), is_observed }
    }

    pub fn now(&self, thread: ThreadId, shared: Duration) -> Duration {
        self.own_times.get(thread.index()).map_or(shared, |&own| own.max(shared))
    }

    pub fn fire(&mut self, thread: ThreadId, deadline: Duration, shared: &mut Duration) {
        self.own_times.resize(self.own_times.len().max(thread.index() + 1), Duration::ZERO);
        self.own_times[thread.index()] = deadline;
        if self.is_observed {
            *shared = deadline.max(*shared);
        }
    }

    pub fn observe(&mut self, shared: &mut Duration) {
        if !std::mem::replace(&mut self.is_observed, true) {
            *shared = self.own_times.iter().copied().fold(*shared, Duration::max);
        }
    }
}
