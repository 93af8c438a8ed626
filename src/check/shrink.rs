//! Looks for a simpler schedule with the same fault.
//!
//! It searches all schedules with 0, 1, 2, … preemptions, which finds the true
//! minimum. If the model is too large for that, it edits the failing schedule.

use std::time::{Duration, Instant};

use super::pool::{explore, Plan};
use super::search::{Frontier, Guide, Once, Pruning};
use crate::world::{Detail, FailureKind, Fault, Move, Rules, Way};

/// Turns the time limit into a count, which in an optimised build ends the
/// search first, and so repeatably.
const SCHEDULES_PER_SECOND: f64 = 15_000.0;
const MAX_EDITS: usize = 300;

pub(super) fn allowance(limit: Duration) -> u64 {
    (limit.as_secs_f64() * SCHEDULES_PER_SECOND).ceil() as u64
}

/// Returns the simplest fault found, and a remark if it may not be the simplest.
pub(super) fn shrink(fault: Fault, needs: Detail, plan: &Plan<'_>) -> (Fault, Option<String>) {
    use FailureKind::{Deadlock, Livelock, Panic, Unsettled};
    let is_shrinkable = matches!(fault.kind, Deadlock | Livelock | Panic | Unsettled);
    let Some((rules, _)) = fault.schedule.clone().filter(|_| is_shrinkable) else {
        return (fault, None);
    };
    let mut rules = Rules { eager: true, ..rules };
    rules.detail.include(needs);
    let original = fault.clone();
    let plan = Plan { wanted: Some(&original), workers: 1, ..plan.clone() };
    let is_out_of_time = || plan.deadline.is_some_and(|deadline| Instant::now() >= deadline);

    let mut best = fault;
    let mut allowance = plan.max_schedules;
    let mut bound = 0;
    while bound <= best.preemptions && allowance > 0 && !is_out_of_time() {
        let mut search = Frontier::new(rules, Pruning::Preemptions(bound));
        // Half the time is kept for editing.
        let halfway = plan
            .deadline
            .map(|deadline| deadline - deadline.saturating_duration_since(Instant::now()) / 2);
        let outcome = explore(
            &mut search,
            &Plan { max_schedules: allowance, deadline: halfway, ..plan.clone() },
        );
        match outcome.fault {
            Some(simpler) if simpler.is_like(&original) => return (simpler, None),
            None if search.is_exhausted() => {
                (bound, allowance) = (bound + 1, allowance - outcome.schedules)
            }
            _ => break,
        }
    }
    if bound > best.preemptions {
        let remark =
            "this failure did not happen again when its schedule was repeated, so the body \
                      may not be deterministic";
        return (best, Some(remark.to_owned()));
    }

    let (mut position, mut edits) = (0, 0);
    while position < best.moves.len() && edits < MAX_EDITS && !is_out_of_time() {
        if let Some(moves) = edit(&best.moves, position) {
            edits += 1;
            let rules = best.schedule.as_ref().map_or(rules, |(rules, _)| *rules);
            let guide = Guide { rules, moves: moves.into(), choices: best.choices.clone().into() };
            match explore(&mut Once(Some(guide)), &plan).fault {
                Some(simpler) if simpler.is_like(&original) && cost(&simpler) < cost(&best) => {
                    best = simpler;
                    continue;
                }
                Some(other) if other.kind == FailureKind::Stalled => break,
                _ => {}
            }
        }
        position += 1;
    }
    let remark =
        "shrinking hit `Check::shrink_limit`, so a schedule with fewer preemptions may exist";
    let remark = (best.preemptions > bound).then(|| remark.to_owned());
    (best, remark)
}

fn cost(fault: &Fault) -> (usize, usize) {
    let switches = fault.moves.windows(2).filter(|pair| pair[0].thread != pair[1].thread).count();
    (fault.preemptions, switches + fault.moves.iter().filter(|by| by.way == Way::Spurious).count())
}

/// Drops a spurious wake-up at `position`; or, if a thread is interrupted there,
/// brings its next run of moves forward.
fn edit(moves: &[Move], position: usize) -> Option<Vec<Move>> {
    let (before, after) = moves.split_at(position + 1);
    let Move { thread, way } = moves[position];
    if way == Way::Spurious {
        return Some([&moves[..position], after].concat());
    }
    let is_own = |by: &Move| by.thread == thread && by.way != Way::Idle;
    let resumed = after.iter().position(is_own).filter(|&resumed| resumed > 0)?;
    let (others, rest) = after.split_at(resumed);
    let (own, rest) = rest.split_at(rest.iter().take_while(|by| is_own(by)).count());
    Some([before, own, others, rest].concat())
}
