//! Finds the races of a schedule, and asks for each to be run the other way.
//!
//! Two steps race if they conflict, nothing else orders them, and the later one
//! could have run in the earlier one's place. So a lock races with the previous
//! lock, not with the unlock between them. Idling orders everything. A transition
//! that never became possible races too, with the step that stood in its way.
//!
//! For example, in this schedule:
//!
//! | Step | Thread | Operation | Its clock (A, B) |
//! |---|---|---|---|
//! | 0 | A | unparks B | (1, 0) |
//! | 1 | B | stores x | (0, 2) |
//! | 2 | B | parks, and finds the token | (1, 3) |
//!
//! Step 2 needs the token, so it could not have come before step 0. But its
//! spurious wake-up could, and B's clock before step 2 does not include step 0.
//! To reverse that race, B must run first, so "B stores x" is wanted at step 0.

use std::ops::Range;

use super::node::{Mark, Node};
use crate::rt::{
    Access, Execution, StepAccess, ThreadId, Trace, Transition, Untaken, VectorClock, WakeReason,
};

/// One step's access to an object.
#[derive(Clone, Copy)]
struct Visit {
    step: usize,
    access: StepAccess,
    /// How many visits precede the latest write, and include it.
    through_last_write: usize,
}

/// Scratch space, kept for its allocations.
///
/// A step's vector clock holds, for each thread, one more than the index of
/// that thread's latest step that happens before it.
#[derive(Default)]
pub(super) struct Races {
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
    /// What is ordered before it regardless of the access in hand.
    ordered: VectorClock,
    rivals: Vec<usize>,
    /// By thread, its first step that does not depend on the rival in hand.
    first_unaffected: Vec<u32>,
}

/// Nothing in it outlasts a call.
impl Clone for Races {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Races {
    /// Marks the branches that reverse each race whose later step is in `new`, or
    /// is one of `untaken`, which are in order.
    pub fn reverse_all<'a>(
        &mut self,
        execution: &Execution,
        new: Range<usize>,
        untaken: impl Iterator<Item = &'a Untaken>,
        nodes: &mut [Node],
    ) {
        self.reset(execution, nodes);
        let (trace, mut untaken) = (execution.trace(), untaken.peekable());
        for index in 0..=new.end {
            while let Some(Untaken { by, footprint, racing, .. }) =
                untaken.next_if(|untaken| untaken.before == index)
            {
                self.start_clock(by.thread, footprint.accesses().iter().copied());
                self.reverse(trace, index, *by, racing.accesses().iter().copied(), nodes);
            }
            if index == new.end {
                break;
            }
            let (step, accesses) = (&trace.steps()[index], trace.accesses_of(index));
            if step.by.reason == WakeReason::Idle {
                self.barrier = index + 1;
                continue;
            }
            self.start_clock(step.by.thread, accesses.iter().map(|own| own.access));
            if index >= new.start {
                let declared = accesses.iter().filter(|own| own.is_declared);
                self.reverse(trace, index, step.by, declared.map(|own| own.access), nodes);
                if let Some(node) = self.node_of_step[index].filter(|_| step.hides_a_wakeup) {
                    nodes[node].want_all();
                }
            }
            self.add_step(index, step.by.thread, accesses);
        }
    }

    fn reset(&mut self, execution: &Execution, nodes: &[Node]) {
        let steps = execution.trace().steps().len();
        self.barrier = 0;
        self.clocks.resize_with(self.clocks.len().max(steps), VectorClock::default);
        self.visits.resize_with(self.visits.len().max(execution.object_count()), Vec::new);
        self.visits.iter_mut().for_each(Vec::clear);
        self.first_unaffected.resize(execution.thread_count(), 0);
        self.latest_step.clear();
        self.latest_step.resize(execution.thread_count(), None);
        self.node_of_step.clear();
        self.node_of_step.resize(steps, None);
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.picks_value()) {
            self.node_of_step[node.step()] = Some(index);
        }
    }

    /// Sets `clock` to everything that a step with these accesses comes after.
    fn start_clock(&mut self, thread: ThreadId, accesses: impl Iterator<Item = Access>) {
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

    fn add_step(&mut self, step: usize, thread: ThreadId, accesses: &[StepAccess]) {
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

    fn reverse(
        &mut self,
        trace: &Trace,
        index: usize,
        by: Transition,
        accesses: impl Iterator<Item = Access> + Clone,
        nodes: &mut [Node],
    ) {
        for access in accesses.clone().filter(|access| !access.awaits_signal()) {
            self.ordered.assign(self.latest_step[by.thread.index()].map(|step| &self.clocks[step]));
            for signal in accesses.clone().filter(|access| access.awaits_signal()) {
                let mut visits = self.visits[signal.object.index()].iter();
                if let Some(raiser) = visits.rfind(|visit| visit.access.access.writes) {
                    self.ordered.join(&self.clocks[raiser.step]);
                }
            }
            self.find_rivals(trace, access);
            while let Some(rival) = self.rivals.pop() {
                if let Some(node) = self.node_of_step[rival] {
                    self.want_reversal(trace, rival..index, by, &mut nodes[node]);
                }
            }
        }
    }

    /// Walks back through an object's visits for those that race with `access`.
    fn find_rivals(&mut self, trace: &Trace, access: Access) {
        let visits = &self.visits[access.object.index()];
        let mut remaining = visits.len();
        while remaining > 0 {
            let visit = visits[remaining - 1];
            let has_written = visit.access.access.writes;
            if !access.writes && !has_written {
                remaining = visit.through_last_write;
                continue;
            }
            remaining -= 1;
            if visit.step < self.barrier {
                return;
            }
            let is_ordered =
                self.ordered.get(trace.steps()[visit.step].by.thread) as usize > visit.step;
            if !is_ordered {
                if !visit.access.left_room_for(access) {
                    continue;
                }
                self.rivals.push(visit.step);
                self.ordered.join(&self.clocks[visit.step]);
            }
            if has_written {
                return;
            }
        }
    }

    /// To reverse the race, run the steps between the two that do not depend on
    /// the first, and then the second. Wants one transition that can begin that
    /// sequence, unless such a one is already taken care of.
    fn want_reversal(
        &mut self,
        trace: &Trace,
        race: Range<usize>,
        later: Transition,
        node: &mut Node,
    ) {
        let rival_thread = trace.steps()[race.start].by.thread;
        self.first_unaffected.fill(u32::MAX);
        let mut candidate = None;
        for index in race.start + 1..=race.end {
            let (by, clock) = if index == race.end {
                (later, &self.clock)
            } else {
                (trace.steps()[index].by, &self.clocks[index])
            };
            let is_affected = index != race.end && clock.get(rival_thread) as usize > race.start;
            if is_affected || self.first_unaffected[by.thread.index()] != u32::MAX {
                continue;
            }
            let can_begin =
                clock.times().iter().zip(&self.first_unaffected).all(|(seen, first)| seen <= first);
            self.first_unaffected[by.thread.index()] = index as u32;
            if let Some(branch) =
                node.branches().iter().position(|branch| can_begin && branch.by() == by)
            {
                if node.branches()[branch].mark() != Mark::Unwanted {
                    return;
                }
                candidate = Some(branch);
            }
        }
        if let Some(branch) = candidate {
            node.want(branch);
        }
    }
}
