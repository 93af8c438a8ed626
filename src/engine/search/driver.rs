//! A tree search, in rounds, with schedules of other kinds after each.
//!
//! - Early: a depth-first search may put off a shallow failure for ever, so samples scout ahead.
//! - Apart: a proof's count and coverage are its own. The other schedules can only find a failure,
//!   or show that the proof is none.
//! - Repeatable: the shares depend on counts, and on time only under a time limit.

use super::coverage::leaves_out_orders;
use super::findings::{Extent, Findings, Limit};
use super::outlook::{Outlook, SideSearches};
use crate::engine::exec::{Cause, Cut, Fault, Observations, Semantics};
use crate::engine::executor::{explore, Interruption, Outcome, Plan, Portable};
use crate::engine::strategy::{Frontier, Pruning, Sampler, Sampling, Search};
use crate::protocol::progress::Progress;

/// Past what is matched, a rising bound gets one schedule for so many of the proof's.
const PROVED_PER_BOUNDED: f64 = 4.0;
/// Under a shared limit, a proof is given up if no more than this part of it can be done.
const HOPELESS: f64 = 0.2;
/// A finished proof leaves only races on hidden state. A search for them covers so many preemptions.
const HIDDEN_PREEMPTIONS: u32 = 2;
/// They get this many samples,
const HIDDEN_SAMPLES: u64 = 200;
/// or as many as take this many steps. That is also the length of a job of samples.
const STEPS_OF_SAMPLES: u64 = 200_000;
const MOST_SAMPLES_PER_JOB: u64 = 400;
/// A tree learns nothing within a job, so its jobs are shorter, and even a small round has work for each core.
const STEPS_OF_TREE_JOB: u64 = 30_000;
const PER_TREE_JOB: (u64, u64) = (20, 100);

/// How a search divides its schedules.
#[derive(Clone, Copy)]
pub(crate) struct Shares {
    /// The proof's. Each later round doubles what it has had. With 0 there are only samples.
    pub first_round: u64,
    /// These come before it.
    pub first_samples: u64,
    /// A side search gets as many schedules as the proof, up to this many.
    pub matched: u64,
    /// After that, the samples get this many for each of the proof's.
    pub samples_per_proved: f64,
    /// The schedules of the proof after which its length is estimated.
    pub first_estimate: u64,
    /// After a proof, a search for hidden races gets this many schedules. If those are too few,
    /// samples follow, and at least so many for each schedule of the proof.
    pub hidden_schedules: u64,
    pub hidden_samples_per_proved: u64,
    /// Every schedule counts towards the limit. The pass is then a sample unless the proof
    /// finishes, so a proof that cannot gives up its share.
    pub shares_limit: bool,
}

impl Shares {
    fn of(&self, proved: u64, per_proved: f64) -> u64 {
        proved.min(self.matched) + (proved.saturating_sub(self.matched) as f64 * per_proved) as u64
    }
}

pub(crate) struct Proof {
    pub semantics: Semantics,
    pub pruning: Pruning,
    /// Of the samples.
    pub sampled: Semantics,
    pub seed: u64,
    pub shares: Shares,
    pub has_side_searches: bool,
    /// With no proof in reach, it ends once its samples have long shown nothing new.
    pub may_end_early: bool,
}

struct Driver<'a> {
    plan: &'a Plan<'a>,
    shares: Shares,
    has_side_searches: bool,
    /// Its schedules and observations are the proof's.
    found: Findings,
    /// The observations of the other schedules.
    beside: Observations,
    interruption: Option<Interruption>,
    /// The schedules that a hopeless proof has given to the rising bound.
    diverted: u64,
    per_tree_job: u64,
}

