//! What can be said of a proof that has not finished: how long it is, and up to how many
//! preemptions there is no failure.

use std::time::Instant;

use crate::engine::exec::Semantics;
use crate::engine::executor::Portable;
use crate::engine::strategy::{Estimator, Frontier, Pruning, RisingBound, Search};

/// Each estimate takes this many walks, and one more for so many schedules of the proof.
const FIRST_WALKS: u64 = 100;
const PROVED_PER_WALK: u64 = 64;
/// A proof with no estimate is taken to be this many times as long as it is known to be.
const OUTGROWN: u64 = 4;

/// Runs schedules that are no part of the proof.
pub(super) trait SideSearches {
    /// Returns how many ran, and whether they had no cut but the budgets'. `None` if they ended
    /// badly, or at a limit.
    fn run(&mut self, search: &mut impl Search<Job: Portable>, most: u64) -> Option<(u64, bool)>;
}

pub(super) struct Outlook {
    started: Instant,
    estimator: Estimator,
    bounds: RisingBound,
    spent_on_bounds: u64,
    preemptions: Option<usize>,
}

impl Outlook {
    pub fn new(semantics: Semantics, pruning: Pruning, seed: u64, per_job: u64) -> Self {
        Self {
            started: Instant::now(),
            estimator: Estimator::new(semantics, pruning, seed),
            bounds: RisingBound::new(semantics, pruning, per_job),
            spent_on_bounds: 0,
            preemptions: None,
        }
    }

    /// Gives the estimate its share of walks, for a proof that has got this far.
    pub fn refine_estimate(&mut self, proved: u64, side: &mut impl SideSearches) {
        let walks = FIRST_WALKS.min(proved) + proved / PROVED_PER_WALK;
        // It starts over when a walk needs a refinement.
        while let Some(left @ 1..) = walks.checked_sub(self.estimator.walks()) {
            if !side.run(&mut self.estimator, left).is_some_and(|(_, is_whole)| is_whole) {
                return;
            }
        }
    }

    /// Raises the bound on preemptions, until that has had this many schedules in all.
    pub fn raise_bound(&mut self, schedules: u64, side: &mut impl SideSearches) {
        let most = schedules.saturating_sub(self.spent_on_bounds);
        let Some((spent, true)) = side.run(&mut self.bounds, most) else {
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

    /// How many times as long as until now the search will have run by the deadline.
    pub fn times_as_long(&self, deadline: Instant) -> f64 {
        deadline.saturating_duration_since(self.started).div_duration_f64(self.started.elapsed())
    }

    /// The estimate, or failing that a guess, by which to share out the schedules.
    pub fn assumed_length(&self, tree: &Frontier) -> f64 {
        self.estimate(tree).unwrap_or(tree.least_total() * OUTGROWN) as f64
    }
}
