//! The current thread's effects on memory. Unless that is tracked, there are none.

use std::sync::atomic::Ordering;

use super::Execution;
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::memory::{CountAccess, Memory, Origin, Part};
use crate::engine::exec::objects::{Machine, Ref};
use crate::site::Site;

impl Execution {
    /// All that the thread has done happens before what follows a later `acquire`.
    #[inline]
    pub(in crate::engine::exec) fn release(&mut self, object: impl Into<ObjectId>, part: Part) {
        if self.memory.is_tracked() {
            self.memory.release(self.current, object.into(), part);
        }
    }

    #[inline]
    pub(in crate::engine::exec) fn acquire(&mut self, object: impl Into<ObjectId>, part: Part) {
        self.read_released(object, part, Ordering::Acquire);
    }

    /// Wakes a thread, which then acquires its wake signal.
    pub(in crate::engine::exec) fn hand_over(&mut self, thread: ThreadId) {
        self.wake(thread);
        self.release(self.threads[thread].signals().wake, Part::Whole);
    }

    /// With `Relaxed`, it acquires only at the thread's next fence.
    #[inline]
    pub(in crate::engine::exec) fn read_released(
        &mut self,
        object: impl Into<ObjectId>,
        part: Part,
        order: Ordering,
    ) {
        if self.memory.is_tracked() {
            self.memory.acquire(self.current, object.into(), part, order);
        }
    }

    #[inline]
    pub(in crate::engine::exec) fn memory(&mut self) -> Option<&mut Memory> {
        Some(&mut self.memory).filter(|memory| memory.is_tracked())
    }

    pub(in crate::engine::exec) fn use_count(
        &mut self,
        address: usize,
        access: CountAccess,
        site: Site,
    ) {
        let stack = self.memory.is_tracing().then(|| self.capture_stack()).flatten();
        let origin =
            Origin { thread: self.current, site, stack, order: access.order, time: self.steps() };
        self.memory.use_count(origin, address, access, &mut self.observations.needs);
    }

    pub(in crate::engine::exec) fn may_fail_exchange(&self) -> bool {
        self.threads[self.current].budgets().may_fail_exchange()
            && (self.semantics.rules.fails_exchanges_alone() || self.threads.len() > 1)
    }

    /// Changes an object's record of its accesses, which no thread can observe.
    #[inline]
    pub(in crate::engine::exec) fn with_memory<M: Machine, R>(
        &mut self,
        object: Ref<M>,
        change: impl FnOnce(&mut M, &mut Memory) -> R,
    ) -> R {
        self.objects.update(object, |machine| change(machine, &mut self.memory)).0
    }
}
