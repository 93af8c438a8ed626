//! Each thread's place in the vector clocks. A model's threads each have their own.
//!
//! An unmodified test may start thousands of threads, one after the other. So a new thread takes the place
//! of one whose whole life happens before its start, and goes on from that one's time.

use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::vector_clock::VectorClock;

/// A thread that has finished.
struct Left {
    /// No event or access of its that another could tell is later than this.
    latest_use: u32,
    end: Moment,
}

#[derive(Default)]
pub(super) struct Places {
    /// By place, each thread that has had it, after the time that it started from.
    owners: Vec<Vec<(u32, ThreadId)>>,
    left: Vec<Left>,
}

impl Places {
    pub fn reset(&mut self) {
        self.owners.clear();
        self.left.clear();
        self.owners.push(vec![(0, ThreadId::MAIN)]);
    }

    pub fn leave(&mut self, latest_use: u32, end: Moment) {
        self.left.push(Left { latest_use, end });
    }

    /// The moment that a new thread starts from, given its parent's clock.
    pub fn take(&mut self, thread: ThreadId, parents: &VectorClock) -> Moment {
        let is_known = |left: &Left| left.latest_use <= parents.get(left.end.thread);
        let start = match self.left.iter().rposition(is_known) {
            Some(index) => self.left.swap_remove(index).end,
            None => {
                self.owners.push(Vec::new());
                Moment { thread: ThreadId::from_index(self.owners.len() - 1), time: 0 }
            }
        };
        self.owners[start.thread.index()].push((start.time, thread));
        start
    }

    pub fn thread_at(&self, moment: Moment) -> ThreadId {
        let owners = &self.owners[moment.thread.index()];
        owners[owners.partition_point(|(start, _)| *start < moment.time).max(1) - 1].1
    }
}
