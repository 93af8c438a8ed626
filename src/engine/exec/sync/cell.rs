//! A value that is not atomic. Its accesses are no steps: whether two of them race
//! is the same in all equivalent schedules, and if none do, so is what each reads.

use crate::engine::exec::context::Context;
use crate::engine::exec::fault::Cause;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::{PlainAccesses, Touch};
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Op, OpKind};

#[derive(Default)]
pub struct Cell {
    first_user: Option<ThreadId>,
    accesses: PlainAccesses,
    /// The accesses under way, and whether the first of them writes.
    loans: (u32, bool),
}

impl Primitive for Cell {
    const KIND: ObjectKind = ObjectKind::Cell;
}

impl Machine for Cell {}

impl Context {
    /// Records an access, or the end of one, and fails the schedule if it is a data race.
    pub fn cell_access(&self, cell: Ref<Cell>, op: Op, is_end: bool) {
        let mut execution = self.execution();
        // A real static exists before any thread does.
        if op.kind == OpKind::Create && execution.is_making_static() {
            return;
        }
        let thread = execution.current();
        let first =
            execution.update_unobservably(cell, |cell| *cell.first_user.get_or_insert(thread));
        let seen = execution.observations();
        (seen.needs.weak_memory, seen.is_active) = (true, true);
        seen.is_contended |= first != thread;
        if op.kind == OpKind::Write {
            execution.me().spins().note_hidden_effects();
        }
        execution.symmetry().set_apart(thread);
        if !is_end && op.kind != OpKind::Create {
            execution.note_op(op, cell.into());
        }
        drop(execution);
        self.watch_access(cell, |cell| &mut cell.accesses, op, (op.kind != OpKind::Read, false));
        if !is_end {
            self.unwind_if_ended();
        }
    }

    /// Ends the schedule, without unwinding, if the access races with one of the object's.
    pub(super) fn watch_access<M: Machine>(
        &self,
        object: Ref<M>,
        accesses: fn(&mut M) -> &mut PlainAccesses,
        op: Op,
        (writes, is_atomic): (bool, bool),
    ) {
        let mut execution = self.execution();
        if execution.memory().is_none() {
            return;
        }
        let (thread, stack) = (execution.current(), execution.capture_stack());
        let later = Touch { thread, op, stack, writes, is_atomic };
        let rival =
            execution.with_memory(object, |machine, memory| memory.touch(accesses(machine), later));
        if let Some(earlier) = rival {
            execution.fail(Cause::DataRace { object: object.into(), earlier, later });
        }
    }
}

impl Context {
    /// Begins an access that lasts. False if it overlaps another, and one of them writes.
    pub fn lend_cell(&self, cell: Ref<Cell>, kind: OpKind) -> bool {
        let has_ended = self.execution().has_ended();
        self.execution().update_unobservably(cell, |cell| {
            let ((loans, is_written), writes) = (cell.loans, kind == OpKind::Write);
            let is_allowed = loans == 0 || !(is_written || writes) || has_ended;
            if is_allowed {
                cell.loans = (loans + 1, writes);
            }
            is_allowed
        })
    }

    pub fn return_cell(&self, cell: Ref<Cell>) {
        self.execution().update_unobservably(cell, |cell| cell.loans.0 -= 1);
    }
}
