//! The verdicts: as lines for people, as JSON, and as a CI job page.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use selvedge::format::progress::{about, next_log_line};
use selvedge::format::test_run::{Answer, Verdict};
use selvedge::format::text::{counted, grouped, padded, safe, safe_lines, shortened};
use serde_json::json;

use super::conclusion::{Conclusion, Gap, Pass};
use super::targets::{Suite, Test};
use crate::markdown::{fenced, markdown, table};
use crate::terminal::Progress;

/// A longer token is left in a file, which the replay command names.
const LONGEST_TOKEN: usize = 2_000;
const LONGEST_RESULT: usize = 1_000;
/// GitHub refuses a job page of over 1 MiB. In bytes, the parts of ours come to 2.75 times this.
const PAGE_PART: usize = 350 << 10;
const SHORTEST_REPORT: usize = 4 << 10;

pub struct Outcome {
    pub answer: Answer,
    /// What the failing schedule printed.
    pub output: String,
    /// Holds the files that it wrote.
    pub files: Option<PathBuf>,
    pub elapsed: Duration,
}

struct Entry<'a> {
    test: &'a Test,
    outcome: Outcome,
    replay: Option<String>,
}

pub struct Output<'a> {
    suite: &'a Suite,
    is_json: bool,
    expected: usize,
    allowed: &'a [Gap],
    entries: Vec<Entry<'a>>,
    progress: Progress,
    started: Instant,
    next_log_line: Duration,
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

