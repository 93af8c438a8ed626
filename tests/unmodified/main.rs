//! `selvedge test`, run as a process on crates that know nothing of it.

#![cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64"))]

mod builds;
mod faults;
mod files;
mod flags;
mod hangs;
mod litmus;
mod memory;
mod on_loom;
mod project;
mod races;
mod remarks;
mod restoring;
mod settings;
mod statuses;
mod stored;
mod subject;
mod system;
mod tasks;
mod verdicts;

use std::sync::LazyLock;

use serde_json::Value;

use subject::{manifest, source, Run, Subject, PUBLISHED};

static PLAIN: LazyLock<Subject> = LazyLock::new(|| {
    let dependencies = "parking_lot = '0.12'\nrustix = { version = '1', features = ['time'] }\n\
        tokio = { version = '1', features = ['macros', 'rt-multi-thread', 'net', 'time', 'io-util'] }\n[workspace]";
    let code = source("tests/unmodified/subjects/plain.rs");
    Subject::new(
        "plain",
        &[("Cargo.toml", &manifest("plain", dependencies)), ("src/lib.rs", &code)],
    )
});

#[track_caller]
fn plain(words: &str, status: i32) -> Vec<Value> {
    Run::of(&mut PLAIN.test(&format!("--json {words}"))).tests(status)
}

#[track_caller]
fn named<'a>(tests: &'a [Value], name: &str) -> &'a Value {
    tests
        .iter()
        .find(|test| test["test"] == name)
        .unwrap_or_else(|| panic!("no {name} in {tests:?}"))
}

fn text<'a>(test: &'a Value, key: &str) -> &'a str {
    test[key].as_str().unwrap_or_default()
}

/// Runs the command that a failure gives.
#[track_caller]
fn replay(subject: &Subject, failure: &Value) -> Value {
    let words = text(failure, "replay").strip_prefix("selvedge test ").unwrap();
    Run::of(&mut subject.test(&format!("--json {words}"))).tests(1).remove(0)
}

/// The benchmark runs them all.
#[test]
fn finds_published_bugs_and_passes_their_fixes() {
    for (index, bug) in PUBLISHED[..5].iter().enumerate() {
        let [faulty, fixed] = bug.3.map(|version| bug.subject(version, ""));
        let failure = Run::of(&mut faulty.test("--json --schedules 20000")).tests(1).remove(0);
        assert_eq!(replay(&faulty, &failure)["message"], failure["message"]);
        let schedules = 2 * failure["schedules"].as_u64().unwrap() + 500;
        let flag = bug.flag_for_fix();
        let passed =
            Run::of(&mut fixed.test(&format!("--json --schedules {schedules} {flag}"))).tests(0);
        assert_eq!(passed[0]["verdict"], "passed");
        if bug.1 == "tokio" {
            let report = text(&failure, "report");
            assert!(report.contains("main is stuck at src/lib.rs:8"), "{report}");
        }
        if index == 0 {
            let readme = source("README.md");
            assert!(readme.contains(&source("tests/unmodified/published/crossbeam_unbounded.rs")));
            let message =
                text(&failure, "message").replace("crossbeam_unbounded_0_5_14", "double_free");
            assert!(
                message.lines().all(|line| readme.contains(line)),
                "{}",
                text(&failure, "report")
            );
        }
    }
}
