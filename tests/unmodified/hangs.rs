//! Schedules that never end, and those that are only long.

use std::sync::LazyLock;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

static HANGS: LazyLock<Subject> = LazyLock::new(|| {
    let code = source("tests/unmodified/subjects/hangs.rs");
    Subject::new(
        "hangs",
        &[("Cargo.toml", &manifest("hangs", "[workspace]")), ("src/lib.rs", &code)],
    )
});

#[test]
fn a_hang_is_a_failure_with_a_token() {
    let expected = [
        ("always_behind_a_heartbeat", "livelock", "never happens"),
        ("in_a_race_behind_a_heartbeat", "livelock", "never happens"),
        ("polls_slowly_behind_a_heartbeat", "livelock", "never happens"),
        ("spins_alone", "livelock", "never happens"),
        ("counts_in_a_race", "livelock", "far longer than another"),
        ("counts_in_the_first_schedule", "livelock", "far longer than another"),
        ("computes_after_a_long_set_up", "stall", "main never stops computing at src/lib.rs"),
    ];
    let run =
        |words: &str| Run::of(&mut HANGS.test(&format!("--json --schedules 50 {words}"))).tests(1);
    let mut tests = run("--time-limit 3 -- failed:: -- --skip long_set_up");
    // On a busy machine a time limit could end its search before the race is found.
    tests.extend(run("-- long_set_up"));
    assert_eq!(tests.len(), expected.len());
    for (name, kind, phrase) in expected {
        let test = named(&tests, &format!("failed::{name}"));
        assert!(test["kind"] == kind && text(test, "message").contains(phrase), "{test}");
        assert!(!text(test, "report").contains("did not happen again"), "{test}");
    }
    for name in ["failed::in_a_race_behind_a_heartbeat", "failed::computes_after_a_long_set_up"] {
        assert_eq!(replay(&HANGS, named(&tests, name))["token"], named(&tests, name)["token"]);
    }
}

#[test]
fn a_long_schedule_is_no_hang() {
    for (test, schedules) in [("sleeps_for_long", 2), ("a_race_takes", 20), ("busy_threads", 5)] {
        let run =
            Run::of(&mut HANGS.test(&format!("--json --schedules {schedules} -- passed::{test}")));
        assert_eq!(run.tests(0)[0]["verdict"], "passed");
    }
}

#[test]
fn a_first_schedule_that_mostly_computes_is_unfinished_and_no_hang() {
    let run = Run::of(&mut HANGS.test("--json --time-limit 0.3 -- unfinished::"));
    assert_eq!(run.tests(3)[0]["verdict"], "unfinished");
}

#[test]
fn a_schedule_that_is_running_at_the_time_limit_still_counts() {
    let run = Run::of(&mut HANGS.test("--json --jobs 1 --time-limit 0.8 -- fails_late"));
    assert_eq!(run.tests(1)[0]["kind"], "crash");
}
