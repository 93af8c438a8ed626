//! The events of a run, and the reporters that put them as text, JSON, Markdown, JUnit XML or annotations.

mod github;
mod json;
mod junit;
mod markdown;
mod markup;
mod models_markdown;
mod models_text;
pub mod page;
mod result_file;
mod text;

use std::path::Path;
use std::time::Instant;

use selvedge::protocol::progress::Progress;

use crate::cargo::Test;
use crate::results::run::{Judgement, Run};
use crate::results::{Checked, Conclusion};
pub use result_file::{resolved, Format, ResultFile};

pub enum Event<'a> {
    /// A test that is selected, and is not to run, with the name that people are shown.
    Listed(&'a Test, &'a str),
    /// So many tests are to run.
    Began(usize),
    /// This one has been running for longest.
    Running(&'a Running),
    /// `selvedge test` has a test's verdict.
    Checked(&'a Checked),
    Concluded(&'a Conclusion<'a>),
    /// One of the gate's tests has ended.
    Ran,
    Judged(&'a Run, &'a Judgement),
}

#[derive(Clone)]
pub struct Running {
    pub test: String,
    pub started: Instant,
    pub progress: Option<Progress>,
}

pub trait Reporter {
    fn report(&mut self, event: &Event<'_>);
}

/// Those that a command's flags ask for.
pub struct Reporters<'a> {
    text: text::Text,
    json: Option<json::Json>,
    github: Option<github::Annotations>,
    files: Vec<&'a ResultFile<'a>>,
    written: Result<(), String>,
}

impl<'a> Reporters<'a> {
    pub fn new(is_json: bool, files: impl IntoIterator<Item = &'a ResultFile<'a>>) -> Self {
        let (json, files) = (is_json.then_some(json::Json), files.into_iter().collect());
        Self { text: text::Text::new(is_json), json, github: None, files, written: Ok(()) }
    }

    /// On GitHub, each failure is annotated too. Its line is relative to the workspace's `root`.
    pub fn annotating(self, root: &Path) -> Self {
        Self { github: github::Annotations::if_on_github(root), ..self }
    }

    /// An error says that a file could not be written.
    pub fn finish(self) -> Result<(), String> {
        self.written
    }
}

impl Reporter for Reporters<'_> {
    fn report(&mut self, event: &Event<'_>) {
        if let Some(json) = self.json.as_mut().filter(|_| !matches!(event, Event::Running(_))) {
            self.text.aside(|| json.report(event));
        }
        self.text.report(event);
        if let Some(commands) = self.github.as_ref().and_then(|github| github.commands(event)) {
            self.text.say(&commands);
        }
        for file in &self.files {
            if let Err(error) = file.report(event) {
                self.written = Err(error);
            }
        }
    }
}