impl Proof {
    /// `first` is of any schedules that the caller has run, which passed.
    pub fn search(&self, first: Outcome, plan: &Plan<'_>) -> Findings {
        let steps = u64::from(first.seen.longest.steps.max(1));
        let per_job = (STEPS_OF_SAMPLES / steps).clamp(2, MOST_SAMPLES_PER_JOB);
        let sampler = Sampler::new(self.sampled, Sampling::Mixed, self.seed)
            .with_jobs_of(per_job)
            .ending_early(self.may_end_early)
            .with_draws(first.seen.has_draws())
            .with_long_set_up(first.seen.longest.set_up.is_long);
        let mut sampler = (self.pruning == Pruning::Reduced).then_some(sampler);
        let per_tree_job = match first.schedules {
            // Nothing is known of its length.
            0 => u64::MAX,
            _ => (STEPS_OF_TREE_JOB / steps).clamp(PER_TREE_JOB.0, PER_TREE_JOB.1),
        };
        let mut driver = Driver {
            plan,
            shares: self.shares,
            has_side_searches: self.has_side_searches,
            found: Findings { scouted: first.schedules, ..Findings::default() },
            beside: first.seen,
            interruption: None,
            diverted: 0,
            per_tree_job,
        };
        driver.found.extent = driver.prove(self, &mut sampler);
        match (driver.found.extent, sampler) {
            (Extent::Whole, Some(sampler)) => {
                driver.look_for_hidden_races(self, sampler.ending_early(false))
            }
            (_, Some(mut sampler)) if self.shares.shares_limit => {
                driver.run(&mut sampler, u64::MAX);
                driver.found.has_news = sampler.has_news();
                driver.found.samples_without_news =
                    sampler.samples_without_news().filter(|_| !driver.is_spent());
            }
            _ => {}
        }
        driver.into_findings()
    }
}

