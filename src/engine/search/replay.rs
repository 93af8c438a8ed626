//! Running a token.
//!
//! One of today's version gives exactly its schedule, or is stale. The rules of an earlier
//! version are not kept, so such a token is migrated: it is followed loosely under today's rules,
//! and then the schedules around it are searched for its failure. A token does not say how its
//! schedule failed, so the nearest failure is reported, and any unlike it are named too.

use super::findings::{Extent, Findings, Limit};
use super::shrink::watched;
use super::token::Token;
use crate::engine::exec::{Cause, Fault, Rules, Scene, Semantics};
use crate::engine::executor::{explore, Expected, Outcome, Plan, Portable};
use crate::engine::strategy::{Around, Frontier, Once, Pruning, Replay, Sampler, Sampling, Search};

/// The schedules that each way of searching gets, round by round.
const ROUNDS: [u64; 4] = [20, 200, 1_000, 4_000];
/// The search for other failures ends after this many of any kind.
const MOST_FAILURES: u32 = 3_000;
/// Today's rules may give a schedule more steps than its token has, but not this many times more.
const STEP_RATIO: u32 = 100;

/// The least step limit of a migrated schedule, and about the steps of all after the first round.
fn steps_under(rules: Rules) -> (u32, u64) {
    match rules {
        Rules::Model | Rules::Loom => (100_000, 1_000_000),
        Rules::Unmodified => (10_000_000, 30_000_000),
    }
}

/// A token of an earlier version did not say all its rules, so it is run under `rules`.
pub(crate) fn replay(token: &Token, rules: Rules, plan: &Plan<'_>) -> Findings {
    let plan = Plan { workers: 1, ..plan.clone() };
    if !token.is_current() {
        let (outcome, faults) = Default::default();
        return Migration { token, rules, plan, outcome, faults, failures: 0, is_over: false }
            .run();
    }
    let job = Replay::new(token.semantics, token.log.clone());
    let expected =
        Expected::Repeat { steps: token.log.steps(), ends_computing: token.ends_computing };
    let mut outcome =
        explore(&mut Once(Some(job)), &Plan { expected, is_shown: true, ..plan.clone() });
    let actual = outcome.fault.as_ref().and_then(|fault| fault.scene.as_ref());
    if actual.is_some_and(|actual| !token.log.matches(&actual.log)) {
        outcome.fault = Some(Fault::bare(Cause::StaleToken));
    }
    outcome.fault = outcome.fault.map(|fault| watched(fault, &plan));
    Findings::of(outcome, Extent::Part(Limit::Replay), true)
}

struct Migration<'a> {
    token: &'a Token,
    rules: Rules,
    plan: Plan<'a>,
    outcome: Outcome,
    /// Nearest first. No two are alike.
    faults: Vec<Fault>,
    failures: u32,
    is_over: bool,
}

impl Migration<'_> {
    fn run(mut self) -> Findings {
        let Token { semantics, has_reached_step_limit, log, .. } = self.token;
        let max_steps = match has_reached_step_limit {
            true => semantics.max_steps,
            false => log.steps().saturating_mul(STEP_RATIO).max(steps_under(self.rules).0),
        };
        let semantics = Semantics { rules: self.rules, max_steps, ..*semantics };
        let mut around = Around::new(semantics, log.departures());
        let mut tree = Frontier::new(Semantics { eager: true, ..semantics }, Pruning::Reduced);
        let switching = Semantics { hidden_switches: u32::MAX, ..semantics };
        let mut samples = Sampler::new(switching, Sampling::Mixed, 0);
        for round in ROUNDS {
            self.search(&mut around, round);
            self.search(&mut samples, round);
            // A tree cannot go on after a failure.
            if self.failures == 0 {
                self.until_failure(&mut tree, round);
            }
        }
        let mut faults = self.faults.into_iter();
        let outcome = Outcome { fault: faults.next(), ..self.outcome };
        let alternatives = faults.filter(|fault| fault.scene.is_some()).collect();
        Findings { alternatives, ..Findings::of(outcome, Extent::Part(Limit::Migration), true) }
    }

    /// Goes on after each failure.
    fn search(&mut self, search: &mut impl Search<Job: Portable>, most: u64) {
        let end = self.outcome.schedules + most;
        while self.outcome.schedules < end
            && self.until_failure(search, end - self.outcome.schedules)
        {}
    }

    /// Returns whether there was one.
    fn until_failure(&mut self, search: &mut impl Search<Job: Portable>, most: u64) -> bool {
        if self.is_over {
            return false;
        }
        let affordable =
            steps_under(self.rules).1 / u64::from(self.outcome.seen.longest.steps.max(1));
        let in_all = affordable.max(3 * ROUNDS[0]).min(self.plan.max_schedules);
        let max_schedules = most.min(in_all.saturating_sub(self.outcome.schedules));
        let round = explore(search, &Plan { max_schedules, ..self.plan.clone() });
        self.outcome.schedules += round.schedules;
        self.outcome.seen.absorb(round.seen);
        // Each schedule that cannot be unwound leaks a thread.
        self.is_over =
            round.interruption.is_some() || (round.has_lost_workers && round.fault.is_some());
        let Some(fault) = round.fault else { return false };
        self.consider(fault);
        true
    }

    fn consider(&mut self, fault: Fault) {
        self.failures += 1;
        // The hash is left out, since it depends on how objects were numbered.
        let is_same = |scene: &Scene| {
            let (own, other) = (&self.token.log, &scene.log);
            (own.steps(), own.departures()) == (other.steps(), other.departures())
        };
        // A fault with no schedule is one of the search itself.
        let is_final = fault.scene.as_deref().is_none_or(is_same);
        self.is_over |= is_final || self.failures == MOST_FAILURES;
        if !self.faults.iter().any(|known| known.is_like(&fault)) {
            self.faults.push(fault);
        }
    }
}
