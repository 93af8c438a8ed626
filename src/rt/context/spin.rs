//! Yielding: carrying out what `rt::spin` decides.

use super::{Choice, Context};
use crate::rt::event::EventKind;
use crate::rt::legacy::Correction;
use crate::rt::op::{IdleWait, Op, OpKind, PendingOp, WakeReason};
use crate::rt::spin::{SpinEnd, Yield, MOST_TURNS};
use crate::site::Site;

impl Context {
    pub fn yield_now(&self, site: Site) {
        match self.judge_turn(site) {
            Yield::Free => self.hidden_switch(site),
            Yield::Wait { .. } => self.wait_until_idle(Op::at(OpKind::Spin, site), IdleWait::Spin),
            Yield::Skip | Yield::Repeating => {}
        }
    }

    /// Ends a turn with a brief wait. Returns whether that wait may end freely.
    pub(super) fn end_turn(&self, site: Site) -> bool {
        !matches!(self.judge_turn(site), Yield::Wait { .. })
    }

    pub(super) fn wait_until_idle(&self, op: Op, wait: IdleWait) {
        let wake = self.execution().prepare_wait();
        self.step(PendingOp { idle_wait: Some(wait), ..PendingOp::signal(op, wake) });
    }

    /// Decides what a repeating loop does, so the answer is never `Repeating`.
    fn judge_turn(&self, site: Site) -> Yield {
        if let Some(verdict) = self.yield_alone() {
            return verdict;
        }
        let mut execution = self.execution();
        let semantics = *execution.semantics();
        let verdict = if execution.has(Correction::Spins) {
            execution.me().spins().end_turn(site, &semantics)
        } else {
            execution.me().spins().count_yield(site, &semantics)
        };
        match verdict {
            Yield::Wait { is_cut: true } => {
                _ = execution.observations().loop_cut.get_or_insert(site)
            }
            Yield::Skip => execution.beat(),
            _ => {}
        }
        drop(execution);
        match verdict {
            Yield::Repeating if self.decide(Choice::Spin(site)) == 1 => self.begin_alone(site),
            Yield::Repeating => Yield::Wait { is_cut: false },
            verdict => verdict,
        }
    }

    /// One step declares all that the turn touches, and stands for every repeat.
    fn begin_alone(&self, site: Site) -> Yield {
        let (footprint, can_block) = self.execution().me().spins().footprint_of_turn(site);
        if can_block {
            // The step does not wait for its locks, so it sees when they are released.
            self.need_release_steps();
        }
        self.step(PendingOp::new(Op::at(OpKind::Spin, site), footprint));
        let most_yields = match self.decide(Choice::Turns(site)) {
            0 => MOST_TURNS,
            1 => return Yield::Free,
            yields => yields,
        };
        let mut execution = self.execution();
        let semantics = *execution.semantics();
        execution.me().spins().begin_alone(site, most_yields, &semantics);
        Yield::Skip
    }

    /// Counts a yield of turns that are running alone, if any are.
    fn yield_alone(&self) -> Option<Yield> {
        self.end_alone_if_changed();
        let mut execution = self.execution();
        let alone = execution.me().spins().alone()?;
        alone.yields += 1;
        let (is_over, is_probe) = (alone.has_used_its_yields(), alone.is_probe());
        execution.beat();
        drop(execution);
        if !is_over {
            return Some(Yield::Skip);
        }
        self.end_alone(if is_probe { Some(SpinEnd::Endless) } else { None });
        Some(if is_probe { Yield::Wait { is_cut: false } } else { Yield::Free })
    }

    /// Performs the operation if it is part of the turn. Otherwise the loop has ended.
    pub(super) fn repeat_alone(&self, pending: &PendingOp) -> Option<WakeReason> {
        self.end_alone_if_changed();
        let mut execution = self.execution();
        let is_possible = execution.me().spins().is_alone() && !execution.has_ended();
        let reason = is_possible.then(|| execution.repeat_alone(pending)).flatten();
        drop(execution);
        if reason.is_none() {
            self.end_alone(None);
        }
        reason
    }

    /// Says that the current thread is doing something that no repeated turn does.
    #[inline]
    pub(super) fn leave_loop(&self) {
        if self.execution().me().spins().is_alone() {
            self.end_alone_if_changed();
            self.end_alone(None);
        }
    }

    fn end_alone_if_changed(&self) {
        if self.execution().me().spins().has_seen_change() {
            self.end_alone(Some(SpinEnd::Changed));
        }
    }

    /// With no other `end`, the loop ran out.
    fn end_alone(&self, end: Option<SpinEnd>) {
        let mut execution = self.execution();
        let Some(alone) = execution.me().spins().end_alone() else { return };
        if alone.yields > 1 {
            execution.note(EventKind::SpunAlone(alone.yields as u32 - 1), Some(alone.site));
            if end.is_none() && alone.may_have_effects() {
                execution.observations().loop_cut.get_or_insert(alone.site);
            }
        }
        if alone.is_probe() {
            self.executor.spin_ended(
                &execution,
                alone.site,
                end.unwrap_or(SpinEnd::Bounded(alone.yields)),
            );
        }
    }
}
