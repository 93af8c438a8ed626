//! Running a check: from its settings to a report or a failure.

use std::sync::Arc;
use std::time::Instant;

use super::config::{Check, Method};
use super::executor::Body;
use super::failure::{Details, Failure};
use super::identity::Identity;
use super::kind::FailureKind;
use super::pool::{explore, Interruption, Outcome, Plan};
use super::proof::{Proof, Scouting};
use super::render::{self, Explanation, Limits};
use super::replay::replay;
use super::report::{Budgets, Coverage, Report};
use super::search::{Sampler, Sampling};
use super::shrink::shrink;
use super::token::Token;
use crate::format::progress::Progress;
use crate::format::text::counted;
use crate::rt::{Fault, Semantics};

type WholeSearch<'a> = &'a dyn Fn(&Identity, &dyn Fn(Progress)) -> Result<Report, Failure>;

/// What a search found, and what it covered.
struct Searched {
    outcome: Outcome,
    semantics: Semantics,
    coverage: Coverage,
    /// What cut it short.
    bound: Option<String>,
    scouting: Scouting,
}

impl Check {
    /// Runs `body` once for each schedule, until one fails.
    ///
    /// # Errors
    /// The first failure found, shrunk to the fewest preemptions. Invalid
    /// settings are a failure too.
    pub fn run(&self, body: impl Fn() + Send + Sync + 'static) -> Result<Report, Failure> {
        self.run_shared(Arc::new(body))
    }

    /// [`run`](Self::run), as a test. It prints the warnings of a pass, even
    /// though `cargo test` hides a passing test's output.
    ///
    /// # Panics
    /// With the failure's full report.
    #[track_caller]
    pub fn assert(&self, body: impl Fn() + Send + Sync + 'static) -> Report {
        self.expect_pass(self.run(body))
    }

    #[track_caller]
    pub(super) fn expect_pass(&self, result: Result<Report, Failure>) -> Report {
        let report = match result {
            Ok(report) => report,
            Err(failure) => panic!("{failure}"),
        };
        #[cfg(not(any(selvedge_runtime, selvedge_loom)))]
        self.print_warnings(&report);
        report
    }

    #[cfg(not(any(selvedge_runtime, selvedge_loom)))]
    fn print_warnings(&self, report: &Report) {
        use std::io::{self, Write};
        // `selvedge check` shows them itself.
        if std::env::var_os(crate::format::report::FOLDER_VARIABLE).is_none() {
            let name = self.name(std::thread::current().name().unwrap_or("a check"));
            let lines =
                report.warnings.iter().map(|warning| format!("warning: {name}: {warning}\n"));
            // Written directly, since only the printing macros are captured.
            let _ = io::stderr().write_all(lines.collect::<String>().as_bytes());
        }
    }

    fn name(&self, test: &str) -> String {
        self.label.as_ref().map_or_else(|| test.to_owned(), |label| format!("{test} [{label}]"))
    }

    /// Not generic, so that it is compiled, and optimised, with this crate.
    fn run_shared(&self, body: Body) -> Result<Report, Failure> {
        self.run_reported(&|identity, progress| {
            self.validate_and_search(body.clone(), identity, progress)
        })
    }

    /// Runs `search` as the next check of this test.
    #[cfg(not(any(selvedge_runtime, selvedge_loom)))]
    pub(super) fn run_reported(&self, search: WholeSearch<'_>) -> Result<Report, Failure> {
        let (identity, started) = (Identity::next(), Instant::now());
        let file = super::report_file::ReportFile::open(self, &identity);
        let line = super::status_line::StatusLine::new(self.name(&identity.test));
        let progress = |progress| match &file {
            Some(file) => file.progress(progress, started.elapsed().as_secs_f64()),
            None => line.show(progress),
        };
        let result = search(&identity, &progress);
        if let Some(file) = file {
            file.close(&result, started.elapsed().as_secs_f64());
        }
        result
    }

    #[cfg(selvedge_loom)]
    fn run_reported(&self, search: WholeSearch<'_>) -> Result<Report, Failure> {
        search(&Identity::next(), &|_| {})
    }

    /// The caller is a test's own schedule, which waits while this search forks from it.
    #[cfg(selvedge_runtime)]
    pub(super) fn run_reported(&self, search: WholeSearch<'_>) -> Result<Report, Failure> {
        use crate::rt::{Context, InnerCheck};
        let outer = Context::current();
        outer.iter().for_each(|outer| outer.note_search());
        Context::pause(|| {
            let search = || search(&Identity::next(), &|_| {});
            let result =
                crate::files::outside_view(|| crate::process::child::while_searching(search));
            outer.inspect(|outer| match &result {
                Ok(report) => outer.note_inner_check(&InnerCheck {
                    schedules: report.schedules,
                    is_exhaustive: report.coverage == Coverage::Exhaustive,
                    warnings: report.warnings.clone(),
                }),
                Err(failure) if failure.kind() == FailureKind::Unsupported => {
                    outer.unsupported(render::unsupported_call(&failure.0.explanation))
                }
                Err(_) => {}
            });
            result
        })
    }

