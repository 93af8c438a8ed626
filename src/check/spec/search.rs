//! Checking many programs as one check, with one report or one shrunk failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::draws::{Draw, Source};
use super::program::{body, Program};
use super::shrink::shrink;
use super::token::{hash, ProgramToken};
use super::total::Total;
use super::Model;
use crate::check::config::Method;
use crate::check::identity::Identity;
use crate::check::{Check, Failure, FailureKind, Report};
use crate::format::progress::Progress;
use crate::format::text::counted;
use crate::rt::mix;

/// So many repeats for each program found say that there are no more to find.
const REPEATS_PER_PROGRAM: usize = 20;
/// Programs reach their full size within one part in this many.
const GROWTH: usize = 3;
/// Shrinking the calls gets this many times as long as shrinking a schedule, and each try this
/// many times the schedules.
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
    fn check_for_one(&self) -> Check {
        Check { required: Vec::new(), denies_warnings: false, ..self.check.clone() }
    }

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
        check.search(body(self.source.subject, program), self.identity, &progress)
    }

    /// Small programs come first, since they fail soonest and read best.
    fn generate(&self) -> Result<Report, Failure> {
        let (wanted, most) = (self.source.generator.programs, self.source.generator.operations);
        let (started, mut total) = (Instant::now(), Total::default());
        let (mut seen, mut repeats) = (BTreeSet::new(), 0);
        let mut is_out_of_time = false;
        while seen.len() < wanted && repeats / REPEATS_PER_PROGRAM <= seen.len() + most {
            let time_limit = self.check.time_limit.map(|all| all.saturating_sub(started.elapsed()));
            is_out_of_time = !seen.is_empty() && time_limit.is_some_and(|left| left.is_zero());
            if is_out_of_time {
                break;
            }
            let size = (seen.len().saturating_mul(most).saturating_mul(GROWTH) / wanted)
                .max(repeats / REPEATS_PER_PROGRAM)
                + 1;
            let seed = mix(self.check.seed, (seen.len() + repeats) as u64);
            let size = if seen.len() + 1 == wanted { most } else { size.min(most) };
            let draws = self.source.generate(seed, size).map_err(|why| self.refuse(why))?;
            let program = self.source.program(&draws).map_err(|why| self.refuse(why))?;
            let Some(program) = program.filter(|program| seen.insert(program.key())) else {
                repeats += 1;
                continue;
            };
            let check =
                Check { time_limit, ..self.check_for_one() }.shrink_limit(Default::default());
            match self.explore(&check, program, total.schedules()) {
                Ok(report) => total.add(report),
                Err(failure) => return Err(self.shrunk(draws, failure, seen.len(), &total)),
            }
        }
        let report = total.finish(self.check.seed, is_out_of_time, started.elapsed());
        let report = report.ok_or_else(|| self.refuse("the strategy is not repeatable".into()))?;
        self.check.enforce(report, self.identity)
    }

    fn shrunk(
        &self,
        draws: Vec<Draw>,
        mut failure: Failure,
        number: usize,
        total: &Total,
    ) -> Failure {
        if failure.0.token.is_empty() {
            return failure;
        }
        let (kind, calls, earlier) = (failure.kind(), draws.len(), total.schedules());
        let limit = self.check.shrink_limit.saturating_mul(SHRINK_FACTOR);
        let max_schedules =
            self.check.max_schedules.map(|most| most.saturating_mul(SHRINK_FACTOR.into()));
        let thorough = Check { max_schedules, ..self.check_for_one() };
        let (started, mut verdicts) = (Instant::now(), BTreeMap::new());
        let mut fails = |draws: &[Draw]| {
            let time_limit = limit.checked_sub(started.elapsed()).filter(|_| can_shrink(kind));
            let Ok(Some(program)) = self.source.program(draws) else { return false };
            let check = Check { time_limit, ..thorough.clone() }.shrink_limit(Default::default());
            let key = program.key();
            let search = || self.explore(&check, program, earlier).err();
            let found = time_limit.map(|_| verdicts.entry(key).or_insert_with(search).clone());
            let found = found.flatten().filter(|found| found.kind() == kind);
            found.map(|found| failure = found).is_some()
        };
        let draws = shrink(&self.source, draws, &mut fails);
        let Ok(Some(program)) = self.source.program(&draws) else { return failure };
        let hash = hash(&program.key());
        if can_shrink(kind) && !limit.is_zero() {
            // The same search comes to the same fault, and this time shrinks its schedule.
            let time_limit = self.check.time_limit.map(|own| own.max(limit));
            let check = Check { time_limit, ..thorough.clone() };
            let again = self.explore(&check, program, earlier).err();
            failure = again.filter(|again| again.kind() == kind).unwrap_or(failure);
        }
        failure.0.origin = Some(format!(
            "program {number} of seed {} failed, with {}",
            self.check.seed,
            counted(calls as u64, "call")
        ));
        failure.0.token = ProgramToken { hash, draws, schedule: failure.token() }.text();
        failure
    }

    fn replay(&self, text: &str) -> Result<Report, Failure> {
        let token = ProgramToken::parse(text).map_err(|why| self.refuse(why))?;
        let program = self.source.program(&token.draws).map_err(|why| self.refuse(why))?;
        let Some(program) = program.filter(|program| hash(&program.key()) == token.hash) else {
            let message = "the replay token gives other calls than it did, so the strategy, the \
                           operations or proptest's version has changed";
            let kind = FailureKind::StaleToken;
            return Err(self.check.bare_failure(kind, message.to_owned(), self.identity, 0));
        };
        let check =
            Check { method: Method::Replay(token.schedule.clone()), ..self.check_for_one() };
        self.explore(&check, program, 0).map_err(|mut failure| {
            if !failure.0.token.is_empty() {
                failure.0.token = ProgramToken { schedule: failure.token(), ..token }.text();
            }
            failure
        })
    }
}

/// The others are faults of the model's set-up, or take long to happen.
fn can_shrink(kind: FailureKind) -> bool {
    use FailureKind::*;
    matches!(
        kind,
        NotLinearizable | Deadlock | Panic | Livelock | Unsettled | DataRace | Leak | Crash
    )
}
