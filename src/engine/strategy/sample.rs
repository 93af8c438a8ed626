//! Sampled searches: which way picks each schedule, and the random walks among them.

use std::ops::Range;

use fastrand::Rng;

use super::conflicts::Conflicts;
use super::holds::Holds;
use super::length::Length;
use super::novelty::{Novelty, Orders};
use super::priorities::{below, Likeness, Priorities};
use super::{Search, Strategy};
use crate::engine::exec::{
    mix, Cause, Choice, Divergence, Execution, Observations, Semantics, SpinEnd, Transition,
    WakeReason, SET_UP_SEED,
};
use crate::engine::wire::wire;
use crate::site::Site;

const SCHEDULES_PER_JOB: u64 = 500;
/// Each job learns its conflicts afresh, so a shorter round than this is not divided.
const SHORTEST_SHARED_ROUND: u64 = 128;
/// One schedule in this many has the hidden switch points. They lengthen a
/// schedule, and so make any one order of its visible steps rarer.
const HIDDEN_SHARE: u64 = 3;
/// Of the other schedules of a mixture, one in this many decides at every step.
const FULL_SHARE: u64 = 6;
/// Where that is of use, one schedule in this many holds threads up after the user's own operations.
const HOLDS_SHARE: u64 = 2;
/// A random walk seldom leaves one thread alone for a whole back-off, so one
/// schedule in this many does, for its first loop.
const BACK_OFF_SHARE: u64 = 4;
/// Running an endless loop alone takes long, so one in this many tries it again.
const ENDLESS_SHARE: usize = 256;
/// In a schedule, one atomic operation in this many has a weak outcome, if it can.
const WEAK_ODDS: [Option<usize>; 4] = [Some(2), Some(8), Some(32), None];
/// A bug that needs an address to come back needs a rare order too. So addresses come back at once in every
/// schedule that decides only at conflicts, and in one of this many others. The rest show each use after free.
const REUSE_SHARE: u64 = 4;
/// So many samples have the first schedule's long set-up. Each later one lasts twice as long as the one before.
const FIRST_SET_UP: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// Only the random bytes vary.
    Draws,
    Pct,
    /// As PCT, but each thread has change points of its own, so a short one has as many as a long one.
    PctByThread,
    Random,
    /// Each schedule by one of the ways in `MIXTURE`.
    Mixed,
    /// A thread runs on, but for one decision in this many.
    Bursts(usize),
    /// Each thread in turn runs for some decisions. It is as likely to be 1 as 2 or 3, or 4 to 7, and so on.
    Stretches,
    /// As `PartialOrder`, but threads wait after some of the user's own operations.
    Holds,
    PartialOrder,
    ByKind(Likeness),
}

/// Its length shares no factor with the shares above.
const MIXTURE: [Sampling; 13] = {
    use Sampling::{Bursts, ByKind, PartialOrder, Pct, PctByThread, Random, Stretches};
    let (position, access) = (ByKind(Likeness::Position), ByKind(Likeness::Access));
    [
        Random,
        PartialOrder,
        Bursts(4),
        Pct,
        position,
        PctByThread,
        PartialOrder,
        Stretches,
        access,
        Bursts(64),
        PctByThread,
        Stretches,
        PctByThread,
    ]
};

/// Where a schedule may switch from a thread that could go on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grain {
    /// Before the steps that earlier schedules have shown to conflict.
    Conflicts,
    Steps,
    HiddenSwitches,
}

pub struct Sampler {
    semantics: Semantics,
    sampling: Sampling,
    seed: u64,
    issued: u64,
    per_job: u64,
    /// The end of the present round, and the size of its jobs.
    round: (u64, u64),
    hidden_share: u64,
    has_long_set_up: bool,
    has_draws: bool,
    /// What the latest job to come back had learned of them.
    loops: Vec<(Site, SpinEnd)>,
    /// Only if it may end early.
    novelty: Option<Novelty>,
}

impl Sampler {
    pub fn new(semantics: Semantics, sampling: Sampling, seed: u64) -> Self {
        let semantics = semantics.with_distinct_threads();
        Self {
            semantics,
            sampling,
            seed,
            issued: 0,
            per_job: SCHEDULES_PER_JOB,
            round: (0, 0),
            hidden_share: HIDDEN_SHARE,
            has_long_set_up: false,
            has_draws: false,
            loops: Vec::new(),
            novelty: None,
        }
    }

    /// Long schedules are shared among workers in smaller jobs.
    pub fn with_jobs_of(self, per_job: u64) -> Self {
        Self { per_job, ..self }
    }

    /// A long set-up gets other random bytes ever more seldom, so that a snapshot can stand for it.
    pub fn with_long_set_up(self, has_long_set_up: bool) -> Self {
        Self { has_long_set_up, ..self }
    }

    /// A test that draws random bytes may fail in its usual order, so its first sample varies only those.
    pub fn with_draws(self, has_draws: bool) -> Self {
        Self { has_draws, ..self }
    }

    /// Whether it is to stop once its samples have long shown no new conflict.
    pub fn ending_early(self, may_end_early: bool) -> Self {
        Self { novelty: may_end_early.then(Novelty::new), ..self }
    }

