//! Checking many programs as one check, with one report or one shrunk failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::draws::{Draw, Source};
use super::program::{body, Program};
use super::shrink::shrink;
use super::token::{hash, ProgramToken};
use super::total::Total;
use super::Model;
use crate::engine::check::{Check, Coverage, Failure, FailureKind, Identity, Method, Report};
use crate::engine::exec::mix;
use crate::protocol::progress::Progress;
use crate::protocol::text::counted;

/// So many repeats for each program found say that there are no more to find.
const REPEATS_PER_PROGRAM: usize = 20;
/// Programs reach their full size within one part in this many.
const GROWTH: usize = 3;
/// Shrinking the calls gets this many times as long as shrinking a schedule. In its second
/// pass, each try gets this many times the schedules.
const SHRINK_FACTOR: u32 = 10;

pub(super) struct Search<'a, M: Model> {
    pub source: Source<'a, M>,
    /// It has been validated.
    pub check: Check,
    pub identity: &'a Identity,
    pub progress: &'a dyn Fn(Progress),
}

impl<M: Model> Search<'_, M> {
    pub fn run(&self) -> Result<Report, Failure> {
        match &self.check.method {
            Method::Replay(text) => self.replay(text),
            _ => self.generate(),
        }
    }

    fn refuse(&self, message: String) -> Failure {
        self.check.bare_failure(FailureKind::InvalidConfig, message, self.identity, 0)
    }

    /// What is asked of the programs together is not asked of each.
    fn check_for_one(&self, time_limit: Option<Duration>) -> Check {
        let (required, shrink_limit) = (Vec::new(), Duration::ZERO);
        Check { required, denies_warnings: false, time_limit, shrink_limit, ..self.check.clone() }
    }

    /// `earlier` counts the schedules of other programs.
    fn explore(
        &self,
        check: &Check,
        program: Program<M::Op>,
        earlier: u64,
    ) -> Result<Report, Failure> {
        let progress = |own: Progress| {
            (self.progress)(Progress { schedules: earlier + own.schedules, estimate: None });
        };
        progress(Progress::default());
        check.search(&body(self.source.subject, program), self.identity, &progress)
    }

    /// Small programs come first, since they fail soonest and read best.
    fn generate(&self) -> Result<Report, Failure> {
        let (wanted, most) = (self.source.generator.programs, self.source.generator.operations);
        let limit = self.check.time_limit.into_iter().chain(share_of_test(2)).min();
        let (started, mut total) = (Instant::now(), Total::default());
        let (mut seen, mut repeats, mut is_out_of_time) = (BTreeSet::new(), 0, false);
        while seen.len() < wanted && repeats / REPEATS_PER_PROGRAM <= seen.len() + most {
            let time_left = limit.map(|limit| limit.saturating_sub(started.elapsed()));
            is_out_of_time = !seen.is_empty() && time_left.is_some_and(|left| left.is_zero());
            if is_out_of_time {
                break;
            }
            let grown =
                (seen.len() + 1).saturating_mul(most).saturating_mul(GROWTH).div_ceil(wanted);
            let size = grown.max(repeats / REPEATS_PER_PROGRAM + 1).min(most);
            let seed = mix(self.check.seed, (seen.len() + repeats) as u64);
            let draws = self.source.generate(seed, size).map_err(|why| self.refuse(why))?;
            let program = self.source.program(&draws).map_err(|why| self.refuse(why))?;
            let Some(program) = program.filter(|program| seen.insert(program.key())) else {
                repeats += 1;
                continue;
            };
            match self.explore(&self.check_for_one(time_left), program, total.schedules()) {
                Ok(report) => total.add(report),
                Err(failure) => return Err(self.shrunk(draws, failure, seen.len(), &total)),
            }
        }
        let report = total.finish(self.check.seed, is_out_of_time, started.elapsed());
        let mut report =
            report.ok_or_else(|| self.refuse("the strategy is not repeatable".into()))?;
        if is_out_of_time && limit != self.check.time_limit {
            report.warnings.push(format!(
                "there was time for only {} of the {wanted} programs; raise `--time-limit`",
                seen.len()
            ));
        }
        self.check.enforce(report, self.identity)
    }

    fn shrunk(&self, draws: Vec<Draw>, failure: Failure, number: usize, total: &Total) -> Failure {
        if failure.0.token.is_empty() {
            return failure;
        }
        let origin = format!(
            "program {number} of seed {} failed, with {}",
            self.check.seed,
            counted(draws.len() as u64, "call")
        );
        let (draws, mut failure) =
            match can_shrink(failure.kind()) && !self.check.shrink_limit.is_zero() {
                true => self.shrink_calls_and_schedule(draws, failure, total.schedules()),
                false => (draws, failure),
            };
        let program = self.source.program(&draws).ok().flatten();
        let hash = program.map_or(0, |program| hash(&program.key()));
        failure.0.token = ProgramToken { hash, draws, schedule: failure.token() }.text();
        failure.0.origin = Some(origin);
        failure
    }

    fn shrink_calls_and_schedule(
        &self,
        mut draws: Vec<Draw>,
        mut failure: Failure,
        earlier: u64,
    ) -> (Vec<Draw>, Failure) {
        let at_most = |limit: Duration, share| limit.min(share_of_test(share).unwrap_or(limit));
        let limit = at_most(self.check.shrink_limit.saturating_mul(SHRINK_FACTOR), 5);
        let (started, kind) = (Instant::now(), failure.kind());
        let thorough =
            self.check.max_schedules.map(|most| most.saturating_mul(SHRINK_FACTOR.into()));
        let (mut results, mut found_within) = (BTreeMap::new(), self.check.max_schedules);
        for max_schedules in [self.check.max_schedules, thorough] {
            let mut fails = |draws: &[Draw]| {
                let Some(left) = limit.checked_sub(started.elapsed()) else { return false };
                let Ok(Some(program)) = self.source.program(draws) else { return false };
                let check = Check { max_schedules, ..self.check_for_one(Some(left)) };
                let result = results.entry(program.key());
                match result.or_insert_with(|| self.explore(&check, program, earlier)) {
                    Err(found) if found.kind() == kind => {
                        (failure, found_within) = (found.clone(), max_schedules)
                    }
                    _ => return false,
                }
                true
            };
            draws = shrink(&self.source, draws, &mut fails);
            results.retain(|_, result| {
                result.as_ref().is_ok_and(|pass| pass.coverage() == Coverage::Exhaustive)
            });
        }
        // The same search comes to the same fault, and this time shrinks its schedule.
        let shrink_limit = at_most(self.check.shrink_limit, 10);
        let check = self.check_for_one(Some(at_most(limit, 10)));
        let check = Check { max_schedules: found_within, shrink_limit, ..check };
        let program = self.source.program(&draws).ok().flatten();
        let again = program.and_then(|program| self.explore(&check, program, earlier).err());
        (draws, again.filter(|again| again.kind() == kind).unwrap_or(failure))
    }

    fn replay(&self, text: &str) -> Result<Report, Failure> {
        let mut token = ProgramToken::parse(text).map_err(|why| self.refuse(why))?;
        let program = self.source.program(&token.draws).map_err(|why| self.refuse(why))?;
        let Some(program) = program.filter(|program| hash(&program.key()) == token.hash) else {
            let message = "the replay token gives other calls than it did, so the strategy, the \
                           operations or proptest's version has changed";
            let kind = FailureKind::StaleToken;
            return Err(self.check.bare_failure(kind, message.to_owned(), self.identity, 0));
        };
        let check = self.check_for_one(self.check.time_limit);
        let check = Check { method: Method::Replay(token.schedule.clone()), ..check };
        self.explore(&check, program, 0).map_err(|mut failure| {
            let details = &mut *failure.0;
            let others = details.alternatives.iter_mut().map(|(_, other)| other);
            for own in others.chain([&mut details.token]).filter(|own| !own.is_empty()) {
                token.schedule = std::mem::take(own);
                *own = token.text();
            }
            failure
        })
    }
}

/// `selvedge test` gives a test only so long, and a failure must be reported within that.
fn share_of_test(parts: u32) -> Option<Duration> {
    Some(crate::host().request()?.schedule_limit / parts)
}

/// The others are faults of the model's set-up, or take long to happen.
fn can_shrink(kind: FailureKind) -> bool {
    use FailureKind::*;
    matches!(
        kind,
        NotLinearizable | Deadlock | Panic | Livelock | Unsettled | DataRace | Leak | Crash
    )
}
