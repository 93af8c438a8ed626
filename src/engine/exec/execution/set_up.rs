//! The start of an unmodified test, until it starts a thread or comes to a decision.
//!
//! No strategy hears of it, and no trace has its steps. So one schedule can go on from where another's
//! set-up ended, if their semantics differ in nothing that counted so far.

use super::Execution;
use crate::engine::exec::determinism::DeterminismCheck;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::observations::Simulated;
use crate::engine::exec::semantics::Semantics;

impl Execution {
    #[inline]
    pub fn is_setting_up(&self) -> bool {
        self.is_setting_up
    }

    #[inline]
    pub(in crate::engine::exec) fn end_set_up(&mut self) {
        if std::mem::take(&mut self.is_setting_up) {
            self.trace.begin_steps();
            // Between processes, only a search that reads steps carries one schedule's events to the next.
            self.checks_determinism = self.trace.keeps_steps() || !self.semantics.rules.sees_std();
        }
    }

    /// Whether it has drawn random bytes or read a clock, which both come from the seed.
    pub fn has_used_seed(&self) -> bool {
        self.observations.has_draws() || self.observations.has_used(Simulated::Time)
    }

    /// Becomes a schedule with these semantics, if that would have had this same set-up.
    pub(in crate::engine::exec) fn adopt(
        &mut self,
        semantics: Semantics,
        keeps_steps: bool,
        history: DeterminismCheck,
    ) -> bool {
        let of_set_up = |own: Semantics| {
            own.of_set_up(self.threads[ThreadId::MAIN].has_yielded(), self.has_used_seed())
        };
        if !self.is_setting_up || of_set_up(semantics) != of_set_up(self.semantics) {
            return false;
        }
        (self.semantics, self.determinism) = (semantics, history);
        self.determinism.rewind(semantics);
        self.memory.adopt(&semantics);
        self.trace.want_steps(keeps_steps);
        true
    }
}
