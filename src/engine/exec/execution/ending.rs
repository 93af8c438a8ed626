//! Ending a schedule: finding its fault, and unwinding its threads.

use std::time::Duration;

use super::{Execution, Phase};
use crate::engine::exec::event::EventKind;
use crate::engine::exec::fault::{Cause, Fault, Panic, Scene, Sequel, Waiting};
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::observations::Length;
use crate::engine::exec::op::{PendingOp, Timer, Transition, WakeReason};
use crate::engine::exec::sorted_by;
use crate::site::Site;

/// Destructors that take this many steps after the schedule ended are given up on.
const MOST_UNWINDING_STEPS: u32 = 10_000;

/// What the schedule must account for by its end.
#[derive(Default)]
pub(super) struct Obligations {
    /// The tracked values that are still unsettled, by their `Debug` form.
    tracked: Vec<Option<(String, Site)>>,
    /// The first tracked value that a panic dropped.
    lost_in_unwinding: Option<Cause>,
    /// The counted `Arc`s that still have an owner, and loom's channels that still have a message.
    owned: Vec<ObjectId>,
    panics_begun: u32,
}

impl Obligations {
    pub fn reset(&mut self) {
        self.tracked.clear();
        self.owned.clear();
        self.lost_in_unwinding = None;
        self.panics_begun = 0;
    }
}

