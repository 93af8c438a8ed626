//! From a request about an unmodified test to its verdict.

use super::answer::{bare, failed, passed};
use super::faults;
use super::first::{first_schedule, passes_with_other_draws, plain_schedule, vary_draws};
use crate::engine::check::{Check, Failure, Identity};
use crate::engine::exec::{Cause, Fault, Pardon, Runtime, Semantics};
use crate::engine::executor::{Body, Outcome, Plan};
use crate::engine::render;
use crate::engine::search::driver::{Proof, Shares};
use crate::engine::search::regression::{landmarks_of, Regression};
use crate::engine::search::replay::replay;
use crate::engine::search::shrink::{repeated, shown, shrink, Doubt};
use crate::engine::search::token::Token;
use crate::engine::search::{Extent, Findings};
use crate::protocol::test_run::{Answer, Request, RequestFile, Verdict, LEAVES_STATE};
use crate::protocol::text::grouped;

/// std's, unless `RUST_MIN_STACK` gives another.
const STACK_SIZE: usize = 2 << 20;
const SMALLEST_STACK: usize = 64 << 10;
/// The most steps of a test whose proof gets half the schedules, and a quarter.
const SHORT: u32 = 150;
const PROVABLE: u32 = 1_500;

/// Few tests can be proved in the time, so samples come first and get at least half the schedules.
fn shares(steps: u32) -> Shares {
    Shares {
        first_round: if steps <= PROVABLE { 25 } else { 0 },
        first_samples: 10,
        matched: 200,
        samples_per_proved: if steps <= SHORT { 1.0 } else { 3.0 },
        first_estimate: 400,
        hidden_schedules: 300,
        hidden_samples_per_proved: 5,
        shares_limit: true,
    }
}

struct Test<'a> {
    request: &'a Request,
    file: &'a RequestFile,
    check: Check,
    identity: Identity,
}

pub fn answer(request: &Request, body: &Body, file: &RequestFile) -> Answer {
    let least_stack = std::env::var("RUST_MIN_STACK").ok().and_then(|size| size.parse().ok());
    let check = super::check_for(request)
        .max_delay(request.max_delay)
        .early_timeouts(request.early_timeouts)
        .spurious_wakeups(request.spurious_wakeups)
        .allow_blocked_threads()
        .allow_detached_panics()
        .max_steps(u32::MAX)
        .shrink_limit(request.shrink_limit)
        .stack_size(least_stack.unwrap_or(STACK_SIZE).max(SMALLEST_STACK))
        .workers(request.workers);
    let test = Test {
        request,
        file,
        check,
        identity: Identity { test: request.test.clone(), ordinal: 0 },
    };
    let progress = |progress| file.tell(progress);
    let plan = test.check.plan(body, &progress);
    let answer =
        if request.token.is_empty() { test.search(plan.clone()) } else { test.replay(&plan) };
    match answer.token.parse() {
        Ok(token) if request.records => Answer { landmarks: landmarks_of(&token, &plan), ..answer },
        _ => answer,
    }
}

