//! Calls by which a model talks to the search, and state that lasts one schedule.

use std::any::Any;
use std::sync::Arc;

use super::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::op::{IdleWait, Op, OpKind};
use crate::site::Site;

/// A value that must be settled before its schedule ends.
pub(crate) struct TrackedId {
    epoch: u64,
    place: usize,
}

impl Context {
    pub(crate) fn choose(&self, values: usize, site: Site) -> usize {
        self.execution().observations().has_choices |= values > 1;
        let value = self.choose_among(values);
        self.execution().note(EventKind::Choice { value, values }, Some(site));
        value
    }

    /// Whether to drop a future that has been polled this often.
    pub(crate) fn cancels(&self, polls: u32, site: Site) -> bool {
        let mut execution = self.execution();
        let budget = execution.semantics().yields.max(1) as usize;
        // Turns that repeat one another take no decisions.
        if execution.me().spins().is_alone() {
            return false;
        }
        if execution.me().budgets().cancellations_at(site) >= budget {
            execution.observations().cuts.note(Cut::Cancellation, site);
            return false;
        }
        execution.observations().has_choices = true;
        drop(execution);
        let cancels = self.choose_among(2) == 1;
        if cancels {
            let mut execution = self.execution();
            execution.me().budgets_mut().count_cancellation(site);
            execution.note(EventKind::Cancelled { polls }, Some(site));
        }
        cancels
    }

    pub(crate) fn reach(&self, point: &str) {
        let mut execution = self.execution();
        if !execution.has_ended() {
            execution.observations().reach(point);
        }
    }

    pub(crate) fn log(&self, line: String, site: Site) {
        self.execution().note(EventKind::Log(line.into()), Some(site));
    }

    /// Stands for writing to stderr.
    pub fn print(&self, text: String) {
        self.execution().note(EventKind::Print(text.into()), None);
    }

    /// It orders no memory.
    pub fn await_others(&self, site: Site) {
        self.wait_until_idle(Op::at(OpKind::AwaitOthers, site), IdleWait::Watch);
    }

    pub fn wait_until_blocked(&self, site: Site) {
        self.await_others(site);
        let mut execution = self.execution();
        let me = execution.current();
        execution.memory().into_iter().for_each(|memory| memory.acquire_all(me));
    }

    /// The threads that the current one spawns are identical, until the group ends.
    pub(crate) fn begin_identical_threads(&self) {
        let mut execution = self.execution();
        if !execution.semantics().refinements.distinct_threads {
            let me = execution.current();
            execution.symmetry().begin_group(me);
        }
    }

    pub(crate) fn end_identical_threads(&self) {
        let me = self.current_thread();
        self.execution().symmetry().end_group(me);
    }

    pub fn set_exploring(&self, exploring: crate::engine::exec::Exploring) {
        self.execution().set_exploring(exploring);
    }

    pub(crate) fn track(&self, value: String, site: Site) -> TrackedId {
        let mut execution = self.execution();
        TrackedId { epoch: execution.epoch(), place: execution.track(value, site) }
    }

    pub(crate) fn untrack(&self, id: TrackedId, is_settled: bool) {
        let mut execution = self.execution();
        if execution.epoch() == id.epoch {
            execution.untrack(id.place, is_settled);
        }
    }

    /// This schedule's value of the static at `key`.
    pub(crate) fn static_value(
        &self,
        key: usize,
        make: impl Fn() -> Arc<dyn Any + Send + Sync>,
    ) -> Arc<dyn Any + Send + Sync> {
        loop {
            if let Some((_, value)) =
                self.execution().statics().iter().find(|(known, _)| *known == key)
            {
                return value.clone();
            }
            self.execution().begin_static();
            let value = make();
            self.execution().end_static();
            self.execution().statics().push((key, value));
        }
    }
}
