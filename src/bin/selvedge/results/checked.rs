//! One test that `selvedge test` has checked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use selvedge::protocol::progress::about;
use selvedge::protocol::test_run::{Answer, Request, Verdict};
use selvedge::protocol::text::{counted, grouped, safe, shortened};

use super::conclusion::Pass;

const LONGEST_RESULT: usize = 1_000;
/// A short report has the last so many lines of the output.
const MOST_OUTPUT: usize = 20;

const ON_WORKERS: &str =
    "it ran on two workers, for --multi-thread. If it relies on having one thread, give it \
                          `flavor = \"current_thread\"`, or the setting `multi-thread = false`";

#[derive(Clone)]
pub struct Outcome {
    pub answer: Answer,
    /// What the failing schedule printed.
    pub output: String,
    /// Holds the files that it wrote.
    pub files: Option<PathBuf>,
    pub elapsed: Duration,
}

pub struct Checked {
    pub test: String,
    pub target: String,
    /// With its target, if the tests are from several.
    pub name: String,
    /// What it was searched with.
    pub request: Request,
    pub outcome: Outcome,
    /// The reason that the project's settings give, if they expect it to fail.
    pub known_failure: Option<String>,
    pub kept: Kept,
    /// Its report is to leave nothing out.
    pub is_whole: bool,
}

/// What a failure leaves for the user.
#[derive(Default)]
pub struct Kept {
    /// A command, which may name a file in the target folder.
    pub replay: Option<String>,
    /// The same for another machine, unless the token is too long for that.
    pub portable_replay: Option<String>,
    pub page: Option<PathBuf>,
    /// The regression file that it was written to.
    pub record: Option<PathBuf>,
}

impl Outcome {
    pub fn bare(verdict: Verdict, message: String) -> Self {
        Self {
            answer: Answer { verdict, message, ..Answer::default() },
            output: String::new(),
            files: None,
            elapsed: Duration::ZERO,
        }
    }
}

impl Checked {
    /// What was covered, or why nothing was.
    pub fn result(&self) -> String {
        let Answer { verdict, coverage, schedules, kind, message, .. } = &self.outcome.answer;
        match verdict {
            Verdict::Passed if Pass::of(&self.outcome.answer) == Some(Pass::NothingToReorder) => {
                format!(
                    "1 schedule, nothing to reorder{}{}",
                    self.tasks().to_owned() + &self.faults(),
                    self.races()
                )
            }
            Verdict::Passed if coverage.is_empty() => message.clone(),
            Verdict::Passed => {
                let cause = if message.is_empty() { String::new() } else { format!(": {message}") };
                format!(
                    "{}, {coverage}{cause}{}{}{}",
                    counted(*schedules, "schedule"),
                    self.outlook(),
                    self.tasks().to_owned() + &self.faults(),
                    self.races()
                )
            }
            Verdict::Failed if *schedules > 0 => {
                format!("{kind} in schedule {}", grouped(*schedules))
            }
            Verdict::Known => format!(
                "{kind}, as expected: {}",
                self.known_failure.as_deref().unwrap_or_default()
            ),
            _ => shortened(message, LONGEST_RESULT).into_owned(),
        }
    }

    /// Its warnings and notes, each after the word for its kind. A sampled pass claims little, so it
    /// leaves out the notes that only limit a proof.
    pub fn remarks(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let answer = &self.outcome.answer;
        let notes = answer.notes.iter().filter(|_| answer.coverage != "sampled");
        let warnings = answer.warnings.iter().map(|warning| ("warning", warning));
        warnings.chain(notes.chain(&answer.limits).map(|note| ("note", note)))
    }

    /// The result, and then each remark.
    pub fn result_with_remarks(&self, separator: &str) -> String {
        self.remarks()
            .fold(self.result(), |all, (word, remark)| format!("{all}{separator}{word}: {remark}"))
    }

    fn tasks(&self) -> &str {
        match &self.outcome.answer {
            Answer { has_one_order_of_tasks: true, .. } => "; its tasks ran on one thread",
            Answer { is_on_workers: true, .. } => "; on two workers",
            _ => "",
        }
    }

