//! Checking one `#[test]` as it is: the host's side of `selvedge test`.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::process::{ExitCode, Termination};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Arc;

use selvedge_confinement::calls::exit;
use selvedge_engine::executor::Body;
use selvedge_engine::protocol::test_run::{Answer, RequestFile};
use selvedge_engine::sim::panic::{catch_unwind, resume_unwind};
use selvedge_engine::site::panic_text;
use selvedge_engine::whole_test;

use crate::{isolation, memory, process};

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    Success,
    /// One whose message has this text.
    Panic(&'static str),
}

/// Begins each test's function. The first call checks the test, which calls that function again for
/// each schedule, and ends the process. Every later call returns at once.
pub fn enter_test<R: Termination + 'static>(test: fn() -> R, expected: Expected) {
    if is_first_entry() {
        answer_request(Arc::new(move || judge(|| test().report(), expected)))
    }
}

fn is_first_entry() -> bool {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    !HAS_BEGUN.swap(true, Relaxed)
}

/// Panics if libtest would fail the test.
fn judge(test: impl Fn() -> ExitCode, expected: Expected) {
    let complaint = match expected {
        Expected::Success if test() == ExitCode::SUCCESS => return,
        Expected::Success => "the test returned an error".to_owned(),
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

fn answer_request(body: Body) -> ! {
    selvedge_confinement::files::leave_view();
    let file = RequestFile::of_this_process();
    let progress = |progress| file.tell(progress);
    let answer = || -> io::Result<Answer> {
        let request = file.read()?;
        // It stands if this process, which runs no code of the test's, should die.
        let message =
            "the process that searches its schedules ended before it had a verdict".to_owned();
        file.answer(&Answer { message, ..Answer::default() })?;
        process::forget_output();
        let request = process::begin(request)?;
        memory::prepare(request)?;
        let answer =
            panic::catch_unwind(AssertUnwindSafe(|| whole_test::answer(request, &body, &progress)));
        Ok(answer.unwrap_or_else(|payload| Answer {
            message: format!("selvedge itself panicked: {}", panic_text(&*payload)),
            ..Answer::default()
        }))
    };
    let answer = answer().unwrap_or_else(|error| Answer {
        message: format!("cannot set up its process: {error}"),
        ..Answer::default()
    });
    isolation::end_runners();
    exit(file.answer(&answer).is_err().into())
}

#[cfg(test)]
mod tests {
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
