//! A check's result, as the command is told it.

use std::time::Duration;

use crate::engine::check::{Check, Coverage, Failure, FailureKind};
use crate::engine::exec::{Cut, Panic, Pardon, Runtime, Semantics, Simulated};
use crate::engine::render::{self, kind_name, table, Explanation, Row};
use crate::engine::search::{Extent, Findings, Limit};
use crate::protocol::test_run::{Answer, Step, Verdict};
use crate::protocol::text::{counted, grouped, safe_lines, shortened};

const LONGEST_WARNING: usize = 1_000;
/// Of a message, a short report has so many lines.
const MOST_LINES: usize = 30;

const LACKS_WORKERS: &str =
    "it ran on one thread, since tokio was built without its feature rt-multi-thread";

const DEEP_STACK: &str =
    "a thread used much of its stack, and its frames have other sizes here; run \
    `cargo test` to see whether it overflows";

/// The line breaks of a message would show as escapes.
fn after_timeout(pardon: &Pardon) -> String {
    let ending = Vec::from_iter(pardon.ending.split_whitespace()).join(" ");
    let reading = match pardon.is_doubtful {
        true => "may be a watchdog, a limit on time or a lost error",
        false => "was taken as receiving its error",
    };
    format!(
        "a timeout was made to fire, and what followed {reading}: {}",
        shortened(&ending, LONGEST_WARNING)
    )
}

pub(super) fn bare(verdict: Verdict, message: impl Into<String>) -> Answer {
    Answer { verdict, message: message.into(), ..Answer::default() }
}

fn unheard(who: &str, panic: &Panic) -> String {
    let place = panic.location.as_ref().map(|location| format!(" at {location}"));
    format!(
        "{who} panicked{}: {}",
        place.unwrap_or_default(),
        shortened(&panic.message, LONGEST_WARNING)
    )
}

pub(super) fn passed(check: &Check, mut found: Findings, semantics: &Semantics) -> Answer {
    let seen = &found.seen;
    let (threads, inner) = (seen.most_threads, seen.inner_checks.clone());
    if found.extent == Extent::Whole && inner.iter().any(|check| check.is_sampled) {
        found.extent = Extent::Sample;
    }
    let mut warnings: Vec<_> = inner.iter().flat_map(|check| check.warnings.clone()).collect();
    warnings.sort_unstable();
    warnings.dedup();
    warnings.extend(
        seen.detached_panic.iter().map(|panic| unheard("a thread that nobody joins", panic)),
    );
    let unawaited = crate::host()
        .symbols()
        .map(|symbols| render::unawaited_panics(&seen.caught_panics, symbols));
    warnings.extend(
        unawaited.into_iter().flatten().map(|panic| unheard("a task that nobody awaits", panic)),
    );
    let mut limits = render::limits(seen);
    if let Some(pardon) = &seen.pardon {
        if pardon.is_doubtful { &mut warnings } else { &mut limits }.push(after_timeout(pardon));
    }
    warnings.extend(seen.has_used(Simulated::DeepStack).then(|| DEEP_STACK.to_owned()));
    warnings.extend((seen.runtime == Runtime::LacksWorkers).then(|| LACKS_WORKERS.to_owned()));
    warnings.extend(seen.cuts.iter().filter_map(|(cut, site)| match cut {
        Cut::Timeout => Some(render::cut(cut, site)),
        // Any other pass has it as the cause of its being bounded.
        Cut::StolenToken if found.extent == Extent::Sample => Some(render::cut(cut, site)),
        Cut::Divergence => {
            Some(render::cut(cut, site) + ", so the test depends on something outside the checker")
        }
        _ => None,
    }));
    let is_migrated = found.extent == Extent::Part(Limit::Migration);
    warnings.extend(is_migrated.then(|| render::failure_is_gone(found.schedules)));

    let (samples_without_news, has_news, runtime) =
        (found.samples_without_news, found.has_news, seen.runtime);
    let long_timeouts = render::long_timeouts(&seen.long_timeouts);
    let has_unchecked_memory = seen.has_used(Simulated::UncheckedMemory);
    let report = check.report(found, semantics, Duration::ZERO);
    let inner_schedules: u64 = inner.iter().map(|check| check.schedules).sum();
    let limit = match report.extent {
        Extent::Part(limit) => render::limit(limit).map(str::to_owned),
        Extent::Whole | Extent::Sample => None,
    };
    let gaps = Vec::from_iter(report.gaps.iter().map(render::gap)).join("; ");
    let cause = if gaps.is_empty() { limit.unwrap_or_default() } else { gaps };
    Answer {
        coverage: report.coverage().to_string(),
        // A test that only runs checks has no schedule of its own to speak of.
        schedules: if report.schedules == 1 {
            inner_schedules.max(1)
        } else {
            report.schedules + inner_schedules
        },
        scouted: report.scouted,
        preemption_bound: report.preemption_bound.filter(|_| inner.is_empty()),
        estimate: report.estimate,
        samples_without_news,
        has_news,
        long_timeouts,
        has_unchecked_memory,
        has_one_order_of_tasks: runtime == Runtime::TasksOnOneThread,
        is_on_workers: runtime == Runtime::OnWorkers,
        threads,
        warnings,
        message: if report.coverage() == Coverage::Bounded { cause } else { String::new() },
        notes: report.notes,
        limits,
        reached: report.reached,
        ..bare(Verdict::Passed, "")
    }
}

