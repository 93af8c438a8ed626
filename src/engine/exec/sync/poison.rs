//! A lock's poison flag. It is an object of its own, because it can be read and
//! cleared without the lock. The facade keeps the value, which outlives a schedule.

use crate::engine::exec::context::Context;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Op, PendingOp};

#[derive(Default)]
pub(crate) struct PoisonFlag;

impl Primitive for PoisonFlag {
    const KIND: ObjectKind = ObjectKind::PoisonFlag;
}

impl Machine for PoisonFlag {}

impl Context {
    pub(crate) fn poison_read(
        &self,
        flag: Ref<PoisonFlag>,
        op: Op,
        read: impl FnOnce() -> bool,
    ) -> bool {
        self.step(PendingOp::on(op, Access::read(flag)));
        let is_set = read();
        self.execution().observe(is_set.into());
        is_set
    }

    /// The caller must write the flag before its next operation.
    pub(crate) fn poison_write(&self, flag: Ref<PoisonFlag>, op: Op) {
        self.step_in_destructor(PendingOp::on(op, Access::write(flag)));
    }
}
