//! The threads of a schedule.

mod budgets;
mod locals;
mod panics;
mod relaxed_reads;
mod timeouts;

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use super::decision_log::mix;
use super::ids::ThreadId;
use super::objects::{Ref, Signal};
use super::op::{Firing, IdleWait, PendingOp, WakeReason};
use super::semantics::Semantics;
use super::sorted_by;
use super::stacks::StackId;
use super::waiting::{Slice, Spins};
use budgets::Budgets;
use locals::Locals;
use panics::Panics;
use relaxed_reads::RelaxedReads;
use timeouts::Timeouts;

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
    pending: Option<Box<PendingOp>>,
    /// The same box, between its waits. An operation is large, so it is copied only once.
    spare: Option<Box<PendingOp>>,
    /// Of its latest operation, if stacks are kept.
    stack: Option<StackId>,
    woke_by: WakeReason,
    /// Steps taken, which tells one wait from the next.
    serial: u32,
    /// Of a fault.
    chances: u32,
    is_finished: bool,
    budgets: Budgets,
    timeouts: Timeouts,
    /// Turns that it was given because nothing else could run.
    idle_turns: u32,
    spins: Spins,
    slice: Slice,
    /// Virtual.
    cpu_time: Duration,
    panics: Panics,
    locals: Locals,
    relaxed_reads: RelaxedReads,
    /// Its waits that std would make by parking: on a channel, and at the end of a scope.
    inner_parks: u32,
}

#[derive(Default)]
pub(super) struct Threads {
    threads: Vec<Thread>,
    /// In the order in which they are offered: by id, until they are [reordered](Self::reorder).
    unfinished: Vec<ThreadId>,
}

impl Threads {
    pub fn clear(&mut self) {
        self.threads.clear();
        self.unfinished.clear();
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
        self.unfinished.push(self.next_id());
        self.threads.push(Thread {
            name,
            key,
            children: 0,
            signals,
            pending: None,
            spare: None,
            stack: None,
            woke_by: WakeReason::Ready,
            serial: 0,
            chances: 0,
            is_finished: false,
            budgets: Budgets::new(semantics),
            timeouts: Timeouts::default(),
            idle_turns: 0,
            spins: Spins::default(),
            slice: Slice::default(),
            cpu_time: Duration::ZERO,
            panics: Panics::default(),
            locals: Locals::default(),
            relaxed_reads: RelaxedReads::default(),
            inner_parks: 0,
        });
    }

    pub fn finish(&mut self, thread: ThreadId) {
        self[thread].is_finished = true;
        self.unfinished.retain(|&other| other != thread);
    }

    /// Puts the threads in an order that depends only on the `round` and on their keys.
    pub fn reorder(&mut self, round: u32) {
        let key = |id: &ThreadId| self.threads[id.index()].key;
        let rank = |id: &ThreadId| mix(mix(mix(0, round.into()), key(id)), 0).into();
        self.unfinished = sorted_by(std::mem::take(&mut self.unfinished), rank);
    }

    pub fn len(&self) -> usize {
        self.threads.len()
    }

    pub fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, &Thread)> + Clone {
        self.threads.iter().enumerate().map(|(index, thread)| (ThreadId::from_index(index), thread))
    }

    /// Each thread that waits to take a step.
    #[inline]
    pub fn waiting(&self) -> impl Iterator<Item = (ThreadId, &Thread, &PendingOp)> + Clone {
        self.unfinished.iter().filter_map(|&id| Some((id, &self[id], self[id].pending()?)))
    }

    /// Forgets how long the spinners have waited, but not which of them are next.
    pub fn level_idle_turns(&mut self) {
        let spinners =
            self.waiting().filter(|(_, _, pending)| pending.idle_wait == Some(IdleWait::Spin));
        let least = spinners.map(|(_, thread, _)| thread.idle_turns).min().unwrap_or(0);
        self.each_unfinished(|thread| thread.idle_turns = (thread.idle_turns > least).into());
    }

    pub fn each_pending(&mut self, mut change: impl FnMut(&mut PendingOp)) {
        self.each_unfinished(|thread| {
            thread.pending.as_deref_mut().into_iter().for_each(&mut change)
        });
    }

    fn each_unfinished(&mut self, mut change: impl FnMut(&mut Thread)) {
        self.unfinished.iter().for_each(|id| change(&mut self.threads[id.index()]));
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
        self.pending.as_deref()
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

    pub fn cpu_time(&self) -> Duration {
        self.cpu_time
    }

    pub fn add_cpu_time(&mut self, time: Duration) {
        self.cpu_time += time;
    }

    pub fn woke_by(&self) -> WakeReason {
        self.woke_by
    }

    /// Returns how many came before.
    pub fn count_chance(&mut self) -> u32 {
        self.chances += 1;
        self.chances - 1
    }

    pub fn serial(&self) -> u32 {
        self.serial
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn budgets(&self) -> &Budgets {
        &self.budgets
    }

    pub fn budgets_mut(&mut self) -> &mut Budgets {
        &mut self.budgets
    }

    pub fn timeouts(&self) -> &Timeouts {
        &self.timeouts
    }

    pub fn timeouts_mut(&mut self) -> &mut Timeouts {
        &mut self.timeouts
    }

    pub fn idle_turns(&self) -> u32 {
        self.idle_turns
    }

    pub fn reset_idle_turns(&mut self) {
        self.idle_turns = 0;
    }

    pub fn count_idle_turn(&mut self) {
        self.idle_turns += 1;
    }

    #[inline]
    pub fn wait_for(&mut self, pending: PendingOp) {
        self.pending = Some(match self.spare.take() {
            Some(mut spare) => {
                *spare = pending;
                spare
            }
            None => Box::new(pending),
        });
    }

    /// Takes back what [`wake`](Self::wake) gave.
    #[inline]
    pub fn recycle(&mut self, mut done: Box<PendingOp>) {
        // It may own a part of the model.
        done.describe = None;
        self.spare = Some(done);
    }

    /// Ends its wait, and spends whatever budget that takes.
    #[inline]
    pub fn wake(&mut self, reason: WakeReason) -> Box<PendingOp> {
        let pending = self.pending.take().expect("only a waiting thread can move");
        self.woke_by = reason;
        self.serial += 1;
        self.timeouts.count_step(pending.op.kind);
        match reason {
            WakeReason::Timeout(timer) => {
                let timer = &pending.timers[usize::from(timer)];
                self.timeouts.note_step(timer, pending.op.kind);
                if matches!(timer.firing, Firing::Budgeted { .. }) {
                    self.budgets.spend_early_timeout();
                }
            }
            WakeReason::Spurious => self.budgets.spend_spurious_wakeup(),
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

    pub fn relaxed_reads(&mut self) -> &mut RelaxedReads {
        &mut self.relaxed_reads
    }

    pub fn inner_parks(&self) -> u32 {
        self.inner_parks
    }

    pub fn count_inner_park(&mut self) {
        self.inner_parks = self.inner_parks.wrapping_add(1);
    }

    pub fn locals(&mut self) -> &mut Locals {
        &mut self.locals
    }
}
