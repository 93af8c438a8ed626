//! Yielding: carrying out what `waiting` decides.

use std::time::Duration;

use super::{Choice, Context};
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::op::{Footprint, IdleWait, Op, OpKind, PendingOp, WakeReason};
use crate::engine::exec::waiting::{
    Effect, Purpose, SpinEnd, Yield, BRIEF, LONGEST_STRETCH, WAITS_BEFORE_RUNNING_OUT,
};
use crate::site::Site;

impl Context {
    pub fn yield_now(&self, site: Site) {
        match self.judge_turn(site) {
            Yield::Free if self.rules().yields_give_way() => self.give_way(site),
            Yield::Free => self.hidden_switch(site),
            Yield::Wait { .. } => {
                self.wait_until_idle(Op::at(OpKind::Spin, site), IdleWait::Spin);
                self.run_out_before_deadline(site);
            }
            Yield::Skip | Yield::Repeating => {}
        }
    }

    /// A step before which a switch is no preemption, as at loom's yields.
    pub(in crate::engine::exec) fn give_way(&self, site: Site) {
        self.step(PendingOp::new(Op::at(OpKind::GiveWay, site), Footprint::default()));
    }

    /// Ends a turn with a brief wait. Returns whether that wait may end freely.
    pub(super) fn end_turn(&self, site: Site) -> bool {
        !matches!(self.judge_turn(site), Yield::Wait { .. })
    }

    pub(super) fn wait_until_idle(&self, op: Op, wait: IdleWait) {
        let wake = self.execution().prepare_wait();
        self.step(PendingOp { idle_wait: Some(wait), ..PendingOp::signal(op, wake) });
    }

    /// Precedes an operation, and ends the current thread's time slice if that is over.
    #[inline]
    pub(in crate::engine::exec) fn count_in_slice(&self, effect: Effect, site: Site) {
        let mut execution = self.execution();
        if !execution.semantics().rules.computing_takes_time() || execution.me().spins().is_alone()
        {
            return;
        }
        if let Some(time) = execution.me().slice().count(effect) {
            execution.me().add_cpu_time(time);
            drop(execution);
            self.wait_until_idle(Op::at(OpKind::SliceEnd, site), IdleWait::Slice(time));
        }
    }

    /// Decides what a repeating loop does, so the answer is never `Repeating`.
    fn judge_turn(&self, site: Site) -> Yield {
        if let Some(verdict) = self.yield_alone() {
            return verdict;
        }
        let mut execution = self.execution();
        let semantics = *execution.semantics();
        let new_turns = execution.me().spins().new_turns();
        let verdict = execution.me().spins().end_turn(site, &semantics);
        if semantics.rules.computing_takes_time() && execution.me().spins().new_turns() != new_turns
        {
            // Time passes with its slices, so it need never leap past a loop that gets somewhere.
            execution.me().reset_idle_turns();
        }
        match verdict {
            Yield::Wait { is_cut: true } if execution.threads().unfinished() > 1 => {
                execution.observations().cuts.note(Cut::Loop, site)
            }
            Yield::Skip => execution.beat(),
            Yield::Repeating => execution.me().reset_idle_turns(),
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
    fn step_for_turns(&self, site: Site) {
        let (footprint, can_block) = self.execution().me().spins().footprint_of_turn(site);
        if can_block {
            // The step does not wait for its locks, so it sees when they are released.
            self.need_release_steps();
        }
        self.step(PendingOp::new(Op::at(OpKind::Spin, site), footprint));
    }

    fn begin_alone(&self, site: Site) -> Yield {
        self.step_for_turns(site);
        let purpose = match self.decide(Choice::Turns(site)) {
            0 => Purpose::Probe,
            1 => return Yield::Free,
            turns => Purpose::Turns(turns),
        };
        let mut execution = self.execution();
        let semantics = *execution.semantics();
        let most_time = match execution.me().budgets().may_time_out_early() {
            true => LONGEST_STRETCH,
            false if semantics.early_timeouts > 0 => BRIEF,
            false => Duration::ZERO,
        };
        let most_time = most_time.min(execution.time().delay_left());
        execution.me().spins().begin_alone(site, purpose, most_time, &semantics);
        Yield::Skip
    }

    fn run_out_before_deadline(&self, site: Site) {
        let mut execution = self.execution();
        let semantics = *execution.semantics();
        let is_due =
            execution.me().spins().count_wait(site, &semantics) == Some(WAITS_BEFORE_RUNNING_OUT);
        let Some(time_left) = is_due.then(|| execution.time_to_next_deadline()).flatten() else {
            return;
        };
        drop(execution);
        self.step_for_turns(site);
        let mut execution = self.execution();
        execution.me().spins().begin_alone(
            site,
            Purpose::BeforeDeadline,
            time_left / 2,
            &semantics,
        );
    }

    /// Counts a yield of turns that are running alone, if any are.
    fn yield_alone(&self) -> Option<Yield> {
        self.end_alone_if_changed();
        let mut execution = self.execution();
        let alone = execution.me().spins().alone()?;
        let (time, is_over, purpose) = (alone.count_yield(), alone.is_over(), alone.purpose());
        execution.time().skip(time);
        // Times double, so this is the turn at which they stop being brief.
        if (BRIEF..BRIEF * 2).contains(&time) && purpose != Purpose::BeforeDeadline {
            execution.me().budgets_mut().spend_early_timeout();
        }
        execution.beat();
        drop(execution);
        if !is_over {
            return Some(Yield::Skip);
        }
        let has_run_as_asked = matches!(purpose, Purpose::Turns(_));
        self.end_alone((!has_run_as_asked).then_some(SpinEnd::Endless));
        Some(if has_run_as_asked { Yield::Free } else { Yield::Wait { is_cut: false } })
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
    pub(in crate::engine::exec) fn leave_loop(&self) {
        if self.execution().me().spins().is_alone() {
            self.end_alone_if_changed();
            self.end_alone(None);
        }
    }

    fn end_alone_if_changed(&self) {
        let end = self.execution().me().spins().end_by_change();
        if end.is_some() {
            self.end_alone(end);
        }
    }

    /// With no other `end`, the loop ran out.
    fn end_alone(&self, end: Option<SpinEnd>) {
        let mut execution = self.execution();
        let Some(alone) = execution.me().spins().end_alone() else { return };
        let (site, turns) = (alone.site(), alone.turns());
        let end = end.unwrap_or(SpinEnd::Bounded(turns));
        if turns > 1 {
            execution.note(EventKind::SpunAlone(turns as u32 - 1), Some(site));
            let cuts = &mut execution.observations().cuts;
            cuts.note(if end == SpinEnd::Endless { Cut::Endless } else { Cut::Turns }, site);
            if alone.may_have_effects(end) {
                cuts.note(Cut::Loop, site);
            }
        }
        if alone.purpose() == Purpose::Probe {
            self.executor.spin_ended(&execution, site, end);
        }
    }

    /// Says that the current thread has borrowed a lock's data mutably.
    pub fn note_hidden_effects(&self) {
        self.execution().me().spins().note_hidden_effects();
    }
}
