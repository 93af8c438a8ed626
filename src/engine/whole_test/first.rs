//! A test's first schedule, which shows whether there is anything to reorder, and how long it is.

use crate::engine::exec::{Cause, Length, Semantics};
use crate::engine::executor::{explore, Expected, Outcome, Plan};
use crate::engine::strategy::{LenientReplay, Once, Sampler, Sampling};

/// If the first schedule does not end, this many samples are tried for one that does,
const PROBES: u32 = 10;
/// each with this part of the time.
const PROBE_SHARE: u32 = 30;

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
    if first.seen.has_outside_effects {
        plan.workers = 1;
    }
    semantics.refinements.include(first.seen.needs);
    first
}
