//! A reader-writer lock.
//!
//! As in parking_lot, and in std on Linux, a writer that finds the lock held marks
//! it, which shuts out new readers: so a recursive read can deadlock. The marks go
//! when the lock comes free, and a reader may then get in before the writer does.

use crate::engine::exec::context::Context;
use crate::engine::exec::event::Value;
use crate::engine::exec::handle::Primitive;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::Part;
use crate::engine::exec::objects::{Machine, ObjectKind, Ref};
use crate::engine::exec::op::{Access, Conditions, Op, OpKind, PendingOp, WaitLimit, WakeReason};

const WRITABLE: Conditions = Conditions(4);
const READABLE: Conditions = Conditions(8);
/// A waiting writer has something to do: take the lock, or mark it again.
const WRITER_IS_WOKEN: Conditions = Conditions(16);

#[derive(Default)]
pub(crate) struct RwLock {
    holders: Vec<ThreadId>,
    is_written: bool,
    marks: Vec<ThreadId>,
}

impl Primitive for RwLock {
    const KIND: ObjectKind = ObjectKind::RwLock;
}

impl Machine for RwLock {
    fn conditions(&self) -> Conditions {
        let is_readable = !self.is_written && self.marks.is_empty();
        Conditions::NONE
            .with(WRITABLE, self.holders.is_empty())
            .with(READABLE, is_readable)
            .with(WRITER_IS_WOKEN, is_readable)
    }

    fn holders(&self) -> Option<&[ThreadId]> {
        Some(&self.holders)
    }
}

impl Context {
    /// Returns whether the current thread now holds the lock.
    pub(crate) fn rwlock_read(&self, lock: Ref<RwLock>, limit: WaitLimit, op: Op) -> bool {
        let is_granted = self.wait_for(op, lock.into(), READABLE, limit);
        self.settle(lock, is_granted, false)
    }

    /// Returns whether the current thread now holds the lock.
    pub(crate) fn rwlock_write(&self, lock: Ref<RwLock>, limit: WaitLimit, op: Op) -> bool {
        if limit != WaitLimit::Never {
            self.step(PendingOp::on(Op::at(OpKind::AskToWrite, op.site), Access::write(lock)));
            if self.mark_unless_free(lock) {
                return self.settle(lock, true, true);
            }
        }
        let is_granted = if limit != WaitLimit::Never {
            self.wait_to_write(lock, limit, op)
        } else {
            self.wait_for(op, lock.into(), WRITABLE, limit)
        };
        self.settle(lock, is_granted, true)
    }

    fn wait_to_write(&self, lock: Ref<RwLock>, limit: WaitLimit, op: Op) -> bool {
        let timer = self.timer(limit.timeout(), op.site);
        let woken =
            || PendingOp::on(op, Access::write(lock).when(WRITER_IS_WOKEN)).until(timer.clone());
        while self.step(woken()) == WakeReason::Ready {
            if self.mark_unless_free(lock) {
                return true;
            }
            self.execution().show(Value::WouldBlock);
        }
        self.step(PendingOp::on(op, Access::write(lock)));
        let is_free = self.mark_unless_free(lock);
        if !is_free {
            self.execution().show(Value::TimedOut);
        }
        is_free
    }

    /// Returns whether the lock is free.
    fn mark_unless_free(&self, lock: Ref<RwLock>) -> bool {
        let mut execution = self.execution();
        let me = execution.current();
        let is_free = execution.update(lock, |lock| {
            lock.marks.extend((!lock.holders.is_empty()).then_some(me));
            lock.holders.is_empty()
        });
        execution.observe(is_free.into());
        is_free
    }

    /// Ends the current thread's attempt, and returns `is_granted`.
    fn settle(&self, lock: Ref<RwLock>, is_granted: bool, writes: bool) -> bool {
        let mut execution = self.execution();
        let me = execution.current();
        execution.update(lock, |lock| {
            lock.marks.retain(|&writer| writer != me);
            if is_granted {
                lock.holders.push(me);
                lock.is_written = writes;
            }
        });
        if is_granted {
            execution.acquire(lock, Part::Whole);
        }
        if is_granted && writes {
            execution.acquire(lock, Part::Readers);
            execution.me().spins().note_hidden_effects();
        }
        is_granted
    }

    /// The caller must release the data before its next operation.
    pub(crate) fn rwlock_unlock(&self, lock: Ref<RwLock>, op: Op) {
        self.step_in_destructor(PendingOp::on(op, Access::write(lock)));
        let mut execution = self.execution();
        let me = execution.current();
        // Writers that are being unwound never stop waiting.
        let has_ended = execution.has_ended();
        let was_written = execution.objects().get(lock).is_written;
        execution.release(lock, if was_written { Part::Whole } else { Part::Readers });
        execution.update(lock, |lock| {
            if let Some(place) = lock.holders.iter().position(|&holder| holder == me) {
                lock.holders.remove(place);
            }
            lock.is_written = false;
            if has_ended || lock.holders.is_empty() {
                lock.marks.clear();
            }
        });
    }

    /// Turns a write lock into a read lock. Readers may join it, even ahead of a waiting writer.
    pub(crate) fn rwlock_downgrade(&self, lock: Ref<RwLock>, op: Op) {
        self.step(PendingOp::on(op, Access::write(lock)));
        let mut execution = self.execution();
        execution.release(lock, Part::Whole);
        execution.update(lock, |lock| {
            lock.is_written = false;
            lock.marks.clear();
        });
    }

    /// Whether any thread holds or has marked the lock, and whether a writer has.
    pub(crate) fn rwlock_inspect(&self, lock: Ref<RwLock>, op: Op) -> (bool, bool) {
        self.step(PendingOp::on(op, Access::read(lock)));
        let mut execution = self.execution();
        let conditions = execution.objects().conditions(lock.into());
        execution.observe(conditions.0.into());
        (!conditions.meet(WRITABLE), !conditions.meet(READABLE))
    }
}
