//! From a request to its verdict.

use std::time::Duration;

use super::stages::{plain_schedule, Findings, Stages};
use crate::check::executor::Body;
use crate::check::identity::Identity;
use crate::check::pool::{Outcome, Plan};
use crate::check::render::{self, kind_name};
use crate::check::replay::replay;
use crate::check::shrink::{repeated, shown, shrink, Doubt};
use crate::check::token::Token;
use crate::check::{Check, Coverage};
use crate::format::progress::Progress;
use crate::format::test_run::{Answer, Request, Verdict, LEAVES_STATE};
use crate::format::text::{grouped, shortened};
use crate::process::child::succeeds;
use crate::rt::{Cause, Fault};

/// As much as a main thread has, since debug builds have large frames.
const STACK_SIZE: usize = 8 << 20;
/// `max_delay` is what bounds them; this only ends a loop of short waits.
const EARLY_TIMEOUTS: u32 = 3;
const SHRINK_LIMIT: Duration = Duration::from_secs(4);
const LONGEST_WARNING: usize = 1_000;

struct Test {
    request: &'static Request,
    check: Check,
    identity: Identity,
}

pub(super) fn answer(request: &'static Request, body: Body, progress: &dyn Fn(Progress)) -> Answer {
    let mut check = Check::exhaustive()
        .max_delay(request.max_delay)
        .early_timeouts(EARLY_TIMEOUTS)
        // No load on a machine causes one.
        .spurious_wakeups(0)
        .stale_reads(request.stale_reads)
        .allow_blocked_threads()
        .allow_detached_panics()
        .max_steps(u32::MAX)
        .max_schedules(request.schedules)
        .stall_limit(request.schedule_limit)
        .stack_size(STACK_SIZE)
        .workers(request.workers);
    check.semantics.deny_lost_wakeups = request.deny_lost_wakeups;
    if request.is_sequential {
        check = check.sequential_consistency();
    }
    check.time_limit = Some(request.time_limit).filter(|limit| !limit.is_zero());
    let test =
        Test { request, check, identity: Identity { test: request.test.clone(), ordinal: 0 } };
    let plan = test.check.plan(body, progress);
    if request.token.is_empty() {
        test.search(plan)
    } else {
        test.replay(&plan)
    }
}

fn bare(verdict: Verdict, message: impl Into<String>) -> Answer {
    Answer { verdict, message: message.into(), ..Answer::default() }
}

impl Test {
    fn replay(&self, plan: &Plan<'_>) -> Answer {
        let token = match self.request.token.parse::<Token>() {
            Ok(token) if token.check == self.identity.hash() => token,
            Ok(_) => return bare(Verdict::OtherTest, ""),
            Err(message) => return bare(Verdict::BadToken, message),
        };
        let is_current = token.is_current();
        let (Outcome { schedules, seen, fault, .. }, others) =
            replay(&token, &Plan { is_shown: is_current, ..plan.clone() });
        let found = Findings { schedules, seen, others, ..Findings::default() };
        match fault {
            Some(fault) if is_current => self.describe(&fault, &found, None),
            Some(fault) => {
                let fault = if schedules > 1 {
                    shrink(fault, found.seen.needs, SHRINK_LIMIT, plan).0
                } else {
                    fault
                };
                self.describe(&shown(&fault, plan).unwrap_or(fault), &found, Some(render::MIGRATED))
            }
            None => {
                let mut answer = passed(&found);
                answer.warnings.extend((!is_current).then(|| render::failure_is_gone(schedules)));
                answer
            }
        }
    }

    fn search(&self, plan: Plan<'_>) -> Answer {
        let mut stages = Stages::begin(self.check.tree_semantics(), plan);
        if self.request.is_trial && !stages.is_over() {
            return bare(Verdict::NeedsSearch, "");
        }
        stages.search(self.request.seed);
        let (mut found, plan) = stages.into_findings();
        let Some(fault) = found.fault.take() else { return passed(&found) };
        if verdict_of(&fault.cause) != Verdict::Failed {
            let is_placed = matches!(fault.cause, Cause::Unsupported { .. });
            let again = is_placed.then(|| shown(&fault, &plan)).flatten();
            return self.describe(&again.unwrap_or(fault), &found, None);
        }
        // Each run of a hang may take seconds, so it is run only once more, and not shrunk.
        let is_hang = matches!(fault.cause, Cause::Livelock { .. } | Cause::Computing { .. });
        let again = if is_hang { shown(&fault, &plan) } else { repeated(&fault, &plan) };
        let repeats = again.is_some();
        if !repeats && plan.workers > 1 && found.schedules > 1 {
            // Two schedules at once may have wanted the same port.
            let alone = self.check.plan(plan.body, plan.progress);
            return self.search(Plan { workers: 1, ..alone });
        }
        if found.schedules > 1 && plain_schedule(self.check.tree_semantics(), &plan).fault.is_some()
        {
            // After several passes, it is the failure that left something behind.
            if found.schedules > 2 {
                return self.describe(&fault, &found, Some(render::doubt(Doubt::NotRepeatable)));
            }
            return bare(Verdict::Unsupported, LEAVES_STATE);
        }
        if let Some(again) = again.filter(|_| is_hang) {
            return self.describe(&again, &found, None);
        }
        let is_alone =
            found.seen.most_threads == 1 && !found.seen.has_choices && !found.seen.has_searched;
        if is_alone && matches!(fault.cause, Cause::Panic { .. }) && passes_for_real(&plan) {
            let why = self.describe(&fault, &found, None).message;
            let message = format!("it has one thread and passes outside the model, so it needs real time or the real machine: {why}");
            return bare(Verdict::Unsupported, message);
        }
        let (fault, doubt) = match repeats {
            true if found.schedules == 1 => (fault, None),
            true => shrink(fault, found.seen.needs, SHRINK_LIMIT, &plan),
            false => (fault, Some(Doubt::NotRepeatable)),
        };
        let remark = doubt.filter(|&doubt| doubt == Doubt::NotRepeatable).map(render::doubt);
        self.describe(&shown(&fault, &plan).unwrap_or(fault), &found, remark)
    }

