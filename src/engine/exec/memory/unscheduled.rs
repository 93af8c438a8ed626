//! Under `selvedge test`, what orders memory without being an atomic of the search: the
//! counts of std's `Arc`, C mutexes, volatile reads, and x86's ways of writing a fence.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::view::releases;
use super::Memory;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::vector_clock::VectorClock;

impl Memory {
    /// Records a read of the latest value at `address`, which may write it too.
    pub fn unscheduled_access(
        &mut self,
        thread: ThreadId,
        address: usize,
        order: Ordering,
        writes: bool,
    ) {
        let order = if self.is_sequential { Ordering::SeqCst } else { order };
        let view = &mut self.views[thread.index()];
        if order != Ordering::Relaxed {
            view.tick(thread);
        }
        self.unscheduled.get(&address).inspect(|released| view.read(released, order));
        if writes && releases(order) {
            self.unscheduled.entry(address).or_default().join(view.clock());
        }
    }

    pub fn forget_unscheduled(&mut self, addresses: Range<usize>) {
        self.unscheduled.extract_if(addresses, |_, _| true).for_each(drop);
    }

    /// Plain memory is never stale, so a volatile read may have found any thread's latest
    /// write. It counts as a relaxed read of them all, which is what a seqlock relies on.
    pub fn volatile_read(&mut self, thread: ThreadId) {
        let mut found = VectorClock::default();
        self.views.iter().for_each(|view| found.join(view.released(false)));
        self.views[thread.index()].read(&found, Ordering::Relaxed);
    }

    /// On x86, a locked instruction that the compiler cannot move is a full fence.
    pub fn compiler_fence(&mut self, thread: ThreadId) {
        if self.views[thread.index()].follows_seq_cst_update(thread) {
            self.fence(thread, Ordering::SeqCst);
        }
    }
}
