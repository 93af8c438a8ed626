//! Whether the running thread could have blocked, had eager steps come later.
//!
//! An eager step runs as soon as it can, so a thread that waits for its effects may never
//! be seen to block. A real one could, and a switch there is then no preemption.

use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::op::{Conditions, Footprint};

#[derive(Default)]
pub(super) struct Blocking {
    /// What each thread has written in eager steps, since it was last picked. A thread that has finished
    /// is never picked, so there may be many. They are in order, and most new ones come last.
    early_writes: Vec<(ObjectId, ThreadId)>,
    /// By thread, how many of those are its own.
    counts: Vec<u32>,
    is_step_eager: bool,
    /// The running thread has waited for one of those, since it was last picked.
    has_waited: bool,
}

impl Blocking {
    #[inline]
    pub fn begin_picked_step(&mut self, thread: ThreadId, footprint: Option<&Footprint>) {
        if !self.early_writes.is_empty() {
            self.forget(thread);
            footprint.into_iter().for_each(|footprint| self.use_up(thread, footprint));
        }
        (self.is_step_eager, self.has_waited) = (false, false);
    }

    #[inline]
    pub fn begin_eager_step(&mut self, thread: ThreadId, footprint: &Footprint, is_running: bool) {
        self.is_step_eager = true;
        if is_running && self.could_block(thread, footprint) {
            self.has_waited = true;
            self.use_up(thread, footprint);
        }
    }

    #[inline]
    pub fn add_write(&mut self, thread: ThreadId, object: ObjectId) {
        if !self.is_step_eager {
            return;
        }
        let key = |&(object, thread): &(ObjectId, ThreadId)| (object.index(), thread.index());
        if let Err(place) = self.early_writes.binary_search_by_key(&key(&(object, thread)), key) {
            self.early_writes.insert(place, (object, thread));
            self.counts.resize(self.counts.len().max(thread.index() + 1), 0);
            self.counts[thread.index()] += 1;
        }
    }

    /// `next` is what the running thread is about to do.
    #[inline]
    pub fn could_block(&self, thread: ThreadId, next: &Footprint) -> bool {
        self.has_waited || self.awaited(thread, next).is_some()
    }

    pub fn has_written_early(&self, thread: ThreadId) -> bool {
        self.counts.get(thread.index()).is_some_and(|&count| count > 0)
    }

    /// The place of another thread's early write that the `footprint` waits for.
    fn awaited(&self, thread: ThreadId, footprint: &Footprint) -> Option<usize> {
        let mut waits =
            footprint.accesses().iter().filter(|access| access.needs != Conditions::NONE);
        waits.find_map(|access| {
            let first = self
                .early_writes
                .partition_point(|(object, _)| object.index() < access.object.index());
            let mut writes = self.early_writes[first..]
                .iter()
                .take_while(|(object, _)| *object == access.object);
            writes.position(|&(_, writer)| writer != thread).map(|offset| first + offset)
        })
    }

    fn use_up(&mut self, thread: ThreadId, footprint: &Footprint) {
        while let Some(place) = self.awaited(thread, footprint) {
            self.counts[self.early_writes.remove(place).1.index()] -= 1;
        }
    }

    fn forget(&mut self, thread: ThreadId) {
        let mut place = self.early_writes.len();
        while self.has_written_early(thread) {
            place -= 1;
            if self.early_writes[place].1 == thread {
                self.early_writes.remove(place);
                self.counts[thread.index()] -= 1;
            }
        }
    }
}
