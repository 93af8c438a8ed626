//! Sharing `--budget` out among the tests, in rounds.
//!
//! - First look: every test gets a short search before any gets a second.
//! - Then, in this order: those that have no verdict or still owe a proof, those whose samples still show new
//!   conflicts, and the rest. A later search of a test has another seed, and a proof starts afresh.
//! - Honest: a search that is stopped in the middle of a slow schedule is no pass.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use selvedge::protocol::test_run::{Request, Verdict};

use super::assignment::Assignment;
use super::launch::Launch;
use crate::results::{Outcome, Pass};

/// A shorter search would be spent on starting.
const LEAST_SHARE: Duration = Duration::from_millis(50);
/// A search is stopped once it has had so many times its share, and this much more.
const OVERRUN_RATIO: u32 = 4;
const LEAST_OVERRUN: Duration = Duration::from_secs(1);
/// The last ones are stopped this part of the budget after its end, and no round begins within that part of it.
const GRACE_PART: u32 = 20;
const LEAST_GRACE: Duration = Duration::from_millis(300);
/// The trials aim to take this part of it.
const TRIALS_PART: u32 = 6;
/// A schedule that takes so many times as long as the others may be one that never ends.
const SLOW_RATIO: u32 = 100;
/// Any schedule may be held up this long by a busy machine.
const LEAST_SLOW: Duration = Duration::from_millis(250);

/// What the searches of a test have come to so far.
#[derive(Clone)]
pub struct Standing<'a> {
    assignment: &'a Assignment<'a>,
    /// With no round's limits. It loses its workers if the test does not allow them.
    request: Request,
    outcome: Option<Outcome>,
    has_passed_once: bool,
    /// Those that have ended by themselves.
    searches: u64,
    /// Its latest search was stopped, and it has no verdict for that.
    is_stopped: bool,
}

pub struct Budget {
    length: Duration,
    end: Instant,
    cores: usize,
    rounds: u32,
}

/// It is for so many tests from the start of the list.
pub struct Round {
    tests: usize,
    begun: AtomicUsize,
    cores: usize,
    /// When it aims to end, when the budget does, and when every search is stopped.
    end: Instant,
    end_of_budget: Instant,
    cutoff: Instant,
}

impl<'a> Standing<'a> {
    pub fn new(assignment: &'a Assignment<'a>) -> Self {
        Self {
            assignment,
            request: assignment.request.clone(),
            outcome: None,
            has_passed_once: false,
            searches: 0,
            is_stopped: false,
        }
    }

    pub fn assignment(&self) -> &'a Assignment<'a> {
        self.assignment
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn has_passed_once(&self) -> bool {
        self.has_passed_once
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome.is_some() && !self.is_stopped
    }

    /// Its time, and its schedules.
    fn spent(&self) -> (Duration, u64) {
        self.outcome
            .as_ref()
            .map_or((Duration::ZERO, 0), |outcome| (outcome.elapsed, outcome.answer.schedules))
    }

    /// Returns whether the test is settled.
    pub fn absorb(
        &mut self,
        Launch { request, mut outcome, is_stopped }: Launch,
        has_budget: bool,
    ) -> bool {
        (self.request.is_multi_thread, self.request.needs_one_thread) =
            (request.is_multi_thread, request.needs_one_thread);
        if is_stopped {
            let (time, schedules) = self.spent();
            let usual = time.div_f64(schedules.max(1) as f64);
            let overrun = outcome.elapsed.saturating_sub(request.time_limit);
            self.is_stopped =
                schedules == 0 || (overrun >= usual * SLOW_RATIO && overrun >= LEAST_SLOW);
            return false;
        }
        self.has_passed_once |= matches!(outcome.answer.verdict, Verdict::NeedsSearch)
            || (outcome.answer.verdict == Verdict::Passed && !request.is_for_loom);
        self.is_stopped = false;
        if outcome.answer.verdict == Verdict::NeedsSearch {
            return false;
        }
        let is_cut_short = has_budget
            && outcome.elapsed >= request.time_limit
            && outcome.answer.samples_without_news.is_none()
            && matches!(Pass::of(&outcome.answer), Some(Pass::Sampled | Pass::Bounded));
        let is_cut_short = is_cut_short
            || (has_budget
                && outcome.elapsed >= request.time_limit
                && outcome.answer.places_tried < outcome.answer.places);
        if let Some(earlier) = self.outcome.take() {
            add_earlier(&mut outcome, earlier);
        }
        // The recorded failures have been tried.
        self.request.regressions.clear();
        (self.outcome, self.searches) = (Some(outcome), self.searches + 1);
        let (time, schedules) = self.spent();
        let has_time =
            self.request.time_limit.is_zero() || time + LEAST_SHARE < self.request.time_limit;
        !(is_cut_short && has_time && schedules < self.request.schedules)
    }

    /// A lower one comes sooner.
    fn rank(&self) -> u8 {
        match self.outcome.as_ref().filter(|_| !self.is_stopped).map(|outcome| &outcome.answer) {
            None => 0,
            Some(answer) if self.assignment.was_proved || answer.schedules <= 1 => 0,
            Some(answer) if answer.has_news => 1,
            Some(_) => 2,
        }
    }

    pub fn into_parts(self) -> (&'a Assignment<'a>, Request, Outcome) {
        let why = match self.is_stopped {
            true => "one of its schedules was still running when its share of the budget ran out; raise --budget",
            false => "the time budget ran out before it started; raise --budget",
        };
        let outcome = self.outcome.filter(|_| !self.is_stopped);
        (
            self.assignment,
            self.request,
            outcome.unwrap_or_else(|| Outcome::bare(Verdict::Unfinished, why.to_owned())),
        )
    }
}

/// The `earlier` search passed, and was no proof.
fn add_earlier(later: &mut Outcome, Outcome { answer: earlier, elapsed, .. }: Outcome) {
    later.elapsed += elapsed;
    let is_partial = matches!(Pass::of(&later.answer), Some(Pass::Sampled | Pass::Bounded));
    let answer = &mut later.answer;
    if is_partial {
        answer.schedules += earlier.schedules;
        answer.preemption_bound = answer.preemption_bound.max(earlier.preemption_bound);
        answer.estimate = answer.estimate.or(earlier.estimate);
        if Pass::of(&earlier) == Some(Pass::Sampled) {
            (answer.coverage, answer.message) = (earlier.coverage, earlier.message);
        }
    }
    answer.fault_schedules += earlier.fault_schedules;
    (answer.places_tried, answer.places) =
        (answer.places_tried, answer.places).max((earlier.places_tried, earlier.places));
    for (all, own) in
        [(&mut answer.warnings, earlier.warnings), (&mut answer.reached, earlier.reached)]
    {
        all.extend(own);
        all.sort();
        all.dedup();
    }
}

impl Budget {
    pub fn begin(length: Duration, cores: usize) -> Self {
        // A longer one would overflow the clock, and means the same.
        let length = length.min(Duration::from_secs(u32::MAX.into()));
        Self { length, end: Instant::now() + length, cores, rounds: 0 }
    }

