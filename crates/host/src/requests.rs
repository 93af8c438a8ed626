//! Answering the command's requests.
//!
//! To start an executable costs many times what a small test does. So one process may be sent many
//! trials. It runs no code of any test's itself.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Arc;

use selvedge_confinement::calls::exit;
use selvedge_engine::executor::Body;
use selvedge_engine::protocol::test_run::{Answer, RequestFile, Verdict};
use selvedge_engine::site::panic_text;
use selvedge_engine::whole_test;

use crate::test::{self, Test};
use crate::{faults, isolation, memory, process};

/// Begins each test's function. The first call answers the requests, which calls a test's function for
/// each schedule, and ends the process. Every later call returns at once.
pub fn enter(test: &'static Test) {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if !HAS_BEGUN.swap(true, Relaxed) {
        serve(test)
    }
}

/// The `first` request is for the test that libtest has started.
fn serve(first: &'static Test) -> ! {
    selvedge_confinement::files::leave_view();
    let (file, mut first) = (RequestFile::of_this_process(), Some(first));
    let body: Body = Arc::new(|| process::test().run());
    let status = loop {
        let answer = answer(&file, first.take(), &body).unwrap_or_else(|error| Answer {
            message: format!("cannot set up its process: {error}"),
            ..Answer::default()
        });
        if file.answer(&answer).is_err() {
            break 1;
        }
        let may_go_on = answer.verdict != Verdict::Error && isolation::prepare_for_another_test();
        if !may_go_on || file.await_next().is_err() {
            break 0;
        }
    };
    isolation::end_runners();
    exit(status)
}

fn answer(file: &RequestFile, first: Option<&'static Test>, body: &Body) -> io::Result<Answer> {
    let request = file.read()?;
    let Some(test) = first.or_else(|| test::find(&request.test)) else {
        return Ok(Answer { verdict: Verdict::OtherTest, ..Answer::default() });
    };
    // It stands if this process should die.
    let message =
        "the process that searches its schedules ended before it had a verdict".to_owned();
    file.answer(&Answer { message, ..Answer::default() })?;
    process::standard::forget_output();
    let request = process::begin(request, test);
    if first.is_some() {
        process::prepare(request)?;
        memory::prepare(request)?;
        faults::prepare(request, test)?;
    }
    let search = || whole_test::answer(request, body, file);
    Ok(panic::catch_unwind(AssertUnwindSafe(search)).unwrap_or_else(|payload| Answer {
        message: format!("selvedge itself panicked: {}", panic_text(&*payload)),
        ..Answer::default()
    }))
}
