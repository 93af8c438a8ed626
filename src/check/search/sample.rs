//! Sampled searches: uniform random, and PCT (Burckhardt, Kothari, Musuvathi
//! and Nagarakatte, ASPLOS 2010).
//!
//! shuttle's own schedulers pick only among tasks, so they cannot time a wait
//! out or make a choice, and they obey an environment variable of their own.

use std::ops::Range;

use fastrand::Rng;

use super::{Search, Strategy};
use crate::world::{mix, Move, Observations, Rules, Way, World};

const SCHEDULES_PER_JOB: u64 = 500;
/// Depths are mixed: a schedule with too many change points misses shallow bugs.
const CHANGE_POINTS: [usize; 8] = [0, 1, 1, 1, 2, 2, 3, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sampling {
    Pct,
    Random,
}

pub(crate) struct Sampler {
    rules: Rules,
    sampling: Sampling,
    seed: u64,
    issued: u64,
}

impl Sampler {
    pub fn new(rules: Rules, sampling: Sampling, seed: u64) -> Self {
        Self { rules, sampling, seed, issued: 0 }
    }
}

impl Search for Sampler {
    type Job = Samples;

    fn next_job(&mut self, available: u64) -> Option<(Samples, u64)> {
        let count = available.min(SCHEDULES_PER_JOB);
        let numbers = self.issued..self.issued + count;
        self.issued += count;
        let job = Samples {
            rules: self.rules,
            sampling: self.sampling,
            seed: self.seed,
            numbers,
            rng: Rng::with_seed(0),
            decisions: 0,
            typical_decisions: 0,
            change_points: Vec::new(),
            ranks: Vec::new(),
        };
        Some((job, count))
    }

    fn absorb(&mut self, _: Samples, _: &Observations) {}
}

/// A thread's PCT priorities. Higher runs first.
#[derive(Clone, Copy)]
struct Rank {
    own: i64,
    /// The wait that `optional` was drawn for.
    serial: u32,
    /// How this wait may end without cause, and with what priority.
    optional: Option<(Way, i64)>,
}

pub(crate) struct Samples {
    rules: Rules,
    sampling: Sampling,
    seed: u64,
    numbers: Range<u64>,
    rng: Rng,
    decisions: u64,
    typical_decisions: u64,
    change_points: Vec<u64>,
    ranks: Vec<Rank>,
}

impl Samples {
    fn below(&mut self, bound: usize) -> usize {
        // Drawn as a u64, so that every platform draws alike.
        self.rng.u64(..bound as u64) as usize
    }

    /// Budgets are small, so options that spend one get a low weight: otherwise
    /// they would nearly always go on a thread's first wait.
    fn pick_at_random(&mut self, world: &World) -> usize {
        let ordinary = world.options.partition_point(|&option| !world.is_optional(option));
        if ordinary < world.options.len() && self.below(6) == 0 {
            return ordinary + self.below(world.options.len() - ordinary);
        }
        self.below(ordinary)
    }

    fn pick_by_priority(&mut self, world: &World) -> usize {
        while self.ranks.len() < world.threads.len() {
            self.ranks.push(Rank { own: self.rng.i64(1..), serial: u32::MAX, optional: None });
        }
        if let Some(running) =
            world.last_mover.filter(|_| self.change_points.contains(&self.decisions))
        {
            self.ranks[running].own = -(self.decisions as i64) - 1;
        }
        let priorities = world.options.iter().map(|&option| self.priority(world, option));
        priorities.enumerate().max_by_key(|&(_, priority)| priority).map_or(0, |(index, _)| index)
    }

    fn priority(&mut self, world: &World, option: Move) -> i64 {
        if option.way == Way::Idle {
            return i64::MIN + 1;
        }
        if !world.is_optional(option) {
            return self.ranks[option.thread].own;
        }
        let serial = world.threads[option.thread].serial;
        if self.ranks[option.thread].serial != serial {
            let way = [Some(Way::Timeout), Some(Way::Timeout), Some(Way::Spurious), None, None]
                [self.below(5)];
            let optional = way.map(|way| (way, self.rng.i64(1..)));
            self.ranks[option.thread] = Rank { serial, optional, ..self.ranks[option.thread] };
        }
        let armed = self.ranks[option.thread].optional.filter(|(way, _)| *way == option.way);
        armed.map_or(i64::MIN, |(_, priority)| priority)
    }
}

impl Strategy for Samples {
    fn begin(&mut self) -> Option<Rules> {
        let number = self.numbers.next()?;
        // The second schedule repeats the first, to test that the body is
        // deterministic.
        let number = if number == 1 { 0 } else { number };
        self.rng = Rng::with_seed(mix(mix(1, self.seed), number));
        self.ranks.clear();
        self.change_points.clear();
        self.decisions = 0;
        if number > 0 && self.typical_decisions > 0 {
            for _ in 0..CHANGE_POINTS[self.below(CHANGE_POINTS.len())] {
                self.change_points.push(self.rng.u64(..self.typical_decisions));
            }
        }
        Some(self.rules)
    }

    fn pick(&mut self, world: &mut World) -> Option<usize> {
        if world.options.len() == 1 {
            return Some(0);
        }
        let option = match self.sampling {
            Sampling::Pct => self.pick_by_priority(world),
            Sampling::Random => self.pick_at_random(world),
        };
        self.decisions += 1;
        Some(option)
    }

    fn choose(&mut self, _: &mut World, values: usize) -> usize {
        self.below(values)
    }

    fn end(&mut self, world: &mut World) {
        self.typical_decisions = self.typical_decisions.max(self.decisions);
        self.rules.detail.include(world.seen.needs);
    }
}
