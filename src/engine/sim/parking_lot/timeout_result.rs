//! The result of a timed wait, which tells the search when it is looked at.

use std::fmt;

use crate::engine::exec::Context;

/// Whether a timed wait timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(Watched);

#[derive(Clone, Copy)]
struct Watched(bool);

impl WaitTimeoutResult {
    pub(in crate::engine::sim) fn new(has_timed_out: bool) -> Self {
        Self(Watched(has_timed_out))
    }

    /// Whether the wait is known to have timed out.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0.get()
    }
}

impl Watched {
    fn get(self) -> bool {
        if let Some(cx) = Context::current() {
            cx.read_timeout_result();
        }
        self.0
    }
}

impl PartialEq for Watched {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Watched {}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
