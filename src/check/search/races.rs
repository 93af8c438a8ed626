//! Finds the races of a schedule, and asks for each to be run the other way.
//!
//! Two steps race if they conflict, nothing else orders them, and the later one
//! could have run in the earlier one's place. So a lock races with the previous
//! lock, not with the unlock between them. Idling orders everything.

use std::ops::Range;

use super::tree::{Mark, Node};
use crate::world::{Access, Footprint, Move, ThreadId, Way, World};

/// A step that was blocked, and did not run.
pub(super) struct Blocked {
    /// The step before which it was waiting.
    pub before: usize,
    pub thread: ThreadId,
    pub footprint: Footprint,
}

#[derive(Clone, Copy)]
struct Visit {
    step: usize,
    writes: bool,
    /// The object's state before the step.
    before: u8,
    /// How many visits precede the latest write, and include it.
    through_last_write: usize,
}

/// Scratch space, kept for its allocations.
///
/// A step's vector clock holds, for each thread, one more than the index of
/// that thread's latest step that happens before it.
#[derive(Default)]
pub(super) struct Races {
    width: usize,
    clocks: Vec<u32>,
    visits: Vec<Vec<Visit>>,
    latest_step: Vec<Option<usize>>,
    node_of_step: Vec<Option<usize>>,
    /// Steps before this one are ordered before all others.
    barrier: usize,
    /// The clock of the step in hand.
    clock: Vec<u32>,
    /// What is ordered before it regardless of the access in hand.
    ordered: Vec<u32>,
    rivals: Vec<usize>,
    first_unaffected: Vec<u32>,
}

