//! Calls of the operating system: on a word of memory, or on objects of the kernel.
//!
//! Each word and object is a queue of waiting threads. The caller takes a step on them, looks at
//! their state, which it keeps itself, and then waits or wakes within that step.

use std::time::Duration;

use smallvec::SmallVec;

use super::atomic::Atomic;
use super::{Condvar, Mutex};
use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{ObjectKind, Ref};
use crate::engine::exec::op::{Access, Footprint, Op, OpKind, PendingOp, Timer, WakeReason};
use crate::engine::exec::waiting::Effect;
use crate::site::Site;

/// No atomic's address has one of these bits, so each kind has addresses of its own.
const KERNEL_OBJECTS: usize = 1 << 60;
const CONDVARS: usize = 1 << 61;
const MUTEXES: usize = 1 << 62;

/// What a call uses in the kernel. The host numbers the objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// It may change the object, or wait for it.
    Changed(usize),
    /// It commutes with other calls that only read the object.
    Read(usize),
    /// It changes an object that nobody waits for, and through which no data passes.
    Counted(usize),
    /// It may give a file the present time.
    Clock,
}

/// A system call that has taken its step.
pub struct SystemCall {
    op: Op,
    footprint: Footprint,
    queues: SmallVec<[Ref<Atomic>; 3]>,
    /// The objects whose locks in the kernel order memory, and whether the call has each to itself.
    locked: SmallVec<[(Ref<Atomic>, bool); 3]>,
    timer: Option<Timer>,
}

impl SystemCall {
    fn new(name: &'static &'static str, site: Site) -> Self {
        let (footprint, queues, locked, timer) = Default::default();
        Self { op: Op::at(OpKind::System(name), site), footprint, queues, locked, timer }
    }

    fn add(&mut self, access: Access) {
        self.footprint = std::mem::take(&mut self.footprint).and(access);
    }
}

impl Context {
    /// Takes the step in which a call looks at the word at `address`.
    pub fn call_on_word(
        &self,
        name: &'static &'static str,
        address: usize,
        timeout: Option<Duration>,
        site: Site,
    ) -> SystemCall {
        let mut call = SystemCall::new(name, site);
        let word = self.atomic_at(address, call.op);
        call.queues.push(word);
        call.add(Access::write(word));
        self.first_look(call, timeout)
    }

    /// Takes the step of a call on objects of the kernel. Reports are about the first.
    pub fn call_on_kernel(
        &self,
        name: &'static &'static str,
        resources: &[Resource],
        timeout: Option<Duration>,
        site: Site,
    ) -> SystemCall {
        let only_reads = resources.iter().all(|own| matches!(own, Resource::Read(_)));
        self.count_in_slice(if only_reads { Effect::None } else { Effect::Changes }, site);
        let (mut call, mut execution) = (SystemCall::new(name, site), self.execution());
        for &resource in resources {
            let (Resource::Changed(number) | Resource::Read(number) | Resource::Counted(number)) =
                resource
            else {
                if execution.semantics().refinements.clock_steps {
                    call.add(Access::write(ObjectId::CLOCK));
                }
                continue;
            };
            let object = execution.object_at(number | KERNEL_OBJECTS, ObjectKind::Descriptor, site);
            let reads = matches!(resource, Resource::Read(_));
            call.add(if reads { Access::read(object) } else { Access::write(object) });
            call.queues.extend(matches!(resource, Resource::Changed(_)).then_some(object));
            call.locked.extend((resource != Resource::Counted(number)).then_some((object, !reads)));
        }
        drop(execution);
        self.first_look(call, timeout)
    }

    fn first_look(&self, mut call: SystemCall, timeout: Option<Duration>) -> SystemCall {
        call.timer = self.timer(timeout, call.op.site);
        self.look_at(&call);
        call
    }

