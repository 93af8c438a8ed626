//! Estimates the schedules of a tree search from random walks.
//!
//! Each walk has a weight, whose mean is the number of schedules (see `walks`). Uniform
//! walks seldom enter the parts of the tree that hold most of them. So after each batch
//! the odds move towards the decisions of its heaviest walks (the cross-entropy method).
//!
//! The mean is unbiased, but on a large model a small sample usually falls short of it.

use std::collections::BTreeMap;

use super::tree::Pruning;
use super::walks::{Odds, Walk, Walks};
use super::Search;
use crate::engine::exec::{Observations, Semantics};

const WALKS_PER_BATCH: u64 = 12;
/// This many of a batch teach the next.
const HEAVIEST: usize = 3;

pub(crate) struct Estimator {
    semantics: Semantics,
    pruning: Pruning,
    seed: u64,
    odds: Odds,
    issued: u64,
    is_waiting: bool,
    walks: u64,
    total_weight: f64,
}

impl Estimator {
    pub fn new(semantics: Semantics, pruning: Pruning, seed: u64) -> Self {
        let odds = Odds::default();
        Self {
            semantics,
            pruning,
            seed,
            odds,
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

    fn learn_from(&mut self, mut walks: Vec<Walk>) {
        walks.retain(|walk| walk.log_weight.is_finite());
        walks.sort_by(|a, b| b.log_weight.total_cmp(&a.log_weight));
        let mut shares = BTreeMap::<u64, (f64, f64)>::new();
        for share in walks.iter().take(HEAVIEST).flat_map(|walk| &walk.shares) {
            let (deserved, given) = shares.entry(share.kind).or_insert((1.0, 1.0));
            *deserved += share.deserved;
            *given += share.given;
        }
        for (kind, (deserved, given)) in shares {
            self.odds.scale(kind, deserved / given);
        }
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
        let odds = self.odds.clone();
        Some((Walks::new(self.semantics, self.pruning, self.seed, first..self.issued, odds), count))
    }

    fn absorb(&mut self, job: Walks, seen: &Observations) {
        self.is_waiting = false;
        if self.semantics.refinements.include(seen.needs) {
            // The tree search will start over too.
            (self.walks, self.total_weight) = (0, 0.0);
            return;
        }
        let walks;
        (self.odds, walks) = job.into_results();
        self.walks += walks.len() as u64;
        self.total_weight += walks.iter().map(|walk| walk.log_weight.exp()).sum::<f64>();
        self.learn_from(walks);
    }
}
