//! One schedule's state. Outside the runtime it can only be read.

mod blocking;
mod ending;
mod idle;
mod injection;
mod memory;
mod set_up;
mod step;
mod transitions;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;

use super::cuts::Cut;
use super::determinism::DeterminismCheck;
use super::event::{Event, EventKind, Value};
use super::fault::Fault;
use super::heartbeat::Heartbeat;
use super::ids::{ObjectId, ThreadId, Who};
use super::injection::Injected;
use super::memory::Memory;
use super::objects::{Machine, ObjectKind, Objects, Ref, Signal};
use super::observations::Observations;
use super::op::{Access, Conditions, Op, PendingOp, Transition, WakeReason};
use super::semantics::Semantics;
use super::stacks::{StackId, Stacks};
use super::symmetry::Symmetry;
use super::threads::{Signals, Thread, Threads};
use super::time::Time;
use super::trace::Trace;
use super::waiting::Idling;
use crate::site::Site;

/// The next schedule's epoch. No two schedules in the process share one.
static NEXT_EPOCH: AtomicU64 = AtomicU64::new(1);

pub(super) fn next_epoch() -> u64 {
    NEXT_EPOCH.load(Ordering::Relaxed)
}

#[derive(Default)]
enum Phase {
    #[default]
    Running,
    /// The schedule is over, and its threads are being unwound.
    Unwinding { fault: Option<Fault>, steps: u32 },
}

/// Whether the search may try more than the first option of each decision.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Exploring {
    #[default]
    Yes,
    Paused,
    Ended,
}

/// Who has run, and who could.
#[derive(Default)]
struct Scheduling {
    options: Vec<Transition>,
    /// The option that has been taken, until its step is logged.
    decision: Option<usize>,
    /// The thread that made the latest picked transition.
    last_mover: Option<ThreadId>,
    /// The thread that has just come to a hidden switch point.
    at_hidden_switch: Option<ThreadId>,
    hidden_switches_made: u32,
    blocking: blocking::Blocking,
    exploring: Exploring,
    /// The first thread to use each object, until one is seen to be shared.
    first_users: Vec<Option<ThreadId>>,
    /// Those that took a step that could conflict, beside another thread, since the schedule last idled.
    movers: Who,
    /// The steps that count towards the limit.
    steps: u32,
    preemptions: usize,
    transitions: Vec<Transition>,
    choices: Vec<usize>,
}

#[derive(Default)]
pub struct Execution {
    semantics: Semantics,
    epoch: u64,
    phase: Phase,
    is_setting_up: bool,
    checks_determinism: bool,
    current: ThreadId,
    threads: Threads,
    objects: Objects,
    /// The objects that are known by their address.
    addresses: BTreeMap<usize, ObjectId>,
    /// Memory that has several addresses, and the one by which each range's start is known.
    aliases: Vec<(std::ops::Range<usize>, usize)>,
    memory: Memory,
    time: Time,
    idling: Idling,
    injected: Option<Injected>,
    scheduling: Scheduling,
    symmetry: Symmetry,
    obligations: ending::Obligations,
    statics: Vec<(usize, Arc<dyn Any + Send + Sync>)>,
    /// The thread of each static that is being made.
    static_makers: Vec<ThreadId>,
    trace: Trace,
    determinism: DeterminismCheck,
    observations: Observations,
    heartbeat: Arc<Heartbeat>,
}

/// What strategies and executors may read.
impl Execution {
    /// The transitions to pick from. Tokens index into them.
    pub(crate) fn options(&self) -> &[Transition] {
        &self.scheduling.options
    }

    pub(crate) fn trace(&self) -> &Trace {
        &self.trace
    }

    pub(crate) fn log(&self) -> super::decision_log::DecisionLog {
        self.heartbeat.log()
    }

    /// The steps of the log, which this does not copy.
    pub fn logged_steps(&self) -> u32 {
        self.heartbeat.logged_steps()
    }

    /// Those that count towards the limit.
    pub fn steps(&self) -> u32 {
        self.scheduling.steps
    }

