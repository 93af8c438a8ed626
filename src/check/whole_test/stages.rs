//! Fitting the search to a test.
//!
//! One plain schedule shows whether there is anything to reorder, and how long the test
//! is. A short one then gets a proof, in rounds that alternate with samples; a long
//! one gets samples alone. A proof knows nothing of hidden state, such as the counts of
//! an `Arc`, so a finished one is followed by a search for races on that.

use std::time::{Duration, Instant};

use crate::check::pool::{explore, Outcome, Plan};
use crate::check::search::{Frontier, LenientReplay, Once, Pruning, Sampler, Sampling, Search};
use crate::check::{executor::Job, Coverage};
use crate::rt::{Cause, Fault, Observations, Semantics};

/// The most steps of a test whose proof gets half the schedules, and a quarter.
const SHORT: u32 = 150;
const PROVABLE: u32 = 1_500;
const FIRST_ROUND: u64 = 200;
/// The search for hidden races covers this many preemptions, if that many schedules do.
const HIDDEN_PREEMPTIONS: u32 = 2;
const HIDDEN_SCHEDULES: u64 = 300;
/// Otherwise it samples this many for each schedule of the proof.
const SAMPLES_PER_PROVED: u64 = 5;
/// A schedule is taken to be endless at this many times the length of the first,
const ENDLESS_RATIO: u32 = 1_000;
/// but no sooner than this.
const LEAST_ENDLESS: u32 = 1_000_000;
/// The same two bounds, in real time.
const PATIENCE_RATIO: u32 = 200;
const PATIENCE: Duration = Duration::from_secs(5);
const STEPS_PER_JOB: u64 = 200_000;

#[derive(Default)]
pub(super) struct Findings {
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    /// The schedules of the proof, if there is one.
    pub proof: Option<u64>,
    /// The same decisions did not lead to the same steps.
    pub has_diverged: bool,
}

pub(super) struct Stages<'a> {
    plan: Plan<'a>,
    semantics: Semantics,
    found: Findings,
    is_out_of_time: bool,
}

impl Findings {
    /// Several threads had one order, so whatever they share is hidden from the search.
    pub fn is_vacuous(&self) -> bool {
        self.proof == Some(1) && self.seen.most_threads > 1 && !self.seen.is_contended
    }

    pub fn coverage(&self) -> Coverage {
        let are_inner_proved = self.seen.inner_checks.iter().all(|check| check.is_exhaustive);
        match self.proof {
            _ if self.is_vacuous() => Coverage::Bounded,
            Some(_) if are_inner_proved => Coverage::Exhaustive,
            None if self.schedules == 1 => Coverage::Bounded,
            _ => Coverage::Sampled,
        }
    }
}

/// The schedule that never interrupts a thread.
pub(super) fn plain_schedule(semantics: Semantics, plan: &Plan<'_>) -> Outcome {
    let plain = LenientReplay::new(semantics, Vec::new(), Vec::new());
    explore(&mut Once(Some(plain)), &Plan { workers: 1, ..plan.clone() })
}

impl<'a> Stages<'a> {
    /// Runs the plain schedule.
    pub fn begin(semantics: Semantics, mut plan: Plan<'a>) -> Self {
        let started = Instant::now();
        let Outcome { schedules, seen, fault, .. } = plain_schedule(semantics, &plan);
        let is_alone = fault.is_none() && seen.most_threads == 1 && !seen.has_choices;
        let max_steps = seen.most_steps.saturating_mul(ENDLESS_RATIO).max(LEAST_ENDLESS);
        // Short enough that an endless schedule is noticed within the time limit.
        let patience = PATIENCE.min(plan.stall_limit / 2);
        plan.stall_limit = patience.max(started.elapsed() * PATIENCE_RATIO);
        if seen.has_outside_effects {
            plan.workers = 1;
        }
        let mut semantics = Semantics { max_steps, ..semantics };
        semantics.refinements.include(seen.needs);
        let found =
            Findings { schedules, seen, fault, proof: is_alone.then_some(1), has_diverged: false };
        Self { plan, semantics, found, is_out_of_time: false }
    }

    pub fn is_over(&self) -> bool {
        self.found.proof.is_some() || self.is_spent()
    }

    fn is_spent(&self) -> bool {
        self.found.fault.is_some()
            || self.is_out_of_time
            || self.found.schedules >= self.plan.max_schedules
            || self.plan.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn search(&mut self, seed: u64) {
        let steps = self.found.seen.most_steps;
        // A sample pays for a loop's new turns only with a longer schedule.
        let sampled =
            Semantics { new_turns: u32::MAX, hidden_switches: u32::MAX, ..self.semantics };
        let per_job = (STEPS_PER_JOB / u64::from(steps.max(1))).clamp(2, 100);
        let mut sampler = Sampler::new(sampled, Sampling::Mixed, seed).with_jobs_of(per_job);
        if steps <= PROVABLE && !self.is_over() {
            self.prove(&mut sampler, if steps <= SHORT { 1 } else { 3 });
        }
        match self.found.proof {
            None => _ = self.run(&mut sampler, u64::MAX),
            Some(_) if self.found.seen.most_threads == 1 => {}
            Some(proved) => {
                let hidden = Semantics { hidden_switches: HIDDEN_PREEMPTIONS, ..self.semantics };
                let mut tree =
                    Frontier::new(hidden, Pruning::Preemptions(HIDDEN_PREEMPTIONS as usize));
                self.run(&mut tree, HIDDEN_SCHEDULES);
                if !tree.is_exhausted() {
                    self.run(&mut sampler, HIDDEN_SCHEDULES.max(proved * SAMPLES_PER_PROVED));
                }
            }
        }
    }

    fn prove(&mut self, sampler: &mut Sampler, samples_per_proved: u64) {
        let mut tree = Frontier::new(self.semantics, Pruning::Reduced);
        let (mut round, mut proved) = (FIRST_ROUND, 0);
        while !self.is_spent() {
            let Some((schedules, is_whole)) = self.run(&mut tree, round) else { return };
            proved += schedules;
            if !is_whole {
                return;
            }
            if tree.is_exhausted() {
                self.found.proof = Some(proved);
                return;
            }
            self.run(sampler, round * samples_per_proved);
            round += round / 2;
        }
    }

    /// Returns how many schedules ran, and whether no budget cut one that the
    /// documentation does not name. `None` if the search ended badly, or at the time limit.
    fn run<S: Search<Job: Job>>(&mut self, search: &mut S, most: u64) -> Option<(u64, bool)> {
        if self.is_spent() {
            return None;
        }
        let max_schedules = most.min(self.plan.max_schedules - self.found.schedules);
        let Outcome { schedules, seen, fault, interruption } =
            explore(search, &Plan { max_schedules, ..self.plan.clone() });
        let is_whole = !seen.slice_cut && seen.loop_cut.is_none() && seen.timeout_cut.is_none();
        let is_sound = fault.is_none() && interruption.is_none();
        self.found.schedules += schedules;
        self.found.seen.absorb(seen);
        self.is_out_of_time = interruption.is_some();
        match fault {
            Some(Fault { cause: Cause::Nondeterministic(_), .. }) => self.found.has_diverged = true,
            fault => self.found.fault = fault,
        }
        is_sound.then_some((schedules, is_whole))
    }

    pub fn into_findings(self) -> (Findings, Plan<'a>) {
        (self.found, self.plan)
    }
}
