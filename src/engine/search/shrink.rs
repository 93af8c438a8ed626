//! Looks for a simpler schedule with the same fault.
//!
//! It searches all schedules with 0, 1, 2, … preemptions, which finds the true
//! minimum. If the model is too large for that, it edits the failing schedule.

use std::time::{Duration, Instant};

use crate::engine::exec::{Cause, Fault, Refinements, Scene, Semantics, Transition, WakeReason};
use crate::engine::executor::{explore, Expected, Plan};
use crate::engine::strategy::{Frontier, LenientReplay, Once, Pruning, Replay, Sampler, Sampling};

/// Turns the time limit into a count, which in an optimised build ends the
/// search first, and so repeatably.
const SCHEDULES_PER_SECOND: f64 = 15_000.0;
const FRESH_SAMPLES: u64 = 1_000;
const MOST_EDITS: usize = 600;
const SHORTEST_STRETCH: usize = 6;
const FEW_PREEMPTIONS: usize = 4;
/// With more transitions than this, a fresh search seldom finds the fault again, and edits get most of the time.
const LONG_SCHEDULE: usize = 600;
const SHARE_IF_LONG: u32 = 10;

/// Why the schedule that is reported may not be the simplest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// The same decisions did not lead to the fault again.
    NotRepeatable,
    /// The model is too large to search within the limit.
    Unfinished,
}

pub(crate) fn shrink(
    fault: Fault,
    needs: Refinements,
    limit: Duration,
    plan: &Plan<'_>,
) -> (Fault, Option<Doubt>) {
    let is_shrinkable = matches!(
        fault.cause,
        Cause::Deadlock { .. }
            | Cause::LostWakeup { .. }
            | Cause::Livelock { .. }
            | Cause::Panic { .. }
            | Cause::Unsettled { .. }
            | Cause::DataRace { .. }
            | Cause::PlainRace(_)
            | Cause::UseAfterFree(_)
            | Cause::Leak(_)
            | Cause::NotLinearizable { .. }
            | Cause::Crash { .. }
    );
    if fault.scene.is_none() || !is_shrinkable || limit.is_zero() {
        return (fault, None);
    }
    let plan = Plan {
        wanted: Some(&fault),
        workers: 1,
        deadline: Instant::now().checked_add(limit),
        max_schedules: (limit.as_secs_f64() * SCHEDULES_PER_SECOND).ceil() as u64,
        progress: &|_| {},
        ..plan.clone()
    };
    let (best, doubt) = simplify(fault.clone(), needs, &plan);
    // Each of these is one that the reader would have to understand, so they get time of their own.
    let plan = Plan { deadline: Instant::now().checked_add(limit / 2), ..plan };
    (drop_weak_outcomes(without_reuse(best, &plan), &plan), doubt)
}

fn simplify(fault: Fault, needs: Refinements, plan: &Plan<'_>) -> (Fault, Option<Doubt>) {
    let fault = drop_weak_outcomes(without_reuse(fault, plan), plan);
    let fault = sampled_without_weak_outcomes(&fault, plan).unwrap_or(fault);
    let Some(scene) = fault.scene.as_deref() else { return (fault, None) };
    // A bug that needs no weak outcome is shown without one, even at more preemptions.
    let skips_weak_outcomes = scene.weak_outcomes() == 0;
    let mut semantics =
        Semantics { eager: true, skips_weak_outcomes, ..scene.semantics }.unreduced();
    semantics.refinements.include(needs);
    let fewest = match search_by_preemptions(&fault, semantics, plan) {
        Ok(simplest) => return (simplest, None),
        Err(fewest) => fewest,
    };
    if fewest > scene.preemptions {
        // The search may count preemptions differently, so only a replay can tell.
        let doubt = repeated(&fault, plan).is_none().then_some(Doubt::NotRepeatable);
        return (fault, doubt);
    }
    let best = edit_schedule(shorten(end_plainly(fault.clone(), plan), plan), plan);
    let doubt = (best.preemptions() > fewest).then_some(Doubt::Unfinished);
    (best, doubt)
}

