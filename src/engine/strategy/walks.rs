//! Random walks, each weighted so that the mean is the size of a tree search.
//!
//! The mean of one over a walk's probability is the number of all schedules (Knuth,
//! 1975). A reduced search runs one for each class of equivalent schedules. So there the
//! weight is also multiplied by the walk's probability within its own class, as if each
//! decision had been among the steps that keep to the class. Over a class, those add up to one.

use std::ops::Range;

use fastrand::Rng;

use super::priorities::{below, hash_of};
use super::tree::Pruning;
use super::Strategy;
use crate::engine::exec::{
    mix, Cause, Choice, Divergence, Execution, Map, Semantics, SpinEnd, Transition, WakeReason,
};
use crate::engine::wire::wire;
use crate::site::Site;

/// Under a bound, even odds would spend every preemption at once.
const PREEMPTION_ODDS: f64 = 0.1;
/// A logarithm, which keeps a sum of weights finite.
const HEAVIEST: f64 = 600.0;

/// How the turns of each loop last ended when they were run alone, by the hash of its site.
pub(super) type Loops = Map<u64, SpinEnd>;

/// One option of a decision.
#[derive(Clone, Copy)]
struct Offer {
    odds: f64,
    /// `None` for a value.
    by: Option<Transition>,
    is_taken: bool,
}

pub struct Walks {
    semantics: Semantics,
    pruning: Pruning,
    seed: u64,
    numbers: Range<u64>,
    loops: Loops,
    rng: Rng,
    /// Of the decisions that have no odds.
    log_weight: f64,
    /// The latest probe was drawn as one of its loop's lengths, and so does not stand for all.
    is_probe_weighed: bool,
    offers: Vec<Offer>,
    /// The step that each decision came before, and its offers.
    decisions: Vec<(usize, Range<usize>)>,
    /// Of the walks that have ended.
    weights: Vec<f64>,
}

wire!(plain Offer);
wire!(struct Walks {
    semantics, pruning, seed, numbers, loops, rng, log_weight, is_probe_weighed, offers, decisions, weights
});

impl Walks {
    pub(super) fn new(
        semantics: Semantics,
        pruning: Pruning,
        seed: u64,
        numbers: Range<u64>,
        loops: Loops,
    ) -> Self {
        Self {
            semantics,
            pruning,
            seed,
            numbers,
            loops,
            rng: Rng::with_seed(0),
            log_weight: 0.0,
            is_probe_weighed: false,
            offers: Vec::new(),
            decisions: Vec::new(),
            weights: Vec::new(),
        }
    }

    pub(super) fn into_results(self) -> (Loops, Vec<f64>) {
        (self.loops, self.weights)
    }

    fn offer(&mut self, by: Option<Transition>, odds: f64) {
        self.offers.push(Offer { odds, by, is_taken: false });
    }

    /// Takes one of the latest offers. The first always has some odds.
    fn decide(&mut self, execution: &Execution, count: usize) -> usize {
        let range = self.offers.len() - count..self.offers.len();
        let offers = &mut self.offers[range.clone()];
        let mut left = self.rng.f64() * offers.iter().map(|offer| offer.odds).sum::<f64>();
        let is_hit = |offer: &Offer| {
            left -= offer.odds;
            left < 0.0
        };
        let taken = offers.iter().position(is_hit).unwrap_or(0);
        offers[taken].is_taken = true;
        self.decisions.push((execution.trace().steps().len(), range));
        taken
    }

    fn one_of(&mut self, values: usize) -> usize {
        self.log_weight += (values as f64).ln();
        below(&mut self.rng, values)
    }
}

