//! A check's result, as the command is told it.

use std::time::Duration;

use crate::engine::check::{Check, Coverage, Failure, FailureKind};
use crate::engine::exec::{Cut, Semantics};
use crate::engine::render::{self, kind_name};
use crate::engine::search::{Extent, Findings, Limit};
use crate::protocol::test_run::{Answer, Verdict};
use crate::protocol::text::shortened;

const LONGEST_WARNING: usize = 1_000;

pub(super) fn bare(verdict: Verdict, message: impl Into<String>) -> Answer {
    Answer { verdict, message: message.into(), ..Answer::default() }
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
    warnings.extend(seen.detached_panic.iter().map(|panic| {
        let place = panic.location.as_ref().map(|location| format!(" at {location}"));
        let message = shortened(&panic.message, LONGEST_WARNING);
        format!("a thread that nobody joins panicked{}: {message}", place.unwrap_or_default())
    }));
    warnings.extend(seen.cuts.iter().filter_map(|(cut, site)| match cut {
        Cut::Timeout => Some(render::cut(cut, site)),
        Cut::Divergence => {
            Some(render::cut(cut, site) + ", so the test depends on something outside the model")
        }
        _ => None,
    }));
    let is_migrated = found.extent == Extent::Part(Limit::Migration);
    warnings.extend(is_migrated.then(|| render::failure_is_gone(found.schedules)));

    let samples_without_news = found.samples_without_news;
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
        threads,
        warnings,
        message: if report.coverage() == Coverage::Bounded { cause } else { String::new() },
        notes: report.notes,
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
    let is_failed = verdict == Verdict::Failed;
    Answer {
        schedules: details.schedules,
        threads: details.explanation.threads.len(),
        kind: kind_name(failure.kind()).to_owned(),
        report: if is_failed { details.to_string() } else { String::new() },
        token: if is_failed { failure.token() } else { String::new() },
        ..bare(verdict, &details.explanation.message)
    }
}
