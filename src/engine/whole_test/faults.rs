//! The search with faults, which follows an ordinary one that has passed.

use std::time::Instant;

use crate::engine::exec::{Length, Observations, Semantics, SetUp};
use crate::engine::executor::{explore, Expected, Outcome, Plan};
use crate::engine::strategy::Injector;
use crate::protocol::test_run::Request;

/// Unless the user has given a limit, each place gets so many faults.
const ROUNDS: u32 = 100;

/// A search that the user has not asked for gets this part of the time.
const DEFAULT_PART: u32 = 5;

/// Whether a test that has been `seen` may have a place for one of the request's faults.
pub(super) fn are_possible(request: &Request, seen: &Observations) -> bool {
    match request.has_default_faults {
        true => seen.long_timeouts.iter().any(|timeout| timeout.is_in_background),
        false => request.faults.has(seen.chances),
    }
}

/// It has the request's limits afresh. Also returns how many places were tried, and how many are known.
pub(super) fn inject(
    request: &Request,
    seen: &Observations,
    plain: Semantics,
    sampled: Option<Semantics>,
    plan: &Plan<'_>,
) -> (Outcome, (u64, u64)) {
    let rounds =
        if request.may_end_early || request.has_default_faults { ROUNDS } else { u32::MAX };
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
    let time = request.time_limit / if request.has_default_faults { DEFAULT_PART } else { 1 };
    let deadline = plan.deadline.and_then(|_| Instant::now().checked_add(time));
    let outcome = explore(
        &mut injector,
        &Plan { expected, deadline, workers: 1, progress: &|_| {}, ..plan.clone() },
    );
    (outcome, injector.places())
}