/// By thread: each step, with the first position at which it could have come instead.
fn earliest_positions(execution: &Execution) -> Vec<Vec<(usize, usize)>> {
    let trace = execution.trace();
    let mut threads = vec![Vec::<(usize, usize)>::new(); execution.thread_count()];
    let mut after_write = vec![0; execution.object_count()];
    let (mut after_access, mut after_idling) = (after_write.clone(), 0);
    for (index, step) in trace.steps()[..execution.steps_before_ending()].iter().enumerate() {
        if step.by.reason == WakeReason::Idle {
            after_idling = index + 1;
            continue;
        }
        let own = &mut threads[step.by.thread.index()];
        let after_own = own.last().map_or(0, |&(previous, _)| previous + 1);
        let accesses = trace.accesses_of(index).iter().map(|own| own.access);
        let conflicts = accesses.clone().map(|access| {
            (if access.writes { &after_access } else { &after_write })[access.object.index()]
        });
        own.push((index, conflicts.fold(after_own.max(after_idling), usize::max)));
        for access in accesses {
            after_access[access.object.index()] = index + 1;
            if access.writes {
                after_write[access.object.index()] = index + 1;
            }
        }
    }
    threads
}

impl Strategy for Walks {
    fn begin(&mut self) -> Option<Semantics> {
        self.rng = Rng::with_seed(mix(mix(2, self.seed), self.numbers.next()?));
        self.log_weight = 0.0;
        Some(self.semantics)
    }

    fn reads_steps(&self) -> bool {
        self.pruning == Pruning::Reduced
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let options = execution.options();
        if options.len() == 1 {
            return Ok(0);
        }
        let of_preemption = match self.pruning.bound() {
            usize::MAX => 1.0,
            bound if execution.preemptions() < bound => PREEMPTION_ODDS,
            _ => 0.0,
        };
        for &option in options {
            self.offer(Some(option), if execution.preempts(option) { of_preemption } else { 1.0 });
        }
        Ok(self.decide(execution, options.len()))
    }

    fn choose(&mut self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let last_end = |site: Site| self.loops.get(&hash_of(site)).copied();
        Ok(match choice {
            Choice::Spin(site) if last_end(site) == Some(SpinEnd::Endless) => 0,
            Choice::Spin(_) => {
                (0..2).for_each(|_| self.offer(None, 1.0));
                self.decide(execution, 2)
            }
            // A probe is the longest of the lengths, and shows whether the search would try any.
            Choice::Turns(site) => {
                let lengths = last_end(site).map(SpinEnd::lengths).unwrap_or_default();
                self.is_probe_weighed = !lengths.is_empty();
                Some(self.one_of(lengths.len().max(1)))
                    .filter(|&length| length > 0)
                    .map_or(0, |length| lengths[length])
            }
            _ => self.one_of(choice.values_within(self.pruning.bound(), execution)),
        })
    }

    fn spin_ended(&mut self, _: &Execution, site: Site, end: SpinEnd) {
        let lengths = end.lengths().len().min(if self.is_probe_weighed { 1 } else { usize::MAX });
        self.log_weight += (lengths as f64).ln();
        if end != SpinEnd::Changed {
            self.loops.insert(hash_of(site), end);
        }
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        let threads = self.reads_steps().then(|| earliest_positions(execution));
        let keeps_to_class = |offer: &Offer, position: usize| {
            let next_step = |by: Transition| {
                let own = &threads.as_ref()?[by.thread.index()];
                let &(step, earliest) =
                    own.get(own.partition_point(|&(step, _)| step < position))?;
                Some(execution.trace().steps()[step].by == by && earliest <= position)
            };
            offer.is_taken || offer.by.and_then(next_step) == Some(true)
        };
        for (position, range) in self.decisions.drain(..) {
            let offers = &self.offers[range];
            let kept =
                |offer: &Offer| if keeps_to_class(offer, position) { offer.odds } else { 0.0 };
            let (all, within): (f64, f64) =
                (offers.iter().map(|offer| offer.odds).sum(), offers.iter().map(kept).sum());
            self.log_weight += (all / within).ln();
        }
        self.offers.clear();
        self.weights.push(self.log_weight.min(HEAVIEST).exp());
        Ok(())
    }
}