impl Entry<'_> {
    /// What was covered, or why nothing was.
    fn result(&self) -> String {
        let Answer { verdict, coverage, schedules, kind, message, .. } = &self.outcome.answer;
        match verdict {
            Verdict::Passed if Pass::of(&self.outcome.answer) == Some(Pass::NothingToReorder) => {
                "1 schedule, nothing to reorder".to_owned()
            }
            Verdict::Passed if coverage.is_empty() => message.clone(),
            Verdict::Passed if !message.is_empty() => {
                format!("{}, since {message}", counted(*schedules, "schedule"))
            }
            Verdict::Passed => {
                format!("{}, {coverage}{}", counted(*schedules, "schedule"), self.outlook())
            }
            Verdict::Failed if *schedules > 0 => {
                format!("{kind} in schedule {}", grouped(*schedules))
            }
            _ => shortened(message, LONGEST_RESULT).into_owned(),
        }
    }

    /// What is known of a proof that did not finish.
    fn outlook(&self) -> String {
        let answer = &self.outcome.answer;
        let parts = [
            answer.preemption_bound.map(|most| {
                format!("; no failure with up to {}", counted(most as u64, "preemption"))
            }),
            answer.estimate.map(|estimate| format!("; a proof takes {}", about(estimate))),
            answer
                .estimate_without_delays
                .map(|left| format!(", or {} with --max-delay 0ms", about(left))),
        ];
        parts.into_iter().flatten().collect()
    }

    fn json(&self) -> serde_json::Value {
        let Outcome { answer, output, files, elapsed } = &self.outcome;
        let some = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let mut object = json!({
            "test": self.test.name,
            "target": self.test.target.name,
            "verdict": answer.verdict.name(),
            "coverage": some(&answer.coverage),
            "schedules": answer.schedules,
            "scouted": answer.scouted,
            "preemption_bound": answer.preemption_bound,
            "estimate": answer.estimate,
            "threads": answer.threads,
            "seconds": elapsed.as_secs_f64(),
            "warnings": answer.warnings,
            "reached": answer.reached,
        });
        let if_failed = |text: &str| some(text).filter(|_| answer.verdict == Verdict::Failed);
        let rest = [
            ("message", some(&answer.message)),
            ("token", some(&answer.token)),
            ("replay", self.replay.clone()),
            ("kind", if_failed(&answer.kind)),
            ("report", if_failed(&answer.report)),
            ("output", if_failed(output)),
            ("files", files.as_ref().map(|folder| folder.display().to_string())),
        ];
        for (key, text) in rest.into_iter().filter_map(|(key, text)| Some((key, text?))) {
            object[key] = text.into();
        }
        object
    }

    fn report(&self) -> String {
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

impl<'a> Output<'a> {
    pub fn new(suite: &'a Suite, is_json: bool, expected: usize, allowed: &'a [Gap]) -> Self {
        Self {
            suite,
            is_json,
            expected,
            allowed,
            entries: Vec::new(),
            progress: Progress::new(true),
            started: Instant::now(),
            next_log_line: next_log_line(Duration::ZERO),
        }
    }

    /// The exit code must tell the truth even if nobody is reading.
    fn say(&self, text: &str) {
        self.progress.suspend(|| {
            let _ = if self.is_json {
                io::stderr().write_all(text.as_bytes())
            } else {
                io::stdout().write_all(text.as_bytes())
            };
        });
    }

    fn name_of(&self, test: &Test) -> String {
        self.suite.name_of(test)
    }

    fn replay_command(&self, test: &Test, token: &str) -> String {
        let in_file = || {
            let path = self.suite.folder().join(format!(
                "{:x}.token",
                BuildHasherDefault::<DefaultHasher>::new().hash_one(token)
            ));
            std::fs::write(&path, token).ok()?;
            Some(shlex::try_quote(&format!("@{}", path.display())).ok()?.into_owned())
        };
        let token =
            (token.len() > LONGEST_TOKEN).then(in_file).flatten().unwrap_or(token.to_owned());
        format!("selvedge test --replay {token} {}", self.suite.arguments_for(test))
    }

    pub fn add(&mut self, test: &'a Test, outcome: Outcome) {
        let Answer { verdict, token, .. } = &outcome.answer;
        let (verdict, replay) =
            (*verdict, (!token.is_empty()).then(|| self.replay_command(test, token)));
        let entry = Entry { test, outcome, replay };
        if self.is_json {
            self.progress.suspend(|| _ = writeln!(io::stdout(), "{}", entry.json()));
        } else {
            let word = if verdict == Verdict::Failed { "FAILED" } else { verdict.name() };
            let result = Some(entry.result())
                .filter(|result| !result.is_empty())
                .map(|result| format!(": {result}"));
            let line =
                format!("{}{}{}", padded(word, 12), self.name_of(test), result.unwrap_or_default());
            let warnings = entry
                .outcome
                .answer
                .warnings
                .iter()
                .map(|warning| format!("{}{warning}", padded("  warning", 12)));
            self.say(
                &[line]
                    .into_iter()
                    .chain(warnings)
                    .map(|line| safe(&line) + "\n")
                    .collect::<String>(),
            );
        }
        self.entries.push(entry);
    }

    /// `running` gives a test's progress, and how long it has been running.
    pub fn show_progress(&mut self, running: impl Fn() -> Option<(String, Duration)>) {
        let (elapsed, done, expected) = (self.started.elapsed(), self.entries.len(), self.expected);
        let line = |running: &str| {
            format!("{} s: {done} of {expected} tests done; {running}", elapsed.as_secs())
        };
        self.progress.show(|| line(&running().unwrap_or_default().0));
        if self.progress.is_log() && elapsed >= self.next_log_line {
            let is_long = |(_, time): &(String, Duration)| *time >= next_log_line(Duration::ZERO);
            if let Some((running, _)) = running().filter(is_long) {
                self.next_log_line = next_log_line(elapsed);
                self.progress.leave(&line(&running));
            }
        }
    }

    fn failures(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| entry.outcome.answer.verdict == Verdict::Failed)
    }

    pub fn conclusion(&self) -> Conclusion<'_> {
        let results =
            self.entries.iter().map(|entry| (self.name_of(entry.test), &entry.outcome.answer));
        let (expected, allowed, left_out) = (self.expected, self.allowed, self.suite.left_out());
        Conclusion { results: results.collect(), expected, allowed, left_out }
    }

    fn counts(&self) -> String {
        format!("{} in {:.1} s", self.conclusion().counts(), self.started.elapsed().as_secs_f64())
    }

    pub fn finish(&mut self) {
        self.progress = Progress::new(false);
        for entry in self.failures() {
            let replay = entry.replay.as_ref().map(|command| format!("\nreplay: {command}\n"));
            self.say(&format!(
                "\n{}\n",
                safe_lines(&(entry.report() + &replay.unwrap_or_default()))
            ));
        }
        let lines = [self.counts()].into_iter().chain(self.conclusion().remarks());
        self.say(&format!("\n{}", lines.map(|line| safe(&line) + "\n").collect::<String>()));
    }

    pub fn summary(&self) -> String {
        let mut page = format!("## selvedge\n\n**{}**\n\n", markdown(&self.counts()));
        let remarks = self.conclusion().remarks().join("\n");
        page.extend(
            (!remarks.is_empty()).then(|| fenced("text", &shortened(&remarks, PAGE_PART / 4))),
        );
        let failures = self.failures().count();
        let share = (PAGE_PART / failures.max(1)).max(SHORTEST_REPORT);
        let sections = self.failures().map(|entry| {
            let (name, report) = (markdown(&self.name_of(entry.test)), entry.report());
            let replay = entry.replay.as_ref().map(|command| fenced("sh", command));
            format!(
                "### {name}\n\n{}{}",
                fenced("text", &shortened(&report, share)),
                replay.unwrap_or_default()
            )
        });
        page += &within(sections.collect(), PAGE_PART * 3 / 2, "failures");

        let row = |entry: &Entry<'_>| {
            let remarks = [entry.result()].into_iter().chain(entry.outcome.answer.warnings.clone());
            let remarks =
                shortened(&Vec::from_iter(remarks).join("; "), LONGEST_RESULT).into_owned();
            [self.name_of(entry.test), entry.outcome.answer.verdict.name().to_owned(), remarks]
        };
        let mut rows: Vec<_> = self.entries.iter().map(row).collect();
        rows.sort_unstable();
        rows.insert(0, ["test", "verdict", "result"].map(str::to_owned));
        let lines = table(&rows, &[]).split_inclusive('\n').map(str::to_owned).collect();
        page + &within(lines, PAGE_PART, "rows")
    }
}

/// As many of the `parts` as fit in so many bytes, and a line for the rest.
fn within(parts: Vec<String>, bytes: usize, noun: &str) -> String {
    let mut used = 0;
    let fitting = parts.iter().take_while(|part| {
        used += part.len();
        used <= bytes
    });
    let (kept, rest) = parts.split_at(fitting.count());
    let note = (!rest.is_empty())
        .then(|| format!("\n{} more {noun} are in the job's log.\n\n", rest.len()));
    kept.concat() + &note.unwrap_or_default()
}

/// Prints the tests, as libtest does or as JSON.
pub fn list(suite: &Suite, tests: &[&Test], is_json: bool) {
    let line = |test: &&Test| match is_json {
        true => {
            json!({ "test": test.name, "target": test.target.name, "ignored": test.is_ignored })
                .to_string()
        }
        false => format!("{}: test", safe(&suite.name_of(test))),
    };
    let _ = io::stdout()
        .write_all(tests.iter().map(|test| line(test) + "\n").collect::<String>().as_bytes());
}
