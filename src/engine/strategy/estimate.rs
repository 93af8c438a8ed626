//! Estimates the schedules of a tree search from random walks.
//!
//! Each walk has a weight, whose mean is the number of schedules (see `walks`). The mean
//! is unbiased, but on a large model a small sample usually falls short of it.

use super::tree::Pruning;
use super::walks::{Loops, Walks};
use super::Search;
use crate::engine::exec::{Observations, Semantics};

const WALKS_PER_BATCH: u64 = 12;

pub struct Estimator {
    semantics: Semantics,
    pruning: Pruning,
    seed: u64,
    loops: Loops,
    issued: u64,
    is_waiting: bool,
    walks: u64,
    total_weight: f64,
}

impl Estimator {
    pub fn new(semantics: Semantics, pruning: Pruning, seed: u64) -> Self {
        Self {
            semantics,
            pruning,
            seed,
            loops: Loops::default(),
            issued: 0,
            is_waiting: false,
            walks: 0,
            total_weight: 0.0,
        }
    }

    pub fn walks(&self) -> u64 {
        self.walks
    }

    pub fn schedules(&self) -> Option<f64> {
        (self.total_weight > 0.0).then(|| self.total_weight / self.walks as f64)
    }
}

impl Search for Estimator {
    type Job = Walks;

    fn next_job(&mut self, available: u64) -> Option<(Walks, u64)> {
        if std::mem::replace(&mut self.is_waiting, true) {
            return None;
        }
        let (first, count) = (self.issued, available.min(WALKS_PER_BATCH));
        self.issued += count;
        let (numbers, loops) = (first..self.issued, self.loops.clone());
        Some((Walks::new(self.semantics, self.pruning, self.seed, numbers, loops), count))
    }

    fn absorb(&mut self, job: Walks, seen: &Observations) {
        self.is_waiting = false;
        if self.semantics.refinements.include(seen.needs) {
            // The tree search will start over too.
            (self.walks, self.total_weight) = (0, 0.0);
            return;
        }
        let weights;
        (self.loops, weights) = job.into_results();
        self.walks += weights.len() as u64;
        self.total_weight += weights.iter().sum::<f64>();
    }
}
