//! What an executor does to a schedule.

use std::any::Any;
use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::{Context, Executor};
use crate::engine::exec::determinism::DeterminismCheck;
use crate::engine::exec::execution::Execution;
use crate::engine::exec::fault::{Cause, Divergence, Fault};
use crate::engine::exec::heartbeat::Heartbeat;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::observations::{Observations, SetUp};
use crate::engine::exec::op::Transition;
use crate::engine::exec::semantics::Semantics;

/// What an executor does next.
pub(crate) enum Next {
    /// Resume this thread: it has taken its step, or is to unwind.
    Run(ThreadId),
    AllFinished,
    /// A destructor waits for something that will never happen.
    Stuck,
}

impl Context {
    pub(crate) fn new(heartbeat: Arc<Heartbeat>, executor: Rc<dyn Executor>) -> Rc<Self> {
        Rc::new(Self { execution: RefCell::new(Execution::new(heartbeat)), executor })
    }

    /// Nothing watches it from within its process, which has no thread outside the model.
    pub fn for_own_process(executor: Rc<dyn Executor>) -> Rc<Self> {
        Self::new(Arc::default(), executor)
    }

    pub fn view(&self) -> Ref<'_, Execution> {
        self.execution.borrow()
    }

    /// Begins a schedule. Its trace has steps only if the strategy reads them.
    pub fn begin(&self, semantics: Semantics, keeps_steps: bool) {
        self.execution().reset(semantics, keeps_steps);
    }

    /// At the end of a set-up: goes on as another schedule, if that would have had the same set-up.
    pub fn adopt(
        &self,
        semantics: Semantics,
        keeps_steps: bool,
        history: DeterminismCheck,
    ) -> bool {
        self.execution().adopt(semantics, keeps_steps, history)
    }

    pub fn note_set_up(&self, set_up: SetUp) {
        self.execution().observations().longest.set_up = set_up;
    }

    /// Takes steps until a thread is to be resumed. `pick` gives an index into the options.
    #[inline]
    pub(crate) fn advance(
        &self,
        pick: impl FnMut(&Execution) -> Result<usize, Divergence>,
    ) -> Next {
        self.advance_until_ended(pick)
            .map_or_else(|| next_to_unwind(&mut self.execution()), Next::Run)
    }

    /// The same, with `None` once the schedule has ended.
    #[inline]
    pub fn advance_until_ended(
        &self,
        mut pick: impl FnMut(&Execution) -> Result<usize, Divergence>,
    ) -> Option<ThreadId> {
        loop {
            let mut execution = self.execution();
            if execution.has_ended() {
                return None;
            }
            if let Some(thread) = execution.survey() {
                execution.take_eagerly(thread);
                return Some(thread);
            }
            if execution.has_ended() {
                continue;
            }
            if execution.options().len() > 1 {
                execution.end_set_up();
            }
            let option = if execution.is_setting_up() { Ok(0) } else { pick(&execution) };
            match option.map(|option| execution.take(option)) {
                Ok(Some(thread)) => return Some(thread),
                Ok(None) => {
                    drop(execution);
                    self.start_due_alarms();
                }
                Err(divergence) => execution.fail(Cause::Nondeterministic(divergence)),
            }
        }
    }

    /// Gives a fault to a schedule that has ended without one.
    pub fn fail_afterwards(&self, cause: Cause) {
        self.execution().fail_afterwards(cause);
    }

    pub fn take_fault(&self) -> Option<Fault> {
        self.execution().take_fault()
    }

    pub fn take_observations(&self) -> Observations {
        std::mem::take(self.execution().observations())
    }

    /// The schedule's statics, to be dropped outside the model.
    pub(crate) fn take_statics(&self) -> Vec<(usize, Arc<dyn Any + Send + Sync>)> {
        std::mem::take(self.execution().statics())
    }
}

/// The parts of [`advance`](Context::advance), for an executor that picks the
/// thread before it knows the options.
impl Context {
    pub fn list_options(&self) {
        let mut execution = self.execution();
        if !execution.has_ended() {
            execution.survey();
        }
    }

    pub fn take(&self, option: usize) {
        let has_idled = self.execution().take(option).is_none();
        if has_idled {
            self.start_due_alarms();
        }
    }

    pub fn unwind(&self, by: Transition) {
        self.execution().unwind(by);
    }

    pub fn fail(&self, cause: Cause) {
        self.execution().fail(cause);
    }
}

fn next_to_unwind(execution: &mut Execution) -> Next {
    let threads = (0..execution.thread_count()).map(ThreadId::from_index);
    let mut order = std::iter::once(execution.current()).chain(threads);
    match order
        .find_map(|thread| Some(Transition { thread, reason: execution.way_to_unwind(thread)? }))
    {
        Some(by) => {
            execution.unwind(by);
            Next::Run(by.thread)
        }
        None if execution.all_finished() => Next::AllFinished,
        None => Next::Stuck,
    }
}
