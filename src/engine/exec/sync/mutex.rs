//! A mutex.

use std::sync::Arc;

use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::execution::Execution;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Conditions, Op, PendingOp, WaitLimit};

#[derive(Default)]
pub struct Mutex {
    holder: Option<ThreadId>,
}

impl Primitive for Mutex {
    const KIND: ObjectKind = ObjectKind::Mutex;
}

impl Machine for Mutex {
    fn conditions(&self) -> Conditions {
        Conditions::ready_if(self.holder.is_none())
    }

    fn holders(&self) -> Option<&[ThreadId]> {
        Some(self.holder.as_slice())
    }
}

impl Mutex {
    pub(super) fn holder(&self) -> Option<ThreadId> {
        self.holder
    }

    /// Takes the mutex, in a step that found it free.
    pub(super) fn acquire(execution: &mut Execution, mutex: Ref<Self>) {
        let me = execution.current();
        execution.update(mutex, |mutex| mutex.holder = Some(me));
        execution.acquire(mutex, Part::Whole);
    }

    pub(super) fn release(execution: &mut Execution, mutex: Ref<Self>) {
        execution.update(mutex, |mutex| mutex.holder = None);
        execution.release(mutex, Part::Whole);
    }
}

impl Context {
    /// Returns whether the current thread now holds the mutex.
    pub fn mutex_lock(&self, mutex: Ref<Mutex>, limit: WaitLimit, op: Op) -> bool {
        if limit != WaitLimit::Unlimited {
            // A mutex that is tried can be seen to be held.
            self.need_release_steps();
        }
        let is_free = self.wait_for(op, mutex.into(), Conditions::READY, limit);
        if is_free {
            Mutex::acquire(&mut self.execution(), mutex);
        }
        is_free
    }

    /// The caller must release the data before its next operation.
    pub fn mutex_unlock(&self, mutex: Ref<Mutex>, op: Op) {
        self.before_release(op, mutex.into());
        Mutex::release(&mut self.execution(), mutex);
    }

    pub fn mutex_is_locked(&self, mutex: Ref<Mutex>, op: Op) -> bool {
        self.need_release_steps();
        self.step(PendingOp::on(op, Access::read(mutex)));
        let mut execution = self.execution();
        let is_locked = execution.objects().get(mutex).holder.is_some();
        execution.observe(is_locked.into());
        execution.show(Value::Bool(is_locked));
        is_locked
    }

    /// Gives the mutex a name, for reports to use in place of its line.
    pub fn mutex_name(&self, mutex: Ref<Mutex>, name: Arc<str>) {
        self.execution().name_object(mutex.into(), name);
    }
}
