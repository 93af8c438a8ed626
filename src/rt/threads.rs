//! The threads of a schedule.

use std::any::Any;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::decision_log::mix;
use super::fault::Panic;
use super::ids::ThreadId;
use super::objects::{Ref, Signal};
use super::op::{Firing, PendingOp, Timer, WakeReason};
use super::semantics::Semantics;
use super::slice::Slice;
use super::spin::Spins;
use super::stacks::StackId;
use crate::site::Site;

/// The objects through which others wait for a thread, and wake it.
#[derive(Clone, Copy)]
pub(super) struct Signals {
    /// Raised by whoever ends the thread's present wait.
    pub wake: Ref<Signal>,
    /// It has let go of its result.
    pub published: Ref<Signal>,
    /// Its closure is gone, with all that it borrowed.
    pub returned: Ref<Signal>,
    /// Its thread-locals are gone too.
    pub exited: Ref<Signal>,
}

pub(super) struct Thread {
    name: Option<Arc<str>>,
    /// The same in every schedule, even if threads spawn concurrently.
    key: u64,
    children: u64,
    signals: Signals,
    /// `None` while the thread runs, and once it has finished.
    pending: Option<PendingOp>,
    /// Of its latest operation, if stacks are kept.
    stack: Option<StackId>,
    woke_by: WakeReason,
    /// Steps taken, which tells one wait from the next.
    serial: u32,
    is_finished: bool,
    early_timeouts: u32,
    spurious_wakeups: u32,
    weak_failures: u32,
    was_held_up: bool,
    /// Where it last timed out, and its serial just after.
    last_timeout: Option<(Site, u32)>,
    timeouts: u32,
    /// Of a task's next timer, while it yields.
    watched_deadline: Option<Duration>,
    /// The line of each future that the search has dropped.
    cancellations: Vec<Site>,
    /// The timer that fired last, if any has.
    fired: Option<Timer>,
    /// Its serial when it last read the clock for a deadline of its own.
    own_reading: Option<u32>,
    /// Turns that it was given because nothing else could run.
    idle_turns: u32,
    spins: Spins,
    slice: Slice,
    panics: Panics,
    locals: Locals,
}

#[derive(Default)]
pub(super) struct Threads {
    threads: Vec<Thread>,
    unfinished: usize,
}

impl Threads {
    pub fn clear(&mut self) {
        self.threads.clear();
        self.unfinished = 0;
    }

    pub fn next_id(&self) -> ThreadId {
        ThreadId::from_index(self.threads.len())
    }

    pub fn add(
        &mut self,
        parent: Option<ThreadId>,
        name: Option<Arc<str>>,
        signals: Signals,
        semantics: &Semantics,
    ) {
        let key = parent.map_or(0, |parent| {
            self[parent].children += 1;
            mix(self[parent].key, self[parent].children)
        });
        self.unfinished += 1;
        self.threads.push(Thread {
            name,
            key,
            children: 0,
            signals,
            pending: None,
            stack: None,
            woke_by: WakeReason::Ready,
            serial: 0,
            is_finished: false,
            early_timeouts: semantics.early_timeouts,
            spurious_wakeups: semantics.spurious_wakeups,
            weak_failures: semantics.weak_failures,
            was_held_up: false,
            last_timeout: None,
            timeouts: 0,
            watched_deadline: None,
            cancellations: Vec::new(),
            fired: None,
            own_reading: None,
            idle_turns: 0,
            spins: Spins::default(),
            slice: Slice::default(),
            panics: Panics::default(),
            locals: Locals::default(),
        });
    }

    pub fn finish(&mut self, thread: ThreadId) {
        self[thread].is_finished = true;
        self.unfinished -= 1;
    }

