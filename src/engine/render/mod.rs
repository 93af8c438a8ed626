//! All the wording of reports: a fault's message and timeline, and a pass's warnings.

mod calls;
mod explain;
mod history;
mod injection;
mod key_steps;
mod kind;
mod memory;
mod message;
mod misuse;
mod names;
mod remarks;
mod source;
pub(crate) mod table;
mod tasks;
mod timeline;
mod words;

pub use calls::{Frame, Symbols};
pub(crate) use explain::explain;
pub(crate) use injection::long_timeouts;
pub use kind::FailureKind;
pub(crate) use message::{Limits, LIVELOCK};
pub(crate) use remarks::*;
pub(crate) use tasks::unawaited_panics;
pub use words::kind_name;

use crate::site::Site;

/// A failure in words, which nothing takes apart again.
#[derive(Clone)]
pub(crate) struct Explanation {
    pub kind: FailureKind,
    pub message: String,
    /// By index. The tasks of an unmodified test follow its threads.
    pub threads: Vec<String>,
    pub pending: Vec<Pending>,
    pub waiting: Vec<Row>,
    /// The calls and results of a specification's program.
    pub history: Vec<Row>,
    pub timeline: Vec<Row>,
    /// Each object that is named by its line, and that line's text.
    pub legend: Vec<(String, String)>,
    /// The user's line that the failure is most about, as `FILE:LINE`.
    pub site: Option<String>,
    /// The same with nothing left out, if this is a short one.
    pub whole: Option<Box<Explanation>>,
}

/// An `.await` that a task has not got past.
#[derive(Clone)]
pub(crate) struct Pending {
    /// Such as "worker, spawned at src/lib.rs:5, is stuck at src/lib.rs:20".
    pub words: String,
    /// The text of that line.
    pub source: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Row {
    /// `None` for a stretch that is left out.
    pub thread: Option<usize>,
    pub what: String,
    /// As `FILE:LINE`.
    pub site: Option<String>,
    /// A short report has it.
    pub is_key: bool,
}

impl Row {
    fn new(thread: Option<usize>, what: String, site: Option<String>) -> Self {
        Self { thread, what, site, is_key: false }
    }
}

impl Explanation {
    /// A failure with no schedule to show.
    pub fn bare(kind: FailureKind, message: String) -> Self {
        Self {
            kind,
            message,
            threads: Vec::new(),
            pending: Vec::new(),
            waiting: Vec::new(),
            history: Vec::new(),
            timeline: Vec::new(),
            legend: Vec::new(),
            site: None,
            whole: None,
        }
    }
}

pub(super) fn source_line(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}
