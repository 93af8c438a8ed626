//! Lines for people.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use selvedge::protocol::progress::next_log_line;
use selvedge::protocol::test_run::Verdict;
use selvedge::protocol::text::{padded, safe, safe_lines};

use super::{models_text, Event, Reporter, Running};
use crate::results::{Checked, Conclusion};
use crate::terminal::Progress;

/// A run of short tests says nothing of its progress to a log for this long.
const FIRST_NOTICE: Duration = Duration::from_secs(60);
const VERDICT_WIDTH: usize = 12;

pub(super) struct Text {
    /// JSON has stdout, and says all that there is to say of each test.
    is_beside_json: bool,
    progress: Progress,
    started: Instant,
    next_log_line: Duration,
    done: usize,
    expected: usize,
}

impl Reporter for Text {
    fn report(&mut self, event: &Event<'_>) {
        self.done += usize::from(matches!(event, Event::Checked(_) | Event::Ran));
        match event {
            Event::Listed(_, name) if !self.is_beside_json => {
                self.say(&format!("{}: test\n", safe(name)))
            }
            Event::Began(tests) => {
                (self.expected, self.started, self.progress) =
                    (*tests, Instant::now(), Progress::new(true));
            }
            Event::Running(running) => self.show_progress(running),
            Event::Checked(checked) if !self.is_beside_json => self.say(&verdict(checked)),
            Event::Concluded(conclusion) => self.end_with(&ending(conclusion)),
            Event::Judged(run, judgement) => self.end_with(&models_text::render(run, judgement)),
            Event::Listed(..) | Event::Checked(_) | Event::Ran => {}
        }
    }
}

impl Text {
    pub fn new(is_beside_json: bool) -> Self {
        let (progress, next_log_line) = (Progress::new(false), next_log_line(Duration::ZERO));
        Self {
            is_beside_json,
            progress,
            started: Instant::now(),
            next_log_line,
            done: 0,
            expected: 0,
        }
    }

    /// Takes the line of progress away while `write` prints.
    pub fn aside(&self, write: impl FnOnce()) {
        self.progress.suspend(write);
    }

    /// The exit code must tell the truth even if nobody is reading.
    pub fn say(&self, text: &str) {
        self.aside(|| match self.is_beside_json {
            true => _ = io::stderr().write_all(text.as_bytes()),
            false => _ = io::stdout().write_all(text.as_bytes()),
        });
    }

    fn end_with(&mut self, text: &str) {
        self.progress = Progress::new(false);
        self.say(text);
    }

    fn show_progress(&mut self, Running { test, started, progress }: &Running) {
        let (elapsed, done, expected) = (self.started.elapsed(), self.done, self.expected);
        let line = || {
            let progress =
                progress.map(|progress| format!(": {}", progress.describe(started.elapsed())));
            format!(
                "{} s: {done} of {expected} tests done; {test}{}",
                elapsed.as_secs(),
                progress.unwrap_or_default()
            )
        };
        self.progress.show(line);
        let is_long = started.elapsed() >= next_log_line(Duration::ZERO) || elapsed >= FIRST_NOTICE;
        if self.progress.is_log() && elapsed >= self.next_log_line && is_long {
            self.next_log_line = next_log_line(elapsed);
            self.progress.leave(&line());
        }
    }
}

fn verdict(checked: &Checked) -> String {
    let answer = &checked.outcome.answer;
    let word = if answer.verdict == Verdict::Failed { "FAILED" } else { answer.verdict.name() };
    let result = Some(checked.result())
        .filter(|result| !result.is_empty())
        .map(|result| format!(": {result}"));
    let line = |word: &str, rest: &str| safe(&(padded(word, VERDICT_WIDTH) + rest)) + "\n";
    let first = line(word, &format!("{}{}", checked.name, result.unwrap_or_default()));
    checked.remarks().fold(first, |all, (word, remark)| all + &line(&format!("  {word}"), remark))
}

fn ending(conclusion: &Conclusion<'_>) -> String {
    let reports = conclusion.failures().map(|failure| {
        let replay = failure.kept.replay.as_ref().map(|command| format!("replay: {command}\n"));
        format!("\n{}\n", safe_lines(&(failure.report() + &replay.unwrap_or_default())))
    });
    let lines = [conclusion.counts()].into_iter().chain(conclusion.remarks());
    reports.chain(["\n".to_owned()]).chain(lines.map(|line| safe(&line) + "\n")).collect()
}
