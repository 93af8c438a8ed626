//! Under `selvedge test`, what orders memory without being an atomic of the search:
//! C's locks, the reuse of an address, volatile reads, and x86's ways of writing a fence.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::view::releases;
use super::{Memory, Stamp};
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
        self.expire_clock();
        let view = &mut self.views[thread.index()];
        if order != Ordering::Relaxed {
            view.tick();
        }
        self.unscheduled.get(&address).inspect(|released| view.read(released, order));
        if writes && releases(order) {
            self.unscheduled.entry(address).or_default().join(view.clock());
        }
    }

    pub fn forget_unscheduled(&mut self, addresses: Range<usize>) {
        self.unscheduled.extract_if(addresses, |_, _| true).for_each(drop);
    }

    /// A volatile read counts as a relaxed read of the write that it finds, which is what a seqlock
    /// relies on.
    pub fn volatile_read(&mut self, thread: ThreadId, write: Stamp) {
        let fenced = self.views[self.thread_at(write).index()].fenced_before(write.into());
        if let Some(fenced) = fenced.cloned() {
            self.view(thread).read(&fenced, Ordering::Relaxed);
        }
    }

    /// The same, where the write could be any thread's latest. Returns whether the guess matters.
    pub fn volatile_read_of_any(&mut self, thread: ThreadId) -> bool {
        let mut found = VectorClock::default();
        self.views.iter().for_each(|view| found.join(view.released(false)));
        self.view(thread).read(&found, Ordering::Relaxed);
        !found.is_within(self.clock_of(thread))
    }

    /// On x86, a locked instruction that the compiler cannot move is a full fence.
    pub fn compiler_fence(&mut self, thread: ThreadId) {
        if self.views[thread.index()].follows_seq_cst_update() {
            self.fence(thread, Ordering::SeqCst);
        }
    }
}
