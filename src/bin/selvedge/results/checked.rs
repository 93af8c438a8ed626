//! One test that `selvedge test` has checked.

use std::path::PathBuf;
use std::time::Duration;

use selvedge::protocol::progress::about;
use selvedge::protocol::test_run::{Answer, Verdict};
use selvedge::protocol::text::{counted, grouped, safe, shortened};

use super::conclusion::Pass;

const LONGEST_RESULT: usize = 1_000;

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
    pub outcome: Outcome,
    pub replay: Option<String>,
    pub unchecked_races: UncheckedRaces,
}

/// The data races that the user has asked not to hear of.
pub enum UncheckedRaces {
    All,
    /// Those of these crates, modules and functions.
    In(Vec<String>),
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
                format!("1 schedule, nothing to reorder{}", self.races())
            }
            Verdict::Passed if coverage.is_empty() => message.clone(),
            Verdict::Passed => {
                let cause = if message.is_empty() { String::new() } else { format!(": {message}") };
                format!(
                    "{}, {coverage}{cause}{}{}",
                    counted(*schedules, "schedule"),
                    self.outlook(),
                    self.races()
                )
            }
            Verdict::Failed if *schedules > 0 => {
                format!("{kind} in schedule {}", grouped(*schedules))
            }
            _ => shortened(message, LONGEST_RESULT).into_owned(),
        }
    }

    fn races(&self) -> String {
        match &self.unchecked_races {
            UncheckedRaces::All => "; data races not checked".to_owned(),
            UncheckedRaces::In(paths) if paths.is_empty() => String::new(),
            UncheckedRaces::In(paths) => format!("; data races accepted in {}", paths.join(", ")),
        }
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

    pub fn report(&self) -> String {
        let Outcome { answer, output, files, .. } = &self.outcome;
        let mut report = format!("{}\n", answer.report.trim_end());
        if !output.trim().is_empty() {
            let whose = if answer.schedules > 0 { "this schedule" } else { "the test" };
            report += &format!("\noutput of {whose}:\n");
            report.extend(
                output.lines().map(|line| format!("  {}\n", safe(&line.replace('\t', "    ")))),
            );
        }
        if let Some(folder) = files {
            report +=
                &format!("\nthe files that this schedule wrote are kept in {}\n", folder.display());
        }
        report
    }
}
