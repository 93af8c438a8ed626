//! Whether the running thread could have blocked, had eager steps come later.
//!
//! An eager step runs as soon as it can, so a thread that waits for its effects may never
//! be seen to block. A real one could, and a switch there is then no preemption.

use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::op::{Conditions, Footprint};

#[derive(Default)]
pub(super) struct Blocking {
    /// What each thread has written in eager steps, since it was last picked.
    early_writes: Vec<(ThreadId, ObjectId)>,
    is_step_eager: bool,
    /// The running thread has waited for one of those, since it was last picked.
    has_waited: bool,
}

impl Blocking {
    #[inline]
    pub fn begin_picked_step(&mut self, thread: ThreadId, footprint: Option<&Footprint>) {
        if !self.early_writes.is_empty() {
            self.early_writes.retain(|&(writer, _)| writer != thread);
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
        if self.is_step_eager && !self.early_writes.contains(&(thread, object)) {
            self.early_writes.push((thread, object));
        }
    }

    /// `next` is what the running thread is about to do.
    #[inline]
    pub fn could_block(&self, thread: ThreadId, next: &Footprint) -> bool {
        self.has_waited || self.early_writes.iter().any(|&write| awaits(thread, next, write))
    }

    pub fn has_written_early(&self, thread: ThreadId) -> bool {
        self.early_writes.iter().any(|&(writer, _)| writer == thread)
    }

    fn use_up(&mut self, thread: ThreadId, footprint: &Footprint) {
        self.early_writes.retain(|&write| !awaits(thread, footprint, write));
    }
}

fn awaits(thread: ThreadId, footprint: &Footprint, (writer, object): (ThreadId, ObjectId)) -> bool {
    let mut waits = footprint.accesses().iter().filter(|access| access.needs != Conditions::NONE);
    writer != thread && waits.any(|access| access.object == object)
}
