//! Memory in unmodified code: what orders it without being a step, and what the host's race detector
//! needs of a schedule.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Context;
use crate::engine::exec::cuts::Cut;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::fault::Cause;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::memory::{Memory, Misuse, Stamp, Use, UseKind, Watch};
use crate::engine::exec::objects::ObjectKind;
use crate::engine::exec::sync::Atomic;
use crate::engine::exec::waiting::Effect;
use crate::site::Site;

impl Context {
    /// Does nothing unless memory is tracked.
    fn with_memory<R>(&self, work: impl FnOnce(&mut Memory, ThreadId) -> R) -> Option<R> {
        let mut execution = self.execution();
        let me = execution.current();
        execution.memory().map(|memory| work(memory, me))
    }

    /// Says that the current thread frees these addresses, so any atomics and counts there are gone.
    pub fn forget_atomics(&self, addresses: Range<usize>) {
        let mut execution = self.execution();
        let me = execution.current();
        let Some(memory) = execution.memory() else { return };
        memory.free_counts(me, addresses.start);
        memory.forget_unscheduled(addresses.clone());
        for atomic in execution.objects_at::<Atomic>(addresses, ObjectKind::Atomic) {
            execution.update_unobservably(atomic, Atomic::forget);
        }
    }

    /// Orders memory as a read, or a read-modify-write, that is no step.
    pub fn unscheduled_access(&self, address: usize, order: Ordering, writes: bool) {
        self.with_memory(|memory, me| memory.unscheduled_access(me, address, order, writes));
    }

    /// Says that a volatile read has found this write.
    pub fn volatile_read(&self, write: Stamp) {
        self.with_memory(|memory, me| memory.volatile_read(me, write));
    }

    /// The same, for memory whose writes are not recorded.
    pub fn volatile_read_of_any(&self) {
        if self.with_memory(Memory::volatile_read_of_any) == Some(true) {
            self.execution().observations().cuts.note(Cut::GuessedOrder, None);
        }
    }

    /// A `SeqCst` one.
    pub fn compiler_fence(&self) {
        self.with_memory(Memory::compiler_fence);
    }

    /// Has every thread pass a `SeqCst` fence where it stands, between two of the current thread's.
    /// Where the others stand is no conflict to the search.
    pub fn fence_all_threads(&self) {
        self.note_forced_order();
        let mut execution = self.execution();
        let (me, all) =
            (execution.current(), (0..execution.thread_count()).map(ThreadId::from_index));
        let Some(memory) = execution.memory() else { return };
        for thread in [me].into_iter().chain(all).chain([me]) {
            // No atomic has this address.
            memory.unscheduled_access(thread, 0, Ordering::AcqRel, true);
            memory.fence(thread, Ordering::SeqCst);
            memory.unscheduled_access(thread, 0, Ordering::AcqRel, true);
        }
    }

    /// Stands for an operation on an atomic whose address is not known.
    pub fn unknown_atomic_access(&self, site: Site) {
        self.count_in_slice(Effect::Changes, site);
        self.hidden_switch(site);
        self.fence_all_threads();
    }

    /// Has `derived` zeroed whenever [`with_clock`](Self::with_clock) might give something new.
    pub fn expire_with_clock(&self, derived: &'static AtomicU64) {
        self.with_memory(|memory, _| memory.expire_with_clock(derived));
    }

    /// Gives the current thread's place in the vector clocks, its clock, and whether all other threads have finished.
    #[inline]
    pub fn with_clock<R>(&self, work: impl FnOnce(usize, &[u32], bool) -> R) -> Option<R> {
        let mut execution = self.execution();
        let (me, is_last) = (execution.current(), execution.threads().unfinished() == 1);
        let (place, clock) = execution.memory()?.lend_clock(me);
        Some(work(place, clock, is_last))
    }

    pub fn thread_at(&self, stamp: Stamp) -> ThreadId {
        self.with_memory(|memory, _| memory.thread_at(stamp)).unwrap_or_default()
    }

    pub fn detects_races(&self) -> bool {
        self.execution().semantics().detects_races
    }

    /// It begins with the second thread, so that set-up does not depend on it.
    pub fn reuses_addresses(&self) -> bool {
        let execution = self.execution();
        execution.semantics().reuses_addresses && execution.thread_count() > 1
    }

    /// For the start of a schedule that repeats one with a misuse.
    pub fn watch(&self, watch: Watch) {
        if let Some(earlier) = watch.earlier {
            self.with_memory(|memory, _| memory.trace_from(earlier));
        }
    }

    /// Gives what the current thread is doing to the watched memory a row in the timeline.
    pub fn note_memory_use(&self, kind: UseKind) -> Use {
        let mut execution = self.execution();
        execution.note(EventKind::Memory(kind), None);
        Use { thread: execution.current(), kind, stack: execution.capture_stack() }
    }

    pub fn fail_with_race(&self, race: Misuse) -> ! {
        let chains = self.with_memory(|memory, me| memory.chains_to(me)).unwrap_or_default();
        self.fail(Cause::PlainRace(Box::new(Misuse { chains, ..race })));
        self.abandon()
    }

    pub fn fail_with_use_after_free(&self, misuse: Misuse) -> ! {
        self.fail(Cause::UseAfterFree(Box::new(misuse)));
        self.abandon()
    }

    pub(in crate::engine::exec) fn use_primitive(&self, address: usize) {
        self.executor.use_primitive(address);
    }
}
