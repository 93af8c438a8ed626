//! What can be said of a proof that has not finished: how long it is, what makes it so
//! long, and up to how many preemptions there is no failure.

use std::time::Instant;

use super::executor::Job;
use super::search::{Estimator, Frontier, Pruning, RisingBound, Search};
use crate::rt::Semantics;

/// Each estimate takes this many walks, and one more for so many schedules of the proof.
const FIRST_WALKS: u64 = 100;
const PROVED_PER_WALK: u64 = 64;
/// A smaller saving could be the error of the estimates.
const LEAST_SAVING: f64 = 1.5;
/// A proof with no estimate is taken to be this many times as long as it is known to be.
const OUTGROWN: u64 = 4;

/// Runs schedules that are no part of the proof.
pub(super) trait SideSearches {
    /// Returns how many ran, unless they ended badly or at the time limit.
    fn run<S: Search<Job: Job>>(&mut self, search: &mut S, most: u64) -> Option<u64>;
}

/// A way to make a proof smaller, as its user would write it.
pub(super) type Saving = (&'static str, Semantics);

pub(super) struct Outlook {
    started: Instant,
    estimator: Estimator,
    savings: Vec<(&'static str, Estimator)>,
    bounds: RisingBound,
    spent_on_bounds: u64,
    preemptions: Option<usize>,
}

impl Outlook {
    pub fn new(semantics: Semantics, pruning: Pruning, savings: &[Saving], seed: u64) -> Self {
        let savings = savings.iter().filter(|(_, smaller)| *smaller != semantics);
        Self {
            started: Instant::now(),
            estimator: Estimator::new(semantics, pruning, seed),
            savings: savings
                .map(|&(name, smaller)| (name, Estimator::new(smaller, pruning, seed)))
                .collect(),
            bounds: RisingBound::new(semantics, pruning),
            spent_on_bounds: 0,
            preemptions: None,
        }
    }

    /// Gives the estimate its share of walks, for a proof that has got this far.
    pub fn refine_estimate(&mut self, proved: u64, side: &mut impl SideSearches) {
        let walks = FIRST_WALKS.min(proved) + proved / PROVED_PER_WALK;
        walk(&mut self.estimator, walks, side);
    }

    /// The walks are the same as the estimate's, so a setting with no effect saves nothing.
    pub fn weigh_savings(&mut self, side: &mut impl SideSearches) {
        for (_, smaller) in &mut self.savings {
            if smaller.could_differ_from(&self.estimator) {
                walk(smaller, self.estimator.walks(), side);
            }
        }
    }

    /// Raises the bound on preemptions, until that has had this many schedules in all.
    pub fn raise_bound(&mut self, schedules: u64, side: &mut impl SideSearches) {
        let most = schedules.saturating_sub(self.spent_on_bounds);
        let Some(spent) = side.run(&mut self.bounds, most) else {
            // Some of its schedules may have been cut short, so it covers no more.
            self.spent_on_bounds = u64::MAX;
            return;
        };
        self.spent_on_bounds = self.spent_on_bounds.saturating_add(spent);
        if most > 0 {
            self.preemptions = self.bounds.covered();
        }
    }

    /// No schedule with up to this many preemptions fails.
    pub fn preemptions(&self) -> Option<usize> {
        self.preemptions
    }

    /// The schedules of the whole proof. There is no estimate once the proof has outgrown it.
    pub fn estimate(&self, tree: &Frontier) -> Option<u64> {
        let estimate = self.estimator.schedules()? * tree.schedules_per_class();
        Some(estimate.round() as u64).filter(|&estimate| estimate >= tree.least_total())
    }

    /// The setting that saves most, and the schedules that the proof would have with it.
    pub fn best_saving(&self, tree: &Frontier) -> Option<(&'static str, u64)> {
        self.estimate(tree)?;
        let savings = self.savings.iter().filter(|(_, smaller)| smaller.walks() > 0);
        let (name, least) = savings
            .filter_map(|(name, smaller)| Some((*name, smaller.schedules()?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        (least * LEAST_SAVING <= self.estimator.schedules()?)
            .then(|| (name, (least * tree.schedules_per_class()).max(1.0) as u64))
    }

    /// The part of the proof that will be done by the deadline, at the rate so far.
    pub fn share_done_by(&self, deadline: Instant, proved: u64, tree: &Frontier) -> f64 {
        let time = deadline.saturating_duration_since(self.started);
        let affordable = proved as f64 * time.div_duration_f64(self.started.elapsed());
        affordable / self.assumed_length(tree)
    }

    /// The estimate, or failing that a guess, by which to share out the schedules.
    pub fn assumed_length(&self, tree: &Frontier) -> f64 {
        self.estimate(tree).unwrap_or(tree.least_total() * OUTGROWN) as f64
    }
}

fn walk(estimator: &mut Estimator, walks: u64, side: &mut impl SideSearches) {
    // It starts over when a walk needs a refinement.
    while estimator.walks() < walks && side.run(estimator, walks - estimator.walks()).is_some() {}
}