    fn faults(&self) -> String {
        let Answer { places_tried, places, long_timeouts, .. } = &self.outcome.answer;
        let tried = match places {
            _ if self.request.faults.is_empty() => String::new(),
            0 if self.request.has_default_faults => String::new(),
            _ if self.request.has_default_faults => {
                format!("; background timeouts fired in {}", counted(*places_tried, "place"))
            }
            0 => "; no place for a fault".to_owned(),
            _ if places_tried == places => {
                format!("; faults tried in {}", counted(*places, "place"))
            }
            _ => format!(
                "; faults tried in only {} of {}",
                grouped(*places_tried),
                counted(*places, "place")
            ),
        };
        match long_timeouts.is_empty() {
            true => tried,
            false => format!("{tried}; long timeouts not raced: {}", long_timeouts.join(", ")),
        }
    }

    /// The paths whose data races were accepted. `None` if none was looked for.
    pub fn accepted_races(&self) -> Option<&[String]> {
        (self.request.detects_races || self.request.is_for_loom)
            .then_some(&self.request.accepted_races)
    }

    fn races(&self) -> String {
        let Some(paths) = self.accepted_races() else {
            return "; data races not checked".to_owned();
        };
        let parts = [
            (!paths.is_empty()).then(|| format!("; data races accepted in {}", paths.join(", "))),
            (self.outcome.answer.has_unchecked_memory)
                .then(|| "; memory from malloc, mmap or a constructor not checked".to_owned()),
        ];
        parts.into_iter().flatten().collect()
    }

    /// What is known of a search that is no proof.
    fn outlook(&self) -> String {
        let answer = &self.outcome.answer;
        let parts = [
            answer.preemption_bound.map(|most| {
                format!("; no failure with up to {}", counted(most as u64, "preemption"))
            }),
            answer.estimate.map(|estimate| format!("; a proof takes {}", about(estimate))),
            answer.samples_without_news.map(|samples| {
                format!("; ended early, after {} samples with no new conflict", grouped(samples))
            }),
        ];
        parts.into_iter().flatten().collect()
    }

    /// Of a failure, less its output and its files.
    pub fn explanation(&self) -> String {
        let answer = &self.outcome.answer;
        let is_whole = self.is_whole && !answer.whole_report.is_empty();
        let report = if is_whole { &answer.whole_report } else { &answer.report };
        let notes = [
            Some(&answer.regression)
                .filter(|file| !file.is_empty())
                .map(|file| format!("this is at or near the failure recorded in {file}")),
            answer.is_on_workers.then(|| ON_WORKERS.to_owned()),
        ];
        notes
            .into_iter()
            .flatten()
            .fold(report.clone(), |report, note| format!("{}\nnote: {note}", report.trim_end()))
    }

    pub fn report(&self) -> String {
        let Outcome { answer, output, files, .. } = &self.outcome;
        let mut report = format!("{}\n", self.explanation().trim_end());
        if !output.trim().is_empty() {
            let whose = if answer.schedules > 0 { "this schedule" } else { "the test" };
            let is_whole = self.is_whole || self.kept.page.is_none();
            let skipped =
                if is_whole { 0 } else { output.lines().count().saturating_sub(MOST_OUTPUT) };
            report += &match skipped {
                0 => format!("\noutput of {whose}:\n"),
                _ => format!(
                    "\noutput of {whose}, less {} that --timeline shows:\n",
                    counted(skipped as u64, "earlier line")
                ),
            };
            report.extend(
                output
                    .lines()
                    .skip(skipped)
                    .map(|line| format!("  {}\n", safe(&line.replace('\t', "    ")))),
            );
        }
        let paths = [
            ("the files that this schedule wrote are kept in", files),
            ("the whole timeline, beside the source, is in", &self.kept.page),
            ("it is recorded in", &self.kept.record),
        ];
        let paths = paths
            .map(|(words, path)| Some(format!("{words} {}\n", nearby(path.as_ref()?).display())));
        let paths = String::from_iter(paths.into_iter().flatten());
        report + if paths.is_empty() { "" } else { "\n" } + &paths
    }
}

/// The path from the working folder, if it is below that.
pub fn nearby(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path)
}
