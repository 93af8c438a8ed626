//! The contract of the pipeline's one-shot slot: a wait ends with the value or,
//! while the slot is still empty, with a timeout.

use std::time::Duration;

use crate::engine::exec::context::Context;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Conditions, Footprint, Op, OpKind, PendingOp, WakeReason};
use crate::site::{Describe, Site};

#[derive(Default)]
pub struct Slot {
    is_filled: bool,
}

impl Primitive for Slot {
    const KIND: ObjectKind = ObjectKind::Slot;
}

impl Machine for Slot {
    fn conditions(&self) -> Conditions {
        Conditions::ready_if(self.is_filled)
    }
}

impl Context {
    /// The caller must store the value before its next operation.
    pub fn slot_fill(&self, slot: Ref<Slot>, op: Op) {
        self.step_in_destructor(PendingOp::new(op, Footprint::of(Access::write(slot))));
        self.execution().update(slot, |slot| slot.is_filled = true);
        self.execution().release(slot, Part::Whole);
    }

    /// Returns whether the slot was filled in time.
    pub fn slot_wait(
        &self,
        slot: Ref<Slot>,
        timeout: Option<Duration>,
        op: Op,
        why: Describe,
    ) -> bool {
        // It stays eager with a timer, since a filled slot rules the timeout out.
        let mut wait = PendingOp { describe: Some(why), ..PendingOp::signal(op, slot) };
        if let Some(mut timer) = self.timer(timeout, op.site) {
            timer.footprint = timer.footprint.and(Access::read(slot).when(Conditions::BLOCKED));
            wait.timers.push(timer);
        }
        let is_filled = self.step(wait) == WakeReason::Ready;
        if is_filled {
            self.execution().acquire(slot, Part::Whole);
        }
        is_filled
    }

    pub fn slot_inspect(&self, slot: Ref<Slot>, site: Site) {
        self.step(PendingOp::on(Op::at(OpKind::Silent, site), Access::read(slot)));
        let mut execution = self.execution();
        let is_filled = execution.objects().get(slot).is_filled;
        execution.acquire(slot, Part::Whole);
        execution.observe(is_filled.into());
    }
}