    fn round(&self, tests: usize, length: Duration) -> Round {
        let cutoff = self.end + (self.length / GRACE_PART).max(LEAST_GRACE);
        Round {
            tests,
            begun: AtomicUsize::new(0),
            cores: self.cores,
            end: Instant::now() + length,
            end_of_budget: self.end,
            cutoff,
        }
    }

    pub fn for_trials(&self, waiting: &[Standing<'_>]) -> Round {
        self.round(waiting.len(), self.length / TRIALS_PART)
    }

    /// Puts the tests of the next round first.
    pub fn next_round(&mut self, waiting: &mut [Standing<'_>]) -> Option<Round> {
        let left = self.end.saturating_duration_since(Instant::now());
        self.rounds += 1;
        if waiting.is_empty()
            || (self.rounds > 1 && left <= (self.length / GRACE_PART).max(LEAST_SHARE))
        {
            return None;
        }
        // A test that is owed something gets one round to itself, so that it cannot take all the rest.
        let least_rank = if self.rounds <= 2 { 0 } else { 1 };
        let rank = |standing: &Standing<'_>| {
            if self.rounds == 1 {
                0
            } else {
                standing.rank().max(least_rank)
            }
        };
        waiting.sort_by_key(|standing| (rank(standing), standing.searches));
        let first = rank(&waiting[0]);
        let tests = waiting.partition_point(|standing| rank(standing) == first);
        let is_last = tests == waiting.len() && (tests <= self.cores || self.rounds > 1);
        Some(self.round(tests, if is_last || first > 0 { left } else { left / 2 }))
    }
}

impl Round {
    pub fn tests(&self) -> usize {
        self.tests
    }

    /// Gives a test its share of what is left, and the time at which it is stopped. `None` if nothing is left for it.
    pub fn allot(&self, standing: &Standing<'_>, request: Request) -> Option<(Request, Instant)> {
        let (now, to_come) = (Instant::now(), self.tests - self.begun.fetch_add(1, Relaxed));
        let left = self.end.saturating_duration_since(now);
        if now >= self.end_of_budget || (standing.has_outcome() && left < LEAST_SHARE) {
            return None;
        }
        let share = left.mul_f64(self.cores as f64 / to_come as f64).min(left).max(LEAST_SHARE);
        let (time, schedules) = standing.spent();
        // The search for faults has the same time again.
        let searching =
            if request.faults.is_empty() || request.has_default_faults { share } else { share / 2 };
        let own_limit = Some(request.time_limit).filter(|limit| !limit.is_zero());
        let request = Request {
            time_limit: own_limit.map_or(searching, |limit| {
                searching.min(limit.saturating_sub(time).max(LEAST_SHARE / 2))
            }),
            schedules: request.schedules - schedules,
            seed: request.seed.wrapping_add(standing.searches << u32::BITS),
            shrink_limit: request.shrink_limit.min(share * OVERRUN_RATIO).min(self.cutoff - now),
            ..request
        };
        Some((request, self.cutoff.min(now + share * OVERRUN_RATIO + LEAST_OVERRUN)))
    }
}
