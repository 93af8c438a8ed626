//! Reads the verdicts out of what `cargo test` prints. On stable Rust there is
//! no other way to learn them.

use std::collections::BTreeMap;

const DOCTESTS: &str = "the doctests of ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Ignored,
}

/// What one test process reported.
#[derive(Default)]
pub struct Process {
    /// The tests that finished.
    pub outcomes: BTreeMap<String, Outcome>,
    pub has_started: bool,
    pub has_finished: bool,
    /// The signal that killed it, such as `SIGSEGV`.
    pub signal: Option<String>,
    /// Everything but the lines of passing tests.
    pub output: String,
    /// The test whose line its own output has cut short of the verdict.
    awaited: Option<String>,
    /// How many tests it said that it would run.
    announced: u64,
    /// The names under the latest `failures:` heading.
    failures: Vec<String>,
}

impl Process {
    pub fn has_died(&self) -> bool {
        self.has_started && !self.has_finished
    }

    pub fn has_refused_its_arguments(&self) -> bool {
        !self.has_started && self.output.contains("error: Unrecognized option")
    }

    /// The tests that `--list` printed.
    pub fn listed(&self) -> Vec<String> {
        let name = |line: &str| {
            Some(line.strip_suffix(": test").or(line.strip_suffix(": benchmark"))?.to_owned())
        };
        self.output.lines().filter_map(name).collect()
    }

    /// Returns whether the line finished a test.
    fn read_line(&mut self, line: &str) -> bool {
        // With `--nocapture`, a test's own output may come before any part of its line.
        let mut verdict = line;
        if let Some((start, rest)) = line.split_once(" ... ") {
            if let Some((_, name)) = start.split_once("test ") {
                self.awaited = Some(name.trim_end_matches(" - should panic").to_owned());
                verdict = rest;
            }
        }
        let outcome = match verdict {
            _ if verdict.starts_with("ignored") => Some(Outcome::Ignored),
            _ if verdict.ends_with("ok") => Some(Outcome::Passed),
            _ if verdict.ends_with("FAILED") => Some(Outcome::Failed),
            _ => None,
        };
        let finished = outcome.and_then(|outcome| Some((self.awaited.take()?, outcome)));
        if !matches!(finished, Some((_, Outcome::Passed | Outcome::Ignored))) {
            self.output.extend([line, "\n"]);
            self.read_other_line(line);
        }
        // What follows the first list of failures is the tests' own output.
        finished.map(|(name, outcome)| self.outcomes.entry(name).or_insert(outcome)).is_some()
    }

    fn read_other_line(&mut self, line: &str) {
        if let Some(rest) = line
            .strip_prefix("running ")
            .filter(|rest| rest.ends_with(" tests") || rest.ends_with(" test"))
        {
            if self.has_finished || !self.has_started {
                (self.has_started, self.has_finished, self.announced) =
                    (true, false, sum_of_numbers(rest));
            }
        } else if line == "failures:" {
            self.failures.clear();
        } else if let Some(name) = line.strip_prefix("    ") {
            self.failures.push(name.to_owned());
        } else if let Some(result) = line.strip_prefix("test result: ") {
            // A test may run other tests, whose lines then come before the real ones.
            let counts = result.split_once(" measured").map_or(result, |(counts, _)| counts);
            if sum_of_numbers(counts) != self.announced {
                return;
            }
            self.has_finished = true;
            self.outcomes.retain(|_, outcome| *outcome != Outcome::Failed);
            let failed = self.failures.drain(..).filter(|_| result.starts_with("FAILED"));
            self.outcomes.extend(failed.map(|name| (name, Outcome::Failed)));
        } else if line.starts_with("  process didn't exit successfully: ") {
            let signal = line.rsplit_once("(signal: ").and_then(|(_, rest)| rest.split_once(", "));
            self.signal = signal.and_then(|(_, name)| Some(name.split_once(':')?.0.to_owned()));
        }
    }
}

fn sum_of_numbers(text: &str) -> u64 {
    text.split(' ').filter_map(|word| word.parse::<u64>().ok()).sum()
}

pub fn is_doctests(target: &str) -> bool {
    target.starts_with(DOCTESTS)
}

#[derive(Default)]
pub struct Transcript {
    /// By test target.
    processes: BTreeMap<String, Process>,
    tests_done: u64,
    current: String,
}

impl Transcript {
    /// Returns whether the line began a target or finished a test. `targets` gives
    /// the target of each test executable's file name.
    pub fn read_line(&mut self, line: &str, targets: &BTreeMap<String, String>) -> bool {
        // A process that died may have left its last line unfinished.
        let announced = line.split_once("     Running ").and_then(|(_, rest)| {
            targets.iter().find(|(file, _)| rest.contains(*file)).map(|(_, target)| target.clone())
        });
        let doctests =
            line.split_once("   Doc-tests ").map(|(_, name)| format!("{DOCTESTS}{name}"));
        if let Some(target) = announced.or(doctests) {
            self.current = target;
            return true;
        }
        let is_done = self.processes.entry(self.current.clone()).or_default().read_line(line);
        self.tests_done += u64::from(is_done);
        is_done
    }

    pub fn tests_done(&self) -> u64 {
        self.tests_done
    }

    pub fn current_target(&self) -> &str {
        &self.current
    }

    pub fn into_processes(self) -> BTreeMap<String, Process> {
        self.processes
    }
}
