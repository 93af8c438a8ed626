//! The report file: a stored format, through which a check tells `selvedge check`
//! how it is getting on. A new field needs a default, so that old files load.

use serde::{Deserialize, Serialize};

/// Raised when an older command could no longer read the files.
pub const VERSION: u32 = 1;

/// Names the folder that checks report to.
pub const FOLDER_VARIABLE: &str = "SELVEDGE_REPORTS";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub executable: String,
    pub test: String,
    pub ordinal: u32,
    pub label: Option<String>,
    pub engine: String,
    pub required: Vec<String>,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    pub yields: u32,
    pub allow_blocked: bool,
    #[serde(default)]
    pub deny_lost_wakeups: bool,
    /// Each of these two is left out if it is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_reads: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weak_failures: Option<u32>,
    pub state: State,
    pub schedules: u64,
    #[serde(default)]
    pub seconds: f64,
    pub coverage: Option<Coverage>,
    pub bound: Option<String>,
    /// The one that it covered, whether or not it asked for one.
    pub preemption_bound: Option<usize>,
    pub estimate: Option<u64>,
    #[serde(default)]
    pub reached: Vec<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
    /// Missing from the first release's files, which say so only in words.
    pub timed: Option<bool>,
    /// Likewise.
    pub vacuous: Option<bool>,
}

impl Report {
    /// Whether a time limit decided the number of schedules.
    pub fn is_timed(&self) -> bool {
        let in_words = || self.bound.as_ref().is_some_and(|bound| bound.starts_with("time limit"));
        self.timed.unwrap_or_else(in_words)
    }

    /// Whether several threads had only one order, however often it was run.
    pub fn is_vacuous(&self) -> bool {
        let in_words = || self.warnings.iter().any(|text| text.contains("only a single schedule"));
        self.vacuous.unwrap_or_else(in_words)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A file left in this state means that the test process died.
    #[default]
    Running,
    Passed,
    Failed,
}

/// In order of strength.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    /// The check found the failure that its test expects. Only a baseline says this.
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: String,
    pub message: String,
    /// The whole report, as a test prints it.
    pub text: String,
    /// A shell command that runs the failing schedule.
    pub replay: Option<String>,
    pub threads: Vec<String>,
    pub timeline: Vec<Event>,
    pub waiting: Vec<Event>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// An index into the failure's threads.
    pub thread: Option<usize>,
    pub what: String,
    pub site: Option<String>,
}
