//! The engine's host, in a test that `selvedge test --loom` runs.
//!
//! libtest runs the test and decides whether it passed. After each model, the request's file is
//! given the answer so far.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::UNIX_EPOCH;

use selvedge_confinement::calls::{self, Call, Constructor, Hooks, Origin, Words};
use selvedge_confinement::files::{self, outside_view};
use selvedge_engine::check::{Check, Failure, Host};
use selvedge_engine::exec::Rules;
use selvedge_engine::executor::{Body, InProcess, Isolation};
use selvedge_engine::protocol::test_run::{Answer, RequestFile};
use selvedge_engine::whole_test::{both, LoomTest};

/// All the schedules of a test run in one process, so they share one private view of the files.
#[used]
#[expect(unsafe_code, reason = "it is a constructor, which runs before the others")]
#[link_section = ".preinit_array"]
static AT_START: Constructor = begin;

extern "C" fn begin(_: c_int, _: Words, environment: Words) {
    selvedge_engine::set_host(&ForLoom);
    let now = || UNIX_EPOCH.elapsed().unwrap_or_default();
    calls::begin(environment, Hooks { now, traps: |_| false, on_trap, on_refusal: |_| {} });
}

/// # Safety
/// As for [`calls::make`].
#[expect(unsafe_code, reason = "it makes a system call")]
unsafe fn on_trap(call: Call, _: Origin) -> isize {
    // SAFETY: the caller makes the same promise.
    unsafe { calls::make(call) }
}

static TEST: LazyLock<(RequestFile, LoomTest)> = LazyLock::new(|| {
    let file = RequestFile::of_this_process();
    let request = file.read().expect("the command has left a request");
    (file, LoomTest::new(request))
});

static MODELS_BEGUN: AtomicU32 = AtomicU32::new(0);
/// For the models that have ended.
static ANSWER: Mutex<Option<Answer>> = Mutex::new(None);

struct ForLoom;

impl Host for ForLoom {
    fn rules(&self) -> Rules {
        Rules::Loom
    }

    fn isolation(&self) -> &'static dyn Isolation {
        // loom's first thread has no name.
        &InProcess { main_name: None }
    }

    fn target(&self) -> &str {
        &TEST.1.request().target
    }
}

pub(crate) fn check() -> Check {
    TEST.1.check()
}

pub(crate) fn run(check: Check, body: Body) -> Result<(), Failure> {
    let (file, test) = &*TEST;
    let progress = |progress| outside_view(|| file.tell(progress));
    let ordinal = MODELS_BEGUN.fetch_add(1, Relaxed) + 1;
    let Some((answer, failure)) = test.run(check, &body, ordinal, &progress) else { return Ok(()) };
    if failure.is_some() {
        outside_view(|| file.tell_of_failure());
        files::keep(test.request());
    }
    let mut so_far = ANSWER.lock().unwrap_or_else(PoisonError::into_inner);
    let answer = so_far.take().map_or_else(|| answer.clone(), |earlier| both(earlier, &answer));
    outside_view(|| file.answer(so_far.insert(answer))).expect("the request's file can be written");
    failure.map_or(Ok(()), Err)
}
