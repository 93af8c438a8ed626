//! Reporting to `selvedge check`.
//!
//! When `SELVEDGE_REPORTS` names a folder, each check keeps one JSON file there:
//! first its progress, then its result.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, io, process};

use crate::engine::check::{Check, Coverage, Failure, Identity, Report};
use crate::engine::render::{kind_name, Row};
use crate::protocol::progress::Progress;
use crate::protocol::{STALE_READS, WEAK_FAILURES};
use crate::report_format::{self as file, Event, State, FOLDER_VARIABLE};

pub(super) struct ReportFile {
    path: PathBuf,
    heading: file::Report,
}

impl ReportFile {
    pub fn open(check: &Check, identity: &Identity) -> Option<Self> {
        static FILES: AtomicU64 = AtomicU64::new(0);
        let folder = PathBuf::from(env::var_os(FOLDER_VARIABLE)?);
        let name = format!("{}-{}.json", process::id(), FILES.fetch_add(1, Ordering::Relaxed));
        let heading = file::Report {
            version: file::VERSION,
            executable: env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
            test: identity.test.clone(),
            ordinal: identity.ordinal,
            label: check.label.clone(),
            engine: check.method.name().to_owned(),
            required: check.required.clone(),
            early_timeouts: check.semantics.early_timeouts,
            spurious_wakeups: check.semantics.spurious_wakeups,
            yields: check.semantics.yields,
            allow_blocked: check.semantics.allow_blocked,
            deny_lost_wakeups: check.semantics.deny_lost_wakeups,
            stale_reads: Some(check.semantics.stale_reads).filter(|&n| n != STALE_READS),
            weak_failures: Some(check.semantics.weak_failures).filter(|&n| n != WEAK_FAILURES),
            ..file::Report::default()
        };
        let file = Self { path: folder.join(name), heading };
        file.progress(Progress::default(), 0.0);
        Some(file)
    }

    pub fn progress(&self, Progress { schedules, estimate }: Progress, seconds: f64) {
        self.write(&file::Report { schedules, estimate, seconds, ..self.heading.clone() });
    }

    pub fn close(self, result: &Result<Report, Failure>, seconds: f64) {
        let heading = file::Report { seconds, ..self.heading.clone() };
        self.write(&match result {
            Ok(report) => file::Report {
                state: State::Passed,
                schedules: report.schedules,
                coverage: Some(match report.coverage() {
                    Coverage::Exhaustive => file::Coverage::Exhaustive,
                    Coverage::Bounded => file::Coverage::Bounded,
                    Coverage::Sampled => file::Coverage::Sampled,
                }),
                bound: report.bound(),
                preemption_bound: report.preemption_bound,
                estimate: report.estimate,
                reached: report.reached.clone(),
                warnings: report.warnings.clone(),
                timed: Some(report.is_timed()),
                vacuous: Some(report.is_unshared()),
                ..heading
            },
            Err(failure) => file::Report {
                state: State::Failed,
                schedules: failure.0.schedules,
                failure: Some(describe(failure)),
                ..heading
            },
        });
    }

    fn write(&self, report: &file::Report) {
        // Renamed into place, because the command reads while tests run.
        let write = || -> io::Result<()> {
            let draft = self.path.with_extension("draft");
            fs::write(&draft, serde_json::to_vec(report)?)?;
            fs::rename(&draft, &self.path)
        };
        if let Err(error) = write() {
            // A check that went unreported could let a regression through.
            panic!("{FOLDER_VARIABLE}: cannot write {}: {error}", self.path.display());
        }
    }
}

fn describe(failure: &Failure) -> file::Failure {
    let details = &failure.0;
    let explanation = &details.explanation;
    let event =
        |row: &Row| Event { thread: row.thread, what: row.what.clone(), site: row.site.clone() };
    let command = details.replay_command.as_ref().filter(|_| !details.token.is_empty());
    file::Failure {
        kind: kind_name(explanation.kind).to_owned(),
        message: explanation.message.clone(),
        text: failure.to_string(),
        replay: command.map(|command| format!("SELVEDGE_REPLAY={} {command}", details.token)),
        threads: explanation.threads.clone(),
        timeline: explanation.timeline.iter().map(event).collect(),
        waiting: explanation.waiting.iter().map(event).collect(),
    }
}
