//! Running a check: from its settings to a report or a failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::failure::Details;
use super::{Budgets, Check, Coverage, Failure, FailureKind, Identity, Method, Report};
use crate::engine::exec::{Cause, Context, Fault, InnerCheck, Semantics};
use crate::engine::executor::{explore, Body, Expected, Outcome, Plan};
use crate::engine::render::{self, Explanation, Limits};
use crate::engine::search::coverage::gaps;
use crate::engine::search::driver::{Proof, Shares};
use crate::engine::search::replay::replay;
use crate::engine::search::shrink::{shown, shrink};
use crate::engine::search::token::Token;
use crate::engine::search::{Extent, Findings, Limit};
use crate::engine::strategy::{Sampler, Sampling};
use crate::protocol::progress::Progress;
use crate::protocol::text::counted;

/// A model is written to be proved, so its proof gets most of the schedules.
const SHARES: Shares = Shares {
    first_round: 100,
    first_samples: 0,
    matched: 1_000,
    samples_per_proved: 1.0 / 16.0,
    first_estimate: 0,
    hidden_schedules: 0,
    hidden_samples_per_proved: 0,
    shares_limit: false,
};
/// An unreduced search has no scouts, so it stops only for an estimate.
const FIRST_UNREDUCED_ROUND: u64 = 10_000;

type Search<'a> = &'a dyn Fn(&Identity, &dyn Fn(Progress)) -> Result<Report, Failure>;

