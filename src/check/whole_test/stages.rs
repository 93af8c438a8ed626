//! Fitting the search to a test.
//!
//! One plain schedule shows whether there is anything to reorder, and how long the test
//! is. A short one then gets a proof, in rounds that each begin with samples; a long
//! one gets samples alone. A proof that cannot finish gives its share to a rising bound on
//! preemptions. A proof knows nothing of hidden state, such as the counts of
//! an `Arc`, so a finished one is followed by a search for races on that.

use std::time::{Duration, Instant};

use crate::check::executor::{Expected, Job};
use crate::check::outlook::{Outlook, SideSearches};
use crate::check::pool::{explore, Outcome, Plan};
use crate::check::search::{Frontier, LenientReplay, Once, Pruning, Sampler, Sampling, Search};
use crate::check::Coverage;
use crate::format::progress::Progress;
use crate::rt::{Cause, Fault, Length, Observations, Semantics};

/// The most steps of a test whose proof gets half the schedules, and a quarter.
const SHORT: u32 = 150;
const PROVABLE: u32 = 1_500;
/// The schedules of a round start at the first and double up to the second, from which a proof's
/// length is estimated.
const FIRST_ROUND: u64 = 25;
const FULL_ROUND: u64 = 200;
const FIRST_SAMPLES: u64 = 10;
/// A proof is given up if no more than this part of it can be done.
const HOPELESS: f64 = 0.2;
/// The search for hidden races covers this many preemptions, if that many schedules do.
const HIDDEN_PREEMPTIONS: u32 = 2;
const HIDDEN_SCHEDULES: u64 = 300;
/// Otherwise it samples this many for each schedule of the proof.
const SAMPLES_PER_PROVED: u64 = 5;
/// If the first schedule does not end, this many samples are tried for one that does,
const PROBES: u32 = 10;
/// each with this part of the time.
const PROBE_SHARE: u32 = 30;
const STEPS_PER_JOB: u64 = 200_000;

#[derive(Default)]
pub(super) struct Findings {
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    /// The other faults around a token of an earlier version.
    pub others: Vec<Fault>,
    /// The schedules of the proof, if there is one.
    pub proof: Option<u64>,
    /// No schedule with up to this many preemptions fails.
    pub preemptions: Option<usize>,
    /// The schedules of a proof that has not finished.
    pub estimate: Option<u64>,
    pub estimate_without_delays: Option<u64>,
    /// The same decisions did not lead to the same steps.
    pub has_diverged: bool,
}

pub(super) struct Stages<'a> {
    plan: Plan<'a>,
    semantics: Semantics,
    found: Findings,
    is_out_of_time: bool,
    /// What the schedules in all will come to, if a proof is to end the search.
    expected: Option<u64>,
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

/// The length of some schedule that ends soon.
fn length_of_another(semantics: Semantics, plan: &Plan<'_>) -> Option<Length> {
    let stall_limit = plan.stall_limit / PROBE_SHARE;
    let plan = Plan { stall_limit, workers: 1, max_schedules: 1, deadline: None, ..plan.clone() };
    let mut sampler = Sampler::new(semantics, Sampling::Mixed, 0);
    let mut samples = (0..PROBES).map(|_| explore(&mut sampler, &plan));
    samples.find(|sample| sample.fault.is_none()).map(|sample| sample.seen.longest)
}