    /// In virtual time.
    pub fn elapsed(&self) -> std::time::Duration {
        self.time.now()
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub(crate) fn object_count(&self) -> usize {
        self.objects.len()
    }

    /// Tells one of a thread's waits from the next.
    pub(crate) fn serial(&self, thread: ThreadId) -> u32 {
        self.threads[thread].serial()
    }

    /// What a thread waits to do.
    pub(crate) fn next_op(&self, thread: ThreadId) -> Option<Op> {
        self.threads[thread].pending().map(|pending| pending.op)
    }

    /// Names a thread alike in every schedule.
    pub fn key(&self, thread: ThreadId) -> u64 {
        self.threads[thread].key()
    }

    pub(crate) fn current(&self) -> ThreadId {
        self.current
    }

    pub(crate) fn preemptions(&self) -> usize {
        self.scheduling.preemptions
    }

    /// The schedule's semantics, with every refinement that the model has needed.
    pub(crate) fn needed_semantics(&self) -> Semantics {
        let mut semantics = self.semantics;
        semantics.refinements.include(self.observations.needs);
        semantics
    }

    pub(crate) fn lacks_refinement(&self) -> bool {
        self.needed_semantics() != self.semantics
    }
}

impl Execution {
    pub(super) fn new(heartbeat: Arc<Heartbeat>) -> Self {
        Self { heartbeat, ..Self::default() }
    }

    /// Begins a schedule, with only the main thread.
    pub(super) fn reset(&mut self, semantics: Semantics, keeps_steps: bool) {
        self.determinism.rewind(semantics);
        self.semantics = semantics;
        self.epoch = NEXT_EPOCH.fetch_add(1, Ordering::Relaxed);
        self.phase = Phase::Running;
        self.current = ThreadId::MAIN;
        self.threads.clear();
        self.objects.clear();
        self.addresses.clear();
        self.memory.reset(&semantics);
        self.static_makers.clear();
        self.time.reset(&semantics);
        self.idling = Idling::default();
        self.injected = None;
        self.scheduling.reset();
        self.symmetry.clear();
        self.obligations.reset();
        self.trace.reset(keeps_steps);
        (self.is_setting_up, self.checks_determinism) = (true, false);
        if !semantics.rules.sees_std() {
            self.end_set_up();
        }
        self.heartbeat.begin(self.epoch, semantics);

        self.objects.add_signal(ObjectKind::Clock, true);
        self.add_thread(None, None);
    }

    fn add_thread(&mut self, parent: Option<ThreadId>, name: Option<Arc<str>>) -> ThreadId {
        let id = self.threads.next_id();
        if let Some(name) = &name {
            self.heartbeat.name_thread(id, name.clone());
        }
        let mut signal = || self.objects.add_signal(ObjectKind::Thread(id), false);
        let (exited, wake, published, returned) = (signal(), signal(), signal(), signal());
        self.threads.add(
            parent,
            name,
            Signals { wake, published, returned, exited },
            &self.semantics,
        );
        self.observations.most_threads = self.observations.most_threads.max(self.threads.len());
        id
    }

    /// Adds a child of the current thread. Its first step follows this one.
    pub(super) fn add_child(&mut self, name: Option<Arc<str>>, spawn: Op) -> ThreadId {
        self.end_set_up();
        let child = self.add_thread(Some(self.current), name);
        if self.memory.is_tracked() && !self.memory.spawn(self.current) {
            // The child knows more than its elder siblings do.
            self.symmetry.restart_group(self.current);
        }
        self.symmetry.add_child(self.current, child);
        let Signals { wake, exited, .. } = self.threads[child].signals();
        self.set_signal(wake, true);
        self.note_op(spawn, exited.into());
        self.threads[child]
            .wait_for(PendingOp::signal(Op::at(super::op::OpKind::Silent, spawn.site), wake));
        child
    }

    pub fn semantics(&self) -> &Semantics {
        &self.semantics
    }

