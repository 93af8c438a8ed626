//! Which preemptions a search under a bound has to try.
//!
//! The rules of `races` do not hold under a bound, since an equivalent schedule may take
//! more preemptions. Here the running thread is left uninterrupted before a step only if:
//!
//! - Plain: the step is that thread's only way on, and leaves it ready for another.
//! - Unopposed: no other thread does, or waits to do, anything that conflicts with the
//!   step, unless it has first come to depend on the step.
//!
//! Such a step commutes with all that a preemption could run before it, and makes no
//! thread ready. So moving it to the front keeps the outcome, and adds no preemption.

use std::ops::Range;

use super::node::Node;
use super::order::Order;
use crate::engine::exec::{Access, Execution, ThreadId, Transition, WakeReason};

/// Whether the running thread can go on, and in only one way.
pub(super) fn can_go_on_plainly(execution: &Execution) -> bool {
    execution.running().is_some_and(|running| {
        execution.options()[0] == Transition::ready(running)
            && execution.optional_ways(running).is_empty()
            && !execution.is_beside_eager_steps(running)
    })
}

/// Wants every branch before each step that one of the `new` steps, or a wait among them, opposes.
pub(super) fn want_before_opposed_steps(
    order: &mut Order,
    execution: &Execution,
    new: Range<usize>,
    nodes: &mut [Node],
) {
    order.reset(execution, nodes);
    let (trace, mut opposed) = (execution.trace(), Vec::new());
    let mut untaken = trace.untaken().iter().peekable();
    for index in 0..new.end {
        let (by, accesses) = (trace.steps()[index].by, trace.accesses_of(index));
        let mut oppose = |thread: ThreadId, access: Access| {
            if index >= new.start {
                opposed.extend(opposed_steps(order, execution, thread, access));
            }
        };
        while let Some(wait) = untaken.next_if(|wait| wait.before == index) {
            wait.footprint.accesses().iter().for_each(|&access| oppose(wait.by.thread, access));
        }
        for branch in order.node_of(index).map_or(&[][..], |node| nodes[node].branches()) {
            branch.accesses().iter().for_each(|&access| oppose(branch.by().thread, access));
        }
        if by.reason == WakeReason::Idle {
            order.add_idling(index);
            continue;
        }
        accesses.iter().for_each(|own| oppose(by.thread, own.access));
        order.begin_step(by.thread, accesses.iter().map(|own| own.access));
        order.add_step(index, by.thread, accesses);
        opposed
            .drain(..)
            .filter_map(|step| order.node_of(step))
            .for_each(|node| nodes[node].want_all());
    }
    opposed
        .into_iter()
        .filter_map(|step| order.node_of(step))
        .for_each(|node| nodes[node].want_all());
}

/// The steps that conflict with an access, and on which its thread does not yet depend.
fn opposed_steps<'a>(
    order: &'a Order,
    execution: &'a Execution,
    thread: ThreadId,
    access: Access,
) -> impl Iterator<Item = usize> + 'a {
    let is_unknown = move |step: usize| {
        let other = execution.trace().steps()[step].by.thread;
        !order.precedes_idling(step)
            && order.clock_of_thread(thread).is_none_or(|known| known.get(other) as usize <= step)
    };
    // All that precedes a known write is known too.
    (order.visits_to(access.object).iter().rev())
        .take_while(move |visit| !visit.access.access.writes || is_unknown(visit.step))
        .filter(move |visit| {
            (access.writes || visit.access.access.writes) && is_unknown(visit.step)
        })
        .map(|visit| visit.step)
}
