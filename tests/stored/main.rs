//! Replay tokens that a release wrote, with their programs. Every later release must lead each
//! to its failure, so `program`, `pipeline` and `specs` are frozen.

#![cfg(feature = "loom")]

mod pipeline;
mod program;
mod record;
#[cfg(feature = "proptest")]
mod specs;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use selvedge::check::Check;
use serde_json::Value;

use program::Program;

const RELEASES: [&str; 2] =
    [include_str!("../data/v1/tokens.jsonl"), include_str!("../data/v2/tokens.jsonl")];

fn parsed(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap()
}

/// The numbers in a version 1 token, decoded without the library.
fn numbers(token: &str) -> Vec<u64> {
    let (mut numbers, mut number, mut shift) = (Vec::new(), 0, 0);
    for digit in token.strip_prefix("s1-").unwrap().chars() {
        let digit = "0123456789abcdefghjkmnpqrstvwxyz".find(digit).unwrap() as u64;
        number |= (digit % 16) << shift;
        shift += 4;
        if digit < 16 {
            numbers.push(number);
            (number, shift) = (0, 0);
        }
    }
    numbers
}

/// What a token leads to.
#[derive(Debug, PartialEq)]
enum Migrated {
    SameFailure,
    /// The program has several failures, and the report names the token's after another.
    NamedInANote,
    OnlyOtherFailures,
    Gone,
}

fn migrate(entry: &Value, schedules: u64) -> Migrated {
    let program = Program::new(text(entry, "program"), text(entry, "forbidden"));
    let replay = |token: &str| {
        let (check, program) = (Check::replay(token).max_schedules(schedules), program.clone());
        check.shrink_limit(Duration::ZERO).run(move || program.run())
    };
    let is_stored_failure = |token: &str| {
        assert!(token.starts_with("s3-"), "{token}");
        let described = record::describe(&replay(token).unwrap_err());
        ["kind", "is_forbidden_outcome"].iter().all(|key| described[key] == entry["failure"][key])
    };
    let failure = match replay(text(entry, "token")) {
        Ok(report) => {
            assert!(report.warnings().iter().any(|line| line.starts_with("the failure is gone")));
            return Migrated::Gone;
        }
        Err(failure) => failure,
    };
    let report = failure.to_string();
    assert!(report.contains("from an earlier version"), "{report}");
    let mut noted = report.lines().filter_map(|line| Some(line.split_once("also near it: ")?.1));
    match is_stored_failure(&failure.token()) {
        true => Migrated::SameFailure,
        false if noted.any(is_stored_failure) => Migrated::NamedInANote,
        false => Migrated::OnlyOtherFailures,
    }
}

/// Returns how many are named only in a note.
fn assert_migrated(release: &str) -> usize {
    let false_alarms = include_str!("../data/false-alarms.txt");
    let (mut noted, mut problems) = (0, Vec::new());
    for entry in parsed(release) {
        let was_false = false_alarms.lines().any(|line| line == text(&entry, "token"));
        // The search is the same up to any limit, and most tokens need little of it.
        let migrated = match migrate(&entry, 30) {
            Migrated::SameFailure => Migrated::SameFailure,
            _ => migrate(&entry, if was_false { 300 } else { u64::MAX }),
        };
        match (migrated, was_false) {
            (Migrated::SameFailure, false)
            | (Migrated::Gone | Migrated::OnlyOtherFailures, true) => {}
            (Migrated::NamedInANote, false) => noted += 1,
            (migrated, _) => problems.push(format!("{migrated:?}: {entry}")),
        }
    }
    assert!(problems.is_empty(), "{} tokens differ:\n{}", problems.len(), problems.join("\n"));
    noted
}

#[test]
fn every_version_1_token_leads_to_its_failure_or_was_a_false_alarm() {
    assert!(assert_migrated(RELEASES[0]) <= 7);
}

#[test]
fn every_version_2_token_leads_to_its_failure() {
    assert_eq!(assert_migrated(RELEASES[1]), 0);
}

#[test]
fn a_stored_token_of_a_repaired_program_says_that_the_failure_is_gone() {
    let repaired = Program::new("join | lock0/lock1 | lock0/lock1", "");
    let token = include_str!("../data/v1/environment-token.txt");
    let report = Check::replay(token).run(move || repaired.run()).unwrap();
    assert!(report.warnings()[0].starts_with("the failure is gone"), "{report}");
    assert!(report.schedules() > 1_000, "{report}");
}

#[test]
fn the_tokens_cover_every_word_search_flag_and_budget() {
    let entries = parsed(RELEASES[0]);
    assert!(entries.len() >= 300);
    let distinct = |of: &dyn Fn(&Value) -> String| BTreeSet::from_iter(entries.iter().map(of));

    let used: BTreeSet<_> =
        entries.iter().flat_map(|entry| text(entry, "program").split([' ', '/'])).collect();
    let words = program::WORDS.iter().chain(pipeline::WORDS).flat_map(|group| group.split(' '));
    let unused: Vec<_> = words.filter(|word| !used.contains(word)).collect();
    assert!(unused.is_empty(), "{unused:?}");

    assert_eq!(distinct(&|entry| entry["search"].to_string()).len(), record::SEARCHES.len());
    assert_eq!(distinct(&|entry| entry["failure"]["kind"].to_string()).len(), 4);
    // The 16 combinations of the four flags, three values of each budget, and
    // whether the schedule ran into the step limit.
    for (place, values) in [(1, 16), (2, 3), (3, 3), (4, 3), (5, 2)] {
        let number = |entry: &Value| numbers(text(entry, "token"))[place].to_string();
        assert_eq!(distinct(&number).len(), values, "number {place}");
    }
}

/// A token names its check by a hash of this file's target, this test's name
/// and the check's order in it.
#[test]
#[ignore = "run by the test below"]
fn named_by_its_token() {
    Check::exhaustive().assert(|| {});
    let program = Program::new("join | lock0/lock1 | lock1/lock0", "");
    Check::exhaustive().assert(move || program.run());
}

#[test]
fn a_version_1_token_in_the_environment_finds_its_check() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["named_by_its_token", "--exact", "--ignored", "--nocapture"])
        .env("SELVEDGE_REPLAY", include_str!("../data/v1/environment-token.txt"))
        .env_remove("SELVEDGE_REPORTS")
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    assert!(printed.contains("deadlock in named_by_its_token (replay,"), "{printed}");
}