    /// If it has stopped for that reason, the samples that showed nothing new.
    pub fn samples_without_news(&self) -> Option<u64> {
        self.novelty.as_ref()?.long_wait()
    }

    /// Whether its latest samples showed new conflicts. Only one that may end early can tell.
    pub fn has_news(&self) -> bool {
        self.novelty.as_ref().is_some_and(Novelty::is_recent)
    }

    /// Gives every schedule the hidden switch points.
    pub fn always_switching(self) -> Self {
        Self { hidden_share: 1, ..self }
    }

    /// Divides the next so many samples into an even number of equal jobs, so that no core is left
    /// idle at their end. It does not depend on the number of cores, and so neither does any result.
    pub fn share_out(&mut self, count: u64) {
        if count >= SHORTEST_SHARED_ROUND {
            let jobs = count.div_ceil(self.per_job).next_multiple_of(2);
            self.round = (self.issued + count, count.div_ceil(jobs));
        }
    }

    pub fn issued(&self) -> u64 {
        self.issued
    }
}

impl Search for Sampler {
    type Job = Samples;

    fn next_job(&mut self, available: u64) -> Option<(Samples, u64)> {
        if self.samples_without_news().is_some() {
            return None;
        }
        let (end_of_round, share) = self.round;
        let count = available.min(if self.issued < end_of_round { share } else { self.per_job });
        let numbers = self.issued..self.issued + count;
        self.issued += count;
        let job = Samples {
            semantics: self.semantics,
            sampling: self.sampling,
            way: self.sampling,
            seed: self.seed,
            first: numbers.start,
            numbers,
            rng: Rng::with_seed(0),
            hidden_share: self.hidden_share,
            grain: Grain::Steps,
            conflicts: Conflicts::new(),
            holds: Holds::default(),
            orders: self.novelty.as_ref().map(|_| Orders::new()),
            follows_loop: false,
            is_plain: false,
            decisions: 0,
            stretch_end: 0,
            lengths: Default::default(),
            priorities: Priorities::default(),
            loops: self.loops.clone(),
            has_long_set_up: self.has_long_set_up,
            has_draws: self.has_draws,
        };
        Some((job, count))
    }

    fn absorb(&mut self, job: Samples, _: &Observations) {
        if let Some((novelty, orders)) = self.novelty.as_mut().zip(job.orders) {
            novelty.absorb(&orders, job.numbers.start - job.first);
        }
        self.loops = job.loops;
    }
}

pub struct Samples {
    semantics: Semantics,
    sampling: Sampling,
    /// This schedule's.
    way: Sampling,
    seed: u64,
    first: u64,
    /// Those that are left.
    numbers: Range<u64>,
    rng: Rng,
    hidden_share: u64,
    grain: Grain,
    conflicts: Conflicts,
    holds: Holds,
    orders: Option<Orders>,
    follows_loop: bool,
    /// The rest of this schedule takes the first option of every decision.
    is_plain: bool,
    decisions: u64,
    /// The decision at which the running thread gives way.
    stretch_end: u64,
    /// By grain.
    lengths: [Length; 3],
    priorities: Priorities,
    /// How each loop's turns last ended, when they were run alone.
    loops: Vec<(Site, SpinEnd)>,
    has_long_set_up: bool,
    has_draws: bool,
}

wire!(plain Sampling, Grain);
wire!(struct Samples {
    semantics, sampling, way, seed, first, numbers, rng, hidden_share, grain, conflicts, holds, orders,
    follows_loop, is_plain, decisions, stretch_end, lengths, priorities, loops, has_long_set_up, has_draws
});

impl Samples {
    fn below(&mut self, bound: usize) -> usize {
        below(&mut self.rng, bound)
    }

    fn random_seed(&self, number: u64) -> u32 {
        let draw = |number| (mix(mix(2, self.seed), number) >> u32::BITS) as u32;
        let set_up = match (number / FIRST_SET_UP + 1).ilog2() {
            _ if !self.has_long_set_up => draw(number + 1),
            0 => 0,
            nth => draw(nth.into()),
        };
        set_up & SET_UP_SEED | draw(number + 1) & !SET_UP_SEED
    }

    fn decide(&mut self, execution: &Execution) -> usize {
        if self.is_plain {
            return 0;
        }
        let first = execution.options()[0];
        let can_run_on = execution.running().map(Transition::ready) == Some(first);
        if self.grain == Grain::Conflicts
            && !self.holds.is_held(first.thread)
            && can_run_on
            && !self.conflicts.may_conflict(execution, first)
        {
            return 0;
        }
        if execution.options().len() == 1 {
            self.priorities.count_decision(execution);
            return 0;
        }
        let (way, rng) = (self.way, &mut self.rng);
        let option = match way {
            Sampling::Pct => self.priorities.pick_by_thread(rng, execution, self.decisions),
            Sampling::PctByThread => {
                self.priorities.pick_by_own_points(rng, execution, self.decisions)
            }
            Sampling::Holds => self
                .priorities
                .pick_unless_held(rng, execution, |thread| self.holds.is_held(thread)),
            Sampling::PartialOrder => self.priorities.pick_by_operation(rng, execution),
            Sampling::ByKind(likeness) => self.priorities.pick_by_kind(rng, execution, likeness),
            Sampling::Bursts(length) if can_run_on && self.below(length) > 0 => 0,
            Sampling::Stretches if can_run_on && self.decisions < self.stretch_end => 0,
            Sampling::Stretches => self.begin_stretch(execution, can_run_on),
            _ => self.pick_at_random(execution),
        };
        self.decisions += 1;
        self.priorities.count_decision(execution);
        option
    }

