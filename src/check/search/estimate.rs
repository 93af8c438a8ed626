//! Estimates the schedules of a tree search from random walks.
//!
//! The mean of one over a walk's probability is the number of all schedules (Knuth,
//! 1975). A reduced search runs one for each class of equivalent schedules, so there each
//! decision also divides by the number of steps that could have come next within the
//! walk's own class. Over the members of a class, those quotients add up to one.
//!
//! The mean is unbiased, but on a large model a small sample usually falls short of it.

use std::ops::Range;

use fastrand::Rng;

use super::tree::Pruning;
use super::{Search, Strategy};
use crate::rt::{
    mix, Cause, Choice, Divergence, Execution, Observations, Semantics, SpinEnd, WakeReason,
};
use crate::site::Site;

const WALKS_PER_JOB: u64 = 50;
/// Keeps a sum of weights finite.
const HEAVIEST: f64 = 1e100;

pub(crate) struct Estimator {
    semantics: Semantics,
    pruning: Pruning,
    seed: u64,
    issued: u64,
    walks: u64,
    total_weight: f64,
}

impl Estimator {
    pub fn new(semantics: Semantics, pruning: Pruning, seed: u64) -> Self {
        Self { semantics, pruning, seed, issued: 0, walks: 0, total_weight: 0.0 }
    }

    pub fn walks(&self) -> u64 {
        self.walks
    }

    pub fn schedules(&self) -> Option<f64> {
        (self.walks > 0).then(|| self.total_weight / self.walks as f64)
    }
}

impl Search for Estimator {
    type Job = Walks;

    fn next_job(&mut self, available: u64) -> Option<(Walks, u64)> {
        let count = available.min(WALKS_PER_JOB);
        self.issued += count;
        let job = Walks {
            semantics: self.semantics,
            pruning: self.pruning,
            seed: self.seed,
            numbers: self.issued - count..self.issued,
            rng: Rng::with_seed(0),
            weight: 0.0,
            decisions: Vec::new(),
            typical_decisions: 0,
            endless_loops: Vec::new(),
            walks: 0,
            total_weight: 0.0,
        };
        Some((job, count))
    }

    fn absorb(&mut self, job: Walks, seen: &Observations) {
        if self.semantics.refinements.include(seen.needs) {
            // The tree search will start over too.
            (self.walks, self.total_weight) = (0, 0.0);
        } else if job.semantics == self.semantics {
            self.walks += job.walks;
            self.total_weight += job.total_weight;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Walks {
    semantics: Semantics,
    pruning: Pruning,
    seed: u64,
    numbers: Range<u64>,
    rng: Rng,
    /// The logarithm of one over this walk's probability.
    weight: f64,
    /// The step that each decision picked, and how many options it had.
    decisions: Vec<(usize, usize)>,
    typical_decisions: usize,
    endless_loops: Vec<Site>,
    walks: u64,
    total_weight: f64,
}

impl Walks {
    fn one_of(&mut self, options: usize) -> usize {
        self.weight += (options as f64).ln();
        self.rng.u64(..options as u64) as usize
    }

    /// Spreads the preemptions that are left over the decisions that are.
    fn pick_within_bound(&mut self, execution: &Execution, left: usize) -> usize {
        let options = execution.options();
        let (costly, free): (Vec<usize>, Vec<usize>) =
            (0..options.len()).partition(|&index| execution.preempts(options[index]));
        let to_come = self.typical_decisions.saturating_sub(self.decisions.len()) + 1;
        let uniform = costly.len() as f64 / options.len() as f64;
        let chance = uniform.min(left as f64 / to_come as f64);
        let (kind, chance) =
            if self.rng.f64() < chance { (costly, chance) } else { (free, 1.0 - chance) };
        self.weight -= chance.ln();
        kind[self.one_of(kind.len())]
    }
}

/// By position: how many steps of the schedule depend on none from there on.
fn steps_that_could_come_next(execution: &Execution) -> Vec<usize> {
    let (trace, steps) = (execution.trace(), execution.steps_before_ending());
    // Each holds the position just after the latest such step.
    let mut after_own = vec![0; execution.thread_count()];
    let mut after_write = vec![0; execution.object_count()];
    let (mut after_access, mut after_idling) = (after_write.clone(), 0);
    let mut freed = vec![0; steps + 1];
    for (index, step) in trace.steps()[..steps].iter().enumerate() {
        if step.by.reason == WakeReason::Idle {
            freed[index] += 1;
            after_idling = index + 1;
            continue;
        }
        let accesses = trace.accesses_of(index).iter().map(|own| own.access);
        let own = std::mem::replace(&mut after_own[step.by.thread.index()], index + 1);
        let conflicts = accesses.clone().map(|access| {
            (if access.writes { &after_access } else { &after_write })[access.object.index()]
        });
        freed[conflicts.fold(own.max(after_idling), usize::max)] += 1;
        for access in accesses {
            after_access[access.object.index()] = index + 1;
            if access.writes {
                after_write[access.object.index()] = index + 1;
            }
        }
    }
    let mut free = 0;
    let count = |(taken, freed): (usize, &usize)| {
        free += freed;
        free - taken
    };
    freed[..steps].iter().enumerate().map(count).collect()
}

impl Strategy for Walks {
    fn begin(&mut self) -> Option<Semantics> {
        self.rng = Rng::with_seed(mix(mix(2, self.seed), self.numbers.next()?));
        self.typical_decisions = self.typical_decisions.max(self.decisions.len());
        self.weight = 0.0;
        self.decisions.clear();
        Some(self.semantics)
    }

    fn reads_steps(&self) -> bool {
        self.pruning == Pruning::Reduced
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let options = execution.options().len();
        if options == 1 {
            return Ok(0);
        }
        let option = match self.pruning.bound() {
            usize::MAX => self.one_of(options),
            bound => self.pick_within_bound(execution, bound - execution.preemptions()),
        };
        self.decisions.push((execution.trace().steps().len(), options));
        Ok(option)
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        Ok(match choice {
            Choice::Spin(site) if self.endless_loops.contains(&site) => 0,
            Choice::Turns(_) => 0,
            _ => self.one_of(choice.values()),
        })
    }

    /// The rest of the walk stands for each length that the search would try.
    fn spin_ended(&mut self, _: &Execution, site: Site, end: SpinEnd) {
        self.weight += (end.lengths().len() as f64).ln();
        self.endless_loops.extend((end == SpinEnd::Endless).then_some(site));
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        if self.reads_steps() && execution.fault().is_none() {
            let next = steps_that_could_come_next(execution);
            for &(step, options) in &self.decisions {
                self.weight -= (next[step].clamp(1, options) as f64).ln();
            }
        }
        self.walks += 1;
        self.total_weight += self.weight.exp().min(HEAVIEST);
        Ok(())
    }
}
