//! Running a check: from settings and environment to a report or a failure.

use std::env::{self, VarError};
use std::sync::Arc;
use std::time::Instant;

use super::config::Method;
use super::engine::Body;
use super::failure::Details;
use super::identity::Identity;
use super::pool::{explore, Outcome, Plan};
use super::report::Budgets;
use super::report_file::ReportFile;
use super::search::{Frontier, Once, Pruning, Replay, Sampler, Sampling};
use super::shrink::{self, shrink};
use super::token::Token;
use super::{Check, Coverage, Failure, FailureKind, Report};
use crate::format::text::counted;
use crate::world::{Fault, Model, Observations};

/// Below this, the harness's own frames would overflow the stack.
const SMALLEST_STACK: usize = 64 << 10;

impl Check {
    /// Runs `body` once for each schedule, until one fails.
    ///
    /// # Errors
    /// The first failure found, shrunk to the fewest preemptions. Invalid
    /// settings are a failure too.
    pub fn run(&self, body: impl Fn() + Send + Sync + 'static) -> Result<Report, Failure> {
        self.run_shared(Arc::new(body))
    }

    /// [`run`](Self::run), as a test.
    ///
    /// # Panics
    /// With the failure's full report.
    #[track_caller]
    pub fn assert(&self, body: impl Fn() + Send + Sync + 'static) -> Report {
        match self.run(body) {
            Ok(report) => report,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// Not generic, so that it is compiled, and optimised, with this crate.
    fn run_shared(&self, body: Body) -> Result<Report, Failure> {
        let (identity, started) = (Identity::next(), Instant::now());
        let file = ReportFile::open(self, &identity);
        let progress = |schedules| file.iter().for_each(|file| file.progress(schedules));
        let result = match self.clone().validated(&identity) {
            Ok(check) => check.search(body, &identity, &progress),
            Err(message) => {
                Err(self.failure(Fault::bare(FailureKind::InvalidConfig, message), &identity, 0))
            }
        };
        if let Some(file) = file {
            file.close(&result, started.elapsed().as_secs_f64());
        }
        result
    }

    /// Applies the environment, and refuses nonsense.
    fn validated(mut self, identity: &Identity) -> Result<Self, String> {
        if let Some(seed) = variable("SELVEDGE_SEED")? {
            let malformed = |_| {
                format!(
                    "SELVEDGE_SEED is {seed:?}; it must be a whole number from 0 to {}",
                    u64::MAX
                )
            };
            self.seed = seed.parse().map_err(malformed)?;
        }
        if let Some(text) = variable("SELVEDGE_REPLAY")? {
            let token: Token = text.parse().map_err(|error| format!("SELVEDGE_REPLAY: {error}"))?;
            if token.check == identity.hash() {
                self.method = Method::Replay(text);
            } else {
                let Identity { test, ordinal } = identity;
                eprintln!("SELVEDGE_REPLAY is another check's token, so check {ordinal} of {test} runs in full");
            }
        }
        let problems = [
            (Model::current().is_some(), "a check cannot run inside another check's body"),
            (
                self.max_schedules == Some(0),
                "a check of zero schedules proves nothing; ask for at least 1",
            ),
            (self.workers == 0, "`workers` is 0; a check needs at least 1"),
            (self.rules.max_steps == 0, "`max_steps` is 0; a schedule needs at least 1"),
            (
                self.stall_limit.is_zero(),
                "`stall_limit` is zero; every model would count as stalled",
            ),
            (
                self.stack_size < SMALLEST_STACK,
                "`stack_size` is in bytes, and must be at least 65536",
            ),
        ];
        problems
            .iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(self), |(_, problem)| Err((*problem).to_owned()))
    }

    fn search(
        &self,
        body: Body,
        identity: &Identity,
        progress: &dyn Fn(u64),
    ) -> Result<Report, Failure> {
        let started = Instant::now();
        let plan = Plan {
            body,
            workers: self.workers,
            stack_size: self.stack_size,
            stall_limit: self.stall_limit,
            max_schedules: self.max_schedules.unwrap_or(u64::MAX),
            deadline: self.time_limit.and_then(|limit| started.checked_add(limit)),
            wanted: None,
            progress,
        };
        let mut budgets = Budgets::of(&self.rules);
        let (outcome, coverage, bound) = match &self.method {
            Method::Exhaustive => self.search_tree(&plan, Pruning::Reduced),
            Method::Unreduced => self.search_tree(&plan, Pruning::Preemptions(usize::MAX)),
            #[cfg(feature = "loom")]
            Method::Loom => self.search_on_loom(&plan),
            Method::Pct => self.sample(&plan, Sampling::Pct),
            Method::Random => self.sample(&plan, Sampling::Random),
            Method::Replay(text) => {
                let malformed = |message: String| {
                    self.failure(Fault::bare(FailureKind::InvalidConfig, message), identity, 0)
                };
                let token: Token = text.parse().map_err(malformed)?;
                budgets = Budgets::of(&token.rules);
                (replay(token, &plan), Coverage::Bounded, Some("one replayed schedule".to_owned()))
            }
        };
        let Outcome { schedules, seen, fault, out_of_time } = outcome;
        let is_replay = matches!(self.method, Method::Replay(_));
        if let Some(fault) =
            fault.or_else(|| self.unreached(&seen, schedules).filter(|_| !is_replay))
        {
            let (fault, remark) = if is_replay || self.shrink_limit.is_zero() {
                (fault, None)
            } else {
                let deadline = Instant::now().checked_add(self.shrink_limit);
                shrink(
                    fault,
                    seen.needs,
                    &Plan {
                        deadline,
                        max_schedules: shrink::allowance(self.shrink_limit),
                        progress: &|_| {},
                        ..plan
                    },
                )
            };
            let mut failure = self.failure(fault, identity, schedules);
            failure.0.remarks.extend(remark);
            return Err(failure);
        }
        let is_lone = coverage == Coverage::Exhaustive && schedules == 1;
        let is_vacuous = seen.most_threads > 1 && (is_lone || !(seen.contended || is_replay));
        Ok(Report {
            is_timed: out_of_time && coverage == Coverage::Bounded,
            is_vacuous,
            engine: self.method.name(),
            coverage,
            bound,
            schedules,
            elapsed: started.elapsed(),
            budgets,
            warnings: warnings(&seen, is_vacuous),
            reached: seen.reached.into_iter().collect(),
        })
    }

    fn search_tree(&self, plan: &Plan<'_>, pruning: Pruning) -> Searched {
        let mut search = Frontier::new(self.rules, pruning);
        let outcome = explore(&mut search, plan);
        if search.is_exhausted() {
            return (outcome, Coverage::Exhaustive, None);
        }
        let bound = limit_reached(&outcome).to_owned();
        (outcome, Coverage::Bounded, Some(bound))
    }

    #[cfg(feature = "loom")]
    fn search_on_loom(&self, plan: &Plan<'_>) -> Searched {
        let mut search = super::search::loom::LoomSearch::new(self.rules);
        let outcome = explore(&mut search, &Plan { workers: 1, ..plan.clone() });
        let bound =
            search.shortfall().map(|shortfall| format!("{}; {shortfall}", limit_reached(&outcome)));
        (outcome, if bound.is_some() { Coverage::Bounded } else { Coverage::Exhaustive }, bound)
    }

    fn sample(&self, plan: &Plan<'_>, sampling: Sampling) -> Searched {
        let outcome = explore(&mut Sampler::new(self.rules, sampling, self.seed), plan);
        if outcome.schedules < plan.max_schedules {
            return (outcome, Coverage::Bounded, Some(format!("time limit; seed {}", self.seed)));
        }
        (outcome, Coverage::Sampled, Some(format!("seed {}", self.seed)))
    }

    fn unreached(&self, seen: &Observations, schedules: u64) -> Option<Fault> {
        let missed: Vec<_> =
            self.required.iter().filter(|point| !seen.reached.contains(*point)).collect();
        let message = format!(
            "{} passed, but none reached {missed:?}, so the pass proves nothing about that; the \
             points reached were {:?}",
            counted(schedules, "schedule"),
            Vec::from_iter(&seen.reached),
        );
        (!missed.is_empty()).then(|| Fault::bare(FailureKind::Unreached, message))
    }

    fn failure(&self, fault: Fault, identity: &Identity, schedules: u64) -> Failure {
        let token = fault.schedule.clone().map(|(rules, trail)| Token {
            check: identity.hash(),
            rules,
            trail,
        });
        let is_sampled = matches!(self.method, Method::Pct | Method::Random);
        Failure(Box::new(Details {
            model: match &self.label {
                Some(label) => format!("{} [{label}]", identity.test),
                None => identity.test.clone(),
            },
            engine: self.method.name(),
            schedules,
            seed: (is_sampled && fault.kind != FailureKind::InvalidConfig).then_some(self.seed),
            token: token.map(|token| token.to_string()).unwrap_or_default(),
            replay_command: identity.command(),
            remarks: Vec::new(),
            fault,
        }))
    }
}

/// What a search found, what it covered, and what cut it short.
type Searched = (Outcome, Coverage, Option<String>);

fn replay(token: Token, plan: &Plan<'_>) -> Outcome {
    let Token { rules, trail, .. } = token;
    let job = Replay::new(rules, trail.clone());
    let mut outcome = explore(&mut Once(Some(job)), &Plan { workers: 1, ..plan.clone() });
    let actual = outcome.fault.as_ref().and_then(|fault| fault.schedule.as_ref());
    if actual.is_some_and(|(_, actual)| !Replay::fits(&trail, actual)) {
        outcome.fault = Some(Replay::stale());
    }
    outcome
}

fn limit_reached(outcome: &Outcome) -> &'static str {
    if outcome.out_of_time {
        "time limit"
    } else {
        "schedule limit"
    }
}

fn warnings(seen: &Observations, is_vacuous: bool) -> Vec<String> {
    let single = is_vacuous.then(|| {
        format!(
            "{} threads had only a single schedule; if they share anything, it is not a `sim` \
             primitive, and its orders were not explored",
            seen.most_threads
        )
    });
    let weak = seen.weak_ordering.map(|site| {
        format!("{site} uses a weaker ordering than SeqCst, but atomics were explored as sequentially consistent only")
    });
    let spun = seen.yields_ran_out.map(|site| {
        format!("{site} was taken to be a spin-wait: past its yield budget, it went on only when nothing else could run")
    });
    [single, weak, spun].into_iter().flatten().collect()
}

/// An empty variable counts as unset, as in a CI matrix with a blank entry.
fn variable(name: &str) -> Result<Option<String>, String> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(value)) => Err(format!("{name} is {value:?}, which is not text")),
    }
}
