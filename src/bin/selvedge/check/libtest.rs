//! Reads the verdicts out of what `cargo test` prints. On stable Rust there is
//! no other way to learn them.

use std::collections::{BTreeMap, BTreeSet};

/// What one test process reported.
#[derive(Default)]
pub struct Process {
    pub failed: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
    pub has_started: bool,
    pub has_finished: bool,
    /// Everything but the lines of passing tests.
    pub output: String,
}

impl Process {
    pub fn has_died(&self) -> bool {
        self.has_started && !self.has_finished
    }
}

#[derive(Default)]
pub struct Transcript {
    /// By test target.
    pub processes: BTreeMap<String, Process>,
    pub tests_done: u64,
    current: String,
    /// The names under the latest `failures:` heading.
    listed: Vec<String>,
}

impl Transcript {
    /// `targets` gives the target of each test executable's file name.
    pub fn read_line(&mut self, line: &str, targets: &BTreeMap<String, String>) {
        let announced = line
            .strip_prefix("     Running ")
            .and_then(|rest| targets.iter().find(|(file, _)| rest.contains(*file)));
        let doctests =
            line.strip_prefix("   Doc-tests ").map(|name| format!("the doctests of {name}"));
        if let Some(target) = announced.map(|(_, target)| target.clone()).or(doctests) {
            self.current = target;
            return;
        }
        let process = self.processes.entry(self.current.clone()).or_default();
        let result = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... "));
        if let Some((name, result)) = result {
            self.tests_done += 1;
            if result.starts_with("ignored") {
                process.ignored.insert(name.trim_end_matches(" - should panic").to_owned());
            }
            if result == "ok" || result.starts_with("ignored") {
                return;
            }
        } else if line.starts_with("running ")
            && (line.ends_with(" tests") || line.ends_with(" test"))
        {
            (process.has_started, process.has_finished) = (true, false);
        } else if line == "failures:" {
            self.listed.clear();
        } else if let Some(name) = line.strip_prefix("    ") {
            self.listed.push(name.to_owned());
        } else if let Some(result) = line.strip_prefix("test result: ") {
            // A test's own output may hold such a line, but the real one is last.
            process.has_finished = true;
            process.failed =
                self.listed.drain(..).filter(|_| result.starts_with("FAILED")).collect();
        }
        process.output.extend([line, "\n"]);
    }
}
