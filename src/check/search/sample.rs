//! Sampled searches: a weighted random walk, and PCT (Burckhardt, Kothari,
//! Musuvathi and Nagarakatte, ASPLOS 2010).
//!
//! shuttle's own schedulers pick only among tasks, so they cannot time a wait
//! out or make a choice, and they obey an environment variable of their own.

use std::ops::Range;

use fastrand::Rng;

use super::{Search, Strategy};
use crate::rt::{
    mix, Cause, Choice, Divergence, Execution, Observations, Semantics, SpinEnd, Transition,
    WakeReason,
};
use crate::site::Site;

const SCHEDULES_PER_JOB: u64 = 500;
/// Depths are mixed: a schedule with too many change points misses shallow bugs.
const CHANGE_POINTS: [usize; 8] = [0, 1, 1, 1, 2, 2, 3, 4];
/// One schedule in this many has the hidden switch points. They lengthen a
/// schedule, and so make any one order of its visible steps rarer.
const HIDDEN_SHARE: u64 = 3;
/// A random walk seldom leaves one thread alone for a whole back-off, so one
/// schedule in this many does, for its first loop.
const BACK_OFF_SHARE: u64 = 4;
/// Running an endless loop alone takes long, so one in this many tries it again.
const ENDLESS_SHARE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sampling {
    Pct,
    Random,
    /// For a test that is not a model: each schedule by one of the ways in [`MIXTURE`].
    #[cfg(selvedge_runtime)]
    Mixed,
    /// A thread runs on, but for one decision in this many.
    #[cfg(selvedge_runtime)]
    Bursts(usize),
    /// Partial-order sampling (Yuan, Yang and Gu, CAV 2018): a priority for each
    /// pending operation, drawn again when a conflicting one runs.
    #[cfg(selvedge_runtime)]
    PartialOrder,
}

/// Its length shares no factor with the shares above.
#[cfg(selvedge_runtime)]
const MIXTURE: [Sampling; 7] = {
    use Sampling::{Bursts, PartialOrder, Pct, Random};
    [Random, PartialOrder, Bursts(4), Pct, PartialOrder, Bursts(12), Bursts(64)]
};

pub(crate) struct Sampler {
    semantics: Semantics,
    sampling: Sampling,
    seed: u64,
    issued: u64,
    per_job: u64,
}

impl Sampler {
    pub fn new(semantics: Semantics, sampling: Sampling, seed: u64) -> Self {
        Self { semantics, sampling, seed, issued: 0, per_job: SCHEDULES_PER_JOB }
    }

    /// Long schedules are shared among workers in smaller jobs.
    #[cfg(selvedge_runtime)]
    pub fn with_jobs_of(self, per_job: u64) -> Self {
        Self { per_job, ..self }
    }
}

impl Search for Sampler {
    type Job = Samples;

