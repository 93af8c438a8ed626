//! Which transitions are possible.
//!
//! Tokens index into the options, so their order is a stored format.

use super::Execution;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::op::{
    Firing, Footprint, IdleWait, OpKind, PendingOp, Timer, Transition, WakeReason,
};
use crate::engine::exec::threads::Thread;
use crate::engine::exec::trace::Untaken;

impl Execution {
    /// The thread that a switch would interrupt, if it can go on.
    pub(crate) fn running(&self) -> Option<ThreadId> {
        self.scheduling.at_hidden_switch.or(self.scheduling.last_mover)
    }

    /// Whether taking this option interrupts a thread that could go on.
    pub(crate) fn preempts(&self, option: Transition) -> bool {
        let first = self.scheduling.options[0];
        self.running().map(Transition::ready) == Some(first)
            && option.thread != first.thread
            && !self.could_have_blocked(first.thread)
    }

    fn could_have_blocked(&self, running: ThreadId) -> bool {
        let pending = self.threads[running].pending();
        if pending.is_some_and(|pending| pending.op.kind == OpKind::GiveWay) {
            return true;
        }
        let next = self.footprint_of(Transition::ready(running));
        self.scheduling.last_mover == Some(running)
            && next.is_some_and(|next| self.scheduling.blocking.could_block(running, next))
    }

    /// Whether what counts as a preemption depends on when this thread takes its next step.
    pub(crate) fn is_beside_eager_steps(&self, running: ThreadId) -> bool {
        self.could_have_blocked(running) || self.scheduling.blocking.has_written_early(running)
    }

    /// Whether this option is an early timeout or a spurious wake-up, which need
    /// never happen.
    pub(crate) fn is_optional(&self, option: Transition) -> bool {
        match (option.reason, self.threads[option.thread].pending()) {
            (WakeReason::Timeout(timer), Some(pending)) => {
                !self.is_due(&pending.timers[usize::from(timer)])
            }
            (reason, _) => reason == WakeReason::Spurious,
        }
    }

    /// Whether this option ends a wait so brief that it spends no budget.
    pub(crate) fn is_brief(&self, option: Transition) -> bool {
        match (option.reason, self.threads[option.thread].pending()) {
            (WakeReason::Timeout(timer), Some(pending)) => {
                pending.timers[usize::from(timer)].firing == Firing::Free
            }
            _ => false,
        }
    }

    /// Whether a thread has ever yielded.
    pub(crate) fn has_yielded(&self, thread: ThreadId) -> bool {
        self.threads[thread].has_yielded()
    }

    /// `None` for idling.
    #[inline]
    pub(crate) fn footprint_of(&self, option: Transition) -> Option<&Footprint> {
        self.threads[option.thread].pending()?.footprint(option.reason)
    }

    /// The optional ways in which a thread's wait could end, now or later.
    pub(crate) fn optional_ways(&self, thread: ThreadId) -> Vec<WakeReason> {
        let thread = &self.threads[thread];
        let Some(pending) = thread.pending() else { return Vec::new() };
        let early = pending.timeouts().filter(|(_, timer)| self.may_fire_early(thread, timer));
        let spurious = pending.spurious.is_some() && thread.budgets().may_wake_spuriously();
        early.map(|(reason, _)| reason).chain(spurious.then_some(WakeReason::Spurious)).collect()
    }

    /// The objects that a thread contends for with its next step, if that is one
    /// of its ordinary ways or `optional`. Its own signals are left out.
    pub fn contended_objects(
        &self,
        thread: ThreadId,
        optional: Option<WakeReason>,
    ) -> Vec<crate::engine::exec::ids::ObjectId> {
        let Some(pending) = self.threads[thread].pending() else { return Vec::new() };
        let mut signals = pending.ready.accesses().iter().filter(|access| access.awaits_signal());
        let ready =
            signals.all(|&access| self.objects.permits(access)).then_some(WakeReason::Ready);
        let due = pending.timeouts().filter(|(_, timer)| timer.firing == Firing::Due);
        let ways = ready.into_iter().chain(due.map(|(reason, _)| reason)).chain(optional);
        let wake = self.threads[thread].signals().wake.into();
        let mut objects = Vec::new();
        for access in
            ways.filter_map(|reason| pending.footprint(reason)).flat_map(Footprint::accesses)
        {
            if !access.awaits_signal() && access.object != wake && !objects.contains(&access.object)
            {
                objects.push(access.object);
            }
        }
        objects
    }

    /// The transitions that are not possible now: those of one thread, or of all.
    pub(crate) fn impossible_transitions(&self, only: Option<ThreadId>) -> Vec<Untaken> {
        let mut untaken = Vec::new();
        let before = self.trace.steps().len();
        for (thread, _, pending) in
            self.threads.waiting().filter(|(id, ..)| only.is_none_or(|only| only == *id))
        {
            let mut signals = pending.ready.accesses().iter().filter(|access| !access.writes);
            if !self.objects.allow(&pending.ready)
                && signals.all(|&access| self.objects.permits(access))
            {
                let (footprint, racing) = (pending.ready.clone(), pending.ready.clone());
                untaken.push(Untaken { before, by: Transition::ready(thread), footprint, racing });
            }
            for reason in self.optional_ways(thread) {
                let footprint = pending.footprint(reason).expect("a way has a footprint");
                let obstacles =
                    footprint.accesses().iter().filter(|&&access| !self.objects.permits(access));
                let racing =
                    obstacles.fold(Footprint::default(), |racing, &access| racing.and(access));
                if !racing.accesses().is_empty() {
                    untaken.push(Untaken {
                        before,
                        by: Transition { thread, reason },
                        footprint: footprint.clone(),
                        racing,
                    });
                }
            }
        }
        untaken
    }