/// The fault again, if the same decisions lead to it.
pub(crate) fn repeated(fault: &Fault, plan: &Plan<'_>) -> Option<Fault> {
    let scene = fault.scene.as_deref()?;
    let replay = Replay::new(scene.semantics, scene.log.clone());
    let expected =
        Expected::Repeat { steps: scene.log.steps(), ends_computing: fault.ends_computing() };
    let plan = Plan { deadline: None, workers: 1, max_schedules: 1, expected, ..plan.clone() };
    explore(&mut Once(Some(replay)), &plan).fault.filter(|again| again.is_like(fault))
}

/// The part of the time that a fresh search for the fault gets. The rest is kept for editing.
fn share_of_search<'a>(fault: &Fault, plan: &Plan<'a>) -> Plan<'a> {
    let is_long = fault.scene.as_ref().is_some_and(|scene| scene.transitions.len() > LONG_SCHEDULE);
    let parts = if is_long { SHARE_IF_LONG } else { 2 };
    let share =
        |end: Instant| end - end.saturating_duration_since(Instant::now()) / parts * (parts - 1);
    Plan { deadline: plan.deadline.map(share), ..plan.clone() }
}

/// The fault with the fewest preemptions, or else the fewest that it could have.
fn search_by_preemptions(
    original: &Fault,
    semantics: Semantics,
    plan: &Plan<'_>,
) -> Result<Fault, usize> {
    let mut plan = share_of_search(original, plan);
    for bound in 0..=original.preemptions() {
        let mut search = Frontier::new(semantics, Pruning::Preemptions(bound));
        let outcome = explore(&mut search, &plan);
        match outcome.fault {
            Some(simpler) if simpler.is_like(original) => {
                return Ok(without_spurious_wakeups(&simpler, &plan).unwrap_or(simpler))
            }
            None if search.is_exhausted() => plan.max_schedules -= outcome.schedules,
            _ => return Err(bound),
        }
    }
    Err(original.preemptions() + 1)
}

/// The same fault with none, if it has some and needs no more preemptions without them. A thread's own
/// spurious wake-up costs no preemption, so the search above may take one that explains nothing.
fn without_spurious_wakeups(fault: &Fault, plan: &Plan<'_>) -> Option<Fault> {
    let is_spurious = |by: &Transition| by.reason == WakeReason::Spurious;
    let scene = fault.scene.as_deref().filter(|scene| scene.transitions.iter().any(is_spurious))?;
    let semantics = Semantics { spurious_wakeups: 0, ..scene.semantics };
    let mut search = Frontier::new(semantics, Pruning::Preemptions(scene.preemptions));
    let other = explore(&mut search, plan).fault?.scene?;
    // Its token must hold the budgets of the search.
    let replay = LenientReplay::new(scene.semantics, other.transitions, other.choices);
    again(fault, replay, |new| new.preemptions <= scene.preemptions, plan).ok()
}

/// The fault that these transitions lead to, if it is like `best` and simpler.
fn simpler_than(
    best: &Fault,
    transitions: Vec<Transition>,
    plan: &Plan<'_>,
) -> Result<Fault, Option<Cause>> {
    replayed(best, transitions, |new, old| cost(new) < cost(old), plan)
}

/// The same, if it `is_better` than the `best` and has no more weak outcomes.
fn replayed(
    best: &Fault,
    transitions: Vec<Transition>,
    is_better: fn(&Scene, &Scene) -> bool,
    plan: &Plan<'_>,
) -> Result<Fault, Option<Cause>> {
    let scene = best.scene.as_deref().ok_or(None)?;
    let replay = LenientReplay::new(scene.semantics, transitions, scene.choices.clone());
    let is_simpler =
        |new: &Scene| is_better(new, scene) && new.weak_outcomes() <= scene.weak_outcomes();
    again(best, replay, is_simpler, plan)
}