    fn describe(&self, fault: &Fault, found: &Findings, remark: Option<&'static str>) -> Answer {
        let mut details = self.check.failure(fault, &self.identity, found.schedules).0;
        let verdict = verdict_of(&fault.cause);
        details.engine = if self.request.token.is_empty() { "search" } else { "replay" };
        details.budgets = None;
        details.remark = remark;
        details.alternatives = self.check.alternatives(&found.others, &self.identity);
        let message = &mut details.explanation.message;
        match fault.cause {
            Cause::OutOfTime if found.schedules <= 1 => {
                *message = format!(
                    "its first schedule was still running after at least {:.1?} of CPU time; if it is only \
                     long, raise --time-limit",
                    self.request.schedule_limit
                );
            }
            Cause::Livelock { was_idle, steps } => {
                let why = match was_idle {
                    true => "a loop keeps yielding, sleeping or timing out, and what it waits for never happens",
                    false => "a loop has run for far longer than another schedule of this test did",
                };
                *message = format!(
                    "the schedule is taken to hang, after {} steps: {why}. If it is only long, raise --time-limit",
                    grouped(steps.into())
                );
            }
            _ => {}
        }
        let message = message.clone();
        Answer {
            schedules: found.schedules,
            threads: found.seen.most_threads,
            kind: kind_name(details.explanation.kind).to_owned(),
            report: if verdict == Verdict::Failed { details.to_string() } else { String::new() },
            token: if verdict == Verdict::Failed { details.token } else { String::new() },
            ..bare(verdict, message)
        }
    }
}

fn passes_for_real(plan: &Plan<'_>) -> bool {
    succeeds(|| (plan.body)(), plan.stall_limit)
}

fn verdict_of(cause: &Cause) -> Verdict {
    match cause {
        Cause::Unsupported { .. } => Verdict::Unsupported,
        Cause::Engine(_) | Cause::NoStack(_) => Verdict::Error,
        Cause::OutOfTime => Verdict::Unfinished,
        Cause::StaleToken => Verdict::BadToken,
        _ => Verdict::Failed,
    }
}

fn passed(found: &Findings) -> Answer {
    let Findings { seen, schedules, proof, has_diverged, .. } = found;
    let coverage = found.coverage();
    let own = proof.filter(|_| coverage != Coverage::Sampled).unwrap_or(*schedules);
    let inner: u64 = seen.inner_checks.iter().map(|check| check.schedules).sum();
    let mut warnings: Vec<_> =
        seen.inner_checks.iter().flat_map(|check| check.warnings.clone()).collect();
    warnings.sort_unstable();
    warnings.dedup();
    warnings.extend(seen.detached_panic.iter().map(|panic| {
        let place = panic.location.as_ref().map(|location| format!(" at {location}"));
        format!(
            "a thread that nobody joins panicked{}: {}",
            place.unwrap_or_default(),
            shortened(&panic.message, LONGEST_WARNING)
        )
    }));
    warnings.extend(has_diverged.then(|| "the same decisions did not always lead to the same steps, so the test depends on something outside the model".to_owned()));
    Answer {
        coverage: coverage.to_string(),
        // A test that only runs checks has no schedule of its own to speak of.
        schedules: if own == 1 { inner.max(1) } else { own + inner },
        scouted: schedules - own,
        preemption_bound: found
            .preemptions
            .filter(|_| proof.is_none() && !has_diverged && seen.inner_checks.is_empty()),
        estimate: found.estimate,
        estimate_without_delays: found.estimate_without_delays,
        threads: seen.most_threads,
        warnings,
        reached: seen.reached.iter().cloned().collect(),
        ..bare(
            Verdict::Passed,
            if found.is_vacuous() { "its threads share nothing that the search sees" } else { "" },
        )
    }
}