    fn next_job(&mut self, available: u64) -> Option<(Samples, u64)> {
        let count = available.min(self.per_job);
        let numbers = self.issued..self.issued + count;
        self.issued += count;
        let job = Samples {
            semantics: self.semantics,
            sampling: self.sampling,
            way: self.sampling,
            seed: self.seed,
            numbers,
            rng: Rng::with_seed(0),
            has_hidden_switches: false,
            follows_loop: false,
            decisions: 0,
            typical_decisions: [0; 2],
            change_points: Vec::new(),
            ranks: Vec::new(),
            loops: Vec::new(),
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
    /// Whether this wait may end spuriously, or else by a timeout, and with what priority.
    optional: Option<(bool, i64)>,
}

#[derive(Clone)]
pub(crate) struct Samples {
    semantics: Semantics,
    sampling: Sampling,
    /// This schedule's.
    way: Sampling,
    seed: u64,
    numbers: Range<u64>,
    rng: Rng,
    has_hidden_switches: bool,
    follows_loop: bool,
    decisions: u64,
    /// Without hidden switch points, and with them.
    typical_decisions: [u64; 2],
    change_points: Vec<u64>,
    ranks: Vec<Rank>,
    /// How each loop's turns last ended, when they were run alone.
    loops: Vec<(Site, SpinEnd)>,
}

impl Samples {
    fn below(&mut self, bound: usize) -> usize {
        // Drawn as a u64, so that every platform draws alike.
        self.rng.u64(..bound as u64) as usize
    }

    /// Budgets are small, so options that spend one get a low weight: otherwise
    /// they would nearly always go on a thread's first wait.
    fn pick_at_random(&mut self, execution: &Execution) -> usize {
        let options = execution.options();
        let ordinary = options.partition_point(|&option| !execution.is_optional(option));
        if self.follows_loop {
            let is_turn = |&option: &Transition| {
                execution.has_yielded(option.thread)
                    && (option.reason == WakeReason::Ready || execution.is_brief(option))
            };
            if let Some(turn) = options.iter().position(is_turn) {
                return turn;
            }
        }
        let share = if options.iter().any(|&option| execution.is_brief(option)) { 2 } else { 6 };
        if ordinary < options.len() && self.below(share) == 0 {
            return ordinary + self.below(options.len() - ordinary);
        }
        self.below(ordinary)
    }

    fn pick_by_priority(&mut self, execution: &Execution) -> usize {
        while self.ranks.len() < execution.thread_count() {
            self.ranks.push(Rank { own: self.rng.i64(1..), serial: u32::MAX, optional: None });
        }
        if let Some(running) =
            execution.running().filter(|_| self.change_points.contains(&self.decisions))
        {
            self.ranks[running.index()].own = -(self.decisions as i64) - 1;
        }
        let priorities = execution.options().iter().map(|&option| self.priority(execution, option));
        priorities.enumerate().max_by_key(|&(_, priority)| priority).map_or(0, |(index, _)| index)
    }

    #[cfg(selvedge_runtime)]
    fn pick_by_operation(&mut self, execution: &Execution) -> usize {
        self.change_points.clear();
        let picked = self.pick_by_priority(execution);
        let option = execution.options()[picked];
        let Some(footprint) = execution.footprint_of(option) else { return picked };
        for &other in execution.options() {
            let conflicts =
                execution.footprint_of(other).is_some_and(|other| other.conflicts_with(footprint));
            if other.thread == option.thread || conflicts {
                self.ranks[other.thread.index()].own = self.rng.i64(1..);
            }
        }
        picked
    }

    fn priority(&mut self, execution: &Execution, option: Transition) -> i64 {
        let (thread, serial) = (option.thread.index(), execution.serial(option.thread));
        if option.reason == WakeReason::Idle {
            return i64::MIN + 1;
        }
        if !execution.is_optional(option) {
            return self.ranks[thread].own;
        }
        if execution.is_brief(option) && self.below(8) > 0 {
            return self.ranks[thread].own;
        }
        if self.ranks[thread].serial != serial {
            let is_spurious = [Some(false), Some(false), Some(true), None, None][self.below(5)];
            self.ranks[thread].optional =
                is_spurious.map(|is_spurious| (is_spurious, self.rng.i64(1..)));
            self.ranks[thread].serial = serial;
        }
        match self.ranks[thread].optional {
            Some((is_spurious, priority))
                if is_spurious == (option.reason == WakeReason::Spurious) =>
            {
                priority
            }
            _ => i64::MIN,
        }
    }

    fn last_end(&self, site: Site) -> Option<SpinEnd> {
        self.loops.iter().find(|(known, _)| *known == site).map(|(_, end)| *end)
    }
}

impl Strategy for Samples {
    fn begin(&mut self) -> Option<Semantics> {
        let number = self.numbers.next()?;
        // The second schedule repeats the first, to test that the body is
        // deterministic.
        let number = if number == 1 { 0 } else { number };
        self.rng = Rng::with_seed(mix(mix(1, self.seed), number));
        self.has_hidden_switches = number % HIDDEN_SHARE == HIDDEN_SHARE - 1;
        self.follows_loop = number % BACK_OFF_SHARE == BACK_OFF_SHARE - 1;
        self.way = match self.sampling {
            #[cfg(selvedge_runtime)]
            Sampling::Mixed => MIXTURE[number as usize % MIXTURE.len()],
            only => only,
        };
        self.ranks.clear();
        self.change_points.clear();
        self.decisions = 0;
        let typical_decisions = self.typical_decisions[usize::from(self.has_hidden_switches)];
        if number > 0 && typical_decisions > 0 {
            for _ in 0..CHANGE_POINTS[self.below(CHANGE_POINTS.len())] {
                self.change_points.push(self.rng.u64(..typical_decisions));
            }
        }
        let hidden_switches =
            if self.has_hidden_switches { self.semantics.hidden_switches } else { 0 };
        Some(Semantics { hidden_switches, ..self.semantics })
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        if execution.options().len() == 1 {
            return Ok(0);
        }
        let way = self.way;
        let option = match way {
            Sampling::Pct => self.pick_by_priority(execution),
            #[cfg(selvedge_runtime)]
            Sampling::PartialOrder => self.pick_by_operation(execution),
            #[cfg(selvedge_runtime)]
            Sampling::Bursts(length)
                if execution.running().map(Transition::ready) == Some(execution.options()[0])
                    && self.below(length) > 0 =>
            {
                0
            }
            _ => self.pick_at_random(execution),
        };
        self.decisions += 1;
        Ok(option)
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        // The step that stands for the loop's later turns has been taken.
        self.follows_loop &= !matches!(choice, Choice::Turns(_));
        Ok(match choice {
            Choice::Spin(site) if self.last_end(site) == Some(SpinEnd::Endless) => {
                usize::from(self.below(ENDLESS_SHARE) == 0)
            }
            Choice::Turns(site) => match self.last_end(site) {
                Some(SpinEnd::Bounded(turns)) => {
                    [0, turns, turns, (turns - 1).max(1), 1 + self.below(turns)][self.below(5)]
                }
                _ => 0,
            },
            // Early in one schedule and late in another, since each thread has one.
            Choice::Delay => usize::from(self.below(4 << (self.numbers.start % 5 * 2)) == 0),
            _ => self.below(choice.values()),
        })
    }

    fn spin_ended(&mut self, _: &Execution, site: Site, end: SpinEnd) {
        if !matches!(end, SpinEnd::Changed | SpinEnd::Bounded(1)) {
            self.loops.retain(|(known, _)| *known != site);
            self.loops.push((site, end));
        }
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        let typical_decisions = &mut self.typical_decisions[usize::from(self.has_hidden_switches)];
        *typical_decisions = self.decisions.max(*typical_decisions);
        self.semantics.refinements = execution.needed_semantics().refinements;
        Ok(())
    }
}
