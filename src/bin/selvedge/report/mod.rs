//! The events of a run, and the reporters that put them as text, as JSON and as Markdown.

mod json;
mod markdown;
mod markup;
mod models_markdown;
mod models_text;
mod summary_file;
mod text;

use std::time::Instant;

use selvedge::protocol::progress::Progress;

use crate::cargo::Test;
use crate::results::run::{Judgement, Run};
use crate::results::{Checked, Conclusion};
pub use summary_file::SummaryFile;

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
    markdown: Option<markdown::Markdown<'a>>,
}

impl<'a> Reporters<'a> {
    pub fn new(is_json: bool, summary: Option<&'a SummaryFile<'a>>) -> Self {
        let (json, markdown) =
            (is_json.then_some(json::Json), summary.map(markdown::Markdown::new));
        Self { text: text::Text::new(is_json), json, markdown }
    }

    /// An error says that the summary could not be written.
    pub fn finish(self) -> Result<(), String> {
        self.markdown.map_or(Ok(()), markdown::Markdown::finish)
    }
}

impl Reporter for Reporters<'_> {
    fn report(&mut self, event: &Event<'_>) {
        if let Some(json) = self.json.as_mut().filter(|_| !matches!(event, Event::Running(_))) {
            self.text.aside(|| json.report(event));
        }
        self.text.report(event);
        if let Some(markdown) = &mut self.markdown {
            markdown.report(event);
        }
    }
}
