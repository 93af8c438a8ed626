//! The counts of an `Arc`, known by its address. The facade keeps a real one, and uses
//! it within each step. The orderings are those of std's.
//!
//! Whoever clones or drops an owner holds one, so only an inspection can tell the order of
//! two clones, or of a clone and a drop. They therefore only read the object, and an
//! inspection writes it. Two drops conflict if the last of them has something to do.

use std::sync::atomic::Ordering;

use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::memory::{CountUse, Part};
use crate::engine::exec::objects::{Machine, ObjectKind, Ref, Signal};
use crate::engine::exec::op::{Access, Footprint, Op, OpKind, PendingOp};
use crate::site::Site;

#[derive(Default)]
pub(crate) struct Counts {
    /// What each drop writes, if their order matters.
    drop_order: Option<Ref<Signal>>,
}

impl Machine for Counts {}

impl Context {
    /// Says that a new allocation is at `address`.
    pub(crate) fn counts_new(&self, address: usize, site: Site) -> Ref<Counts> {
        let mut execution = self.execution();
        execution.forget_address(address);
        let counts = execution.object_at::<Counts>(address, ObjectKind::Arc, site);
        let order = execution.add_signal(ObjectKind::Arc);
        execution.update_unobservably(counts, |counts| counts.drop_order = Some(order));
        execution.observations().is_active = true;
        counts
    }

    /// Says that it has its first owner, and so can leak.
    pub(crate) fn counts_owned(&self, counts: Ref<Counts>) {
        let mut execution = self.execution();
        if !execution.is_making_static() {
            execution.expect_freed(counts.into());
        }
    }

    /// Takes the step of one operation. Only in a destructor does it never unwind.
    pub(crate) fn counts_step(&self, address: usize, op: Op, usage: CountUse) -> Ref<Counts> {
        let mut execution = self.execution();
        let counts = execution.object_at::<Counts>(address, ObjectKind::Arc, op.site);
        let order = execution.objects().get(counts).drop_order;
        drop(execution);
        let accesses = match (usage, order) {
            (CountUse::Blind, _) => Footprint::of(Access::read(counts)),
            (CountUse::Leaves, Some(order)) => {
                Footprint::of(Access::read(counts)).and(Access::write(order))
            }
            _ => Footprint::of(Access::write(counts)),
        };
        let pending = PendingOp::new(op, accesses).about(counts);
        if op.kind == OpKind::DropOwner {
            self.step_in_destructor(pending);
        } else {
            self.step(pending);
        }
        counts
    }

    /// Says what the latest step saw, and with which ordering it read the counts.
    pub(crate) fn counts_seen(
        &self,
        counts: Ref<Counts>,
        seen: u64,
        shown: Value,
        order: Ordering,
    ) {
        let mut execution = self.execution();
        execution.read_released(counts, Part::Whole, order);
        execution.observe(seen);
        execution.show(shown);
    }

    /// Says that the latest step lowered the count of `Weak`s.
    pub(crate) fn counts_release_weak(&self, counts: Ref<Counts>) {
        self.execution().release(counts, Part::Weaks);
    }

    /// Says that the latest step found no `Weak` left.
    pub(crate) fn counts_acquire_weak(&self, counts: Ref<Counts>) {
        self.execution().acquire(counts, Part::Weaks);
    }

    /// Says that the latest step lowered the count of owners.
    pub(crate) fn counts_release(&self, counts: Ref<Counts>) {
        self.execution().release(counts, Part::Whole);
    }

    /// Says that no strong owner is left.
    pub(crate) fn counts_ended(&self, counts: Ref<Counts>) {
        self.execution().mark_freed(counts.into());
    }
}