    pub fn len(&self) -> usize {
        self.threads.len()
    }

    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, &Thread)> + Clone {
        self.threads.iter().enumerate().map(|(index, thread)| (ThreadId::from_index(index), thread))
    }

    /// Each thread that waits to take a step.
    #[inline]
    pub fn waiting(&self) -> impl Iterator<Item = (ThreadId, &Thread, &PendingOp)> + Clone {
        self.iter().filter_map(|(id, thread)| Some((id, thread, thread.pending.as_ref()?)))
    }

    pub fn pending_mut(&mut self) -> impl Iterator<Item = &mut PendingOp> {
        self.threads.iter_mut().filter_map(|thread| thread.pending.as_mut())
    }
}

impl Index<ThreadId> for Threads {
    type Output = Thread;

    #[inline]
    fn index(&self, thread: ThreadId) -> &Thread {
        &self.threads[thread.index()]
    }
}

impl IndexMut<ThreadId> for Threads {
    #[inline]
    fn index_mut(&mut self, thread: ThreadId) -> &mut Thread {
        &mut self.threads[thread.index()]
    }
}

impl Thread {
    pub fn name(&self) -> Option<&Arc<str>> {
        self.name.as_ref()
    }

    pub fn key(&self) -> u64 {
        self.key
    }

    pub fn signals(&self) -> Signals {
        self.signals
    }

    pub fn pending(&self) -> Option<&PendingOp> {
        self.pending.as_ref()
    }

    pub fn stack(&self) -> Option<StackId> {
        self.stack
    }

    pub fn set_stack(&mut self, stack: Option<StackId>) {
        self.stack = stack;
    }

    pub fn slice(&mut self) -> &mut Slice {
        &mut self.slice
    }

    pub fn woke_by(&self) -> WakeReason {
        self.woke_by
    }

    pub fn serial(&self) -> u32 {
        self.serial
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn may_time_out_early(&self) -> bool {
        self.early_timeouts > 0
    }

    pub fn was_held_up(&self) -> bool {
        self.was_held_up
    }

    pub fn mark_held_up(&mut self) {
        self.was_held_up = true;
    }

    pub fn may_fail_exchange(&self) -> bool {
        self.weak_failures > 0
    }

    pub fn spend_weak_failure(&mut self) {
        self.weak_failures -= 1;
    }

    pub fn may_wake_spuriously(&self) -> bool {
        self.spurious_wakeups > 0
    }

    /// The steps taken since it timed out at `site`, if that was its latest timeout.
    pub fn steps_since_timeout_at(&self, site: Site) -> Option<u32> {
        self.last_timeout.filter(|(last, _)| *last == site).map(|(_, serial)| self.serial - serial)
    }

    pub fn note_fired(&mut self, timer: &Timer) {
        self.timeouts += 1;
        self.fired = Some(timer.clone());
    }

    pub fn timeouts(&self) -> u32 {
        self.timeouts
    }

    pub fn watch_deadline(&mut self, deadline: Option<Duration>) {
        self.watched_deadline = deadline;
    }

    pub fn watched_deadline(&self) -> Option<Duration> {
        self.watched_deadline
    }

    pub fn cancellations_at(&self, site: Site) -> usize {
        self.cancellations.iter().filter(|&&earlier| earlier == site).count()
    }

    pub fn count_cancellation(&mut self, site: Site) {
        self.cancellations.push(site);
    }

    pub fn fired(&self) -> Option<&Timer> {
        self.fired.as_ref()
    }

    pub fn note_own_reading(&mut self) {
        self.own_reading = Some(self.serial);
    }

    /// Whether its latest step read the clock for a deadline of its own.
    pub fn has_just_read_clock(&self) -> bool {
        self.own_reading == Some(self.serial)
    }

    pub fn idle_turns(&self) -> u32 {
        self.idle_turns
    }

    pub fn reset_idle_turns(&mut self) {
        self.idle_turns = 0;
    }

    pub fn spend_early_timeout(&mut self) {
        self.early_timeouts = self.early_timeouts.saturating_sub(1);
    }

    pub fn count_idle_turn(&mut self) {
        self.idle_turns += 1;
    }

    #[inline]
    pub fn wait_for(&mut self, pending: PendingOp) {
        self.pending = Some(pending);
    }

    /// Ends its wait, and spends whatever budget that takes.
    #[inline]
    pub fn wake(&mut self, reason: WakeReason) -> PendingOp {
        let pending = self.pending.take().expect("only a waiting thread can move");
        self.woke_by = reason;
        self.serial += 1;
        match reason {
            WakeReason::Timeout(timer) => {
                let timer = &pending.timers[usize::from(timer)];
                // One that ends its wait stands for the step after it too.
                self.last_timeout = Some((timer.site, self.serial - u32::from(timer.ends_wait)));
                if matches!(timer.firing, Firing::Budgeted { .. }) {
                    self.spend_early_timeout();
                }
            }
            WakeReason::Spurious => self.spurious_wakeups -= 1,
            WakeReason::Ready | WakeReason::Idle => {}
        }
        pending
    }

    pub fn has_yielded(&self) -> bool {
        self.spins.is_recording()
    }

    pub fn spins(&mut self) -> &mut Spins {
        &mut self.spins
    }

    pub fn panics(&self) -> &Panics {
        &self.panics
    }

    pub fn panics_mut(&mut self) -> &mut Panics {
        &mut self.panics
    }

    pub fn locals(&mut self) -> &mut Locals {
        &mut self.locals
    }
}

/// What is known of a thread's panics.
#[derive(Default)]
pub(super) struct Panics {
    is_unwinding: bool,
    /// Those that the hook saw since the thread last began to unwind.
    begun: Vec<Panic>,
    /// The one that ended the thread.
    fatal: Option<Panic>,
    is_joined: bool,
}

impl Panics {
    pub fn is_unwinding(&self) -> bool {
        self.is_unwinding
    }