pub(super) fn failed(failure: &Failure) -> Answer {
    let details = &failure.0;
    let verdict = match failure.kind() {
        FailureKind::Unsupported => Verdict::Unsupported,
        FailureKind::Engine | FailureKind::InvalidConfig => Verdict::Error,
        FailureKind::StaleToken => Verdict::BadToken,
        _ => Verdict::Failed,
    };
    let answer = Answer {
        schedules: details.schedules,
        kind: kind_name(failure.kind()).to_owned(),
        threads: details.explanation.threads.len(),
        ..bare(verdict, &details.explanation.message)
    };
    if verdict != Verdict::Failed {
        return answer;
    }
    let (mut short, mut whole) = (details.clone(), details.clone());
    if let Some(all) = short.explanation.whole.take() {
        whole.explanation = Explanation { message: answer.message.clone(), ..*all };
        let lines = Vec::from_iter(answer.message.lines());
        if let Some(rest) = lines.get(MOST_LINES + 1..).filter(|rest| !rest.is_empty()) {
            short.explanation.message = format!(
                "{}\n... {} ...",
                lines[..=MOST_LINES].join("\n"),
                counted(rest.len() as u64, "more line")
            );
        }
    }
    let (mut report, mut whole_report) = (short.to_string(), whole.to_string());
    let explanation = &whole.explanation;
    if report == whole_report {
        whole_report.clear();
    } else {
        let (shown, all) =
            (short.explanation.timeline.len() as u64, explanation.timeline.len() as u64);
        let note = match shown < all {
            true => format!("these are {shown} of {} rows; --timeline shows all", grouped(all)),
            false => "--timeline shows more".to_owned(),
        };
        report = format!("{}\n\nnote: {note}", report.trim_end());
    }
    let step = |Row { thread, what, site, is_key }: &Row| Step {
        lane: *thread,
        what: what.clone(),
        site: site.clone().unwrap_or_default(),
        is_key: *is_key,
    };
    let opening = [
        safe_lines(&explanation.message) + "\n",
        table::pending(explanation),
        table::waiting(explanation),
    ];
    Answer {
        report,
        whole_report,
        opening: Vec::from_iter(opening.into_iter().filter(|part| !part.is_empty())).join("\n"),
        legend: table::legend(explanation),
        steps: explanation.timeline.iter().map(step).collect(),
        lanes: explanation.threads.clone(),
        site: short.explanation.site.unwrap_or_default(),
        token: failure.token(),
        ..answer
    }
}
