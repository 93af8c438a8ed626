//! Searches every schedule with no preemption, then with one, and so on.

use std::ops::Range;

use super::frontier::Frontier;
use super::tree::{Pruning, Subtree};
use super::Search;
use crate::engine::exec::{Observations, Semantics};

pub struct RisingBound {
    /// Those not yet covered. The tree is for the first.
    bounds: Range<usize>,
    pruning: Pruning,
    per_job: u64,
    tree: Frontier,
}

impl RisingBound {
    /// It stops short of the bound that `pruning` has.
    pub fn new(semantics: Semantics, pruning: Pruning, per_job: u64) -> Self {
        let tree =
            Frontier::new(semantics.unreduced(), pruning.with_bound(0)).with_jobs_of(per_job);
        Self { bounds: 0..pruning.bound(), pruning, per_job, tree }
    }

    /// The highest bound whose schedules have all run.
    pub fn covered(&self) -> Option<usize> {
        self.bounds.start.checked_sub(1)
    }
}

impl Search for RisingBound {
    type Job = Subtree;

    fn next_job(&mut self, available: u64) -> Option<(Subtree, u64)> {
        (!self.bounds.is_empty()).then(|| self.tree.next_job(available))?
    }

    fn absorb(&mut self, job: Subtree, seen: &Observations) {
        self.tree.absorb(job, seen);
        if self.tree.is_exhausted() {
            self.bounds.start += 1;
            let pruning = self.pruning.with_bound(self.bounds.start);
            self.tree = Frontier::new(self.tree.semantics(), pruning).with_jobs_of(self.per_job);
        }
    }
}
