//! The memory of a schedule: its heap, and the checks on each access.
//!
//! Every crate is built with LLVM's thread sanitizer pass, which puts a call before each load and store.
//! `hooks` defines those functions. None of them is a step.
//!
//! - Watched: the model's heap, its stacks and thread-locals, the statics, and what a crate's own allocator
//!   gives out. The harness's own memory is none of these.
//! - One at a time: only a model thread's own code is checked, and one OS thread runs them all.

mod accepted;
mod allocator;
mod freed;
pub(crate) mod heap;
mod hooks;
mod ledger;
mod misuse;
pub(crate) mod payloads;
pub(crate) mod private_frames;
mod races;
mod regions;
pub(crate) mod scratch;
mod shadow;
pub(crate) mod tasks;

use std::io;
use std::ops::Range;

use selvedge_engine::exec::{Context, Simulated, ThreadId, Watch};
use selvedge_engine::protocol::test_run::Request;

pub(crate) use accepted::accessor;
pub use allocator::System;
pub use hooks::{after_atomic_access, note_volatile_read};
pub(crate) use hooks::{before_use_of_primitive, note_kernel_access};
pub use ledger::set_users_allocator;
pub use misuse::expect_live;
pub(crate) use regions::{callers, is_on_heap, is_strong_count};

/// For the process that checks a test.
pub(crate) fn prepare(request: &Request) -> io::Result<()> {
    heap::reserve().map_err(|error| {
        io::Error::other(format!(
            "it reserves 1 TB of address space, which takes no memory, and that failed: {error}. \
             Lift the cap with `ulimit -v unlimited`, and let the kernel overcommit"
        ))
    })?;
    accepted::prepare(&request.accepted_races)?;
    private_frames::prepare()
}

/// For a schedule's own process. It may be a fork of another schedule, whose test runs a check.
/// One that does not keep its stacks may be repeated, and is quicker for it: see [`private_frames`].
pub(crate) fn begin_schedule(cx: &Context, watch: Option<Watch>, keeps_stacks: bool) {
    let may_be_repeated = !keeps_stacks && !crate::process::is_debugging();
    private_frames::begin_schedule(may_be_repeated && cx.detects_races());
    tasks::begin(keeps_stacks);
    payloads::take();
    heap::set_prompt_reuse(false);
    regions::forget_threads();
    misuse::set_watch(cx, watch);
    races::begin(cx, watch);
    if ledger::users_allocator().is_some() {
        cx.note_use(Simulated::Allocator);
    }
}

/// For the first thread, when it starts the second.
pub(crate) fn begin_sharing(reuses_addresses: bool) {
    heap::set_prompt_reuse(reuses_addresses);
    private_frames::begin_sharing(regions::first_stack());
}

/// For a new thread. An earlier one may have had the same addresses.
pub(crate) fn begin_thread(cx: &Context, stack: Range<usize>, locals: Range<usize>) {
    regions::add_thread(cx.current_thread(), stack.clone(), locals.clone());
    if cx.current_thread() != ThreadId::MAIN {
        private_frames::begin_sharing(stack.clone());
    }
    for addresses in [stack, locals] {
        cx.forget_atomics(addresses.clone());
        races::forget(addresses);
    }
}
