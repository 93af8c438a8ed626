//! Which check this is: its test target, its test, and its order in that test.

use std::cell::Cell;

#[cfg(not(any(selvedge_runtime, selvedge_loom)))]
use super::target;
use crate::rt::mix;

#[derive(Clone, Debug)]
pub(super) struct Identity {
    /// The test harness names each test's thread after the test.
    pub test: String,
    /// Counted from 1.
    pub ordinal: u32,
}

impl Identity {
    /// The identity of the next check on this thread.
    pub fn next() -> Self {
        thread_local!(static CHECKS: Cell<u32> = const { Cell::new(0) });
        CHECKS.set(CHECKS.get() + 1);
        let test = std::thread::current().name().unwrap_or("an unnamed thread").to_owned();
        Self { test, ordinal: CHECKS.get() }
    }

    /// Stored in tokens, so this must never change.
    pub fn hash(&self) -> u32 {
        let bytes = target::name().bytes().chain([0]).chain(self.test.bytes());
        (bytes.fold(self.ordinal.into(), |hash, byte| mix(hash, byte.into())) >> 44) as u32
    }

    /// The command that runs this test alone, if it is one.
    pub fn command(&self) -> Option<String> {
        target::command(&self.test)
    }
}

/// Under `selvedge test` the command says what is running.
#[cfg(selvedge_runtime)]
mod target {
    use crate::process::request;

    pub fn name() -> &'static str {
        request().map_or("", |request| &request.target)
    }

    pub fn command(_: &str) -> Option<String> {
        request().map(|request| format!("selvedge test {}", request.replay_arguments))
    }
}

#[cfg(selvedge_loom)]
mod target {
    pub fn name() -> &'static str {
        &crate::check::loom_test::request().target
    }

    /// The command gives its own.
    pub fn command(_: &str) -> Option<String> {
        None
    }
}
