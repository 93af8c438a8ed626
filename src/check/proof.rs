//! A tree search, in rounds, with a few schedules of other kinds after each.
//!
//! - Early: a depth-first search may put off a shallow failure for ever, so samples scout ahead.
//! - Apart: a pass's count, coverage and points reached are those of the proof alone.
//! - Repeatable: the shares depend on counts, and on time only under a time limit.

use std::time::Instant;

use super::config::{Check, Method};
use super::executor::Job;
use super::outlook::{Outlook, Saving, SideSearches};
use super::pool::{explore, Interruption, Outcome, Plan};
use super::search::{Frontier, Pruning, Sampler, Sampling, Search};
use crate::format::progress::Progress;
use crate::rt::{Cause, Fault, Semantics};

const FIRST_ROUND: u64 = 100;
/// An unreduced search has no scouts, so it stops only for an estimate.
const FIRST_UNREDUCED_ROUND: u64 = 10_000;
/// A side search gets as many schedules as the proof, up to this many, and then its share.
const MATCHED: u64 = 1_000;
const PROVED_PER_SCOUT: u64 = 16;
const PROVED_PER_BOUNDED: u64 = 4;
/// A finished proof leaves only races on hidden state, which get this many samples,
const HIDDEN_SCOUTS: u64 = 200;
/// or as many as take this many steps.
const HIDDEN_STEPS: u64 = 200_000;
const SCOUTS_PER_JOB: u64 = 100;

/// What was learnt beside a proof.
#[derive(Default)]
pub(super) struct Scouting {
    pub schedules: u64,
    /// What kept it from going on, where that says nothing against the proof.
    pub obstacle: Option<Fault>,
    /// No schedule with up to this many preemptions fails.
    pub preemptions: Option<usize>,
    pub estimate: Option<u64>,
    pub best_saving: Option<(&'static str, u64)>,
}

pub(super) struct Proof<'a> {
    plan: &'a Plan<'a>,
    outcome: Outcome,
    scouting: Scouting,
    has_side_searches: bool,
}

impl<'a> Proof<'a> {
    /// Also returns whether the proof finished.
    pub fn search(check: &Check, plan: &'a Plan<'a>) -> (Outcome, Scouting, bool) {
        let (semantics, pruning) = (check.tree_semantics(), check.pruning());
        let mut tree = Frontier::new(semantics, pruning);
        let mut outlook = Outlook::new(semantics, pruning, &savings(semantics), check.seed);
        let mut scouts = (pruning == Pruning::Reduced).then(|| {
            Sampler::new(check.semantics, Sampling::Mixed, check.seed).with_jobs_of(SCOUTS_PER_JOB)
        });
        let mut proof = Self {
            plan,
            outcome: Outcome::default(),
            scouting: Scouting::default(),
            has_side_searches: check.has_scouts,
        };
        let first_round = match check.method {
            _ if !check.has_scouts => u64::MAX,
            Method::Unreduced => FIRST_UNREDUCED_ROUND,
            _ => FIRST_ROUND,
        };
        while !proof.advance(&mut tree, first_round.max(proof.outcome.schedules)) {
            let proved = proof.outcome.schedules;
            let share = |per: u64| proved.min(MATCHED) + proved / per;
            if let Some(scouts) = &mut scouts {
                proof.run(scouts, share(PROVED_PER_SCOUT).saturating_sub(scouts.issued()));
            }
            outlook.refine_estimate(proved, &mut proof);
            proof.scouting.estimate = outlook.estimate(&tree);
            let is_at_limit = proved >= plan.max_schedules;
            let will_stop = is_at_limit
                || plan.deadline.is_some_and(|end| outlook.share_done_by(end, proved, &tree) < 1.0);
            // Under a bound, the lower bounds are what scouts.
            if will_stop || check.preemption_bound.is_some() {
                outlook.raise_bound(share(PROVED_PER_BOUNDED), &mut proof);
            }
            if will_stop {
                outlook.weigh_savings(&mut proof);
            }
            if is_at_limit || proof.has_ended() {
                proof.scouting.preemptions = outlook.preemptions();
                proof.scouting.best_saving = outlook.best_saving(&tree);
                return (proof.outcome, proof.scouting, false);
            }
        }
        proof.scouting.estimate = None;
        proof.scouting.preemptions = check.preemption_bound;
        // Scouts also test a declaration of identical threads.
        let seen = &proof.outcome.seen;
        let may_hide_races = seen.identical_threads.is_some()
            || (seen.most_threads > 1 && check.semantics.hidden_switches > 0);
        let most = HIDDEN_SCOUTS.min(HIDDEN_STEPS.div_ceil(seen.longest.steps.max(1).into()));
        if let Some(scouts) = scouts.filter(|_| may_hide_races) {
            proof.run(&mut scouts.always_switching(), most.min(plan.max_schedules));
            proof.outcome.interruption = None;
        }
        (proof.outcome, proof.scouting, true)
    }

