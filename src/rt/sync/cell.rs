//! A value that is not atomic. Its accesses are no steps: whether two of them race
//! is the same in all equivalent schedules, and if none do, so is what each reads.

use crate::rt::context::Context;
use crate::rt::fault::Cause;
use crate::rt::handle::Primitive;
use crate::rt::ids::ThreadId;
use crate::rt::memory::{PlainAccesses, Touch};
use crate::rt::objects::{Machine, ObjectKind, Ref};
use crate::rt::op::{Op, OpKind};

#[derive(Default)]
pub(crate) struct Cell {
    first_user: Option<ThreadId>,
    accesses: PlainAccesses,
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
        if execution.memory().is_none() {
            return;
        }
        let later = Touch { thread, op, stack: execution.capture_stack() };
        let rival = execution.with_memory(cell, |cell, memory| {
            let (moment, clock) = memory.touch(thread);
            cell.accesses.add((moment, later), clock, op.kind != OpKind::Read)
        });
        if let Some(earlier) = rival {
            execution.fail(Cause::DataRace { object: cell.into(), earlier, later });
            drop(execution);
            self.unwind_if_ended();
        }
    }
}