    fn begin_stretch(&mut self, execution: &Execution, can_run_on: bool) -> usize {
        let scales = self.lengths[self.grain as usize].longest().max(2).ilog2() + 1;
        let least = 1 << self.rng.u32(..scales);
        let is_first = std::mem::replace(
            &mut self.stretch_end,
            self.decisions + self.rng.u64(least..2 * least),
        ) == 0;
        match self.pick_at_random(execution) {
            0 if can_run_on && !is_first && !execution.is_optional(execution.options()[1]) => 1,
            option => option,
        }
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

    fn last_end(&self, site: Site) -> Option<SpinEnd> {
        self.loops.iter().find(|(known, _)| *known == site).map(|(_, end)| *end)
    }
}

impl Strategy for Samples {
    fn begin(&mut self) -> Option<Semantics> {
        let position = self.numbers.next()?;
        // The second schedule repeats the first, to test that the body is deterministic, unless the
        // first varied only the draws.
        let number = if position == 1 { 0 } else { position };
        self.rng = Rng::with_seed(mix(mix(1, self.seed), number));
        self.grain = match self.sampling {
            _ if number % self.hidden_share == self.hidden_share - 1 => Grain::HiddenSwitches,
            Sampling::Mixed
                if number > 0
                    && self.lengths != <[Length; 3]>::default()
                    && self.rng.u64(..FULL_SHARE) > 0 =>
            {
                Grain::Conflicts
            }
            _ => Grain::Steps,
        };
        self.conflicts.begin_schedule();
        self.orders.iter_mut().for_each(Orders::begin_schedule);
        self.stretch_end = 0;
        self.follows_loop = number % BACK_OFF_SHARE == BACK_OFF_SHARE - 1;
        self.way = match self.sampling {
            _ if self.has_draws && position == 0 => Sampling::Draws,
            Sampling::Mixed if self.holds.is_of_use() && self.rng.u64(..HOLDS_SHARE) == 0 => {
                Sampling::Holds
            }
            Sampling::Mixed => MIXTURE[number as usize % MIXTURE.len()],
            only => only,
        };
        self.holds.begin_schedule((self.way == Sampling::Holds).then_some(&mut self.rng));
        (self.decisions, self.is_plain) = (0, self.way == Sampling::Draws);
        let decisions = self.lengths[self.grain as usize].guess(&mut self.rng);
        self.priorities.reset(
            &mut self.rng,
            if number > 0 { decisions } else { 0 },
            self.grain as usize,
        );
        let hidden_switches =
            if self.grain == Grain::HiddenSwitches { self.semantics.hidden_switches } else { 0 };
        let random_seed = match self.semantics.rules.sees_std() {
            true => self.random_seed(if self.has_draws { position } else { number }),
            false => 0,
        };
        let reuses_addresses = self.semantics.rules.sees_std()
            && (self.grain == Grain::Conflicts || self.rng.u64(..REUSE_SHARE) == 0);
        Some(Semantics { hidden_switches, random_seed, reuses_addresses, ..self.semantics })
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let option = self.decide(execution);
        if self.sampling == Sampling::Mixed && !self.is_plain {
            let option = execution.options()[option];
            self.conflicts.learn(execution, option);
            self.holds.note(execution, option);
            self.orders.iter_mut().for_each(|orders| orders.note(execution, option));
        }
        Ok(option)
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        // The step that stands for the loop's later turns has been taken.
        self.follows_loop &= !matches!(choice, Choice::Turns(_));
        Ok(match choice {
            _ if self.is_plain => 0,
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
            Choice::Weak { .. } if self.semantics.skips_weak_outcomes => 0,
            // Often, seldom or never, by schedule, so that neither kind of bug hides the other.
            Choice::Weak { values, .. } => {
                match WEAK_ODDS[mix(self.numbers.start, 0) as usize % WEAK_ODDS.len()] {
                    Some(odds) if self.below(odds) == 0 => 1 + self.below(values - 1),
                    _ => 0,
                }
            }
            _ => self.below(choice.values()),
        })
    }

    fn spin_ended(&mut self, _: &Execution, site: Site, end: SpinEnd) {
        if !matches!(end, SpinEnd::Changed | SpinEnd::Bounded(1)) {
            self.loops.retain(|(known, _)| *known != site);
            self.loops.push((site, end));
        }
    }

    fn finish_plainly(&mut self) {
        self.is_plain = true;
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        if self.way != Sampling::Draws {
            self.lengths[self.grain as usize].note(self.decisions);
        }
        self.semantics.refinements = execution.needed_semantics().refinements;
        Ok(())
    }
}
