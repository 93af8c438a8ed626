//! Which steps of a schedule happen before which, worked out one step at a time.
//!
//! A step's vector clock holds, for each thread, one more than the index of
//! that thread's latest step that happens before it. Idling orders everything.

use super::node::Node;
use crate::engine::exec::{Access, Execution, ObjectId, StepAccess, ThreadId, VectorClock};

/// One step's access to an object.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub step: usize,
    pub access: StepAccess,
    /// How many visits precede the latest write, and include it.
    pub through_last_write: usize,
}

/// Scratch space, kept for its allocations.
#[derive(Default)]
pub(super) struct Order {
    clocks: Vec<VectorClock>,
    /// By object.
    visits: Vec<Vec<Visit>>,
    /// By thread.
    latest_step: Vec<Option<usize>>,
    node_of_step: Vec<Option<usize>>,
    /// Steps before this one are ordered before all others.
    barrier: usize,
    /// The clock of the step in hand.
    clock: VectorClock,
}

impl Order {
    pub fn reset(&mut self, execution: &Execution, nodes: &[Node]) {
        let steps = execution.trace().steps().len();
        self.barrier = 0;
        self.clocks.resize_with(self.clocks.len().max(steps), VectorClock::default);
        self.visits.resize_with(self.visits.len().max(execution.object_count()), Vec::new);
        self.visits.iter_mut().for_each(Vec::clear);
        self.latest_step.clear();
        self.latest_step.resize(execution.thread_count(), None);
        self.node_of_step.clear();
        self.node_of_step.resize(steps, None);
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.picks_value()) {
            self.node_of_step[node.step()] = Some(index);
        }
    }

    /// Takes a step with these accesses in hand, and works out all that it comes after.
    #[inline]
    pub fn begin_step(&mut self, thread: ThreadId, accesses: impl Iterator<Item = Access>) {
        self.clock.assign(self.latest_step[thread.index()].map(|step| &self.clocks[step]));
        for access in accesses {
            let visits = &self.visits[access.object.index()];
            let through_last_write = visits.last().map_or(0, |last| last.through_last_write);
            let end = if access.writes { visits.len() } else { through_last_write };
            for visit in &visits[through_last_write.saturating_sub(1)..end] {
                self.clock.join(&self.clocks[visit.step]);
            }
        }
    }

    /// Adds the step in hand.
    #[inline]
    pub fn add_step(&mut self, step: usize, thread: ThreadId, accesses: &[StepAccess]) {
        self.clock.set(thread, step as u32 + 1);
        std::mem::swap(&mut self.clocks[step], &mut self.clock);
        self.latest_step[thread.index()] = Some(step);
        for &access in accesses {
            let visits = &mut self.visits[access.access.object.index()];
            let through_last_write = if access.access.writes {
                visits.len() + 1
            } else {
                visits.last().map_or(0, |last| last.through_last_write)
            };
            visits.push(Visit { step, access, through_last_write });
        }
    }

    pub fn add_idling(&mut self, step: usize) {
        self.barrier = step + 1;
    }

    #[inline]
    pub fn precedes_idling(&self, step: usize) -> bool {
        step < self.barrier
    }

    #[inline]
    pub fn clock_in_hand(&self) -> &VectorClock {
        &self.clock
    }

    #[inline]
    pub fn clock_of(&self, step: usize) -> &VectorClock {
        &self.clocks[step]
    }

    /// The clock of a thread's latest step.
    #[inline]
    pub fn clock_of_thread(&self, thread: ThreadId) -> Option<&VectorClock> {
        self.latest_step[thread.index()].map(|step| &self.clocks[step])
    }

    #[inline]
    pub fn visits_to(&self, object: ObjectId) -> &[Visit] {
        &self.visits[object.index()]
    }

    /// `None` for an eager step.
    #[inline]
    pub fn node_of(&self, step: usize) -> Option<usize> {
        self.node_of_step[step]
    }
}
