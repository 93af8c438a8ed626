//! A test's first schedule, which shows whether there is anything to reorder, and how long it is.

use std::time::Instant;

use crate::engine::exec::{Cause, Length, Semantics};
use crate::engine::executor::{explore, Expected, Outcome, Plan};
use crate::engine::strategy::{LenientReplay, Once, Sampler, Sampling};

/// If the first schedule does not end, this many samples are tried for one that does,
const PROBES: u32 = 10;
/// each with this part of the time.
const PROBE_SHARE: u32 = 30;
/// A test with one thread that draws gets this many samples,
const MOST_DRAWS: u64 = 255;
/// or as many as take this many steps,
const STEPS_OF_DRAWS: u64 = 200_000;
/// or this part of the time.
const DRAWS_SHARE: u32 = 20;

/// The schedule that never interrupts a thread.
pub(super) fn plain_schedule(semantics: Semantics, plan: &Plan<'_>) -> Outcome {
    let plain = LenientReplay::new(semantics, Vec::new(), Vec::new());
    explore(&mut Once(Some(plain)), &Plan { workers: 1, ..plan.clone() })
}

/// The length of some schedule that ends soon.
fn length_of_another(semantics: Semantics, plan: &Plan<'_>) -> Option<Length> {
    let stall_limit = plan.stall_limit / PROBE_SHARE;
    let plan = Plan { stall_limit, workers: 1, max_schedules: 1, deadline: None, ..plan.clone() };
    let mut sampler = Sampler::new(semantics, Sampling::Mixed, 0);
    let mut samples = (0..PROBES).map(|_| explore(&mut sampler, &plan));
    samples.find(|sample| sample.fault.is_none()).map(|sample| sample.seen.longest)
}

/// Runs the plain schedule, and fits the `semantics` and the `plan` to it.
pub(super) fn first_schedule(semantics: &mut Semantics, plan: &mut Plan<'_>) -> Outcome {
    let mut first = plain_schedule(*semantics, plan);
    let is_unended =
        first.fault.as_ref().is_some_and(|fault| matches!(fault.cause, Cause::OutOfTime));
    let known = match is_unended && (first.seen.most_threads > 1 || first.seen.has_choices) {
        true => length_of_another(*semantics, plan),
        false => first.fault.is_none().then_some(first.seen.longest),
    };
    if let Some(length) = known {
        plan.expected = Expected::Like(length);
        semantics.max_steps = plan.isolation.most_steps(plan.expected, plan.stall_limit);
        if is_unended {
            first = plain_schedule(*semantics, plan);
        }
    }
    semantics.refinements.include(first.seen.needs);
    first
}

/// Runs a test that has one thread again, with other random bytes each time. Most such tests only
/// make a `HashMap`, so it gets few schedules and little time.
pub(super) fn vary_draws(
    first: Outcome,
    semantics: Semantics,
    seed: u64,
    plan: &Plan<'_>,
) -> Outcome {
    let affordable = STEPS_OF_DRAWS.div_ceil(first.seen.longest.steps.max(1).into());
    let share = |end: Instant| {
        end - end.saturating_duration_since(Instant::now()) / DRAWS_SHARE * (DRAWS_SHARE - 1)
    };
    let plan = Plan {
        max_schedules: MOST_DRAWS.min(affordable).min(plan.max_schedules - first.schedules),
        deadline: plan.deadline.map(share),
        ..plan.clone()
    };
    let mut samples = explore(&mut Sampler::new(semantics, Sampling::Draws, seed), &plan);
    samples.schedules += first.schedules;
    samples.seen.absorb(first.seen);
    samples
}

/// Whether some other random bytes let the plain schedule pass.
pub(super) fn passes_with_other_draws(semantics: Semantics, plan: &Plan<'_>) -> bool {
    let plan = Plan { workers: 1, max_schedules: 1, deadline: None, ..plan.clone() };
    let mut sampler = Sampler::new(semantics, Sampling::Draws, 0);
    (0..2 * PROBES).any(|_| explore(&mut sampler, &plan).fault.is_none())
}
