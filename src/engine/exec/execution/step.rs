//! Taking a step.

use super::Execution;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::decision_log::{fingerprint, mix};
use crate::engine::exec::event::{Event, EventKind};
use crate::engine::exec::fault::{Cause, Divergence};
use crate::engine::exec::ids::{ObjectId, ThreadId, Who};
use crate::engine::exec::objects::ObjectKind;
use crate::engine::exec::op::{
    Access, Conditions, Firing, Op, OpKind, PendingOp, Transition, WakeReason,
};
use crate::site::Site;

impl Execution {
    /// The current thread stops, to wait for its step.
    #[inline]
    pub(in crate::engine::exec) fn arrive(&mut self, mut pending: PendingOp) {
        self.is_unwinding();
        if !self.symmetry.is_empty() {
            self.follow_identical_thread(&mut pending);
        }
        let site = pending.op.site;
        if self.checks_determinism {
            let event = mix(std::ptr::from_ref(site) as u64, fingerprint(pending.ready.accesses()));
            self.expect_as_before(event, Some(site));
        }
        if pending.op.kind == OpKind::HiddenSwitch {
            self.scheduling.at_hidden_switch = Some(self.current);
        }
        if self.trace.keeps_stacks() {
            let will_wait = !self.objects.allow(&pending.ready);
            let stack = self.trace.capture_stack(self.scheduling.steps, will_wait);
            self.me().set_stack(stack);
        }
        self.me().wait_for(pending);
    }

    /// To act after joining only some identical threads, or to poll one, tells them apart.
    #[inline]
    pub(super) fn expect_identical_threads_alike(&mut self, op: Op) {
        self.observations.needs.distinct_threads |= !self.symmetry.is_empty()
            && !self.has_ended()
            && match op.kind {
                OpKind::Join | OpKind::HiddenSwitch | OpKind::SliceEnd => false,
                OpKind::PollThread => true,
                _ => self.symmetry.has_joined_some(self.current),
            };
    }

    fn follow_identical_thread(&mut self, pending: &mut PendingOp) {
        let me = self.current;
        self.expect_identical_threads_alike(pending.op);
        if self.has_ended() || self.threads[me].has_yielded() {
            return self.symmetry.set_apart(me);
        }
        let add_signal = || self.objects.add_signal(ObjectKind::Thread(me), false);
        if let Some(signal) = self.symmetry.arrive(me, pending, add_signal) {
            pending.ready = pending.ready.clone().and(Access::read(signal).when(Conditions::READY));
            self.observations.cuts.note(Cut::IdenticalThreads, pending.op.site);
        }
    }

    /// Checks an event that the decisions so far should have determined.
    #[inline]
    pub(in crate::engine::exec) fn expect_as_before(&mut self, event: u64, site: Option<Site>) {
        if self.checks_determinism && !self.has_ended() && self.determinism.differs(event) {
            self.fail(Cause::Nondeterministic(Divergence::OtherOperation(self.current, site)));
        }
    }

    /// Whether a hidden switch point is to be a step.
    #[inline]
    pub(in crate::engine::exec) fn may_switch_hidden(&mut self) -> bool {
        self.scheduling.hidden_switches_made < self.semantics.hidden_switches
            && self.threads.unfinished() > 1
            && !self.has_ended()
            && !self.me().spins().is_alone()
            // While one thread unwinds, another's use of std's `resume_unwind` goes unseen.
            && (self.semantics.rules.sees_std() || !std::thread::panicking())
    }

    /// Takes one of the options. Returns the thread to resume, unless it idled.
    #[inline]
    pub(in crate::engine::exec) fn take(&mut self, index: usize) -> Option<ThreadId> {
        let option = self.scheduling.options[index];
        if self.checks_determinism {
            self.determinism.differs(index as u64);
        }
        self.scheduling.decision = (self.scheduling.options.len() > 1).then_some(index);
        if self.preempts(option) {
            self.scheduling.preemptions += 1;
            let thread = self.scheduling.options[0].thread;
            self.trace.add_event(Event {
                thread,
                site: None,
                stack: None,
                kind: EventKind::Preempted,
            });
        }
        if !self.is_setting_up && self.trace.keeps_events() {
            self.scheduling.transitions.push(option);
        }
        if option.reason == WakeReason::Idle {
            self.note_untaken(None);
            self.record(option, None, &[]);
            self.scheduling.steps += 1;
            self.idle();
            self.scheduling.movers = Who::Nobody;
            self.time.renew_horizon();
            return None;
        }
        match self.scheduling.at_hidden_switch.take() {
            Some(thread) if thread == option.thread => {}
            hidden => {
                self.scheduling.hidden_switches_made += u32::from(hidden.is_some());
                self.scheduling.last_mover = Some(option.thread);
                let pending = self.threads[option.thread].pending();
                let footprint = pending.and_then(|pending| pending.footprint(option.reason));
                self.scheduling.blocking.begin_picked_step(option.thread, footprint);
            }
        }
        let pending = self.threads[option.thread].pending();
        if self.threads.unfinished() > 1
            && pending
                .is_some_and(|pending| !pending.is_eager && pending.op.kind != OpKind::HiddenSwitch)
        {
            self.scheduling.movers.add(option.thread);
        }
        self.step(option);
        Some(option.thread)
    }