    pub(super) fn validate_and_search(
        &self,
        body: Body,
        identity: &Identity,
        progress: &dyn Fn(Progress),
    ) -> Result<Report, Failure> {
        match self.clone().validated(identity) {
            Ok(check) => check.search(body, identity, progress),
            Err(message) => {
                Err(self.bare_failure(FailureKind::InvalidConfig, message, identity, 0))
            }
        }
    }

    pub(super) fn plan<'a>(&self, body: Body, progress: &'a dyn Fn(Progress)) -> Plan<'a> {
        Plan {
            body,
            workers: self.workers,
            stack_size: self.stack_size,
            stall_limit: self.stall_limit,
            max_schedules: self.max_schedules.unwrap_or(u64::MAX),
            deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            wanted: None,
            progress,
            #[cfg(selvedge_runtime)]
            is_shown: false,
            #[cfg(selvedge_runtime)]
            expected: Default::default(),
        }
    }

    pub(super) fn search(
        &self,
        body: Body,
        identity: &Identity,
        progress: &dyn Fn(Progress),
    ) -> Result<Report, Failure> {
        let started = Instant::now();
        let plan = self.plan(body, progress);
        let (mut is_migrated, mut others) = (false, Vec::new());
        let Searched { outcome, semantics, coverage, bound, scouting } = match &self.method {
            Method::Exhaustive | Method::Unreduced => self.search_tree(&plan),
            #[cfg(feature = "loom")]
            Method::Loom => self.search_on_loom(&plan),
            Method::Pct => self.sample(&plan, Sampling::Pct),
            Method::Random => self.sample(&plan, Sampling::Random),
            Method::Replay(text) => match text.parse() {
                Ok(token @ Token { semantics, .. }) => {
                    is_migrated = !token.is_current();
                    let bound = match is_migrated {
                        true => "the schedules around a token",
                        false => "one replayed schedule",
                    };
                    let outcome;
                    (outcome, others) = replay(&token, &plan);
                    exhaustive_unless(Some(bound.to_owned()), outcome, semantics)
                }
                Err(message) => {
                    return Err(self.bare_failure(FailureKind::InvalidConfig, message, identity, 0))
                }
            },
        };
        let Outcome { schedules, seen, fault, interruption, .. } = outcome;
        let is_replay = matches!(self.method, Method::Replay(_));
        if let Some(fault) = fault {
            let (fault, doubt) = if is_replay && schedules <= 1 {
                (fault, None)
            } else {
                shrink(fault, seen.needs, self.shrink_limit, &plan)
            };
            #[cfg(selvedge_runtime)]
            let fault = super::shrink::shown(&fault, &plan).unwrap_or(fault);
            let mut failure = self.failure(&fault, identity, schedules + scouting.schedules);
            let follows_stall = failure.kind() == FailureKind::Stalled
                && scouting.obstacle.is_some_and(|obstacle| obstacle.is_like(&fault));
            failure.0.remark = (is_migrated.then_some(render::MIGRATED))
                .or(doubt.map(render::doubt))
                .or(follows_stall.then_some(render::SCOUT_HOLDS_LOCK));
            failure.0.alternatives = self.alternatives(&others, identity);
            return Err(failure);
        }
        let has_one_order = schedules == 1
            || !matches!(self.method, Method::Exhaustive)
            || self.preemption_bound.is_some();
        let is_vacuous = !is_replay
            && if seen.most_threads > 1 {
                !seen.is_contended && has_one_order
            } else {
                !seen.is_active
            };
        let mut warnings = render::warnings(&seen, is_vacuous);
        warnings.extend(
            scouting
                .obstacle
                .map(|fault| render::scouting_stopped(&render::explain(&fault, &self.limits()))),
        );
        warnings.extend(is_migrated.then(|| render::failure_is_gone(schedules)));
        let report = Report {
            engine: self.method.name(),
            coverage,
            bound,
            schedules,
            scouted: scouting.schedules,
            preemption_bound: scouting.preemptions,
            estimate: scouting.estimate,
            best_saving: scouting.best_saving,
            elapsed: started.elapsed(),
            budgets: Budgets::of(&semantics),
            warnings,
            notes: render::budget_notes(&seen),
            reached: seen.reached.into_iter().collect(),
            is_timed: interruption == Some(Interruption::TimeLimit)
                && coverage == Coverage::Bounded,
            is_vacuous,
            #[cfg(any(feature = "proptest", selvedge_runtime))]
            is_contended: seen.is_contended,
            #[cfg(selvedge_loom)]
            threads: seen.most_threads,
        };
        self.enforce(report, identity)
    }

    /// Fails a pass that missed a required point, or has a warning that is denied.
    pub(super) fn enforce(&self, report: Report, identity: &Identity) -> Result<Report, Failure> {
        let missed: Vec<_> = self.required.iter().filter(|point| !report.reached(point)).collect();
        let (kind, message) = if !missed.is_empty() && !matches!(self.method, Method::Replay(_)) {
            let message = format!(
                "{} passed, but none reached {missed:?}, so the pass proves nothing about that; \
                 the points reached were {:?}",
                counted(report.schedules, "schedule"),
                report.reached,
            );
            (FailureKind::Unreached, message)
        } else if self.denies_warnings && !report.warnings.is_empty() {
            (FailureKind::Warning, report.warnings.join("\n"))
        } else {
            return Ok(report);
        };
        Err(self.bare_failure(kind, message, identity, report.schedules))
    }

    fn search_tree(&self, plan: &Plan<'_>) -> Searched {
        let (outcome, mut scouting, is_finished) = Proof::search(self, plan);
        let mut limit = (!is_finished).then(|| limit_reached(&outcome).to_owned());
        if outcome.seen.has_skipped_options {
            (limit, scouting.preemptions) = (Some("the model stopped exploring".to_owned()), None);
        }
        let covered = scouting.preemptions.map(render::preemptions_covered);
        let bound =
            limit.into_iter().chain(covered).reduce(|limit, covered| format!("{limit}; {covered}"));
        Searched { scouting, ..exhaustive_unless(bound, outcome, self.tree_semantics()) }
    }

    #[cfg(feature = "loom")]
    fn search_on_loom(&self, plan: &Plan<'_>) -> Searched {
        let mut search = super::search::loom::LoomSearch::new(self.semantics);
        let outcome = explore(&mut search, &Plan { workers: 1, ..plan.clone() });
        let bound =
            search.shortfall().map(|shortfall| format!("{}; {shortfall}", limit_reached(&outcome)));
        exhaustive_unless(bound, outcome, self.semantics)
    }

    fn sample(&self, plan: &Plan<'_>, sampling: Sampling) -> Searched {
        let progress =
            |so_far| (plan.progress)(Progress { estimate: self.max_schedules, ..so_far });
        let mut sampler = Sampler::new(self.semantics, sampling, self.seed);
        let outcome = explore(&mut sampler, &Plan { progress: &progress, ..plan.clone() });
        let (coverage, bound) = if outcome.schedules < plan.max_schedules {
            (Coverage::Bounded, format!("{}; seed {}", limit_reached(&outcome), self.seed))
        } else {
            (Coverage::Sampled, format!("seed {}", self.seed))
        };
        Searched { coverage, ..exhaustive_unless(Some(bound), outcome, self.semantics) }
    }

    fn limits(&self) -> Limits {
        Limits {
            stall_limit: self.stall_limit,
            is_step_limit_looms: self
                .method
                .most_steps()
                .is_some_and(|most| self.semantics.max_steps >= most),
        }
    }

    pub(super) fn failure(&self, fault: &Fault, identity: &Identity, schedules: u64) -> Failure {
        let scene = fault.scene.as_deref();
        let token = Token::of(fault, identity.hash());
        Failure(Box::new(Details {
            preemptions: fault.preemptions(),
            budgets: scene.map(|scene| Budgets::of(&scene.semantics)),
            token: token.map(|token| token.to_string()).unwrap_or_default(),
            ..self.details(render::explain(fault, &self.limits()), identity, schedules)
        }))
    }

    pub(super) fn alternatives(
        &self,
        faults: &[Fault],
        identity: &Identity,
    ) -> Vec<(FailureKind, String)> {
        let failures = faults.iter().map(|fault| self.failure(fault, identity, 0));
        failures.map(|failure| (failure.kind(), failure.token())).collect()
    }

    pub(super) fn bare_failure(
        &self,
        kind: FailureKind,
        message: String,
        identity: &Identity,
        schedules: u64,
    ) -> Failure {
        Failure(Box::new(self.details(Explanation::bare(kind, message), identity, schedules)))
    }

    fn details(&self, explanation: Explanation, identity: &Identity, schedules: u64) -> Details {
        let is_sampled = matches!(self.method, Method::Pct | Method::Random);
        Details {
            model: self.name(&identity.test),
            engine: self.method.name(),
            schedules,
            seed: (is_sampled && explanation.kind != FailureKind::InvalidConfig)
                .then_some(self.seed),
            preemptions: 0,
            budgets: None,
            token: String::new(),
            replay_command: identity.command(),
            remark: None,
            alternatives: Vec::new(),
            origin: None,
            explanation,
        }
    }
}

fn exhaustive_unless(bound: Option<String>, outcome: Outcome, semantics: Semantics) -> Searched {
    let coverage = if bound.is_some() { Coverage::Bounded } else { Coverage::Exhaustive };
    Searched { outcome, semantics, coverage, bound, scouting: Scouting::default() }
}

fn limit_reached(outcome: &Outcome) -> &'static str {
    match outcome.interruption {
        Some(Interruption::TimeLimit) => "time limit",
        Some(Interruption::LostWorkers) => {
            "too many schedules left a blocked thread whose destructor could not finish"
        }
        None => "schedule limit",
    }
}
