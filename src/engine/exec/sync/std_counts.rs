//! The counts of std's own `Arc`, in unmodified code. The host sees each atomic instruction on one.
//!
//! They are steps only once a schedule has shown that their order matters. As for [`super::counts`],
//! a clone or a drop then only reads the count's object, so two of those need no second order.

use std::panic::Location;

use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::memory::{CountAccess, CountUse};
use crate::engine::exec::objects::{Machine, ObjectKind};
use crate::engine::exec::op::{Access, Footprint, Op, OpKind, PendingOp};
use crate::engine::exec::waiting::Effect;

/// No atomic's address has one of these bits.
const COUNTS: usize = 1 << 58;
const ORDERS_OF_DROPS: usize = 1 << 59;

#[derive(Default)]
struct Marker;

impl Machine for Marker {}

impl Context {
    /// Has `perform` use the count at `address`, after a step if that needs one.
    pub fn use_std_count(
        &self,
        address: usize,
        (kind, usage): (OpKind, CountUse),
        perform: impl FnOnce() -> CountAccess,
    ) {
        // All that the first thread does alone happens before whatever any other does.
        if self.execution().thread_count() == 1 {
            perform();
            return;
        }
        let is_step = self.step_on_std_count(address, Op::at(kind, Location::caller()), usage);
        let access = perform();
        let mut execution = self.execution();
        execution.use_count(address, access, Location::caller());
        match usage {
            CountUse::Inspects if is_step => {
                execution.observe(access.found);
                execution.show(Value::Unsigned(access.found));
            }
            CountUse::Leaves if is_step && access.found == 1 => execution.show(Value::LastOwner),
            _ => {}
        }
    }

    /// Returns whether it took one.
    fn step_on_std_count(&self, address: usize, op: Op, usage: CountUse) -> bool {
        // A loop may wait for a count to change, and do nothing else.
        if usage == CountUse::Inspects {
            self.count_in_slice(Effect::None, op.site);
        }
        let mut execution = self.execution();
        let refinements = execution.semantics().refinements;
        let orders_drop = refinements.drop_steps && usage == CountUse::Leaves;
        let orders_all = refinements.clone_steps && usage != CountUse::Blind;
        if !(refinements.count_steps || orders_drop || orders_all) {
            return false;
        }
        let mut object =
            |kind| execution.object_at::<Marker>(address | kind, ObjectKind::StdArc, op.site);
        let count = object(COUNTS);
        let accesses = match usage {
            CountUse::Inspects => Footprint::of(Access::write(count)),
            _ if orders_all => Footprint::of(Access::write(count)),
            _ if orders_drop => {
                Footprint::of(Access::read(count)).and(Access::write(object(ORDERS_OF_DROPS)))
            }
            _ => Footprint::of(Access::read(count)),
        };
        drop(execution);
        self.step_in_destructor(PendingOp::new(op, accesses).about(count));
        true
    }
}
