//! `selvedge test --loom`.

use std::sync::LazyLock;

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

static ON_LOOM: LazyLock<Subject> = LazyLock::new(|| {
    let dependencies =
        "[target.'cfg(loom)'.dependencies]\nloom = { version = '0.7', features = ['futures'] }\n[workspace]";
    let code = source("tests/unmodified/subjects/on_loom.rs");
    Subject::new(
        "on_loom",
        &[("Cargo.toml", &manifest("on_loom", dependencies)), ("src/lib.rs", &code)],
    )
});

#[track_caller]
fn on_loom(words: &str, status: i32) -> Vec<Value> {
    Run::of(&mut ON_LOOM.test(&format!("--loom --json {words}"))).tests(status)
}

#[test]
fn a_pass_claims_only_what_was_covered() {
    let tests = on_loom("-- -- --skip failed:: --skip with_files::", 0);
    assert_eq!(tests.len(), 12);
    for test in &tests {
        let expected = match text(test, "test").split("::").next().unwrap() {
            "proved" | "flagged" => "exhaustive",
            "bounded" => "bounded",
            _ => "",
        };
        assert!(test["verdict"] == "passed" && text(test, "coverage") == expected, "{test}");
    }
    assert_eq!(named(&tests, "bounded::by_preemptions")["preemption_bound"], 0);
    assert!(named(&tests, "bounded::by_not_exploring")["preemption_bound"].is_null());

    let mut bounded = ON_LOOM.test("--loom --json -- registered_first");
    let tests = Run::of(bounded.env("LOOM_MAX_PREEMPTIONS", "1")).tests(0);
    assert_eq!(tests[0]["preemption_bound"], 1);
}

#[test]
fn every_failure_is_named_and_replays() {
    let tests = on_loom("-- failed::", 1);
    assert_eq!(tests.len(), 13);
    for test in &tests {
        let kind = format!("failed::{}", text(test, "kind").replace(' ', "_"));
        assert!(test["verdict"] == "failed" && text(test, "test").starts_with(&kind), "{test}");
        assert_eq!(replay(&ON_LOOM, test)["message"], test["message"]);
    }
}

#[test]
fn flags_turn_on_what_loom_leaves_out() {
    for name in ["early_timeouts", "spurious_wakeups", "weak_failures"] {
        let tests = on_loom(&format!("--{} -- flagged::", name.replace('_', "-")), 1);
        let failed: Vec<_> = tests.iter().filter(|test| test["verdict"] == "failed").collect();
        assert_eq!(failed, [named(&tests, &format!("flagged::{name}"))]);
        assert_eq!(replay(&ON_LOOM, failed[0])["message"], failed[0]["message"]);
    }
}

#[test]
fn files_are_private_here_too() {
    let tests = on_loom("-- with_files::", 1);
    assert!(!ON_LOOM.folder.join("written").exists());
    let kept = format!("{}/written", text(named(&tests, "with_files::writes_and_fails"), "files"));
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "by a model");
    assert_eq!(named(&tests, "with_files::starts_a_process")["verdict"], "unsupported");
}