    fn is_due(&self, timer: &Timer) -> bool {
        timer.firing == Firing::Due && self.objects.allow(&timer.footprint)
    }

    /// Once a deadline has passed, the thread must notice before it goes on.
    #[inline]
    pub(super) fn is_ready(&self, pending: &PendingOp) -> bool {
        self.objects.allow(&pending.ready) && !pending.timers.iter().any(|timer| self.is_due(timer))
    }

    /// Lists the options, or finds a thread that can take an eager step, or ends
    /// the schedule for want of either.
    pub(in crate::engine::exec) fn survey(&mut self) -> Option<ThreadId> {
        if self.scheduling.steps >= self.semantics.max_steps {
            self.fail_livelock();
            return None;
        }
        let mut options = std::mem::take(&mut self.scheduling.options);
        options.clear();
        let eager = self.list_options(&mut options);
        if options.len() > 1 && self.skips_options() {
            options.truncate(1);
        }
        self.scheduling.options = options;
        if eager.is_none() && self.scheduling.options.is_empty() {
            self.fail_deadlock();
        }
        eager
    }

    /// In order: the running thread, other ready threads, timers that are due or
    /// else idling, early timeouts, spurious wake-ups. With nothing but the last
    /// two there are no options, since those might never happen.
    fn list_options(&mut self, options: &mut Vec<Transition>) -> Option<ThreadId> {
        let takes_eager_steps = self.semantics.eager && self.scheduling.at_hidden_switch.is_none();
        let (running, mut has_other_ways) = (self.running(), false);
        for (thread, _, pending) in self.threads.waiting() {
            has_other_ways |= pending.has_other_ways();
            if !self.is_ready(pending) {
                continue;
            }
            if pending.is_eager && takes_eager_steps {
                return Some(thread);
            }
            if pending.idle_wait == Some(IdleWait::Watch) {
                // It must see the others as they were when it was woken.
                *options = vec![Transition::ready(thread)];
                return None;
            }
            options.push(Transition::ready(thread));
            if running == Some(thread) {
                (1..options.len()).rev().for_each(|place| options.swap(place, place - 1));
            }
        }
        if has_other_ways {
            self.add_timeouts(options, |_, timer| self.is_due(timer));
            self.note_spent_budgets(!options.is_empty());
        }
        if options.is_empty() && self.can_idle() {
            options.push(Transition::IDLE);
        }
        if has_other_ways && !options.is_empty() {
            self.add_timeouts(options, |thread, timer| {
                self.may_fire_early(thread, timer) && self.objects.allow(&timer.footprint)
            });
            for (thread, state, pending) in self.threads.waiting() {
                if state.budgets().may_wake_spuriously()
                    && pending.spurious.as_ref().is_some_and(|way| self.objects.allow(way))
                {
                    options.push(Transition { thread, reason: WakeReason::Spurious });
                }
            }
        }
        None
    }

    fn add_timeouts(
        &self,
        options: &mut Vec<Transition>,
        is_possible: impl Fn(&Thread, &Timer) -> bool,
    ) {
        for (thread, state, pending) in self.threads.waiting() {
            let possible = pending.timeouts().filter(|(_, timer)| is_possible(state, timer));
            options.extend(possible.map(|(reason, _)| Transition { thread, reason }));
        }
    }

    /// Notes each wait that a larger budget would let end while others can run. It
    /// is enough that one has just run, since a reduced search may try no other
    /// order. A budget of zero is the user's own choice.
    fn note_spent_budgets(&mut self, can_others_run: bool) {
        let (semantics, time, seen) = (&self.semantics, &self.time, &mut self.observations);
        let has_rival = |id: ThreadId| can_others_run || self.scheduling.movers.has_other_than(id);
        // A task's timers are one another's rivals.
        let contested =
            self.threads.waiting().filter(|(id, _, wait)| has_rival(*id) || wait.timers.len() > 1);
        for (_, thread, pending) in contested {
            let lacks_timeout =
                semantics.early_timeouts > 0 && !thread.budgets().may_time_out_early();
            let lacks_wakeup =
                semantics.spurious_wakeups > 0 && !thread.budgets().may_wake_spuriously();
            if !(lacks_timeout || lacks_wakeup) || self.objects.allow(&pending.ready) {
                continue;
            }
            let timers = pending.timers.iter().filter(|_| lacks_timeout);
            timers
                .filter(|timer| time.is_near(timer.deadline))
                .for_each(|cut| seen.note_timer_cut(cut));
            if lacks_wakeup && pending.spurious.is_some() {
                seen.cuts.note(Cut::SpuriousWakeup, pending.op.site);
            }
        }
    }

    fn may_fire_early(&self, thread: &Thread, timer: &Timer) -> bool {
        let is_affordable = match timer.firing {
            Firing::Due => false,
            Firing::Free => true,
            Firing::Budgeted { .. } => thread.budgets().may_time_out_early(),
        };
        is_affordable && self.time.is_near(timer.deadline)
    }
}
