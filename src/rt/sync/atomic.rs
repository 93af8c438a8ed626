//! An atomic, explored as sequentially consistent. The facade keeps the value.

use std::sync::atomic::Ordering;

use crate::rt::context::Context;
use crate::rt::event::Value;
use crate::rt::handle::Primitive;
use crate::rt::ids::ThreadId;
use crate::rt::objects::{Machine, ObjectKind, Ref};
use crate::rt::op::{Access, Op, OpKind, PendingOp};
use crate::rt::slice::Effect;
use crate::site::Site;

/// Only what it takes to tell whether a weak ordering, or a repeated store, could matter.
#[derive(Default)]
pub(crate) struct Atomic {
    first_user: Option<ThreadId>,
    is_shared: bool,
    last_writer: Option<ThreadId>,
    /// Stores that replaced what another thread wrote.
    overwrites: u64,
    weak_ordering: Option<Site>,
    /// Those in a futex wait on it, earliest first.
    pub(super) waiters: Vec<ThreadId>,
}

impl Primitive for Atomic {
    const KIND: ObjectKind = ObjectKind::Atomic;
}

impl Machine for Atomic {}

impl Context {
    /// The atomic at `address`, which the current thread is about to use.
    pub fn atomic_at(&self, address: usize, op: Op) -> Ref<Atomic> {
        let effect = if op.kind == OpKind::Load { Effect::None } else { Effect::Changes };
        self.count_in_slice(effect, op.site);
        self.execution().object_at(address, ObjectKind::Atomic, op.site)
    }

    /// Takes the step of one operation, which the caller then does on the real atomic.
    #[inline]
    pub fn begin_atomic_access(&self, atomic: Ref<Atomic>, op: Op) {
        let writes = op.kind != OpKind::Load;
        self.step(PendingOp::on(
            op,
            if writes { Access::write(atomic) } else { Access::read(atomic) },
        ));
    }

    /// `seen` is the value that it read, or else wrote, and `shown` is for a report.
    pub fn end_atomic_access(
        &self,
        atomic: Ref<Atomic>,
        op: Op,
        order: Ordering,
        seen: Value,
        shown: Value,
    ) {
        let mut execution = self.execution();
        let me = execution.current();
        let (weak_ordering, overwrites) = execution.update_unobservably(atomic, |atomic| {
            atomic.is_shared |= *atomic.first_user.get_or_insert(me) != me;
            atomic.weak_ordering =
                atomic.weak_ordering.or((order != Ordering::SeqCst).then_some(op.site));
            if op.kind != OpKind::Load && atomic.last_writer.replace(me) != Some(me) {
                atomic.overwrites += u64::from(op.kind == OpKind::Store);
            }
            (atomic.weak_ordering.filter(|_| atomic.is_shared), atomic.overwrites)
        });
        let observations = execution.observations();
        observations.weak_ordering = observations.weak_ordering.or(weak_ordering);
        execution.observe(match seen {
            Value::Signed(value) => value as u64,
            Value::Unsigned(value) | Value::Pointer(value) => value,
            Value::Bool(value) => value.into(),
            _ => 0,
        });
        if op.kind == OpKind::Store {
            execution.observe(overwrites);
        }
        execution.show(shown);
        drop(execution);
        if op.kind != OpKind::Load {
            self.hidden_switch(op.site);
        }
    }

    /// Under sequential consistency a fence adds nothing.
    pub fn fence(&self, order: Ordering, site: Site) {
        let mut execution = self.execution();
        if order != Ordering::SeqCst && execution.thread_count() > 1 {
            execution.observations().weak_ordering.get_or_insert(site);
        }
    }
}