    pub fn set_unwinding(&mut self, is_unwinding: bool) {
        self.is_unwinding = is_unwinding;
    }

    pub fn begin(&mut self, panic: Panic) {
        if !std::mem::replace(&mut self.is_unwinding, true) {
            self.begun.clear();
        }
        self.begun.push(panic);
    }

    /// A payload passed to `resume_unwind` never meets the hook, so `caught` may
    /// be all that is known.
    pub fn end_thread_with(&mut self, caught: Panic) {
        self.fatal =
            self.begun.pop().filter(|panic| panic.message == caught.message).or(Some(caught));
    }

    pub fn mark_joined(&mut self) {
        self.is_joined = true;
    }

    /// Whether it died of a panic that nobody has received.
    pub fn is_unreceived(&self) -> bool {
        self.fatal.is_some() && !self.is_joined
    }

    /// The panic that ended the thread, and those that are ending it.
    pub fn all(&self) -> impl Iterator<Item = &Panic> {
        self.fatal.iter().chain(self.begun.iter().filter(|_| self.is_unwinding))
    }
}

/// A thread's thread-locals, by the address of their keys.
#[derive(Default)]
pub(super) struct Locals(Vec<Local>);

struct Local {
    key: usize,
    /// `None` once it has been destroyed.
    value: Option<Rc<dyn Any>>,
    is_destroyed_at_exit: bool,
}

impl Locals {
    /// `None` if it was never made, and `Some(None)` if it has been destroyed.
    pub fn get(&self, key: usize) -> Option<Option<Rc<dyn Any>>> {
        self.0.iter().rfind(|local| local.key == key).map(|local| local.value.clone())
    }

    pub fn insert(&mut self, key: usize, value: Rc<dyn Any>, is_destroyed_at_exit: bool) {
        self.0.push(Local { key, value: Some(value), is_destroyed_at_exit });
    }

    /// The next value to destroy: the latest that was made.
    pub fn take_next(&mut self) -> Option<Rc<dyn Any>> {
        self.0
            .iter_mut()
            .rev()
            .filter(|local| local.is_destroyed_at_exit)
            .find_map(|local| local.value.take())
    }
}