    #[inline]
    pub(in crate::engine::exec) fn take_eagerly(&mut self, thread: ThreadId) {
        if let Some(pending) = self.threads[thread].pending() {
            let is_running = self.scheduling.last_mover == Some(thread);
            self.scheduling.blocking.begin_eager_step(thread, &pending.ready, is_running);
        }
        self.step(Transition::ready(thread));
    }

    /// Records the value that the executor picked for a choice.
    pub(in crate::engine::exec) fn take_choice(&mut self, value: usize, is_preemption: bool) {
        self.scheduling.preemptions += usize::from(is_preemption);
        if self.checks_determinism {
            self.determinism.differs(value as u64);
        }
        self.heartbeat.decide(value);
        self.scheduling.choices.push(value);
        self.symmetry.set_apart(self.current);
    }

    #[inline]
    pub(in crate::engine::exec) fn step(&mut self, by: Transition) {
        self.current = by.thread;
        self.memory.expire_clock();
        if self.threads[by.thread].pending().is_some_and(PendingOp::has_other_ways) {
            self.note_untaken(Some(by.thread));
        }
        let pending = self.threads[by.thread].wake(by.reason);
        let accesses = pending.footprint(by.reason).expect("a way has a footprint").accesses();
        self.record(by, Some(pending.op.site), accesses);
        if let Some(signal) = self.symmetry.take_signal(by.thread) {
            self.set_signal(signal, true);
        }
        self.observations.is_active = true;
        if !self.observations.is_contended
            && !pending.is_eager
            && pending.op.kind != OpKind::History
        {
            self.note_users(by.thread, accesses);
        }
        if pending.op.kind != OpKind::HiddenSwitch {
            self.scheduling.steps += 1;
            self.perform(&pending, by.reason);
        }
        if self.trace.keeps_events() && (!pending.op.is_silent() || by.reason != WakeReason::Ready)
        {
            let writes = pending.op.kind.changes_subject()
                || accesses
                    .iter()
                    .any(|access| access.writes && Some(access.object) == pending.subject);
            let kind = EventKind::Op {
                kind: pending.op.kind,
                reason: by.reason,
                subject: pending.subject,
                writes,
                result: None,
            };
            let (site, stack) = (Some(pending.site(by.reason)), self.threads[by.thread].stack());
            self.trace.add_event(Event { thread: by.thread, site, stack, kind });
        }
        self.threads[by.thread].recycle(pending);
    }

    /// Performs an operation at once, with no step, if it repeats the turn that
    /// the current thread is running alone.
    pub(in crate::engine::exec) fn repeat_alone(
        &mut self,
        pending: &PendingOp,
    ) -> Option<WakeReason> {
        let ready = self.is_ready(pending).then_some(WakeReason::Ready);
        let costless = pending.timeouts().filter(|(_, timer)| {
            (timer.firing == Firing::Due
                || (timer.firing == Firing::Free && self.time.is_near(timer.deadline)))
                && self.objects.allow(&timer.footprint)
        });
        let reason = ready.or(costless.map(|(reason, _)| reason).next())?;
        let footprint = pending.footprint(reason)?;
        if !self.me().spins().alone()?.repeats(pending.op.site, footprint) {
            return None;
        }
        self.perform(pending, reason);
        Some(reason)
    }

    pub(in crate::engine::exec) fn beat(&self) {
        self.heartbeat.beat();
    }

    /// The effects that every operation has, on the clock and on its thread's loops.
    #[inline]
    fn perform(&mut self, pending: &PendingOp, reason: WakeReason) {
        if let WakeReason::Timeout(timer) = reason {
            let timer = &pending.timers[usize::from(timer)];
            self.time.fire(self.current, timer.deadline, timer.firing != Firing::Due);
            self.me().timeouts_mut().note_fired(timer);
        }
        // A task's extra chances to be polled, or to time out, make no turn of a loop new.
        let is_part_of_turn = match pending.op.kind {
            OpKind::Spin | OpKind::SliceEnd | OpKind::PollTimer => false,
            OpKind::AwaitWake { .. } => reason != WakeReason::Spurious,
            _ => true,
        };
        let spins = self.me().spins();
        if spins.is_recording() && is_part_of_turn {
            spins
                .record(pending.op.site, pending.footprint(reason).expect("a way has a footprint"));
        }
    }

    fn note_users(&mut self, thread: ThreadId, accesses: &[Access]) {
        let users = &mut self.scheduling.first_users;
        users.resize(self.objects.len(), None);
        for access in accesses.iter().filter(|access| access.object != ObjectId::CLOCK) {
            let first = *users[access.object.index()].get_or_insert(thread);
            self.observations.is_contended |= first != thread;
        }
    }

    fn note_untaken(&mut self, only: Option<ThreadId>) {
        if self.trace.keeps_steps() {
            self.trace.add_untaken(self.impossible_transitions(only));
        }
    }

    #[inline]
    fn record(&mut self, by: Transition, site: Option<Site>, accesses: &[Access]) {
        self.trace.add_step(
            by,
            accesses.iter().map(|&access| (access, self.objects.conditions(access.object))),
        );
        self.heartbeat.step(by, site, accesses, self.scheduling.decision.take());
        match self.memory() {
            Some(memory) if by.reason == WakeReason::Idle => memory.idle(),
            Some(memory) => {
                memory.causes().into_iter().for_each(|all| all.step(by.thread, accesses))
            }
            None => {}
        }
    }
}
