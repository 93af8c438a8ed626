//! One `#[test]`, as its attribute describes it.

use std::panic::AssertUnwindSafe;
use std::process::{ExitCode, Termination};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::sim::panic::{catch_unwind, resume_unwind};
use selvedge_engine::site::panic_text;

use crate::constructors;

pub(crate) const RETURNED_ERROR: &str = "the test returned an error";

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    Success,
    /// One whose message has this text.
    Panic(&'static str),
}

pub struct Test {
    /// With its crate's name.
    pub module: &'static str,
    pub name: &'static str,
    pub function: fn() -> ExitCode,
    pub expected: Expected,
}

pub fn report(result: impl Termination) -> ExitCode {
    result.report()
}

fn registered() -> MutexGuard<'static, Vec<&'static Test>> {
    static TESTS: Mutex<Vec<&'static Test>> = Mutex::new(Vec::new());
    TESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Test {
    /// For a constructor.
    pub fn register(&'static self) {
        constructors::as_harness(|| registered().push(self));
    }

    /// Panics if it fails.
    pub(crate) fn run(&self) {
        judge(self.function, self.expected)
    }

    /// Whether libtest gives it this `path`, which has no crate.
    fn is_named(&self, path: &str) -> bool {
        let module = self.module.split_once("::").map_or("", |(_, module)| module);
        path.rsplit_once("::").unwrap_or(("", path)) == (module, self.name)
    }
}

/// A function within another has the same module, so a name may not tell two apart.
pub(crate) fn find(path: &str) -> Option<&'static Test> {
    let tests = registered();
    let mut named = tests.iter().filter(|test| path.ends_with(test.name) && test.is_named(path));
    named.next().filter(|_| named.next().is_none()).copied()
}

/// Panics if libtest would fail the test.
fn judge(test: impl Fn() -> ExitCode, expected: Expected) {
    let complaint = match expected {
        Expected::Success if test() == ExitCode::SUCCESS => return,
        Expected::Success => RETURNED_ERROR.to_owned(),
        Expected::Panic(text) => match catch_unwind(AssertUnwindSafe(test)) {
            Ok(_) => "the test should have panicked, and did not".to_owned(),
            Err(_) if text.is_empty() => return,
            Err(payload)
                if (payload.is::<String>() || payload.is::<&str>())
                    && panic_text(&*payload).contains(text) =>
            {
                return
            }
            Err(payload) => format!(
                "the test should have panicked with {text:?}, and not with {:?}",
                panic_text(&*payload)
            ),
        },
    };
    resume_unwind(Box::new(complaint))
}

#[cfg(test)]
mod tests {
    use std::panic;

    use super::*;

    #[test]
    fn a_test_is_judged_as_libtest_would() {
        let passes = |test: fn() -> ExitCode, expected| {
            panic::catch_unwind(|| judge(test, expected)).is_ok()
        };
        let tests: [fn() -> ExitCode; 4] = [
            || ExitCode::SUCCESS,
            || ExitCode::FAILURE,
            || panic::resume_unwind(Box::new("the disk is full")),
            || panic::resume_unwind(Box::new(7)),
        ];
        for (expected, verdicts) in [
            (Expected::Success, [true, false, false, false]),
            (Expected::Panic(""), [false, false, true, true]),
            (Expected::Panic("disk"), [false, false, true, false]),
            (Expected::Panic("payload"), [false; 4]),
        ] {
            assert_eq!(tests.map(|test| passes(test, expected)), verdicts, "{expected:?}");
        }
    }
}
