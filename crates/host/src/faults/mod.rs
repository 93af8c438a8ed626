//! Where a fault may be injected, and whether what follows one is right.
//!
//! It is right for the test to pass, or to end by receiving an error. Such a schedule has no failure.

mod code;
mod message;

use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{
    self, mix, Cause, Context, Crash, Fault, Injected, Mishap, Pardon, Sequel, ThreadId,
};
use selvedge_engine::protocol::test_run::{FaultKinds, Request};

use crate::process::request;
use crate::test::{Test, RETURNED_ERROR};

/// A timer is made within so many frames of its reading of the clock, and a panic begins as near its hook.
const NEAR: usize = 24;

/// Code other than the test's own function has made an async timer. Until then a runtime's wait is only the test's sleep.
static HAS_TIMER: AtomicBool = AtomicBool::new(false);
/// The test has read the clock since a timeout made it leap, so it may fail only because of the time.
static HAS_SEEN_LEAP: AtomicBool = AtomicBool::new(false);
/// The main thread's latest step, while it unwinds, was in a destructor.
static IS_IN_DESTRUCTOR: AtomicBool = AtomicBool::new(false);

/// One that followed the fault.
struct Panic {
    is_main: bool,
    /// Its thread had the fault.
    is_faulted: bool,
    is_relay: bool,
    shows_error: bool,
    is_in_test: bool,
    /// Its place and its message.
    text: String,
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
    let (stack, request) = (code::stack(), request()?);
    let is_runtimes = || code::has(&stack, code::DRIVER);
    let is_place = match mishap {
        // A thread that the test function starts is the test's own, and a runtime may only be sleeping.
        _ if request.has_default_faults => {
            mishap == Mishap::Timeout
                && thread != ThreadId::MAIN
                && !code::has(&stack, code::TEST)
                && !is_runtimes()
        }
        Mishap::Timeout | Mishap::Timeouts => HAS_TIMER.load(Relaxed) || !is_runtimes(),
        _ => true,
    };
    // The error of a call that the test itself makes has reached it.
    let is_own = || thread == ThreadId::MAIN && code::is_in_test(&stack);
    let is_exempt = || !request.exempt_faults.is_empty() && code::has(&stack, code::EXEMPT);
    (is_place && !is_own() && !is_exempt()).then(|| {
        let start = format!("{mishap:?}").bytes().fold(0, |hash, byte| mix(hash, byte.into()));
        stack.iter().fold(start, |hash, &address| mix(hash, address as u64))
    })
}

/// The user has not asked for faults, so whatever may be a watchdog or a limit on time is taken for one.
fn is_default() -> bool {
    request().is_some_and(|request| request.has_default_faults)
}

pub(crate) fn note_clock_reading(cx: &Context) {
    let has_leapt = cx.view().injected().is_some_and(|injected| !injected.leap.is_zero());
    if has_leapt && !HAS_SEEN_LEAP.load(Relaxed) {
        let stack = code::stack();
        let is_tests =
            code::is_in_test(&stack) || (is_default() && cx.current_thread() == ThreadId::MAIN);
        HAS_SEEN_LEAP.store(is_tests && !code::has(&stack, code::TIMED_WAIT), Relaxed);
    }
    // To make a timer, code reads the clock.
    if cx.is_offered(FaultKinds::TIMEOUTS) && !is_default() && !HAS_TIMER.load(Relaxed) {
        let stack = code::stack();
        let maker =
            stack.iter().take(NEAR).rposition(|&address| code::is(address, code::NEW_TIMER));
        HAS_TIMER.store(maker.is_some_and(|maker| !code::is_in_test(&stack[maker + 1..])), Relaxed);
    }
}

pub(crate) fn note_panic(cx: &Context, message: &str, location: Option<&Location<'_>>) {
    let Some(injected) = cx.view().injected().copied() else { return };
    let stack = code::stack();
    let is_unwrap = code::has(&stack[..stack.len().min(NEAR)], code::UNWRAP);
    let at = location.map(|location| format!(" at {location}"));
    panics().push(Panic {
        is_main: cx.current_thread() == ThreadId::MAIN,
        is_faulted: cx.current_thread() == injected.thread,
        is_relay: message::is_relay(message),
        // A closure that cannot be given a thread is dropped before the error can be returned.
        shows_error: injected.is_dropping_closure
            || message::shows_error(message, is_unwrap, injected.mishap),
        is_in_test: code::is_in_test(&stack),
        text: format!("a thread panicked{}: {message}", at.unwrap_or_default()),
    });
}

/// Precedes a step of the main thread, in a schedule that has had its fault.
pub(crate) fn note_step(cx: &Context) {
    if cx.is_unwinding() {
        IS_IN_DESTRUCTOR.store(code::has(&code::stack(), code::DESTRUCTOR), Relaxed);
    }
}

/// `Some` if a schedule that would fail has only received the error of its fault, or may have.
pub(crate) fn pardon(Fault { cause, scene }: &Fault) -> Option<Pardon> {
    let injected = scene.as_ref()?.injected?;
    let is_doubtful = !is_right(cause, injected);
    let panics = panics();
    let is_watchdog = is_default() && panics.first().is_some_and(|panic| panic.is_faulted);
    let is_pardoned = match cause {
        _ if !is_doubtful => true,
        Cause::Crash { crash: Crash::Abort, thread, .. } => {
            is_default() && *thread == injected.thread
        }
        Cause::Panic { sequel: None, .. } => {
            !injected.has_hung && (is_watchdog || HAS_SEEN_LEAP.load(Relaxed))
        }
        _ => false,
    };
    let ending = || match (cause, panics.iter().find(|panic| !panic.is_relay)) {
        (Cause::Crash { crash: Crash::Exit(status), .. }, _) => {
            format!("the process exited with status {status}")
        }
        (Cause::Crash { .. }, _) => "the process aborted".to_owned(),
        (_, Some(first)) => first.text.clone(),
        (_, None) => RETURNED_ERROR.to_owned(),
    };
    is_pardoned.then(|| Pardon { is_doubtful, ending: ending() })
}

fn is_right(cause: &Cause, injected: Injected) -> bool {
    let panics = panics();
    // Whatever a thread of the test's own leaves undone when it gets the error is no fault of the code's.
    let is_received_aside = panics
        .iter()
        .any(|panic| panic.is_in_test && panic.shows_error && !panic.is_relay && !panic.is_main);
    let is_received = |fatal: &[exec::Panic]| {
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
        // A watchdog reports its timeout by ending the process.
        Cause::Crash { crash: Crash::Exit(status), .. } => {
            *status != 0 && !injected.leap.is_zero() && !injected.has_hung
        }
        Cause::Panic { panics, sequel: None } => {
            is_received_aside || (is_received(panics) && !injected.has_hung)
        }
        // A scope waits for threads that the test would have ended, had it gone on.
        Cause::Panic { panics, sequel: Some(Sequel::Deadlock | Sequel::Livelock) } => {
            !IS_IN_DESTRUCTOR.load(Relaxed) && (is_received_aside || is_received(panics))
        }
        // So does one that catches the panic of a failed spawn, as crossbeam's does.
        Cause::Deadlock { .. } | Cause::LostWakeup { .. } | Cause::Livelock { .. } => {
            let is_own_spawn =
                (injected.mishap, injected.thread) == (Mishap::NoThread, ThreadId::MAIN);
            is_received_aside
                || (is_own_spawn && panics.iter().any(|panic| panic.is_main && panic.shows_error))
        }
        _ => false,
    }
}
