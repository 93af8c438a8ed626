//! The search of `--faults`, which follows an ordinary one that has passed.

use std::time::Instant;

use crate::engine::exec::{Length, Observations, Semantics, SetUp};
use crate::engine::executor::{explore, Expected, Outcome, Plan};
use crate::engine::strategy::Injector;
use crate::protocol::test_run::Request;

/// Unless the user has given a limit, each place gets so many faults in a test with one thread, and in any other.
const ROUNDS_ALONE: u32 = 16;
const ROUNDS: u32 = 100;

/// It has the request's limits afresh. Also returns how many places were tried, and how many are known.
pub(super) fn inject(
    request: &Request,
    seen: &Observations,
    plain: Semantics,
    sampled: Option<Semantics>,
    plan: &Plan<'_>,
) -> (Outcome, (u64, u64)) {
    let rounds = match (request.may_end_early, sampled) {
        (false, _) => u32::MAX,
        (true, None) => ROUNDS_ALONE,
        (true, Some(_)) => ROUNDS,
    };
    let refined = |mut semantics: Semantics| {
        semantics.refinements.include(seen.needs);
        semantics
    };
    let mut injector =
        Injector::new(request.faults, refined(plain), sampled.map(refined), request.seed, rounds);
    // A snapshot after the set-up would hold whichever fault that had.
    let expected = match plan.expected {
        Expected::Like(length) => {
            Expected::Like(Length { set_up: SetUp::default(), time: seen.longest.time, ..length })
        }
        other => other,
    };
    let deadline = plan.deadline.and_then(|_| Instant::now().checked_add(request.time_limit));
    let outcome = explore(
        &mut injector,
        &Plan { expected, deadline, workers: 1, progress: &|_| {}, ..plan.clone() },
    );
    (outcome, injector.places())
}