fn join(clock: &mut [u32], other: &[u32]) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl Races {
    /// Marks the branches that reverse each race whose later step is in `new`.
    pub fn reverse_all(
        &mut self,
        world: &World,
        new: Range<usize>,
        blocked: &[Blocked],
        nodes: &mut [Node],
    ) {
        self.reset(world, nodes);
        let mut blocked = blocked.iter().peekable();
        for index in 0..=new.end {
            while let Some(wait) = blocked.next_if(|wait| wait.before == index) {
                let by = Move { thread: wait.thread, way: Way::Ready };
                self.start_clock(by.thread, wait.footprint.accesses().iter().copied());
                self.reverse(world, index, by, wait.footprint.accesses().iter().copied(), nodes);
            }
            if index == new.end {
                break;
            }
            let (step, touches) = (&world.steps[index], world.touches_of(index));
            if step.by.way == Way::Idle {
                self.barrier = index + 1;
                continue;
            }
            self.start_clock(step.by.thread, touches.iter().map(|touch| touch.access));
            if index >= new.start {
                let declared = touches.iter().filter(|touch| touch.declared);
                self.reverse(world, index, step.by, declared.map(|touch| touch.access), nodes);
                if let Some(node) = self.node_of_step[index].filter(|_| step.hides_a_wakeup) {
                    nodes[node].want_all();
                }
            }
            self.clock[step.by.thread] = index as u32 + 1;
            self.clocks[index * self.width..][..self.width].copy_from_slice(&self.clock);
            self.latest_step[step.by.thread] = Some(index);
            for touch in touches {
                let visits = &mut self.visits[touch.access.object.index()];
                let writes = touch.access.writes;
                let through_last_write = if writes {
                    visits.len() + 1
                } else {
                    visits.last().map_or(0, |last| last.through_last_write)
                };
                visits.push(Visit {
                    step: index,
                    writes,
                    before: touch.before,
                    through_last_write,
                });
            }
        }
    }

    fn reset(&mut self, world: &World, nodes: &[Node]) {
        (self.width, self.barrier) = (world.threads.len(), 0);
        self.clocks.resize(world.steps.len() * self.width, 0);
        for scratch in [&mut self.clock, &mut self.ordered, &mut self.first_unaffected] {
            scratch.resize(self.width, 0);
        }
        self.visits.resize_with(self.visits.len().max(world.object_count), Vec::new);
        self.visits.iter_mut().for_each(Vec::clear);
        self.latest_step.clear();
        self.latest_step.resize(self.width, None);
        self.node_of_step.clear();
        self.node_of_step.resize(world.steps.len(), None);
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.picks_value) {
            self.node_of_step[node.step] = Some(index);
        }
    }

    fn clock_of(clocks: &[u32], width: usize, step: usize) -> &[u32] {
        &clocks[step * width..][..width]
    }

    fn own_past(clocks: &[u32], latest_step: Option<usize>, into: &mut [u32]) {
        match latest_step {
            Some(step) => into.copy_from_slice(Self::clock_of(clocks, into.len(), step)),
            None => into.fill(0),
        }
    }

    /// Sets `clock` to everything that a step with these accesses comes after.
    fn start_clock(&mut self, thread: ThreadId, accesses: impl Iterator<Item = Access>) {
        Self::own_past(&self.clocks, self.latest_step[thread], &mut self.clock);
        for access in accesses {
            let visits = &self.visits[access.object.index()];
            let through_last_write = visits.last().map_or(0, |last| last.through_last_write);
            let end = if access.writes { visits.len() } else { through_last_write };
            for visit in &visits[through_last_write.saturating_sub(1)..end] {
                join(&mut self.clock, Self::clock_of(&self.clocks, self.width, visit.step));
            }
        }
    }

    fn reverse(
        &mut self,
        world: &World,
        index: usize,
        by: Move,
        accesses: impl Iterator<Item = Access> + Clone,
        nodes: &mut [Node],
    ) {
        for access in accesses.clone().filter(|access| !access.awaits_signal()) {
            Self::own_past(&self.clocks, self.latest_step[by.thread], &mut self.ordered);
            for signal in accesses.clone().filter(|access| access.awaits_signal()) {
                if let Some(opener) =
                    self.visits[signal.object.index()].iter().rfind(|visit| visit.writes)
                {
                    join(&mut self.ordered, Self::clock_of(&self.clocks, self.width, opener.step));
                }
            }
            self.find_rivals(world, access);
            while let Some(rival) = self.rivals.pop() {
                if let Some(node) = self.node_of_step[rival] {
                    self.want_reversal(world, rival..index, by, &mut nodes[node]);
                }
            }
        }
    }

    /// Walks back through an object's visits for those that race with `access`.
    fn find_rivals(&mut self, world: &World, access: Access) {
        let visits = &self.visits[access.object.index()];
        let mut remaining = visits.len();
        while remaining > 0 {
            let visit = visits[remaining - 1];
            if !access.writes && !visit.writes {
                remaining = visit.through_last_write;
                continue;
            }
            remaining -= 1;
            if visit.step < self.barrier {
                return;
            }
            let is_ordered = self.ordered[world.steps[visit.step].by.thread] as usize > visit.step;
            if !is_ordered {
                if !access.is_allowed_in(visit.before) {
                    continue;
                }
                self.rivals.push(visit.step);
                join(&mut self.ordered, Self::clock_of(&self.clocks, self.width, visit.step));
            }
            if visit.writes {
                return;
            }
        }
    }

    /// To reverse the race, run the steps between the two that do not depend on
    /// the first, and then the second. Wants one move that can begin that
    /// sequence, unless such a move is already taken care of.
    fn want_reversal(&mut self, world: &World, race: Range<usize>, later: Move, node: &mut Node) {
        let rival_thread = world.steps[race.start].by.thread;
        self.first_unaffected.fill(u32::MAX);
        let mut candidate = None;
        for index in race.start + 1..=race.end {
            let (by, clock) = if index == race.end {
                (later, &self.clock[..])
            } else {
                (world.steps[index].by, Self::clock_of(&self.clocks, self.width, index))
            };
            let is_affected = index != race.end && clock[rival_thread] as usize > race.start;
            if is_affected || self.first_unaffected[by.thread] != u32::MAX {
                continue;
            }
            let can_begin =
                clock.iter().zip(&self.first_unaffected).all(|(seen, first)| seen <= first);
            self.first_unaffected[by.thread] = index as u32;
            if let Some(branch) =
                node.branches.iter().position(|branch| can_begin && branch.by == by)
            {
                if node.branches[branch].mark != Mark::Unwanted {
                    return;
                }
                candidate = Some(branch);
            }
        }
        if let Some(branch) = candidate {
            node.branches[branch].want();
        }
    }
}
