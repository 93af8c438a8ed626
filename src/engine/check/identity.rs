//! Which check this is: its test target, its test, and its order in that test.

use std::cell::Cell;

use crate::engine::exec::mix;

#[derive(Clone, Debug)]
pub struct Identity {
    /// The test harness names each test's thread after the test.
    pub test: String,
    /// Counted from 1. An unmodified test as a whole has 0.
    pub ordinal: u32,
}

impl Identity {
    /// The identity of the next check on this thread.
    pub(crate) fn next() -> Self {
        thread_local!(static CHECKS: Cell<u32> = const { Cell::new(0) });
        CHECKS.set(CHECKS.get() + 1);
        let test = std::thread::current().name().unwrap_or("an unnamed thread").to_owned();
        Self { test, ordinal: CHECKS.get() }
    }

    pub(crate) fn is_whole_test(&self) -> bool {
        self.ordinal == 0
    }

    /// Stored in tokens, so this must never change.
    pub(crate) fn hash(&self) -> u32 {
        let bytes = crate::host().target().bytes().chain([0]).chain(self.test.bytes());
        (bytes.fold(self.ordinal.into(), |hash, byte| mix(hash, byte.into())) >> 44) as u32
    }
}