impl Driver<'_> {
    fn prove(&mut self, proof: &Proof, sampler: &mut Option<Sampler>) -> Extent {
        let Shares { first_round, first_samples, samples_per_proved, shares_limit, .. } =
            self.shares;
        if first_round == 0 {
            return Extent::Sample;
        }
        let mut tree =
            Frontier::new(proof.semantics, proof.pruning).with_jobs_of(self.per_tree_job);
        let mut outlook =
            Outlook::new(proof.semantics, proof.pruning, proof.seed, self.per_tree_job);
        let is_bounded = proof.pruning.bound() < usize::MAX;
        self.sample_until(sampler, first_samples);
        let mut is_hopeless = false;
        // A check that has no time at all still runs one schedule.
        let mut owes_one = self.counted() == 0 && self.found.fault.is_none();
        while std::mem::take(&mut owes_one) || !self.is_spent() {
            let round = first_round.max(self.effort());
            if is_hopeless {
                self.diverted += round;
            } else if self.advance(&mut tree, round) {
                (self.found.estimate, self.found.preemptions) =
                    (None, is_bounded.then(|| proof.pruning.bound()));
                return if is_bounded { Extent::Part(Limit::Preemptions) } else { Extent::Whole };
            }
            if shares_limit && has_gap(&self.found.seen) {
                self.found.estimate = None;
                return Extent::Part(Limit::Cuts);
            }
            let effort = self.effort();
            self.sample_until(sampler, self.shares.of(effort, samples_per_proved));
            if effort < self.shares.first_estimate {
                continue;
            }
            outlook.refine_estimate(effort, self);
            self.found.estimate = outlook.estimate(&tree);
            let reach = self.affordable(&outlook) / outlook.assumed_length(&tree);
            is_hopeless = shares_limit && reach <= HOPELESS;
            if is_hopeless && sampler.as_ref().and_then(Sampler::samples_without_news).is_some() {
                break;
            }
            // Under a bound, the lower bounds are what scouts.
            if reach < 1.0 || is_bounded {
                let share = self.shares.of(self.found.schedules, PROVED_PER_BOUNDED.recip());
                outlook.raise_bound(share + self.diverted, self);
                self.found.preemptions = outlook.preemptions();
            }
        }
        let is_sample = shares_limit && self.counted() > 1;
        if is_sample {
            Extent::Sample
        } else {
            Extent::Part(Limit::of(self.interruption))
        }
    }

    /// The schedules that count towards the limit.
    fn counted(&self) -> u64 {
        self.found.schedules + if self.shares.shares_limit { self.found.scouted } else { 0 }
    }

    /// Those that have been the proof's to run.
    fn effort(&self) -> u64 {
        self.found.schedules + self.diverted
    }

    /// How many of those there will have been by the limits.
    fn affordable(&self, outlook: &Outlook) -> f64 {
        let (effort, most) = (self.effort() as f64, self.plan.max_schedules);
        let by_count = match self.shares.shares_limit {
            true => effort * most as f64 / self.counted() as f64,
            // The other searches can still have their shares once the limit has come.
            false if self.counted() >= most => 0.0,
            false => f64::INFINITY,
        };
        self.plan.deadline.map_or(by_count, |end| by_count.min(effort * outlook.times_as_long(end)))
    }

    fn has_ended(&mut self) -> bool {
        if self.plan.is_out_of_time() {
            self.interruption.get_or_insert(Interruption::TimeLimit);
        }
        self.found.fault.is_some() || self.interruption.is_some()
    }

    fn is_spent(&mut self) -> bool {
        self.has_ended() || self.counted() >= self.plan.max_schedules
    }

    /// How many of the `wanted` schedules may run, given whether they count towards the limit.
    fn allowed(&self, wanted: u64, counts: bool) -> u64 {
        let left = self.plan.max_schedules.saturating_sub(self.counted());
        if counts {
            wanted.min(left)
        } else {
            wanted
        }
    }

    /// Runs at most so many schedules, which may count towards the limit.
    fn explore(
        &mut self,
        search: &mut impl Search<Job: Portable>,
        most: u64,
        counts: bool,
    ) -> Outcome {
        let before = self.counted();
        let scale = |estimate: u64| estimate as f64 * before as f64 / self.effort().max(1) as f64;
        let estimate = self.found.estimate.map(|estimate| scale(estimate) as u64);
        let progress = |round: Progress| {
            let schedules = before + if counts { round.schedules } else { 0 };
            (self.plan.progress)(Progress { schedules, estimate })
        };
        let max_schedules = self.allowed(most, counts);
        let mut round =
            explore(search, &Plan { max_schedules, progress: &progress, ..self.plan.clone() });
        progress(Progress { schedules: round.schedules, estimate });
        // Each is a leaked thread, and they are better spent on the proof.
        self.has_side_searches &= !round.has_lost_workers;
        let diverges = |fault: &mut Fault| matches!(fault.cause, Cause::Nondeterministic(_));
        if self.shares.shares_limit && round.fault.take_if(diverges).is_some() {
            round.seen.cuts.note(Cut::Divergence, None);
            self.found.seen.cuts.note(Cut::Divergence, None);
        }
        round
    }

    /// Runs one round. Returns whether the proof is finished.
    fn advance(&mut self, tree: &mut Frontier, most: u64) -> bool {
        let round = self.explore(tree, most, true);
        self.found.schedules += round.schedules;
        self.found.seen.absorb(round.seen);
        (self.found.fault, self.interruption) = (round.fault, round.interruption);
        tree.is_exhausted() && !(self.shares.shares_limit && has_gap(&self.found.seen))
    }

    fn sample_until(&mut self, sampler: &mut Option<Sampler>, total: u64) {
        if let Some(sampler) = sampler {
            let count =
                self.allowed(total.saturating_sub(sampler.issued()), self.shares.shares_limit);
            sampler.share_out(count);
            self.run(sampler, count);
        }
    }

    /// A proof knows nothing of hidden state, such as which addresses the allocator has free. These
    /// schedules also vary the random draws, and test a declaration of identical threads.
    fn look_for_hidden_races(&mut self, proof: &Proof, sampler: Sampler) {
        let seen = &self.found.seen;
        let has_draws = seen.has_draws() && !seen.has_searched;
        let has_identical_threads = seen.cuts.iter().any(|(cut, _)| cut == Cut::IdenticalThreads);
        let has_hidden_races = seen.most_threads > 1 && proof.sampled.hidden_switches > 0;
        if !(has_draws || has_identical_threads || has_hidden_races) {
            return;
        }
        let samples =
            HIDDEN_SAMPLES.min(STEPS_OF_SAMPLES.div_ceil(seen.longest.steps.max(1).into()));
        let samples = samples.max(self.found.schedules * self.shares.hidden_samples_per_proved);
        let (mut sampler, samples) =
            (sampler.always_switching(), samples.min(self.plan.max_schedules));
        // The searches below have only the proof's random bytes, and a limit may end them.
        if has_draws {
            self.run(&mut sampler, samples);
        }
        if has_hidden_races && proof.semantics.rules.sees_std() {
            let mut reusing = Semantics { reuses_addresses: true, ..proof.semantics };
            reusing.refinements.include(self.found.seen.needs);
            // An allocation is no step, so these are no proof, but they have each order of those that are.
            let most = self.found.schedules.min(self.shares.hidden_schedules);
            self.run(&mut Frontier::new(reusing, Pruning::Reduced), most);
        }
        let hidden = Semantics { hidden_switches: HIDDEN_PREEMPTIONS, ..proof.semantics };
        let mut tree =
            Frontier::new(hidden.unreduced(), Pruning::Preemptions(HIDDEN_PREEMPTIONS as usize));
        self.run(&mut tree, self.shares.hidden_schedules);
        if !has_draws && !tree.is_exhausted() {
            self.run(&mut sampler, samples);
        }
    }

    fn into_findings(self) -> Findings {
        let Self { mut found, beside, shares, .. } = self;
        if found.extent == Extent::Whole {
            found.unproved_point =
                beside.reached.iter().find(|point| !found.seen.reached.contains(point)).cloned();
            // The proof takes an unpark and another kind of wait to commute, so it may not have had this order.
            let stolen = beside.cuts.iter().filter(|&(cut, _)| cut == Cut::StolenToken);
            stolen.for_each(|(cut, site)| found.seen.cuts.note(cut, site));
        }
        if shares.shares_limit {
            let own = found.seen.cuts;
            found.seen.absorb(beside);
            match found.extent {
                Extent::Whole => found.seen.cuts = own,
                _ => found.schedules += std::mem::take(&mut found.scouted),
            }
        }
        found
    }
}

fn has_gap(seen: &Observations) -> bool {
    seen.cuts.iter().any(|(cut, _)| leaves_out_orders(cut))
}

impl SideSearches for Driver<'_> {
    fn run(&mut self, search: &mut impl Search<Job: Portable>, most: u64) -> Option<(u64, bool)> {
        let counts = self.shares.shares_limit;
        if !self.has_side_searches || self.has_ended() || (counts && self.is_spent()) {
            return None;
        }
        if most == 0 {
            return Some((0, true));
        }
        let Outcome { schedules, seen, fault, interruption, .. } =
            self.explore(search, most, counts);
        self.found.scouted += schedules;
        self.has_side_searches &= fault.is_none() && interruption.is_none();
        match fault {
            // A real lock, or a static, can be harmless in the schedules of the proof.
            Some(Fault { cause: Cause::Stalled { .. } | Cause::CarriedOver { .. }, .. }) => {
                self.found.obstacle = fault
            }
            Some(_) => {
                self.found.seen.needs.include(seen.needs);
                self.found.fault = fault;
            }
            None => {}
        }
        let is_whole = !has_gap(&seen);
        self.beside.absorb(seen);
        self.has_side_searches.then_some((schedules, is_whole))
    }
}