impl Execution {
    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Unwinding { .. })
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        match &self.phase {
            Phase::Unwinding { fault, .. } => fault.as_ref(),
            Phase::Running => None,
        }
    }

    pub(crate) fn all_finished(&self) -> bool {
        self.threads.unfinished() == 0
    }

    /// How many of the trace's steps came before the schedule ended.
    pub(crate) fn steps_before_ending(&self) -> usize {
        match self.phase {
            Phase::Unwinding { steps, .. } => self.trace.steps().len() - steps as usize,
            Phase::Running => self.trace.steps().len(),
        }
    }

    /// How a thread can go on once the schedule has ended. One that is not yet
    /// unwinding starts to; a destructor still has to wait its turn.
    pub(crate) fn way_to_unwind(&self, thread: ThreadId) -> Option<WakeReason> {
        let pending = self.threads[thread].pending()?;
        if matches!(self.phase, Phase::Unwinding { steps, .. } if steps > MOST_UNWINDING_STEPS) {
            return None;
        }
        let can_run = |id: ThreadId, pending: &PendingOp| {
            !self.threads[id].panics().is_unwinding() || self.objects.allow(&pending.ready)
        };
        if can_run(thread, pending) {
            return Some(WakeReason::Ready);
        }
        if self.threads.waiting().any(|(other, _, pending)| can_run(other, pending)) {
            return None;
        }
        let timeout = pending.timeouts().next().map(|(reason, _)| reason);
        timeout.or(pending.idle_wait.map(|_| WakeReason::Ready))
    }

    pub(in crate::engine::exec) fn unwind(&mut self, by: Transition) {
        if let Phase::Unwinding { steps, .. } = &mut self.phase {
            *steps += 1;
        }
        self.step(by);
    }

    /// Ends the schedule with a fault, unless it has ended already.
    pub(in crate::engine::exec) fn fail(&mut self, cause: Cause) {
        self.end(Some(cause));
    }

    /// Gives a fault to a schedule that ended without one.
    pub(in crate::engine::exec) fn fail_afterwards(&mut self, cause: Cause) {
        if self.fault().is_none() {
            self.phase = Phase::Running;
            self.fail(cause);
        }
    }

    pub(in crate::engine::exec) fn take_fault(&mut self) -> Option<Fault> {
        match &mut self.phase {
            Phase::Unwinding { fault, .. } => fault.take(),
            Phase::Running => None,
        }
    }

    fn end(&mut self, cause: Option<Cause>) {
        if self.has_ended() {
            return;
        }
        let (steps, time) = (self.scheduling.steps, self.time.now());
        self.observations.longest.include(Length { steps, time, ..Length::default() });
        self.observations.needs.clock_steps |= self.time.needs_steps();
        self.observations.needs.timeout_results |= self.time.needs_results();
        // Whatever else went wrong, a thread that the search cannot see may be why.
        let foreign = self.heartbeat.end();
        let cause = foreign.map(|(kind, created)| Cause::ForeignThread { kind, created }).or(cause);
        let fault = cause.map(|cause| Fault { cause, scene: Some(Box::new(self.scene())) });
        self.phase = Phase::Unwinding { fault, steps: 0 };
    }

    pub(in crate::engine::exec) fn finish_current(&mut self) {
        self.threads.finish(self.current);
        if self.all_finished() {
            self.conclude();
        }
    }

    /// Ends a schedule that ran to its end, and checks what it left behind.
    pub(super) fn conclude(&mut self) {
        if self.has_unhandled_panic() {
            return self.fail_panic(None);
        }
        let unreceived = self.threads.iter().filter(|(_, thread)| thread.panics().is_unreceived());
        let detached = unreceived.flat_map(|(_, thread)| thread.panics().all()).next().cloned();
        self.observations.detached_panic = self.observations.detached_panic.take().or(detached);
        // A thread that stays blocked may rightly hold a value still.
        let leaked =
            self.obligations.tracked.iter().flatten().next().filter(|_| self.all_finished());
        let leaked = leaked.cloned().map(|(value, created)| Cause::Unsettled {
            value,
            created,
            dropped_by: None,
        });
        let cause = self.obligations.lost_in_unwinding.take().or(leaked);
        let owned = self.obligations.owned.first().filter(|_| self.all_finished());
        let cause = cause.or(owned.copied().map(Cause::Leak));
        self.end(cause);
    }

    fn has_unhandled_panic(&self) -> bool {
        let counts = |id: ThreadId| id == ThreadId::MAIN || !self.semantics.allow_detached_panics;
        self.threads.iter().any(|(id, thread)| {
            counts(id) && (thread.panics().is_unwinding() || thread.panics().is_unreceived())
        })
    }

    /// Fails with every panic that ended a thread, or is ending one.
    pub(in crate::engine::exec) fn fail_panic(&mut self, sequel: Option<Sequel>) {
        let panics: Vec<_> =
            self.threads.iter().flat_map(|(_, thread)| thread.panics().all()).cloned().collect();
        let panics = sorted_by(panics, |panic| panic.order.into());
        self.fail(Cause::Panic { panics, sequel });
    }

    /// A panic is the better explanation of whatever followed it.
    pub(in crate::engine::exec) fn fail_unless_panicked(&mut self, cause: Cause) {
        if self.has_unhandled_panic() {
            return self.fail_panic(None);
        }
        self.fail(cause);
    }

    pub(super) fn fail_deadlock(&mut self) {
        if self.has_unhandled_panic() {
            return self.fail_panic(Some(Sequel::Deadlock));
        }
        let has_main_returned = self.threads[ThreadId::MAIN].is_finished();
        self.fail(self.lost_wakeup(Duration::MAX).unwrap_or(Cause::Deadlock { has_main_returned }));
    }

    pub(super) fn fail_livelock(&mut self) {
        if self.has_unhandled_panic() {
            return self.fail_panic(Some(Sequel::Livelock));
        }
        // A thread that keeps polling must not hide a wait that is long past its deadline.
        let was_idle = self.was_idle_lately();
        let lost = self.lost_wakeup(self.time.now()).filter(|_| was_idle);
        self.fail(lost.unwrap_or(Cause::Livelock { was_idle, steps: self.scheduling.steps }));
    }

    /// Blames the waits that need waking, and whose deadlines are no later than `latest`.
    fn lost_wakeup(&self, latest: Duration) -> Option<Cause> {
        let is_lost = |timer: &Timer| timer.needs_waking && timer.deadline <= latest;
        let lost = self.threads.waiting().filter(|(_, _, wait)| wait.timers.iter().any(is_lost));
        let threads: Vec<_> = lost.map(|(thread, ..)| thread).collect();
        (!threads.is_empty()).then_some(Cause::LostWakeup { threads })
    }

    fn scene(&mut self) -> Scene {
        // The order among identical threads matters only to a schedule that had some.
        let mut semantics = self.semantics;
        semantics.refinements.distinct_threads |= self.symmetry.is_empty();
        Scene {
            semantics,
            log: self.heartbeat.log(),
            has_reached_step_limit: self.scheduling.steps >= self.semantics.max_steps,
            threads: self
                .threads
                .iter()
                .map(|(_, thread)| thread.name().map(|name| name[..].into()))
                .collect(),
            objects: self.objects.infos(),
            waiting: self
                .threads
                .iter()
                .filter_map(|(id, thread)| Some(self.waiting(id, thread.pending()?)))
                .collect(),
            events: self.trace.take_events(),
            stacks: self.trace.take_stacks(),
            tasks: Vec::new(),
            injected: self.injected,
            preemptions: self.scheduling.preemptions,
            transitions: std::mem::take(&mut self.scheduling.transitions),
            choices: std::mem::take(&mut self.scheduling.choices),
        }
    }

    fn waiting(&self, thread: ThreadId, pending: &PendingOp) -> Waiting {
        let obstacle =
            pending.ready.accesses().iter().find(|&&access| !self.objects.permits(access));
        Waiting {
            thread,
            op: pending.op,
            stack: self.threads[thread].stack(),
            subject: pending.subject,
            description: pending.describe.as_ref().map(|describe| describe()),
            lock: obstacle.and_then(|access| {
                Some((access.object, self.objects.holders(access.object)?.to_vec()))
            }),
        }
    }

    /// A panic of the current thread.
    pub(in crate::engine::exec) fn new_panic(
        &mut self,
        message: &str,
        location: Option<String>,
    ) -> Panic {
        self.obligations.panics_begun += 1;
        Panic {
            thread: self.current,
            order: self.obligations.panics_begun,
            message: message.to_owned(),
            location,
        }
    }

    /// Whether the current model thread is unwinding.
    ///
    /// std keeps one count for all coroutines of an OS thread. It is exact while
    /// no other model thread is suspended in a destructor; otherwise the answer
    /// is the flag that the panic hook sets and our own catches clear.
    #[inline]
    pub(in crate::engine::exec) fn is_unwinding(&mut self) -> bool {
        let me = self.current;
        if !std::thread::panicking() {
            self.me().panics_mut().set_unwinding(false);
        } else if !self.threads.iter().any(|(id, other)| id != me && other.panics().is_unwinding())
        {
            self.me().panics_mut().set_unwinding(true);
        }
        self.me().panics().is_unwinding()
    }

    pub(in crate::engine::exec) fn expect_freed(&mut self, counts: ObjectId) {
        self.obligations.owned.push(counts);
    }

    pub(in crate::engine::exec) fn mark_freed(&mut self, counts: ObjectId) {
        self.obligations.owned.retain(|&owned| owned != counts);
    }

    /// Returns the value's place among those tracked.
    pub(in crate::engine::exec) fn track(&mut self, value: String, created: Site) -> usize {
        self.observations.is_active = true;
        self.obligations.tracked.push(Some((value, created)));
        self.obligations.tracked.len() - 1
    }

    pub(in crate::engine::exec) fn untrack(&mut self, place: usize, is_settled: bool) {
        let Some((value, created)) = self.obligations.tracked[place].take().filter(|_| !is_settled)
        else {
            return;
        };
        self.note(EventKind::Dropped(value.as_str().into()), None);
        let cause = Cause::Unsettled { value, created, dropped_by: Some(self.current) };
        if self.is_unwinding() {
            // The panic is the better explanation, if it ends up failing the check.
            self.obligations.lost_in_unwinding.get_or_insert(cause);
        } else {
            self.fail(cause);
        }
    }
}
