//! Where a fault may be injected, and whether what follows one is right.
//!
//! It is right for the test to pass, or to end by receiving an error. Such a schedule has no failure.

mod code;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{mix, Cause, Context, Fault, Mishap, Sequel, ThreadId};
use selvedge_engine::protocol::test_run::Request;

use crate::test::{Test, RETURNED_ERROR};

/// A panic whose message has one of these shows an error, as `assert!(result.is_ok())` does.
const SIGNS_OF_ERROR: [&str; 9] = [
    "Err(",
    "is_ok()",
    "Ok(_)",
    "os error",
    "Error",
    "Elapsed",
    "Timeout",
    "timed out",
    "deadline has elapsed",
];
/// One that has one of these only passes on that of another thread or task.
const SIGNS_OF_RELAY: [&str; 3] = ["a scoped thread panicked", "Any { .. }", "JoinError::Panic"];

/// Code other than the test's own function has made an async timer. Until then a runtime's wait is only the test's sleep.
static HAS_TIMER: AtomicBool = AtomicBool::new(false);
/// The main thread's latest step, while it unwinds, was in a destructor.
static IS_IN_DESTRUCTOR: AtomicBool = AtomicBool::new(false);

/// One that followed the fault.
struct Panic {
    is_main: bool,
    is_relay: bool,
    shows_error: bool,
    is_in_test: bool,
}

fn panics() -> MutexGuard<'static, Vec<Panic>> {
    static PANICS: Mutex<Vec<Panic>> = Mutex::new(Vec::new());
    PANICS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For the process that checks a test. A token or a regression file may have a fault too.
pub(crate) fn prepare(request: &Request, test: &Test) -> io::Result<()> {
    let may_inject =
        !request.faults.is_empty() || !request.token.is_empty() || !request.regressions.is_empty();
    match may_inject && !request.is_trial {
        true => code::prepare(
            format!("{}::{}", test.module, test.name.trim_start_matches("r#")),
            request.exempt_faults.clone(),
        ),
        false => Ok(()),
    }
}

/// A number for the calling thread's stack and this mishap. `None` if it is no place for a fault.
pub(crate) fn place(mishap: Mishap, thread: ThreadId) -> Option<u64> {
    let stack = code::stack();
    let is_runtimes = code::has(&stack, code::DRIVER);
    let is_place = match mishap {
        Mishap::Timeout => !is_runtimes || HAS_TIMER.load(Relaxed),
        Mishap::Timeouts => is_runtimes && HAS_TIMER.load(Relaxed),
        _ => true,
    };
    // The error of a call that the test itself makes has reached it.
    let is_own = thread == ThreadId::MAIN && code::is_in_test(&stack);
    let start = format!("{mishap:?}").bytes().fold(0, |hash, byte| mix(hash, byte.into()));
    (is_place && !is_own && !code::has(&stack, code::EXEMPT))
        .then(|| stack.iter().fold(start, |hash, &(address, _)| mix(hash, address as u64)))
}

/// To make a timer, code reads the clock.
pub(crate) fn note_clock_reading(cx: &Context) {
    if cx.may_inject() && !HAS_TIMER.load(Relaxed) {
        let stack = code::stack();
        let maker = stack.iter().rposition(|(_, bits)| bits & code::NEW_TIMER != 0);
        HAS_TIMER.store(maker.is_some_and(|maker| !code::is_in_test(&stack[maker + 1..])), Relaxed);
    }
}

pub(crate) fn note_panic(cx: &Context, message: &str) {
    if cx.view().injected().is_none() {
        return;
    }
    let stack = code::stack();
    let has = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let is_unwrap = code::has(&stack, code::UNWRAP) && !message.contains("on an `Ok` value");
    panics().push(Panic {
        is_main: cx.current_thread() == ThreadId::MAIN,
        is_relay: has(&SIGNS_OF_RELAY),
        shows_error: is_unwrap || has(&SIGNS_OF_ERROR),
        is_in_test: code::is_in_test(&stack),
    });
}

/// Precedes a step of the main thread, in a schedule that has had its fault.
pub(crate) fn note_step(cx: &Context) {
    if cx.is_unwinding() {
        IS_IN_DESTRUCTOR.store(code::has(&code::stack(), code::DESTRUCTOR), Relaxed);
    }
}

/// Whether a schedule that would fail has only received the error of its fault.
pub(crate) fn is_right(Fault { cause, scene }: &Fault) -> bool {
    let Some(injected) = scene.as_ref().and_then(|scene| scene.injected) else { return false };
    let panics = panics();
    // Whatever a thread of the test's own leaves undone when it gets the error is no fault of the code's.
    let is_received_aside = panics
        .iter()
        .any(|panic| panic.is_in_test && panic.shows_error && !panic.is_relay && !panic.is_main);
    let is_received = |fatal: &[selvedge_engine::exec::Panic]| {
        let own = fatal.iter().find(|panic| panic.thread == ThreadId::MAIN);
        // A payload that is thrown again has no place, and is a relay too.
        let last = panics
            .iter()
            .rfind(|panic| panic.is_main)
            .filter(|last| !last.is_relay && own.is_some_and(|own| own.location.is_some()));
        let root = last.or_else(|| panics.iter().find(|panic| !panic.is_relay));
        own.is_some_and(|own| own.message == RETURNED_ERROR)
            || root.is_some_and(|root| root.shows_error)
    };
    match cause {
        Cause::Panic { panics, sequel: None } => {
            is_received_aside || (is_received(panics) && !injected.has_hung)
        }
        // A scope waits for threads that the test would have ended, had it gone on.
        Cause::Panic { panics, sequel: Some(Sequel::Deadlock | Sequel::Livelock) } => {
            !IS_IN_DESTRUCTOR.load(Relaxed) && (is_received_aside || is_received(panics))
        }
        Cause::Deadlock { .. } | Cause::LostWakeup { .. } | Cause::Livelock { .. } => {
            is_received_aside
        }
        _ => false,
    }
}
