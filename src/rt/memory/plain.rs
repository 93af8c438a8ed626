//! The accesses to one value that is not atomic, and the races among them.

use smallvec::SmallVec;

use super::view::Moment;
use crate::rt::ids::ThreadId;
use crate::rt::op::Op;
use crate::rt::stacks::StackId;
use crate::rt::vector_clock::VectorClock;

/// One access, for a report.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub thread: ThreadId,
    pub op: Op,
    pub stack: Option<StackId>,
}

/// The latest write, and each thread's latest read since. All others happen before these.
#[derive(Default)]
pub(in crate::rt) struct PlainAccesses {
    write: Option<(Moment, Touch)>,
    reads: SmallVec<[(Moment, Touch); 2]>,
}

impl PlainAccesses {
    /// Adds an access with this clock. Returns one that it races with.
    pub fn add(
        &mut self,
        access: (Moment, Touch),
        clock: &VectorClock,
        writes: bool,
    ) -> Option<Touch> {
        let mut rivals = self.reads.iter().filter(|_| writes).chain(&self.write);
        let rival = rivals.find(|(moment, _)| !moment.is_within(clock)).map(|(_, touch)| *touch);
        if writes {
            self.write = Some(access);
            self.reads.clear();
        } else {
            self.reads.retain(|(moment, _)| moment.thread != access.0.thread);
            self.reads.push(access);
        }
        rival
    }
}
