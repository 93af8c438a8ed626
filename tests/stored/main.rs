//! Replay tokens that a release wrote, with their programs. They must replay in
//! every later release, so `program` and `pipeline` are frozen: a change to what
//! an existing word does would make its tokens stale.

#![cfg(feature = "loom")]

mod pipeline;
mod program;
mod record;

use std::collections::BTreeSet;
use std::process::Command;

use selvedge::check::Check;
use serde_json::Value;

use program::Program;

fn stored() -> Vec<Value> {
    let lines = include_str!("../data/v1/tokens.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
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

#[test]
fn every_version_1_token_replays_to_the_same_failure() {
    let mut problems = Vec::new();
    for entry in stored() {
        let program = Program::new(text(&entry, "program"), text(&entry, "forbidden"));
        let result = Check::replay(text(&entry, "token")).run(move || program.run());
        match result {
            Err(failure) if record::describe(&failure) == entry["failure"] => {}
            other => problems.push(format!("{entry}\n{other:?}")),
        }
    }
    assert!(problems.is_empty(), "{} tokens differ; the first:\n{}", problems.len(), problems[0]);
}

#[test]
fn the_tokens_cover_every_word_search_flag_and_budget() {
    let entries = stored();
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
    assert!(printed.contains("deadlock in named_by_its_token (replay, schedule 1,"), "{printed}");
}