    /// Runs one round. Returns whether the proof is finished.
    fn advance(&mut self, tree: &mut Frontier, most: u64) -> bool {
        let (before, estimate) = (self.outcome.schedules, self.scouting.estimate);
        let progress = |round: Progress| {
            (self.plan.progress)(Progress { schedules: before + round.schedules, estimate })
        };
        let max_schedules = most.min(self.plan.max_schedules - before);
        let round =
            explore(tree, &Plan { max_schedules, progress: &progress, ..self.plan.clone() });
        progress(Progress { schedules: round.schedules, estimate });
        // Each is a leaked thread, and they are better spent on the proof.
        self.has_side_searches &= !round.has_lost_workers;
        self.outcome.schedules += round.schedules;
        self.outcome.seen.absorb(round.seen);
        self.outcome.fault = round.fault;
        self.outcome.interruption = round.interruption;
        // A forked schedule that was cut short has left its branch marked as taken.
        tree.is_exhausted() && !(cfg!(selvedge_runtime) && round.interruption.is_some())
    }

    fn has_ended(&mut self) -> bool {
        if self.plan.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.outcome.interruption.get_or_insert(Interruption::TimeLimit);
        }
        self.outcome.fault.is_some() || self.outcome.interruption.is_some()
    }
}

impl SideSearches for Proof<'_> {
    fn run<S: Search<Job: Job>>(&mut self, search: &mut S, most: u64) -> Option<u64> {
        if !self.has_side_searches || self.has_ended() {
            return None;
        }
        if most == 0 {
            return Some(0);
        }
        let so_far =
            Progress { schedules: self.outcome.schedules, estimate: self.scouting.estimate };
        let progress = |_| (self.plan.progress)(so_far);
        let Outcome { schedules, seen, fault, interruption, has_lost_workers } = explore(
            search,
            &Plan { max_schedules: most, progress: &progress, ..self.plan.clone() },
        );
        self.scouting.schedules += schedules;
        self.has_side_searches = fault.is_none() && interruption.is_none() && !has_lost_workers;
        match fault {
            // A real lock, or a static, can be harmless in the schedules of the proof.
            Some(Fault { cause: Cause::Stalled { .. } | Cause::CarriedOver { .. }, .. }) => {
                self.scouting.obstacle = fault
            }
            Some(_) => {
                self.outcome.seen.needs.include(seen.needs);
                self.outcome.fault = fault;
            }
            None => {}
        }
        self.has_side_searches.then_some(schedules)
    }
}

fn savings(semantics: Semantics) -> [Saving; 5] {
    [
        ("early_timeouts(0)", Semantics { early_timeouts: 0, ..semantics }),
        ("spurious_wakeups(0)", Semantics { spurious_wakeups: 0, ..semantics }),
        ("weak_failures(0)", Semantics { weak_failures: 0, ..semantics }),
        ("stale_reads(1)", Semantics { stale_reads: semantics.stale_reads.min(1), ..semantics }),
        ("yields(1)", Semantics { yields: semantics.yields.min(1), ..semantics }),
    ]
}
