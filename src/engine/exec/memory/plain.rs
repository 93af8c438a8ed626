//! The accesses to one value, of which some are not atomic, and the races among them.

use smallvec::SmallVec;

use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::op::Op;
use crate::engine::exec::stacks::StackId;
use crate::engine::exec::vector_clock::VectorClock;

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub thread: ThreadId,
    pub op: Op,
    pub stack: Option<StackId>,
    pub writes: bool,
    pub is_atomic: bool,
}

impl Touch {
    fn conflicts_with(&self, other: &Self) -> bool {
        (self.writes || other.writes) && !(self.is_atomic && other.is_atomic)
    }
}

/// The latest plain write, and each thread's latest access of each other kind since.
/// All the rest happen before these.
#[derive(Default)]
pub(in crate::engine::exec) struct PlainAccesses(SmallVec<[(Moment, Touch); 2]>);

impl PlainAccesses {
    /// Adds an access with this clock. Returns one that it races with.
    pub fn add(&mut self, touch: Touch, moment: Moment, clock: &VectorClock) -> Option<Touch> {
        let mut rivals = self.0.iter().rev().filter(|(_, other)| other.conflicts_with(&touch));
        let rival = rivals.find(|(moment, _)| !moment.is_within(clock)).map(|(_, other)| *other);
        let kind = |touch: &Touch| (touch.thread, touch.writes, touch.is_atomic);
        let replaces_all = touch.writes && !touch.is_atomic;
        self.0.retain(|(_, other)| !replaces_all && kind(other) != kind(&touch));
        self.0.push((moment, touch));
        rival
    }
}
