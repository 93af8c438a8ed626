//! All the wording of reports: a fault's message and timeline, and a pass's warnings.

mod calls;
mod history;
mod kind;
mod memory;
mod message;
mod misuse;
mod names;
mod remarks;
mod source;
pub(crate) mod table;
mod timeline;
mod words;

pub use calls::{Frame, Symbols};
pub use kind::FailureKind;
pub(crate) use message::{explain, Limits};
pub(crate) use remarks::*;
pub use words::kind_name;

use crate::site::Site;

/// A failure in words, which nothing takes apart again.
#[derive(Clone)]
pub(crate) struct Explanation {
    pub kind: FailureKind,
    pub message: String,
    /// By index.
    pub threads: Vec<String>,
    pub waiting: Vec<Row>,
    /// The calls and results of a specification's program.
    pub history: Vec<Row>,
    pub timeline: Vec<Row>,
    /// Each object that is named by its line, and that line's text.
    pub legend: Vec<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Row {
    /// `None` for a stretch that is left out.
    pub thread: Option<usize>,
    pub what: String,
    /// As `FILE:LINE`.
    pub site: Option<String>,
}

impl Explanation {
    /// A failure with no schedule to show.
    pub fn bare(kind: FailureKind, message: String) -> Self {
        Self {
            kind,
            message,
            threads: Vec::new(),
            waiting: Vec::new(),
            history: Vec::new(),
            timeline: Vec::new(),
            legend: Vec::new(),
        }
    }
}

pub(super) fn source_line(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}