    /// Makes the next step the last that the limit allows.
    pub(super) fn limit_steps(&mut self) {
        self.semantics.max_steps = self.semantics.max_steps.min(self.scheduling.steps + 1);
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn threads(&self) -> &Threads {
        &self.threads
    }

    pub(super) fn thread_mut(&mut self, thread: ThreadId) -> &mut Thread {
        &mut self.threads[thread]
    }

    pub(super) fn me(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub(super) fn time(&mut self) -> &mut Time {
        &mut self.time
    }

    /// Lets the time of a reading of the clock pass, as the current thread's work.
    pub(super) fn tick(&mut self) {
        let time = self.time.tick();
        self.me().add_cpu_time(time);
    }

    pub(super) fn symmetry(&mut self) -> &mut Symmetry {
        &mut self.symmetry
    }

    pub(super) fn observations(&mut self) -> &mut Observations {
        &mut self.observations
    }

    pub(super) fn statics(&mut self) -> &mut Vec<(usize, Arc<dyn Any + Send + Sync>)> {
        &mut self.statics
    }

    pub(super) fn set_exploring(&mut self, exploring: Exploring) {
        if self.scheduling.exploring != Exploring::Ended {
            self.scheduling.exploring = exploring;
        }
    }

    /// Whether a decision with several options is to have only its first.
    #[inline]
    pub(super) fn skips_options(&mut self) -> bool {
        let skips = self.scheduling.exploring != Exploring::Yes;
        if skips {
            self.observations.cuts.note(Cut::SkippedOptions, None);
        }
        skips
    }

    pub(super) fn begin_static(&mut self) {
        self.static_makers.push(self.current);
    }

    pub(super) fn end_static(&mut self) {
        let own = self.static_makers.iter().position(|&maker| maker == self.current);
        own.map(|own| self.static_makers.swap_remove(own));
    }

    pub(super) fn is_making_static(&self) -> bool {
        self.static_makers.contains(&self.current)
    }

    pub(super) fn objects(&self) -> &Objects {
        &self.objects
    }

    pub(super) fn add_object<M: Machine>(
        &mut self,
        kind: ObjectKind,
        created: Site,
        machine: M,
    ) -> Ref<M> {
        self.objects.add(kind, created, machine)
    }

    /// A signal that is not raised.
    pub(super) fn add_signal(&mut self, kind: ObjectKind) -> Ref<Signal> {
        self.objects.add_signal(kind, false)
    }

    /// The object at `address`, which is added at its first use.
    pub(super) fn object_at<M: Machine + Default>(
        &mut self,
        address: usize,
        kind: ObjectKind,
        site: Site,
    ) -> Ref<M> {
        let add = || self.objects.add(kind, site, M::default()).into();
        Ref::new(*self.addresses.entry(address).or_insert_with(add))
    }

    pub(super) fn set_aliases(&mut self, aliases: Vec<(std::ops::Range<usize>, usize)>) {
        self.aliases = aliases;
    }

    #[inline]
    pub(super) fn unaliased(&self, address: usize) -> usize {
        let alias = self.aliases.iter().find(|(addresses, _)| addresses.contains(&address));
        alias.map_or(address, |(addresses, known_as)| {
            known_as.wrapping_add(address - addresses.start)
        })
    }

    pub(super) fn forget_address(&mut self, address: usize) -> Option<ObjectId> {
        self.addresses.remove(&address)
    }

    pub(super) fn objects_at<M>(
        &self,
        addresses: std::ops::Range<usize>,
        kind: ObjectKind,
    ) -> Vec<Ref<M>> {
        let objects = self.addresses.range(addresses).map(|(_, &object)| object);
        objects.filter(|&object| self.objects.kind(object) == kind).map(Ref::new).collect()
    }

    pub(super) fn name_object(&mut self, object: ObjectId, name: Arc<str>) {
        self.objects.set_name(object, name);
    }

    /// Changes an object, as part of the current step.
    #[inline]
    pub(super) fn update<M: Machine, R>(
        &mut self,
        object: Ref<M>,
        change: impl FnOnce(&mut M) -> R,
    ) -> R {
        let (result, before) = self.objects.update(object, change);
        self.add_write(object.into(), before);
        result
    }

    /// Changes an object in a way that no thread can observe.
    #[inline]
    pub(super) fn update_unobservably<M: Machine, R>(
        &mut self,
        object: Ref<M>,
        change: impl FnOnce(&mut M) -> R,
    ) -> R {
        self.objects.update(object, change).0
    }

    #[inline]
    pub(super) fn set_signal(&mut self, signal: Ref<Signal>, is_raised: bool) {
        let before = self.objects.set_signal(signal, is_raised);
        self.add_write(signal.into(), before);
    }

    #[inline]
    fn add_write(&mut self, object: ObjectId, before: Conditions) {
        self.trace.add_write(Access::write(object), before);
        self.scheduling.blocking.add_write(self.current, object);
        self.memory.causes().into_iter().for_each(|causes| causes.add(Access::write(object)));
    }

    pub(super) fn is_raised(&self, signal: Ref<Signal>) -> bool {
        self.objects.conditions(signal.into()) == Conditions::READY
    }

    /// Lowers the current thread's wake signal, ready for a wait.
    pub(super) fn prepare_wait(&mut self) -> Ref<Signal> {
        let wake = self.me().signals().wake;
        self.set_signal(wake, false);
        wake
    }

    pub(super) fn wake(&mut self, thread: ThreadId) {
        self.set_signal(self.threads[thread].signals().wake, true);
    }

    pub(super) fn determinism(&mut self) -> &mut DeterminismCheck {
        &mut self.determinism
    }

    pub(super) fn keep_stacks(&mut self, stacks: Stacks) {
        self.trace.keep_stacks(stacks);
    }

    pub(super) fn drop_events(&mut self) {
        self.trace.drop_events();
    }

    pub(super) fn capture_stack(&mut self) -> Option<StackId> {
        self.trace.capture_stack(self.scheduling.steps, true)
    }

    pub(super) fn mark_hidden_wakeup(&mut self) {
        self.trace.mark_hidden_wakeup();
    }

    pub(super) fn note(&mut self, kind: EventKind, site: Option<Site>) {
        self.observations.is_active |= !matches!(kind, EventKind::Log(_) | EventKind::Panic(_));
        let stack = self.trace.capture_stack(self.scheduling.steps, site.is_none());
        self.trace.add_event(Event { thread: self.current, site, stack, kind });
    }

    /// Notes an operation that is no step of its own.
    pub(super) fn note_op(&mut self, op: Op, subject: ObjectId) {
        self.expect_identical_threads_alike(op);
        self.observations.is_active |= !op.is_silent();
        if self.trace.keeps_events() && !op.is_silent() && !self.me().spins().is_alone() {
            let kind = EventKind::Op {
                kind: op.kind,
                reason: WakeReason::Ready,
                subject: Some(subject),
                writes: op.kind != super::op::OpKind::Read,
                result: None,
            };
            self.note(kind, Some(op.site));
        }
    }

    /// Gives the latest operation its result, in the report.
    #[inline]
    pub(super) fn show(&mut self, value: Value) {
        if !self.me().spins().is_alone() {
            self.trace.set_result(value);
        }
    }

    pub(super) fn show_file(&mut self, name: &dyn Fn() -> Box<str>) {
        if !self.me().spins().is_alone() {
            self.trace.set_file(name);
        }
    }

    /// Says what the latest operation saw, so that a change is a new turn of a loop.
    #[inline]
    pub(super) fn observe(&mut self, value: u64) {
        self.me().spins().observe(value);
        self.symmetry.observe(self.current, value);
    }
}

impl Scheduling {
    fn reset(&mut self) {
        let Self { mut options, mut transitions, mut choices, .. } = std::mem::take(self);
        options.clear();
        transitions.clear();
        choices.clear();
        *self = Self { options, transitions, choices, ..Self::default() };
    }
}
