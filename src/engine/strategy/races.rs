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
use super::order::Order;
use crate::engine::exec::{Access, Execution, Trace, Transition, Untaken, VectorClock, WakeReason};

/// Scratch space, kept for its allocations.
#[derive(Default)]
pub(super) struct Races {
    /// What is ordered before the step in hand, regardless of the access in hand.
    ordered: VectorClock,
    rivals: Vec<usize>,
    /// By thread, its first step that does not depend on the rival in hand.
    first_unaffected: Vec<u32>,
}

impl Races {
    /// Marks the branches that reverse each race whose later step is in `new`, or
    /// is one of `untaken`, which are in order.
    pub fn reverse_all<'a>(
        &mut self,
        order: &mut Order,
        execution: &Execution,
        new: Range<usize>,
        untaken: impl Iterator<Item = &'a Untaken>,
        nodes: &mut [Node],
    ) {
        order.reset(execution, nodes);
        self.first_unaffected.resize(execution.thread_count(), 0);
        let (trace, mut untaken) = (execution.trace(), untaken.peekable());
        for index in 0..=new.end {
            while let Some(Untaken { by, footprint, racing, .. }) =
                untaken.next_if(|untaken| untaken.before == index)
            {
                order.begin_step(by.thread, footprint.accesses().iter().copied());
                self.reverse(order, trace, index, *by, racing.accesses().iter().copied(), nodes);
            }
            if index == new.end {
                break;
            }
            let (step, accesses) = (&trace.steps()[index], trace.accesses_of(index));
            if step.by.reason == WakeReason::Idle {
                order.add_idling(index);
                continue;
            }
            order.begin_step(step.by.thread, accesses.iter().map(|own| own.access));
            if index >= new.start {
                let declared = accesses.iter().filter(|own| own.is_declared);
                self.reverse(order, trace, index, step.by, declared.map(|own| own.access), nodes);
                if let Some(node) = order.node_of(index).filter(|_| step.hides_a_wakeup) {
                    nodes[node].want_all();
                }
            }
            order.add_step(index, step.by.thread, accesses);
        }
    }

    fn reverse(
        &mut self,
        order: &Order,
        trace: &Trace,
        index: usize,
        by: Transition,
        accesses: impl Iterator<Item = Access> + Clone,
        nodes: &mut [Node],
    ) {
        for access in accesses.clone().filter(|access| !access.awaits_signal()) {
            self.ordered.assign(order.clock_of_thread(by.thread));
            for signal in accesses.clone().filter(|access| access.awaits_signal()) {
                let mut visits = order.visits_to(signal.object).iter();
                if let Some(raiser) = visits.rfind(|visit| visit.access.access.writes) {
                    self.ordered.join(order.clock_of(raiser.step));
                }
            }
            self.find_rivals(order, trace, access);
            while let Some(rival) = self.rivals.pop() {
                if let Some(node) = order.node_of(rival) {
                    self.want_reversal(order, trace, rival..index, by, &mut nodes[node]);
                }
            }
        }
    }

    /// Walks back through an object's visits for those that race with `access`.
    fn find_rivals(&mut self, order: &Order, trace: &Trace, access: Access) {
        let visits = order.visits_to(access.object);
        let mut remaining = visits.len();
        while remaining > 0 {
            let visit = visits[remaining - 1];
            let has_written = visit.access.access.writes;
            if !access.writes && !has_written {
                remaining = visit.through_last_write;
                continue;
            }
            remaining -= 1;
            if order.precedes_idling(visit.step) {
                return;
            }
            let is_ordered =
                self.ordered.get(trace.steps()[visit.step].by.thread) as usize > visit.step;
            if !is_ordered {
                if !visit.access.left_room_for(access) {
                    continue;
                }
                self.rivals.push(visit.step);
                self.ordered.join(order.clock_of(visit.step));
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
        order: &Order,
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
                (later, order.clock_in_hand())
            } else {
                (trace.steps()[index].by, order.clock_of(index))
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
