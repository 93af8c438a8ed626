//! One check's result: the file that it wrote, and its test's verdict.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The version of the files that the library writes.
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Passed,
    Failed,
}

/// In order of strength.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    /// The check found the failure that its test expects.
    ExpectedFailure,
    Sampled,
    Bounded,
    Exhaustive,
}

impl Coverage {
    pub fn name(self) -> &'static str {
        match self {
            Self::ExpectedFailure => "an expected failure",
            Self::Sampled => "sampled",
            Self::Bounded => "bounded",
            Self::Exhaustive => "exhaustive",
        }
    }
}

#[derive(Deserialize)]
pub struct Report {
    pub executable: PathBuf,
    pub test: String,
    pub ordinal: u32,
    pub label: Option<String>,
    pub engine: String,
    pub required: Vec<String>,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    pub yields: u32,
    pub allow_blocked: bool,
    pub state: State,
    pub schedules: u64,
    #[serde(default)]
    pub seconds: f64,
    pub coverage: Option<Coverage>,
    pub bound: Option<String>,
    #[serde(default)]
    pub reached: Vec<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Failure {
    pub kind: String,
    pub message: String,
    pub text: String,
    pub replay: Option<String>,
    pub threads: Vec<String>,
    pub timeline: Vec<Event>,
    pub waiting: Vec<Event>,
}

#[derive(Deserialize)]
pub struct Event {
    pub thread: Option<usize>,
    pub what: String,
    pub site: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    Fails,
    /// The check passed, but its test did not.
    TestFails,
    Died,
}

pub struct Model {
    /// `PACKAGE/KIND/NAME` of the test target.
    pub target: String,
    pub report: Report,
    pub verdict: Verdict,
}

impl Model {
    pub fn coverage(&self) -> Coverage {
        self.report.coverage.unwrap_or(Coverage::ExpectedFailure)
    }

    pub fn name(&self) -> String {
        name(&self.report.test, self.report.ordinal, self.report.label.as_deref())
    }

    /// The failure, unless the test expected it.
    pub fn unexpected_failure(&self) -> Option<&Failure> {
        self.report.failure.as_ref().filter(|_| self.verdict != Verdict::Holds)
    }
}

pub fn name(test: &str, ordinal: u32, label: Option<&str>) -> String {
    let ordinal = if ordinal > 1 { format!(" #{ordinal}") } else { String::new() };
    format!("{test}{ordinal}{}", label.map(|label| format!(" [{label}]")).unwrap_or_default())
}

/// Every report in `folder`, as it stands now.
pub fn read_reports(folder: &Path) -> Result<Vec<Report>, String> {
    let unreadable =
        |error: &dyn std::fmt::Display| format!("cannot read the checks' reports: {error}");
    let files = fs::read_dir(folder)
        .map_err(|error| unreadable(&error))?
        .flatten()
        .map(|entry| entry.path());
    let read = |path: PathBuf| {
        let text = fs::read(path).map_err(|error| unreadable(&error))?;
        let report: serde_json::Value =
            serde_json::from_slice(&text).map_err(|error| unreadable(&error))?;
        if report["version"] != VERSION {
            return Err(unreadable(
                &"this crate uses a newer selvedge than this command; install that version",
            ));
        }
        Report::deserialize(report).map_err(|error| unreadable(&error))
    };
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .map(read)
        .collect()
}
