//! What a default `#[tokio::test]` calls, once our `#[test]` has rewritten it.

use std::future::{poll_fn, Future};
use std::panic::PanicHookInfo;

use selvedge_engine::exec::{Context, Runtime};
use selvedge_engine::protocol::test_run::NEEDS_ONE_THREAD;
use selvedge_engine::site::panic_text;

use crate::process::request;

fn note(runtime: Runtime) {
    if let Some(cx) = Context::of_caller() {
        cx.note_runtime(runtime);
    }
}

fn is_multi_thread() -> bool {
    request().is_some_and(|request| request.is_multi_thread)
}

/// Whether its runtime is to have workers.
pub fn wants_workers() -> bool {
    if is_multi_thread() {
        note(Runtime::OnWorkers);
    }
    is_multi_thread()
}

/// Says that it cannot have them after all.
pub fn lacks_workers() {
    note(Runtime::LacksWorkers);
}

/// The test's `body`. On one thread, a task that a poll of it has spawned is still there when the poll ends.
pub fn watching_tasks<F: Future>(
    body: F,
    count_tasks: impl Fn() -> usize,
) -> impl Future<Output = F::Output> {
    let mut body = Box::pin(body);
    poll_fn(move |context| {
        let poll = body.as_mut().poll(context);
        look_for_tasks(&count_tasks);
        poll
    })
}

fn look_for_tasks(count_tasks: &dyn Fn() -> usize) {
    // The count is the harness's own business, so it takes no step.
    if !is_multi_thread() && Context::pause(count_tasks) > 0 {
        note(Runtime::TasksOnOneThread);
    }
}

/// Ends the schedule if this panic is tokio's refusal to pause time, or the like, on workers that we gave it.
pub(crate) fn refuse_if_for_one_thread(info: &PanicHookInfo<'_>) {
    if is_multi_thread() && panic_text(info.payload()).contains("requires the `current_thread`") {
        if let Some(cx) = Context::of_caller() {
            Context::pause(|| cx.unsupported(NEEDS_ONE_THREAD));
        }
    }
}
