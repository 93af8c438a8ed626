//! The files through which checks report to `selvedge check`.
//!
//! When `SELVEDGE_REPORTS` names a folder, each check keeps one JSON file there:
//! first its progress, then its result. A file left at `"running"` means that
//! the test process died.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, process};

use serde_json::{json, Value};

use super::failure::kind_name;
use super::identity::Identity;
use super::timeline::source_line;
use super::{Check, Failure, Report};

/// Raised when `selvedge check` could no longer read an older library's files.
const VERSION: u32 = 1;

pub(super) struct Evidence {
    path: PathBuf,
    heading: Value,
}

impl Evidence {
    pub fn open(check: &Check, identity: &Identity) -> Option<Self> {
        static FILES: AtomicU64 = AtomicU64::new(0);
        let folder = PathBuf::from(env::var_os("SELVEDGE_REPORTS")?);
        let name = format!("{}-{}.json", process::id(), FILES.fetch_add(1, Ordering::Relaxed));
        let heading = json!({
            "version": VERSION,
            "executable": env::current_exe().unwrap_or_default().to_string_lossy(),
            "test": identity.test,
            "ordinal": identity.ordinal,
            "label": check.label,
            "engine": check.method.name(),
            "required": check.required,
            "early_timeouts": check.rules.early_timeouts,
            "spurious_wakeups": check.rules.spurious_wakeups,
            "yields": check.rules.yields,
            "allow_blocked": check.rules.allow_blocked,
        });
        let evidence = Self { path: folder.join(name), heading };
        evidence.progress(0);
        Some(evidence)
    }

    pub fn progress(&self, schedules: u64) {
        self.write(json!({ "state": "running", "schedules": schedules }));
    }

    pub fn close(self, result: &Result<Report, Failure>, seconds: f64) {
        self.write(match result {
            Ok(report) => json!({
                "state": "passed",
                "schedules": report.schedules,
                "seconds": seconds,
                "coverage": report.coverage.to_string(),
                "bound": report.bound,
                "reached": report.reached,
                "warnings": report.warnings,
            }),
            Err(failure) => json!({
                "state": "failed",
                "schedules": failure.0.schedules,
                "seconds": seconds,
                "failure": describe(failure),
            }),
        });
    }

    fn write(&self, mut fields: Value) {
        if let (Some(fields), Some(heading)) = (fields.as_object_mut(), self.heading.as_object()) {
            fields.extend(heading.clone());
        }
        // Renamed into place, because the command reads while tests run.
        let draft = self.path.with_extension("draft");
        if let Err(error) =
            fs::write(&draft, fields.to_string()).and_then(|()| fs::rename(&draft, &self.path))
        {
            // A check that went unreported could let a regression through.
            panic!("SELVEDGE_REPORTS: cannot write {}: {error}", self.path.display());
        }
    }
}

fn describe(failure: &Failure) -> Value {
    let details = &failure.0;
    let fault = &details.fault;
    let timeline = fault.timeline.iter();
    let timeline = timeline.map(
        |row| json!({ "thread": row.thread, "what": row.what, "site": row.site.map(source_line) }),
    );
    let waiting = fault.waiting.iter();
    let waiting = waiting.map(
        |wait| json!({ "thread": wait.thread, "what": wait.what, "site": source_line(wait.site) }),
    );
    let command = details.replay_command.as_ref().filter(|_| !details.token.is_empty());
    json!({
        "kind": kind_name(fault.kind),
        "message": fault.message,
        "text": failure.to_string(),
        "replay": command.map(|command| format!("SELVEDGE_REPLAY={} {command}", details.token)),
        "threads": fault.threads,
        "timeline": timeline.collect::<Vec<_>>(),
        "waiting": waiting.collect::<Vec<_>>(),
    })
}