impl Check {
    /// Runs `body` once for each schedule, until one fails.
    ///
    /// # Errors
    /// The first failure found, shrunk to the fewest preemptions. Invalid
    /// settings are a failure too.
    pub fn run(&self, body: impl Fn() + Send + Sync + 'static) -> Result<Report, Failure> {
        self.run_shared(&(Arc::new(body) as Body))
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
    pub(crate) fn expect_pass(&self, result: Result<Report, Failure>) -> Report {
        let report = match result {
            Ok(report) => report,
            Err(failure) => panic!("{failure}"),
        };
        crate::host().accept(self, &report);
        report
    }

    pub(crate) fn name(&self, test: &str) -> String {
        self.label.as_ref().map_or_else(|| test.to_owned(), |label| format!("{test} [{label}]"))
    }

    /// Not generic, so that it is compiled, and optimised, with this crate.
    fn run_shared(&self, body: &Body) -> Result<Report, Failure> {
        self.run_reported(&|identity, progress| self.validate_and_search(body, identity, progress))
    }

    /// Runs `search` as the next check of this test.
    pub(crate) fn run_reported(&self, search: Search<'_>) -> Result<Report, Failure> {
        let run = || {
            let identity = Identity::next();
            crate::host().run(self, &identity, &|progress| search(&identity, progress))
        };
        // Under `selvedge test` the caller is a schedule, which waits while this search forks from it.
        let Some(outer) = Context::current().filter(|outer| outer.has_own_process()) else {
            return run();
        };
        outer.note_search();
        Context::pause(|| {
            let result = run();
            match result.as_ref().map_err(|failure| &failure.0.unsupported) {
                Ok(report) => outer.note_inner_check(InnerCheck {
                    schedules: report.schedules,
                    is_exhaustive: report.coverage() == Coverage::Exhaustive,
                    is_sampled: report.coverage() == Coverage::Sampled,
                    warnings: report.warnings.clone(),
                }),
                Err(Some(call)) => outer.unsupported(call),
                Err(None) => {}
            }
            result
        })
    }

    pub(crate) fn validate_and_search(
        &self,
        body: &Body,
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

    pub(crate) fn plan<'a>(&self, body: &'a Body, progress: &'a dyn Fn(Progress)) -> Plan<'a> {
        Plan {
            body,
            workers: self.workers,
            stack_size: self.stack_size,
            stall_limit: self.stall_limit,
            max_schedules: self.max_schedules.unwrap_or(u64::MAX),
            deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            wanted: None,
            progress,
            isolation: crate::host().isolation(),
            expected: Expected::Unknown,
            is_shown: false,
            watch: None,
        }
    }

    pub(crate) fn search(
        &self,
        body: &Body,
        identity: &Identity,
        progress: &dyn Fn(Progress),
    ) -> Result<Report, Failure> {
        let (started, plan) = (Instant::now(), self.plan(body, progress));
        let (mut found, semantics) = self
            .explore(&plan)
            .map_err(|why| self.bare_failure(FailureKind::InvalidConfig, why, identity, 0))?;
        match found.fault.take() {
            Some(fault) => Err(self.shrunk(fault, &found, identity, &plan)),
            None => self.enforce(self.report(found, &semantics, started.elapsed()), identity),
        }
    }

    /// Also returns the semantics that it ran under.
    pub(crate) fn explore(&self, plan: &Plan<'_>) -> Result<(Findings, Semantics), String> {
        let progress =
            |so_far| (plan.progress)(Progress { estimate: self.max_schedules, ..so_far });
        let sampled = Plan { progress: &progress, ..plan.clone() };
        let sample = |sampling| {
            let outcome = explore(&mut Sampler::new(self.semantics, sampling, self.seed), &sampled);
            Findings::of_sample(outcome, plan, self.seed)
        };
        Ok(match &self.method {
            Method::Exhaustive | Method::Unreduced => {
                (self.proof().search(Outcome::default(), plan), self.tree_semantics())
            }
            Method::Pct => (sample(Sampling::Pct), self.semantics),
            Method::Random => (sample(Sampling::Random), self.semantics),
            Method::Peer(peer) => {
                let plan = if peer.is_sampled { &sampled } else { plan };
                ((peer.search)(self.semantics, self.seed, plan), self.semantics)
            }
            Method::Replay(text) => {
                let token: Token = text.parse()?;
                (replay(&token, self.semantics.rules, plan), token.semantics)
            }
        })
    }

    pub(crate) fn proof(&self) -> Proof {
        let first_round = match self.method {
            _ if !self.has_scouts => u64::MAX,
            Method::Unreduced => FIRST_UNREDUCED_ROUND,
            _ => SHARES.first_round,
        };
        Proof {
            semantics: self.tree_semantics(),
            pruning: self.pruning(),
            sampled: self.semantics,
            seed: self.seed,
            shares: Shares { first_round, ..SHARES },
            has_side_searches: self.has_scouts,
            may_end_early: false,
        }
    }

    /// The failure of the simplest schedule that can be found with this fault.
    pub(crate) fn shrunk(
        &self,
        fault: Fault,
        found: &Findings,
        identity: &Identity,
        plan: &Plan<'_>,
    ) -> Failure {
        let (fault, doubt) = match found.extent {
            Extent::Part(Limit::Replay) => (fault, None),
            Extent::Part(Limit::Migration) if found.schedules <= 1 => {
                (shown(&fault, plan).unwrap_or(fault), None)
            }
            _ => {
                let (fault, doubt) = shrink(fault, found.seen.needs, self.shrink_limit, plan);
                (shown(&fault, plan).unwrap_or(fault), doubt)
            }
        };
        let mut failure = self.failure(&fault, identity, found.schedules + found.scouted);
        let follows_stall = failure.kind() == FailureKind::Stalled
            && found.obstacle.as_ref().is_some_and(|obstacle| obstacle.is_like(&fault));
        failure.0.remark = (found.extent == Extent::Part(Limit::Migration))
            .then_some(render::MIGRATED)
            .or(doubt.map(render::doubt))
            .or(follows_stall.then_some(render::SCOUT_HOLDS_LOCK));
        let others = found.alternatives.iter().map(|fault| self.failure(fault, identity, 0));
        failure.0.alternatives = others.map(|other| (other.kind(), other.token())).collect();
        failure
    }

    pub(crate) fn report(
        &self,
        found: Findings,
        semantics: &Semantics,
        elapsed: Duration,
    ) -> Report {
        let gaps = gaps(&found, semantics.rules);
        let Findings { schedules, scouted, seen, extent, estimate, detail, .. } = found;
        let mut warnings = render::warnings(&gaps, &seen.cuts);
        let obstacle = found.obstacle.map(|fault| self.explain(&fault, false));
        warnings.extend(obstacle.as_ref().map(render::scouting_stopped));
        let is_migrated = extent == Extent::Part(Limit::Migration);
        warnings.extend(is_migrated.then(|| render::failure_is_gone(schedules)));
        Report {
            engine: self.method.name(),
            preemption_bound: found.preemptions.filter(|_| gaps.is_empty()),
            extent,
            gaps,
            detail,
            schedules,
            scouted,
            estimate,
            elapsed,
            budgets: Budgets::of(semantics),
            warnings,
            notes: render::notes(&seen, semantics.rules),
            reached: seen.reached,
            is_contended: seen.is_contended,
        }
    }

    /// Fails a pass that missed a required point, or has a warning that is denied.
    pub(crate) fn enforce(&self, report: Report, identity: &Identity) -> Result<Report, Failure> {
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

    fn explain(&self, fault: &Fault, is_short: bool) -> Explanation {
        let is_step_limit_looms = matches!(self.method, Method::Peer(peer) if self.semantics.max_steps >= peer.most_steps);
        let limits = Limits { stall_limit: self.stall_limit, is_step_limit_looms };
        render::explain(fault, &limits, crate::host().symbols(), is_short)
    }

    pub(crate) fn failure(&self, fault: &Fault, identity: &Identity, schedules: u64) -> Failure {
        let scene = fault.scene.as_deref();
        let token = Token::of(fault, identity.hash());
        Failure(Box::new(Details {
            preemptions: fault.preemptions(),
            budgets: scene.map(|scene| Budgets::of(&scene.semantics)),
            token: token.map(|token| token.to_string()).unwrap_or_default(),
            unsupported: match &fault.cause {
                Cause::Unsupported { call, .. } => Some(call.clone()),
                _ => None,
            },
            ..self.details(self.explain(fault, identity.is_whole_test()), identity, schedules)
        }))
    }

    pub(crate) fn bare_failure(
        &self,
        kind: FailureKind,
        message: String,
        identity: &Identity,
        schedules: u64,
    ) -> Failure {
        Failure(Box::new(self.details(Explanation::bare(kind, message), identity, schedules)))
    }

    fn details(&self, explanation: Explanation, identity: &Identity, schedules: u64) -> Details {
        Details {
            model: self.name(&identity.test),
            engine: self.method.name(),
            schedules,
            seed: (self.method.is_sampled() && explanation.kind != FailureKind::InvalidConfig)
                .then_some(self.seed),
            preemptions: 0,
            budgets: None,
            token: String::new(),
            replay_command: crate::host().command(&identity.test),
            remark: None,
            alternatives: Vec::new(),
            origin: None,
            unsupported: None,
            explanation,
        }
    }
}