fn again(
    best: &Fault,
    replay: LenientReplay,
    is_simpler: impl Fn(&Scene) -> bool,
    plan: &Plan<'_>,
) -> Result<Fault, Option<Cause>> {
    let found = explore(&mut Once(Some(replay)), plan).fault.ok_or(None)?;
    if found.is_like(best) && found.scene.as_deref().is_some_and(is_simpler) {
        Ok(found)
    } else {
        Err(Some(found.cause))
    }
}

/// The same fault with none, if it has some and a short sample finds that.
fn sampled_without_weak_outcomes(fault: &Fault, plan: &Plan<'_>) -> Option<Fault> {
    let scene = fault.scene.as_deref().filter(|scene| scene.weak_outcomes() > 0)?;
    let mut semantics = Semantics { skips_weak_outcomes: true, ..scene.semantics };
    semantics.refinements.every_stale_read = false;
    let max_schedules = FRESH_SAMPLES.min(plan.max_schedules);
    let plan = Plan { max_schedules, ..share_of_search(fault, plan) };
    let found = explore(&mut Sampler::new(semantics, Sampling::Mixed, 0), &plan).fault;
    found.filter(|found| found.is_like(fault))
}

/// The same fault with no address used twice, if it does not need that.
fn without_reuse(fault: Fault, plan: &Plan<'_>) -> Fault {
    let Some(scene) = fault.scene.as_deref().filter(|scene| scene.semantics.reuses_addresses)
    else {
        return fault;
    };
    let semantics = Semantics { reuses_addresses: false, ..scene.semantics };
    let replay = LenientReplay::new(semantics, scene.transitions.clone(), scene.choices.clone());
    again(&fault, replay, |_| true, plan).unwrap_or(fault)
}

/// Gives choices their first value, all at once and then in ever shorter runs, where the
/// fault then needs fewer weak outcomes. It ends when no single one can go.
fn drop_weak_outcomes(mut best: Fault, plan: &Plan<'_>) -> Fault {
    let (mut length, mut skipped, mut has_dropped) = (usize::MAX, 0, false);
    for _ in 0..MOST_EDITS {
        let Some(scene) = best.scene.as_deref().filter(|scene| scene.weak_outcomes() > 0) else {
            break;
        };
        let unusual = scene.choices.iter().filter(|&&value| value > 0).count();
        if skipped >= unusual {
            // One that has gone may have been all that needed another.
            let least = usize::from(std::mem::take(&mut has_dropped) && unusual > 0);
            (length, skipped) = ((length.min(unusual) / 2).max(least), 0);
        }
        if length == 0 || plan.is_out_of_time() {
            break;
        }
        let mut choices = scene.choices.clone();
        let run = choices.iter_mut().filter(|value| **value > 0).skip(skipped).take(length);
        run.for_each(|value| *value = 0);
        let replay = LenientReplay::new(scene.semantics, scene.transitions.clone(), choices);
        match again(&best, replay, |new| new.weak_outcomes() < scene.weak_outcomes(), plan) {
            Ok(simpler) => (best, has_dropped) = (simpler, true),
            Err(Some(Cause::Stalled { .. })) => break,
            Err(_) => skipped = skipped.saturating_add(length),
        }
    }
    best
}

/// Finds the earliest point after which the fault needs no more decisions, and drops those.
fn end_plainly(mut best: Fault, plan: &Plan<'_>) -> Fault {
    let transitions =
        best.scene.as_ref().map(|scene| scene.transitions.clone()).unwrap_or_default();
    let (mut too_few, mut enough) = (0, transitions.len());
    while enough - too_few > 1 && best.preemptions() > FEW_PREEMPTIONS && !plan.is_out_of_time() {
        let middle = too_few.midpoint(enough);
        let kept = transitions[..middle].to_vec();
        match replayed(&best, kept, |new, old| cost(new) <= cost(old), plan) {
            Ok(simpler) => (best, enough) = (simpler, middle),
            Err(Some(Cause::Stalled { .. })) => break,
            Err(_) => too_few = middle,
        }
    }
    best
}

