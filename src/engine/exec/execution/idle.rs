//! Carrying out what `waiting` decides, when no thread can run.
//!
//! - Order-free: every choice here depends only on the threads' own state, so
//!   schedules that differ in the order of independent steps idle alike.
//!
//! Tokens depend on the tie-breaks.

use std::time::Duration;

use super::Execution;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::op::{IdleWait, Timer};
use crate::engine::exec::waiting::IdleAction;

impl Execution {
    pub(in crate::engine::exec) fn can_idle(&self) -> bool {
        let mut waiting = self.threads.waiting().peekable();
        waiting.peek().is_some()
            && (self.may_end_blocked()
                || self.deadlines().next().is_some()
                || waiting.any(|(_, _, pending)| pending.idle_wait.is_some()))
    }

    /// Whether the latter half of the schedule had a moment when nothing could run.
    pub fn was_idle_lately(&self) -> bool {
        self.idling.was_lately(self.scheduling.steps)
    }

    /// When the main thread's wait will time out.
    pub fn main_deadline(&self) -> Option<Duration> {
        let timers = &self.threads[ThreadId::MAIN].pending()?.timers;
        timers.iter().filter(|timer| !timer.needs_waking).map(|timer| timer.deadline).min()
    }

    pub(in crate::engine::exec) fn note_hand_over(&mut self) {
        self.idling.note_hand_over();
    }

    pub fn idlings(&self) -> u32 {
        self.idling.rounds()
    }

    fn may_end_blocked(&self) -> bool {
        self.semantics.allow_blocked && self.threads[ThreadId::MAIN].is_finished()
    }

    pub(super) fn idle(&mut self) {
        if self.may_end_blocked() {
            return self.conclude();
        }
        let mut timers = self.threads.waiting().flat_map(|(_, _, pending)| &pending.timers);
        self.observations.needs.usual_timing |= timers.any(|timer| timer.needs_waking);
        drop(timers);
        let slices = self.threads.waiting().filter_map(|(_, _, pending)| match pending.idle_wait {
            Some(IdleWait::Slice(time)) => Some(time),
            _ => None,
        });
        let shortest = slices.min();
        self.idling.begin_round(self.scheduling.steps, shortest);
        if let Some(time) = shortest {
            return self.end_slices(time);
        }
        let has_deadlines = self.deadlines().next().is_some();
        if self
            .idling
            .are_spinners_at_work(has_deadlines || self.time.was_read_lately(), &self.semantics)
        {
            self.threads.level_idle_turns();
        }
        let (spinner, watcher) = (self.next_in(IdleWait::Spin), self.next_in(IdleWait::Watch));
        let turns = spinner.map(|spinner| self.threads[spinner].idle_turns());
        match self.idling.decide(turns, watcher.is_some(), has_deadlines, &self.semantics) {
            IdleAction::WakeWatcher => watcher.into_iter().for_each(|watcher| self.wake(watcher)),
            IdleAction::PassDeadlines(least) => self.pass_deadlines(least),
            IdleAction::Spin(time) => self.let_spin(spinner, time),
            IdleAction::GiveUp(time) => {
                self.let_spin(spinner, time);
                self.fail_livelock();
            }
        }
    }

    /// Lets the threads whose slices are over go on, with the spinners, once `time` has passed.
    fn end_slices(&mut self, time: Duration) {
        let busy = self.threads.waiting().filter(|(_, _, pending)| {
            matches!(pending.idle_wait, Some(IdleWait::Slice(_) | IdleWait::Spin))
        });
        let busy: Vec<_> = busy.map(|(id, ..)| id).collect();
        if busy.len() > 1 || self.scheduling.movers.has_other_than(busy[0]) {
            self.observations.cuts.note(Cut::ForcedOrder, None);
        }
        // In a fixed order, each would always follow the same one, which could starve it for ever.
        if busy.len() > 2 {
            self.threads.reorder(self.idling.rounds());
        }
        busy.into_iter().for_each(|thread| self.wake(thread));
        if self.time_to_next_deadline().is_some_and(|left| left <= time) {
            let least = self.idling.pass_deadlines(&self.semantics);
            self.pass_deadlines(least);
        } else {
            self.time.skip(time);
        }
    }

    fn deadlines(&self) -> impl Iterator<Item = Duration> + '_ {
        let timers = self.threads.waiting().flat_map(|(_, _, pending)| &pending.timers);
        let timers = timers.filter(|timer| !timer.needs_waking);
        let watched = self
            .threads
            .waiting()
            .filter_map(|(_, thread, _)| thread.timeouts().watched_deadline());
        timers.map(|timer| timer.deadline).chain(watched).chain(self.time.alarm_deadlines())
    }

    pub(in crate::engine::exec) fn time_to_next_deadline(&self) -> Option<Duration> {
        Some(self.deadlines().min()?.saturating_sub(self.time.now()))
    }

    fn next_in(&mut self, wait: IdleWait) -> Option<ThreadId> {
        let waiting =
            self.threads.waiting().filter(|(_, _, pending)| pending.idle_wait == Some(wait));
        // The tie-break tells identical threads apart.
        self.observations.needs.distinct_threads |=
            !self.symmetry.is_empty() && waiting.clone().count() > 1;
        waiting.min_by_key(|(_, thread, _)| (thread.idle_turns(), thread.key())).map(|(id, ..)| id)
    }

    fn let_spin(&mut self, spinner: Option<ThreadId>, time: Duration) {
        let spinner = spinner.expect("only a spinner is given a turn");
        self.time.skip(time);
        self.threads[spinner].count_idle_turn();
        self.wake(spinner);
    }

    fn pass_deadlines(&mut self, least: Duration) {
        let due_by = self.time.pass_earliest(&Vec::from_iter(self.deadlines()), least);
        self.threads.each_pending(|pending| {
            pending
                .timers
                .iter_mut()
                .filter(|timer| timer.deadline <= due_by)
                .for_each(Timer::pass_deadline)
        });
        for (_, _, pending) in self.threads.waiting() {
            let is_for_another = |timer: &&Timer| timer.deadline <= due_by && timer.awaits_another;
            if let Some(timer) = pending.timers.iter().find(is_for_another) {
                self.observations.cuts.note(Cut::TimedOut, timer.site);
            }
        }
        self.look_for_hang();
    }
}
