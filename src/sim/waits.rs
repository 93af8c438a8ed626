//! The shapes of waiting that several primitives share.

use std::time::Duration;

use crate::backend::Op;
use crate::world::{Access, Gate, Model, ObjectId, Value, Way};

/// How long an operation may wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Never,
    For(Duration),
    Always,
}

/// Takes a step on `object`, waiting for `needs` as long as `patience` allows.
/// Returns whether `needs` holds. A timed wait has a last look after its
/// deadline, so it can also succeed late.
pub(super) fn wait_for(
    model: &Model,
    op: Op,
    object: ObjectId,
    needs: u8,
    patience: Patience,
) -> bool {
    if patience != Patience::Never {
        let timer = match patience {
            Patience::For(timeout) => model.timer(Some(timeout), op.site),
            _ => None,
        };
        if model.pass(Gate::on(op, Access::write(object).when(needs)).until(timer)) == Way::Ready {
            return true;
        }
    }
    model.pass(Gate::on(op, Access::write(object)));
    let mut world = model.world();
    let holds = world.is(object, needs);
    if !holds {
        world.note_result(Value::Word(if patience == Patience::Never {
            "would block"
        } else {
            "timed out"
        }));
    }
    holds
}

/// [`wait_for`] on a lock. One that is tried can be seen to be held, so its
/// releases must be scheduling points.
pub(super) fn wait_for_lock(
    model: &Model,
    op: Op,
    lock: ObjectId,
    needs: u8,
    patience: Patience,
) -> bool {
    if patience != Patience::Always {
        model.world().seen.needs.gated_releases = true;
    }
    wait_for(model, op, lock, needs, patience)
}