/// A sampled schedule switches threads all the time. This regroups long stretches of
/// it by thread, and then ever shorter ones, so that few single edits remain.
fn shorten(mut best: Fault, plan: &Plan<'_>) -> Fault {
    let transitions = |fault: &Fault| {
        fault.scene.as_deref().map(|scene| scene.transitions.clone()).unwrap_or_default()
    };
    let (mut length, mut tries) = (transitions(&best).len(), 0);
    while length >= SHORTEST_STRETCH && best.preemptions() > FEW_PREEMPTIONS {
        for start in (0..transitions(&best).len()).step_by(length) {
            if tries >= MOST_EDITS || plan.is_out_of_time() {
                return best;
            }
            let mut edited = transitions(&best);
            let end = edited.len().min(start + length);
            let Some(stretch) = edited.get_mut(start..end) else { break };
            let mut threads = Vec::new();
            for by in stretch.iter() {
                if !threads.contains(&by.thread) {
                    threads.push(by.thread);
                }
            }
            let before = stretch.to_vec();
            stretch.sort_by_key(|by| threads.iter().position(|&thread| thread == by.thread));
            if *stretch != before {
                tries += 1;
                best = simpler_than(&best, edited, plan).unwrap_or(best);
            }
        }
        length /= 2;
    }
    best
}

fn edit_schedule(mut best: Fault, plan: &Plan<'_>) -> Fault {
    let (mut position, mut edits) = (0, 0);
    while edits < MOST_EDITS && !plan.is_out_of_time() {
        let Some(scene) = best.scene.as_deref().filter(|scene| position < scene.transitions.len())
        else {
            break;
        };
        if let Some(transitions) = edit(&scene.transitions, position) {
            edits += 1;
            match simpler_than(&best, transitions, plan) {
                Ok(simpler) => {
                    best = simpler;
                    continue;
                }
                Err(Some(Cause::Stalled { .. })) => break,
                Err(_) => {}
            }
        }
        position += 1;
    }
    best
}

fn cost(scene: &Scene) -> (usize, usize) {
    let switches =
        scene.transitions.windows(2).filter(|pair| pair[0].thread != pair[1].thread).count();
    let spurious = scene.transitions.iter().filter(|by| by.reason == WakeReason::Spurious).count();
    (scene.preemptions, switches + spurious)
}

/// Drops a spurious wake-up at `position`; or, if a thread is interrupted there,
/// brings its next run of transitions forward.
fn edit(transitions: &[Transition], position: usize) -> Option<Vec<Transition>> {
    let (before, after) = transitions.split_at(position + 1);
    let Transition { thread, reason } = transitions[position];
    if reason == WakeReason::Spurious {
        return Some([&transitions[..position], after].concat());
    }
    let is_own = |by: &Transition| by.thread == thread && by.reason != WakeReason::Idle;
    let resumed = after.iter().position(is_own).filter(|&resumed| resumed > 0)?;
    let (others, rest) = after.split_at(resumed);
    let (own, rest) = rest.split_at(rest.iter().take_while(|by| is_own(by)).count());
    Some([before, own, others, rest].concat())
}

/// The fault again, from a run that keeps its stacks, output and files. `None` if it does not
/// repeat, or if there is nothing more to keep.
pub(crate) fn shown(fault: &Fault, plan: &Plan<'_>) -> Option<Fault> {
    let again = plan
        .isolation
        .is_forked()
        .then(|| repeated(fault, &Plan { is_shown: true, ..plan.clone() }));
    Some(watched(again??, plan))
}

/// The same fault. One about memory gains the stacks of the earlier uses of that memory.
pub(crate) fn watched(fault: Fault, plan: &Plan<'_>) -> Fault {
    let again = |watch| repeated(&fault, &Plan { watch: Some(watch), ..plan.clone() });
    fault.watch().and_then(again).unwrap_or(fault)
}