impl Test<'_> {
    fn replay(&self, plan: &Plan<'_>) -> Answer {
        let token = match self.request.token.parse::<Token>() {
            Ok(token) if token.check != self.identity.hash() => {
                return bare(Verdict::OtherTest, "")
            }
            Ok(token) if token.semantics.detects_races && !self.request.detects_races => {
                let message = "the token's schedule was checked for races, so leave out --no-races";
                return bare(Verdict::BadToken, message);
            }
            Ok(token) => token,
            Err(message) => return bare(Verdict::BadToken, message),
        };
        let mut found = replay(&token, self.check.semantics.rules, plan);
        let Some(fault) = found.fault.take() else {
            return passed(&self.check, found, &token.semantics);
        };
        let cause = fault.cause.clone();
        self.reworded(self.check.shrunk(fault, &found, &self.identity, plan), &cause, &found)
    }

    fn search(&self, mut plan: Plan<'_>) -> Answer {
        let mut semantics = self.check.tree_semantics();
        let mut first = first_schedule(&mut semantics, &mut plan);
        let is_alone = first.seen.most_threads == 1 && !first.seen.has_choices;
        let is_spent = |first: &Outcome| {
            first.fault.is_some() || plan.is_out_of_time() || plan.max_schedules <= first.schedules
        };
        let has_chances = faults::are_possible(self.request, &first.seen);
        let needs_search = !is_alone || !self.request.regressions.is_empty();
        if self.request.is_trial
            && first.fault.is_none()
            && (has_chances || (needs_search && !is_spent(&first)))
        {
            return bare(Verdict::NeedsSearch, "");
        }
        if let Some(answer) = self.revisit(&mut first, &semantics, &plan) {
            return answer;
        }
        // A check that the test runs varies its own draws.
        let has_draws = first.seen.has_draws() && !first.seen.has_searched;
        // A sample pays for a loop's new turns only with a longer schedule.
        let sampled = Semantics { new_turns: u32::MAX, hidden_switches: u32::MAX, ..semantics };
        let mut found = if is_spent(&first) || (is_alone && !has_draws) {
            Findings::of(first, Extent::Whole, is_alone && !has_draws)
        } else if is_alone {
            let samples = vary_draws(first, semantics, self.request.seed, &plan);
            Findings::of(samples, Extent::Sample, true)
        } else {
            let shares = shares(first.seen.longest.steps);
            let may_end_early = self.request.may_end_early;
            Proof { semantics, sampled, shares, may_end_early, ..self.check.proof() }
                .search(first, &plan)
        };
        if let Some(fault) = found.fault.take() {
            return self.confirm(fault, &found, plan);
        }
        let (outcome, (places_tried, places)) =
            match faults::are_possible(self.request, &found.seen) && !self.request.is_trial {
                true => faults::inject(
                    self.request,
                    &found.seen,
                    semantics,
                    (!is_alone).then_some(sampled),
                    &plan,
                ),
                false => Default::default(),
            };
        if let Some(fault) = outcome.fault {
            found.scouted += outcome.schedules;
            return self.confirm(fault, &found, plan);
        }
        outcome
            .seen
            .long_timeouts
            .into_iter()
            .for_each(|timeout| found.seen.add_long_timeout(timeout));
        // Whoever asks for faults expects a test to end with their errors.
        let is_worth_telling = |own: &Pardon| own.is_doubtful || self.request.has_default_faults;
        found.seen.pardon = found.seen.pardon.max(outcome.seen.pardon).filter(is_worth_telling);
        let answer = passed(&self.check, found, &semantics);
        Answer { places_tried, places, fault_schedules: outcome.schedules, ..answer }
    }

    /// Tries the recorded failures, if the `first` schedule has passed, and counts their schedules with it.
    fn revisit(
        &self,
        first: &mut Outcome,
        semantics: &Semantics,
        plan: &Plan<'_>,
    ) -> Option<Answer> {
        let has_one_schedule =
            first.seen.most_threads == 1 && !first.seen.has_choices && !first.seen.has_draws();
        for recorded in &self.request.regressions {
            let regression = match Regression::parse(&recorded.token, &recorded.landmarks) {
                Ok(regression) => regression,
                Err(why) => {
                    return Some(bare(
                        Verdict::Error,
                        format!("{} is damaged: {why}", recorded.file),
                    ))
                }
            };
            if first.fault.is_some() || (has_one_schedule && !regression.has_fault()) {
                continue;
            }
            let left = Plan { max_schedules: plan.max_schedules - first.schedules, ..plan.clone() };
            let Outcome { schedules, mut seen, fault, .. } = regression.revisit(semantics, &left);
            first.schedules += schedules;
            // The search is shared out by the length of the first schedule.
            seen.longest = first.seen.longest;
            first.seen.absorb(seen);
            if let Some(fault) = fault {
                let found = Findings::of(std::mem::take(first), Extent::Sample, true);
                return Some(Answer {
                    regression: recorded.file.clone(),
                    ..self.confirm(fault, &found, plan.clone())
                });
            }
        }
        None
    }

    /// Tells a failure of the test's from one that the search or the machine caused.
    fn confirm(&self, fault: Fault, found: &Findings, plan: Plan<'_>) -> Answer {
        if !matches!(fault.cause, Cause::OutOfTime) {
            self.file.tell_of_failure();
        }
        let describe = |fault: &Fault, doubt: Option<Doubt>| {
            let mut failure =
                self.check.failure(fault, &self.identity, found.schedules + found.scouted);
            failure.0.remark =
                doubt.filter(|&doubt| doubt == Doubt::NotRepeatable).map(render::doubt);
            // A misuse of memory is one on any machine, though `cargo test` does not look for it.
            let may_differ = failure.0.schedules == 1 && fault.watch().is_none();
            failure.0.origin = may_differ.then(|| render::differences(&found.seen));
            self.reworded(failure, &fault.cause, found)
        };
        let schedules = found.schedules + found.scouted;
        let is_hang = match fault.cause {
            Cause::Unsupported { .. } => {
                return describe(&shown(&fault, &plan).unwrap_or(fault), None)
            }
            Cause::Engine(_) | Cause::NoStack(_) | Cause::OutOfTime => {
                return describe(&fault, None)
            }
            Cause::Livelock { .. } | Cause::Computing { .. } => true,
            _ => false,
        };
        // Each run of a hang may take seconds, so it is run only once more, and not shrunk.
        let again = if is_hang { shown(&fault, &plan) } else { repeated(&fault, &plan) };
        let repeats = again.is_some();
        if schedules > 1 && plain_schedule(self.check.tree_semantics(), &plan).fault.is_some() {
            // After several passes, it is the failure that left something behind.
            return match schedules {
                2 => bare(Verdict::Unsupported, LEAVES_STATE),
                _ => describe(&fault, Some(Doubt::NotRepeatable)),
            };
        }
        if let Some(again) = again.filter(|_| is_hang) {
            return describe(&again, None);
        }
        let is_alone =
            found.seen.most_threads == 1 && !found.seen.has_choices && !found.seen.has_searched;
        if is_alone
            && schedules == 1
            && matches!(fault.cause, Cause::Panic { .. })
            && !(found.seen.has_draws()
                && passes_with_other_draws(self.check.tree_semantics(), &plan))
            && plan.isolation.passes_outside_model(plan.body, plan.stall_limit)
        {
            let why = describe(&fault, None).message;
            let message = format!("it has one thread and passes outside the checker, so it needs real time or the real machine: {why}");
            return bare(Verdict::Unsupported, message);
        }
        let (fault, doubt) = match repeats {
            true if schedules == 1 || is_alone => (fault, None),
            true => shrink(fault, found.seen.needs, self.request.shrink_limit, &plan),
            false => (fault, Some(Doubt::NotRepeatable)),
        };
        describe(&shown(&fault, &plan).unwrap_or(fault), doubt)
    }

    /// The failure in the command's terms, and not those of a `Check`.
    fn reworded(&self, mut failure: Failure, cause: &Cause, found: &Findings) -> Answer {
        let details = &mut failure.0;
        details.engine = if self.request.token.is_empty() { "search" } else { "replay" };
        details.budgets = None;
        let message = &mut details.explanation.message;
        match *cause {
            Cause::OutOfTime => {
                let which = if details.schedules <= 1 { "its first" } else { "a later" };
                *message = format!(
                    "{which} schedule was still running after at least {:.1?} of CPU time; if it is only \
                     long, raise --time-limit",
                    self.request.schedule_limit
                );
            }
            Cause::Livelock { was_idle, steps } => {
                let why = match was_idle {
                    true => "a loop keeps yielding, sleeping or timing out, and what it waits for never happens",
                    false => "a loop has run for far longer than another schedule of this test did",
                };
                // The lines of an injected fault come first, and stay.
                let start = message.find(render::LIVELOCK).unwrap_or(0);
                let hang = format!("the schedule is taken to hang, after {} steps: {why}. If it is only long, raise --time-limit", grouped(steps.into()));
                message.replace_range(start.., &hang);
            }
            _ => {}
        }
        let is_on_workers = found.seen.runtime == Runtime::OnWorkers;
        let answer = Answer { threads: found.seen.most_threads, is_on_workers, ..failed(&failure) };
        match cause {
            Cause::OutOfTime => Answer {
                verdict: Verdict::Unfinished,
                report: String::new(),
                token: String::new(),
                ..answer
            },
            _ => answer,
        }
    }
}