impl<'a> Stages<'a> {
    /// Runs the plain schedule.
    pub fn begin(mut semantics: Semantics, mut plan: Plan<'a>) -> Self {
        let mut first = plain_schedule(semantics, &plan);
        let is_unended =
            first.fault.as_ref().is_some_and(|fault| matches!(fault.cause, Cause::OutOfTime));
        let known = match is_unended && (first.seen.most_threads > 1 || first.seen.has_choices) {
            true => length_of_another(semantics, &plan),
            false => first.fault.is_none().then_some(first.seen.longest),
        };
        if let Some(length) = known {
            plan.expected = Expected::Like(length);
            semantics.max_steps = plan.limits().steps();
            if is_unended {
                first = plain_schedule(semantics, &plan);
            }
        }
        let Outcome { schedules, seen, fault, .. } = first;
        let is_alone = fault.is_none() && seen.most_threads == 1 && !seen.has_choices;
        if seen.has_outside_effects {
            plan.workers = 1;
        }
        semantics.refinements.include(seen.needs);
        let found = Findings {
            schedules,
            seen,
            fault,
            proof: is_alone.then_some(1),
            ..Findings::default()
        };
        Self { plan, semantics, found, is_out_of_time: false, expected: None }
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
        let steps = self.found.seen.longest.steps;
        // A sample pays for a loop's new turns only with a longer schedule.
        let sampled =
            Semantics { new_turns: u32::MAX, hidden_switches: u32::MAX, ..self.semantics };
        let per_job = (STEPS_PER_JOB / u64::from(steps.max(1))).clamp(2, 100);
        let mut sampler = Sampler::new(sampled, Sampling::Mixed, seed).with_jobs_of(per_job);
        if steps <= PROVABLE && !self.is_over() {
            self.prove(&mut sampler, if steps <= SHORT { 1 } else { 3 }, seed);
        }
        match self.found.proof {
            None => _ = self.explore(&mut sampler, u64::MAX),
            Some(_) if self.found.seen.most_threads == 1 => {}
            Some(proved) => {
                let hidden =
                    Semantics { hidden_switches: HIDDEN_PREEMPTIONS, ..self.semantics }.unreduced();
                let mut tree =
                    Frontier::new(hidden, Pruning::Preemptions(HIDDEN_PREEMPTIONS as usize));
                self.explore(&mut tree, HIDDEN_SCHEDULES);
                if !tree.is_exhausted() {
                    self.explore(&mut sampler, HIDDEN_SCHEDULES.max(proved * SAMPLES_PER_PROVED));
                }
            }
        }
    }

    fn prove(&mut self, sampler: &mut Sampler, samples_per_proved: u64, seed: u64) {
        let mut tree = Frontier::new(self.semantics, Pruning::Reduced);
        let prompt = Semantics { max_delay: Some(Duration::ZERO), ..self.semantics };
        let mut outlook =
            Outlook::new(self.semantics, Pruning::Reduced, &[("--max-delay 0ms", prompt)], seed);
        let (mut round, mut proved, mut bounded, mut is_hopeless) = (FIRST_ROUND, 0, 0, false);
        while !self.is_spent() {
            let share = if round < FULL_ROUND { 1 } else { samples_per_proved };
            // The first few samples come before the proof, which may finish at once.
            self.explore(sampler, if proved == 0 { FIRST_SAMPLES } else { round * share });
            if is_hopeless {
                bounded += round;
                outlook.raise_bound(bounded, self);
                self.found.preemptions = outlook.preemptions();
            } else {
                let Some(schedules) = self.run(&mut tree, round) else { return };
                proved += schedules;
                if tree.is_exhausted() {
                    self.found.proof = Some(proved);
                    (self.found.estimate, self.found.estimate_without_delays) = (None, None);
                    self.expected = None;
                    return;
                }
            }
            if round < FULL_ROUND {
                round *= 2;
                continue;
            }
            round += round / 2;
            outlook.refine_estimate(proved + bounded, self);
            self.found.estimate = outlook.estimate(&tree);
            // Each schedule of the proof brings its share of the others.
            let each = self.found.schedules as f64 / (proved + bounded) as f64;
            let in_all = outlook.assumed_length(&tree) * each;
            self.expected = self.found.estimate.map(|_| in_all as u64);
            let in_time =
                self.plan.deadline.map(|end| outlook.share_done_by(end, proved + bounded, &tree));
            is_hopeless =
                in_time.unwrap_or(1.0).min(self.plan.max_schedules as f64 / in_all) <= HOPELESS;
            if is_hopeless {
                outlook.weigh_savings(self);
                self.found.estimate_without_delays =
                    outlook.best_saving(&tree).map(|(_, left)| left);
            }
        }
    }

    /// Returns how many schedules ran, and whether no budget cut one that the
    /// documentation does not name. `None` if the search ended badly, or at the time limit.
    fn explore<S: Search<Job: Job>>(&mut self, search: &mut S, most: u64) -> Option<(u64, bool)> {
        if self.is_spent() {
            return None;
        }
        let max_schedules = most.min(self.plan.max_schedules - self.found.schedules);
        let (before, estimate, report) = (self.found.schedules, self.expected, self.plan.progress);
        let progress =
            |round: Progress| report(Progress { schedules: before + round.schedules, estimate });
        let Outcome { schedules, seen, fault, interruption, .. } =
            explore(search, &Plan { max_schedules, progress: &progress, ..self.plan.clone() });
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

impl SideSearches for Stages<'_> {
    /// A search that a budget cut has ended badly, too.
    fn run<S: Search<Job: Job>>(&mut self, search: &mut S, most: u64) -> Option<u64> {
        self.explore(search, most).filter(|&(_, is_whole)| is_whole).map(|(schedules, _)| schedules)
    }
}