    fn look_at(&self, call: &SystemCall) {
        let mut pending = PendingOp::new(call.op, call.footprint.clone());
        pending.subject = call.footprint.accesses().first().map(|access| access.object);
        self.step(pending);
        let mut execution = self.execution();
        for &(object, is_exclusive) in &call.locked {
            execution.acquire(object, Part::Whole);
            if is_exclusive {
                execution.acquire(object, Part::Readers);
            }
        }
    }

    /// Says what the call's latest step saw, so that a change is a new turn of a loop.
    pub fn system_result(&self, result: i64) {
        self.execution().observe(result as u64);
    }

    /// Has a report say that the latest call failed with this error number.
    pub fn system_error(&self, number: i32) {
        self.execution().show(Value::Error(number));
    }

    /// Has a report say which file the latest call is about.
    pub fn system_file(&self, name: &dyn Fn() -> Box<str>) {
        self.execution().show_file(name);
    }

    /// Says that a call on a word has found this value in it. Its thread can find no older one afterwards.
    pub fn system_load(&self, call: &SystemCall, value: u32) {
        self.load_latest(call.queues[0], call.op);
        self.system_result(value.into());
    }

    /// Waits for a wake that shares a bit with `mask`. Returns false if it timed out instead.
    pub fn system_wait(&self, call: &SystemCall, mask: u32) -> bool {
        let OpKind::System(name) = call.op.kind else { unreachable!("it is a system call") };
        let mut execution = self.execution();
        let (me, wake) = (execution.current(), execution.prepare_wait());
        for &queue in &call.queues {
            execution.update(queue, |queue| queue.waiters.push((me, mask)));
        }
        drop(execution);
        let op = Op::at(OpKind::SystemWait(name), call.op.site);
        let is_late =
            self.step(PendingOp::signal(op, wake).until(call.timer.clone())) != WakeReason::Ready;
        if is_late {
            self.look_at(call);
        }
        let mut execution = self.execution();
        for &queue in &call.queues {
            execution.update_unobservably(queue, |queue| queue.waiters.retain(|own| own.0 != me));
        }
        let is_woken = execution.is_raised(wake);
        execution.acquire(wake, Part::Whole);
        if is_late {
            execution.observe(is_woken.into());
            execution.show(if is_woken { Value::NotifiedLate } else { Value::TimedOut });
        }
        is_woken
    }

    /// Says that the call has made its change. It wakes up to `most` of the waiters that share a bit
    /// with `mask`, earliest first, and returns how many.
    pub fn system_wake(&self, call: &SystemCall, most: usize, mask: u32) -> usize {
        let (mut execution, mut woken) = (self.execution(), Vec::new());
        for &(object, is_exclusive) in &call.locked {
            execution.release(object, if is_exclusive { Part::Whole } else { Part::Readers });
        }
        for &queue in &call.queues {
            execution.update(queue, |queue| {
                woken.extend(queue.waiters.extract_if(.., |own| own.1 & mask != 0).take(most))
            });
        }
        woken.iter().for_each(|&(thread, _)| execution.hand_over(thread));
        drop(execution);
        self.hidden_switch(call.op.site);
        woken.len()
    }

    /// The mutex of C's at `address`. One that `is_free` in memory has no holder here either, even
    /// if an earlier mutex at that address was never unlocked.
    pub fn mutex_at(
        &self,
        address: usize,
        is_free: impl FnOnce() -> bool,
        site: Site,
    ) -> Ref<Mutex> {
        let mutex = self.primitive_at::<Mutex>(address, MUTEXES, site);
        let mut execution = self.execution();
        if execution.objects().get(mutex).holder().is_some() && is_free() {
            execution.update(mutex, |mutex| *mutex = Mutex::default());
        }
        mutex
    }

    pub fn condvar_at(&self, address: usize, site: Site) -> Ref<Condvar> {
        self.primitive_at(address, CONDVARS, site)
    }

    fn primitive_at<M: Primitive>(&self, address: usize, kind: usize, site: Site) -> Ref<M> {
        self.count_in_slice(Effect::Changes, site);
        let mut execution = self.execution();
        let address = execution.unaliased(address);
        execution.object_at(address | kind, M::KIND, site)
    }
}
