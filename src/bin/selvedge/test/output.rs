//! The verdicts: as lines for people, as JSON, and as a CI job page.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use selvedge::format::progress::{about, next_log_line};
use selvedge::format::test_run::{Answer, Verdict};
use selvedge::format::text::{counted, grouped, padded, safe, safe_lines};
use serde_json::json;

use super::targets::{Suite, Test};
use crate::markdown::{fenced, markdown, table};
use crate::terminal::Progress;

const VERDICTS: [Verdict; 5] =
    [Verdict::Passed, Verdict::Failed, Verdict::Unfinished, Verdict::Unsupported, Verdict::Ignored];
/// A longer token is left in a file, which the replay command names.
const LONGEST_TOKEN: usize = 2_000;

pub struct Outcome {
    pub answer: Answer,
    /// What the failing schedule printed.
    pub output: String,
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
    has_several_targets: bool,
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
            elapsed: Duration::ZERO,
        }
    }
}

impl Entry<'_> {
    /// What was covered, or why nothing was.
    fn result(&self) -> String {
        let Answer { verdict, coverage, schedules, threads, kind, message, .. } =
            &self.outcome.answer;
        match verdict {
            Verdict::Passed if (*schedules, *threads) == (1, 1) && coverage == "exhaustive" => {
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
            _ => message.clone(),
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
        let Outcome { answer, output, elapsed } = &self.outcome;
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
        ];
        for (key, text) in rest.into_iter().filter_map(|(key, text)| Some((key, text?))) {
            object[key] = text.into();
        }
        object
    }

    fn report(&self) -> String {
        let Outcome { answer, output, .. } = &self.outcome;
        let mut report = format!("{}\n", answer.report.trim_end());
        if !output.trim().is_empty() {
            let whose = if answer.schedules > 0 { "this schedule" } else { "the test" };
            report += &format!("\noutput of {whose}:\n");
            report.extend(
                output.lines().map(|line| format!("  {}\n", safe(&line.replace('\t', "    ")))),
            );
        }
        report
    }
}

impl<'a> Output<'a> {
    pub fn new(suite: &'a Suite, is_json: bool, is_replay: bool, tests: usize) -> Self {
        Self {
            suite,
            is_json,
            expected: if is_replay { 1 } else { tests },
            has_several_targets: suite
                .tests()
                .windows(2)
                .any(|pair| pair[0].target.name != pair[1].target.name),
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
        if self.has_several_targets {
            format!("{} {}", test.target.name, test.name)
        } else {
            test.name.clone()
        }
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

    pub fn count(&self, verdict: Verdict) -> usize {
        self.entries.iter().filter(|entry| entry.outcome.answer.verdict == verdict).count()
    }

    fn failures(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| entry.outcome.answer.verdict == Verdict::Failed)
    }

    fn conclusion(&self) -> String {
        if self.expected == 0 {
            return "no test was selected, so nothing was checked".to_owned();
        }
        let answers = self.entries.iter().map(|entry| &entry.outcome.answer);
        let proved = answers.filter(|answer| answer.coverage == "exhaustive").count();
        let part = |verdict: Verdict| match (verdict, self.count(verdict)) {
            (Verdict::Passed, count) if count > 0 => {
                Some(format!("{count} passed ({proved} exhaustively)"))
            }
            (Verdict::Passed | Verdict::Failed, count) | (_, count @ 1..) => {
                Some(format!("{count} {}", verdict.name()))
            }
            _ => None,
        };
        let left = Some(self.expected - self.entries.len()).filter(|&left| left > 0);
        let parts: Vec<_> = VERDICTS
            .into_iter()
            .filter_map(part)
            .chain(left.map(|left| format!("{left} not run")))
            .collect();
        format!("{} in {:.1} s", parts.join(", "), self.started.elapsed().as_secs_f64())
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
        self.say(&format!("\n{}\n", self.conclusion()));
    }

    pub fn summary(&self) -> String {
        let mut page = format!("## selvedge\n\n**{}**\n\n", markdown(&self.conclusion()));
        for entry in self.failures() {
            page += &format!(
                "### {}\n\n{}",
                markdown(&self.name_of(entry.test)),
                fenced("text", &entry.report())
            );
            page.extend(entry.replay.iter().map(|command| fenced("sh", command)));
        }
        let row = |entry: &Entry<'_>| {
            let remarks = [entry.result()].into_iter().chain(entry.outcome.answer.warnings.clone());
            [
                self.name_of(entry.test),
                entry.outcome.answer.verdict.name().to_owned(),
                Vec::from_iter(remarks).join("; "),
            ]
        };
        let mut rows: Vec<_> = self.entries.iter().map(row).collect();
        rows.sort_unstable();
        rows.insert(0, ["test", "verdict", "result"].map(str::to_owned));
        page + &table(&rows, &[])
    }
}
