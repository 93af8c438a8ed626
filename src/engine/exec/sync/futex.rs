//! Waits in the operating system: on a futex word, and for any descriptor to change.
//!
//! Both are a queue of threads on an atomic. The caller takes a step on it, looks at
//! the word or the descriptors, and then waits or wakes within that step.

use std::time::Duration;

use super::atomic::Atomic;
use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{ObjectKind, Ref};
use crate::engine::exec::op::{Access, Op, OpKind, PendingOp, Timer, WakeReason};
use crate::engine::exec::waiting::Effect;
use crate::site::Site;

/// No atomic is at this address.
const DESCRIPTORS: usize = 0;

/// A system call that may wait.
pub struct SystemCall {
    name: &'static &'static str,
    site: Site,
    queue: Ref<Atomic>,
    is_on_descriptors: bool,
    timer: Option<Timer>,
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
        let queue = self.atomic_at(address, Op::at(OpKind::System(name), site));
        self.system_call(name, (queue, false), timeout, site)
    }

    /// Takes the step in which a call uses a file, a pipe or a socket.
    pub fn descriptor_call(
        &self,
        name: &'static &'static str,
        timeout: Option<Duration>,
        site: Site,
    ) -> SystemCall {
        self.count_in_slice(Effect::Changes, site);
        let queue = self.execution().object_at(DESCRIPTORS, ObjectKind::Descriptors, site);
        self.system_call(name, (queue, true), timeout, site)
    }

    /// The same for a call that never waits, and may give a file the present time.
    pub fn file_call(&self, name: &'static &'static str, site: Site) -> SystemCall {
        self.count_in_slice(Effect::Changes, site);
        let queue = self.execution().object_at(DESCRIPTORS, ObjectKind::Descriptors, site);
        let call = SystemCall { name, site, queue, is_on_descriptors: true, timer: None };
        let uses_clock = self.execution().semantics().refinements.clock_steps;
        self.look_with(
            &call,
            uses_clock.then_some(Access::write(crate::engine::exec::ObjectId::CLOCK)),
        );
        call
    }

    fn system_call(
        &self,
        name: &'static &'static str,
        (queue, is_on_descriptors): (Ref<Atomic>, bool),
        timeout: Option<Duration>,
        site: Site,
    ) -> SystemCall {
        let call =
            SystemCall { name, site, queue, is_on_descriptors, timer: self.timer(timeout, site) };
        self.look_again(&call);
        call
    }

    /// Takes another step of the call.
    fn look_again(&self, call: &SystemCall) {
        self.look_with(call, None);
    }

    fn look_with(&self, call: &SystemCall, other: Option<Access>) {
        let mut pending =
            PendingOp::on(Op::at(OpKind::System(call.name), call.site), Access::write(call.queue));
        if let Some(other) = other {
            pending.ready = pending.ready.clone().and(other);
        }
        self.step(pending);
        if call.is_on_descriptors {
            // The kernel's locks order whatever passes through a descriptor.
            let mut execution = self.execution();
            execution.acquire(call.queue, Part::Whole);
            execution.release(call.queue, Part::Whole);
        }
    }

    /// Says what the call's latest step saw, so that a change is a new turn of a loop.
    pub fn system_result(&self, result: i64) {
        self.execution().observe(result as u64);
    }

    /// Returns whether it was woken, and did not time out.
    pub fn system_wait(&self, call: &SystemCall) -> bool {
        let mut execution = self.execution();
        let (me, wake) = (execution.current(), execution.prepare_wait());
        execution.update(call.queue, |queue| queue.waiters.push(me));
        let timer = call.timer.clone();
        drop(execution);
        let op = Op::at(OpKind::SystemWait(call.name), call.site);
        if self.step(PendingOp::signal(op, wake).until(timer)) == WakeReason::Ready {
            self.execution().acquire(wake, Part::Whole);
            return true;
        }
        self.look_again(call);
        let mut execution = self.execution();
        execution.update(call.queue, |queue| queue.waiters.retain(|&waiter| waiter != me));
        let is_woken = execution.is_raised(wake);
        execution.acquire(wake, Part::Whole);
        execution.observe(is_woken.into());
        execution.show(if is_woken { Value::NotifiedLate } else { Value::TimedOut });
        is_woken
    }

    /// Wakes up to `most` waiters, earliest first. Returns how many it woke.
    pub fn system_wake(&self, call: &SystemCall, most: usize) -> usize {
        let mut execution = self.execution();
        let woken: Vec<_> = execution.update(call.queue, |queue| {
            queue.waiters.drain(..most.min(queue.waiters.len())).collect()
        });
        woken.iter().for_each(|&thread| execution.hand_over(thread));
        drop(execution);
        self.hidden_switch(call.site);
        woken.len()
    }
}
