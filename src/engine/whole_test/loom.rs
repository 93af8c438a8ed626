//! A test under `selvedge test --loom`, which may run any number of models.

use std::time::Instant;

use super::answer::{bare, failed, passed};
use crate::engine::check::{Check, Coverage, Failure, FailureKind, Identity, Method};
use crate::engine::executor::Body;
use crate::engine::search::token::Token;
use crate::protocol::progress::Progress;
use crate::protocol::test_run::{Answer, Request, Verdict};

pub struct LoomTest {
    request: Request,
    started: Instant,
}

impl LoomTest {
    pub fn new(request: Request) -> Self {
        Self { request, started: Instant::now() }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// A check with loom's conventions, and the command's flags.
    pub fn check(&self) -> Check {
        let request = &self.request;
        let mut check = super::check_for(request)
            .early_timeouts(request.early_timeouts)
            .spurious_wakeups(request.spurious_wakeups)
            .weak_failures(request.weak_failures)
            // loom switches only at its own operations, and tests keep real state on that promise.
            .hidden_switches(0);
        check.semantics.refinements.weak_memory = true;
        check
    }

    /// Runs one of the test's models, within the command's limits as well as its own. The first has
    /// the `ordinal` 1. `None` if another model is being replayed.
    pub fn run(
        &self,
        mut check: Check,
        body: &Body,
        ordinal: u32,
        progress: &dyn Fn(Progress),
    ) -> Option<(Answer, Option<Failure>)> {
        let Self { request, started } = self;
        let identity = Identity { test: request.test.clone(), ordinal };
        let time_left = (!request.time_limit.is_zero())
            .then(|| request.time_limit.saturating_sub(started.elapsed()));
        check.time_limit = check.time_limit.into_iter().chain(time_left).min();
        check.max_schedules = check.max_schedules.map(|most| most.min(request.schedules));
        if !request.token.is_empty() {
            if request.token.parse().is_ok_and(|token: Token| token.check != identity.hash()) {
                return None;
            }
            check.method = Method::Replay(request.token.clone());
        }
        Some(match search(check, body, &identity, progress) {
            Ok(answer) => (answer, None),
            Err(failure)
                if failure.kind() == FailureKind::InvalidConfig && !request.token.is_empty() =>
            {
                (bare(Verdict::BadToken, failed(&failure).message), Some(failure))
            }
            Err(failure) => (failed(&failure), Some(failure)),
        })
    }
}

fn search(
    check: Check,
    body: &Body,
    identity: &Identity,
    progress: &dyn Fn(Progress),
) -> Result<Answer, Failure> {
    let refuse = |why| check.bare_failure(FailureKind::InvalidConfig, why, identity, 0);
    let check = check.clone().validated(identity).map_err(refuse)?;
    let plan = check.plan(body, progress);
    let (mut found, semantics) = check.explore(&plan).map_err(refuse)?;
    match found.fault.take() {
        Some(fault) => Err(check.shrunk(fault, &found, identity, &plan)),
        None => Ok(passed(&check, found, &semantics)),
    }
}

/// What holds for the `earlier` models and for the `next`.
pub fn both(mut earlier: Answer, next: &Answer) -> Answer {
    let is_proof = |answer: &Answer| answer.coverage == Coverage::Exhaustive.to_string();
    if next.verdict != Verdict::Passed {
        return next.clone();
    }
    if earlier.verdict != Verdict::Passed {
        return earlier;
    }
    if !is_proof(next) {
        earlier.preemption_bound = match is_proof(&earlier) {
            true => next.preemption_bound,
            false => next.preemption_bound.min(earlier.preemption_bound),
        };
        earlier.coverage.clone_from(&next.coverage);
        earlier.estimate = next.estimate;
        if earlier.message.is_empty() {
            earlier.message.clone_from(&next.message);
        }
    }
    earlier.schedules += next.schedules;
    earlier.scouted += next.scouted;
    earlier.threads = earlier.threads.max(next.threads);
    for (all, own) in [(&mut earlier.warnings, &next.warnings), (&mut earlier.notes, &next.notes)] {
        all.extend_from_slice(own);
        all.dedup();
    }
    earlier
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(coverage: Coverage, preemption_bound: Option<usize>) -> Answer {
        Answer { coverage: coverage.to_string(), preemption_bound, ..bare(Verdict::Passed, "") }
    }

    #[test]
    fn a_test_claims_only_what_holds_for_all_its_models() {
        let (proof, two) = (pass(Coverage::Exhaustive, None), pass(Coverage::Bounded, Some(2)));
        let claim = |earlier: &Answer, next| {
            let answer = both(earlier.clone(), next);
            (answer.coverage, answer.preemption_bound)
        };
        let bounded = |bound| ("bounded".to_owned(), bound);
        assert_eq!(claim(&proof, &proof), ("exhaustive".to_owned(), None));
        assert_eq!(
            [claim(&proof, &two), claim(&two, &proof)],
            [bounded(Some(2)), bounded(Some(2))]
        );
        assert_eq!(claim(&pass(Coverage::Bounded, None), &two), bounded(None));
        let failure = bare(Verdict::Failed, "");
        assert_eq!(both(failure.clone(), &proof).verdict, Verdict::Failed);
        assert_eq!(both(proof, &failure).verdict, Verdict::Failed);
    }
}
