//! For a schedule that has a process to itself, where the allocator and the C
//! library's functions lead into the model too.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::decision_log::mix;
use crate::engine::exec::determinism::DeterminismCheck;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::fault::{Cause, Crash, Sequel};
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::observations::{InnerCheck, Runtime, Simulated};
use crate::engine::exec::semantics::SET_UP_SEED;
use crate::engine::exec::stacks::{CaughtPanic, Stacks};

thread_local! {
    /// True on every OS thread, except while one runs a model thread's own code.
    static IS_PAUSED: Cell<bool> = const { Cell::new(true) };
}

#[inline]
pub(super) fn is_paused() -> bool {
    IS_PAUSED.get()
}

/// Not inlined, so that a caller in an instrumented crate does not report its use of the flag.
#[inline(never)]
fn set_paused(is_paused: bool) -> bool {
    IS_PAUSED.replace(is_paused)
}

struct Restore(bool);

impl Drop for Restore {
    fn drop(&mut self) {
        set_paused(self.0);
    }
}

impl Context {
    pub fn has_own_process(&self) -> bool {
        self.executor.has_own_process()
    }

    /// Whether the caller is anything but a model thread's own code.
    #[inline]
    pub fn is_paused() -> bool {
        is_paused()
    }

    /// Runs `work` as if outside a check. Under `selvedge test` the race detector then ignores both
    /// what it does and the memory that it allocates.
    #[inline]
    pub fn pause<R>(work: impl FnOnce() -> R) -> R {
        let _restore = Restore(set_paused(true));
        work()
    }

    /// Runs a model thread's own code.
    pub fn unpause<R>(work: impl FnOnce() -> R) -> R {
        let _restore = Restore(set_paused(false));
        work()
    }

    /// The running model, unless the caller is the harness itself.
    #[inline]
    pub fn of_caller() -> Option<Rc<Self>> {
        Self::current().filter(|cx| cx.is_free())
    }

    /// False if a signal or an allocation has interrupted the runtime.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.execution.try_borrow_mut().is_ok()
    }

    /// Has each event of this schedule keep its call stack.
    pub fn keep_stacks(&self, stacks: Stacks) {
        self.execution().keep_stacks(stacks);
    }

    /// For schedules whose faults are never reported, nor shrunk.
    pub fn drop_events(&self) {
        self.execution().drop_events();
    }

    /// Exchanges what this schedule is compared with, or what it leaves for the next.
    pub fn replace_history(&self, history: DeterminismCheck) -> DeterminismCheck {
        std::mem::replace(self.execution().determinism(), history)
    }

    pub fn crash(&self, crash: Crash) -> ! {
        let mut execution = self.execution();
        if crash == Crash::Abort && execution.is_unwinding() {
            execution.fail_panic(Some(Sequel::DoublePanic));
        }
        execution.note(EventKind::Crash, None);
        let (thread, stack) = (execution.current(), execution.capture_stack());
        execution.fail(Cause::Crash { crash, thread, stack });
        drop(execution);
        self.abandon()
    }

    pub fn unsupported(&self, call: &str) -> ! {
        let mut execution = self.execution();
        let stack = execution.capture_stack();
        execution.fail(Cause::Unsupported { call: call.to_owned(), stack });
        drop(execution);
        self.abandon()
    }

    /// Ends the schedule at its step limit, which a token holds, so that a replay ends there too.
    pub fn end_as_livelock(&self) {
        self.execution().limit_steps();
    }

    /// Ends the schedule because the current thread takes no more steps.
    pub fn end_as_computing(&self) -> ! {
        let mut execution = self.execution();
        let (thread, stack) = (execution.current(), execution.capture_stack());
        execution.fail(Cause::Computing { thread, stack });
        drop(execution);
        self.abandon()
    }

    /// Reads the clock with no step. Each reading is later than the last.
    pub fn elapsed_without_step(&self) -> Duration {
        let mut execution = self.execution();
        execution.tick();
        execution.time().now()
    }

    /// Says that the atomics in each range are those from the address beside it on.
    pub fn set_aliases(&self, aliases: Vec<(std::ops::Range<usize>, usize)>) {
        self.execution().set_aliases(aliases);
    }

    pub fn note_search(&self) {
        self.execution().observations().has_searched = true;
    }

    /// Says that an operation which other threads can see was no step, so no search is a proof.
    pub fn note_forced_order(&self) {
        let mut execution = self.execution();
        if execution.threads().unfinished() > 1 {
            execution.observations().cuts.note(Cut::ForcedOrder, None);
        }
    }

    pub fn unfinished_threads(&self) -> Vec<ThreadId> {
        let execution = self.execution();
        execution
            .threads()
            .iter()
            .filter(|(_, thread)| !thread.is_finished())
            .map(|(id, _)| id)
            .collect()
    }

    /// The current thread's name, or else the test's.
    pub fn thread_name(&self) -> Option<Arc<str>> {
        let own = self.execution().me().name().cloned();
        own.or_else(|| self.main_name().map(Arc::from))
    }

    /// Says that the schedule has used something that differs from the real machine's.
    pub fn note_use(&self, of: Simulated) {
        self.execution().observations().simulated[of as usize] = true;
    }

    pub fn note_caught_panic(&self, caught: CaughtPanic) {
        self.execution().observations().add_caught_panic(caught);
    }

    pub fn note_runtime(&self, runtime: Runtime) {
        self.execution().observations().runtime = runtime;
    }

    /// Whether what is printed is to be a step.
    pub fn has_output_steps(&self) -> bool {
        self.execution().semantics().refinements.output_steps
    }

    /// Says that a thread has held the lock of a standard stream while it waited, or took another.
    pub fn need_output_steps(&self) {
        let mut execution = self.execution();
        execution.observations().needs.output_steps |= execution.thread_count() > 1;
    }

    /// What this sample's clocks are derived from.
    pub fn random_seed(&self) -> u32 {
        self.execution().semantics().random_seed & SET_UP_SEED
    }

    /// The same for a draw of the current thread. Each thread has a sequence of its own, so that
    /// draws commute.
    pub fn seed_of_draws(&self) -> u64 {
        let mut execution = self.execution();
        execution.observations().cuts.note(Cut::Draws, None);
        let bits = if execution.thread_count() == 1 { SET_UP_SEED } else { u32::MAX };
        mix(execution.me().key(), (execution.semantics().random_seed & bits).into())
    }

    /// The virtual time for which one thread has computed, or all have. It is no step.
    pub fn cpu_time(&self, of: Option<ThreadId>) -> Duration {
        let execution = self.execution();
        let threads = execution.threads().iter().filter(|(id, _)| of.is_none_or(|own| own == *id));
        threads.map(|(_, thread)| thread.cpu_time()).sum()
    }

    pub fn note_inner_check(&self, check: InnerCheck) {
        self.execution().observations().inner_checks.push(check);
    }
}
