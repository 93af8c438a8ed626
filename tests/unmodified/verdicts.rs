//! What is said of each kind of test.

use std::net::TcpListener;

use crate::subject::{source, Run};
use crate::{named, plain, replay, text, PLAIN};

/// The line of the subject that holds `code`, as reports give it.
fn line_of(code: &str) -> String {
    let lines = source("tests/unmodified/subjects/plain.rs");
    format!("src/lib.rs:{}", 1 + lines.lines().position(|line| line.contains(code)).unwrap())
}

#[test]
fn a_test_with_nothing_to_reorder_takes_one_schedule() {
    for test in plain("-- single::", 0) {
        // tokio makes a `HashMap`.
        let draws = test["coverage"] == "sampled" && text(&test, "test").contains("tokio");
        assert!(
            test["verdict"] == "passed"
                && (draws || test["schedules"] == 1)
                && test["scouted"] == 0,
            "{test}"
        );
    }
}

#[test]
fn a_small_test_is_proved() {
    let tests = plain("--schedules 1000 -- proved::", 0);
    tests.iter().for_each(|test| assert_eq!(test["coverage"], "exhaustive", "{test}"));
    assert!(!PLAIN.folder.join("made").exists());
    assert!(named(&tests, "proved::starts_afresh")["schedules"].as_u64() > Some(3));
}

#[test]
fn threads_that_share_nothing_pass_with_no_claim() {
    let tests = plain("-- vacuous::", 0);
    tests.iter().for_each(|test| {
        assert!(
            test["coverage"] == "bounded" && text(test, "message").contains("share nothing"),
            "{test}"
        )
    });
    assert!(named(&tests, "vacuous::detaches_a_panic")["warnings"]
        .to_string()
        .contains("nobody hears this"));
}

#[test]
fn a_larger_one_is_sampled() {
    for (words, schedules) in
        [("--schedules 500 -- sampled::", 500), ("--schedules 5 -- long::", 5)]
    {
        for test in plain(words, 0) {
            assert!(test["coverage"] == "sampled" && test["schedules"] == schedules, "{test}");
        }
    }
}

#[test]
fn every_failure_is_explained_and_replays() {
    let expected = [
        ("a_close_timeout_races", "panic", "TIMEOUT"),
        ("a_lease_runs_out", "panic", "HELD UP"),
        ("abort", "crash", "aborted the process"),
        (
            "deadlock",
            "deadlock",
            &format!("waits in lock_api::Mutex::lock  {}", line_of("one waits here")),
        ),
        ("behind_a_c_mutex", "panic", "locks mutex"),
        ("double_free", "use after free", "double free"),
        ("double_panic", "panic", "could not unwind"),
        ("exit", "crash", "status 3"),
        ("livelock", "livelock", "never happens"),
        ("lost_update", "panic", "1 preemption"),
        ("race_on_an_arcs_count", "panic", "strong_count"),
        ("result", "panic", "returned an error"),
        ("segfault", "crash", &format!("SIGSEGV at {}", line_of("8 as *mut"))),
        ("should_panic_but_does_not", "panic", "should have panicked"),
        ("should_panic_otherwise", "panic", "not with \"another\""),
        ("should_panic_with_text", "panic", "should have panicked"),
        ("skips_its_clean_up", "panic", "before the clean-up"),
        ("shows_addresses", "panic", "0x"),
        ("stack_overflow", "crash", "overflowed its stack"),
        ("tokio_tasks_race", "panic", "| async@lib.rs:"),
        ("use_after_free", "data race", "main freed it"),
    ];
    let tests = plain("--time-limit 100 -- failed::", 1);
    assert_eq!(tests.len(), expected.len());
    for (name, kind, phrase) in expected {
        let test = named(&tests, &format!("failed::{name}"));
        assert!(test["kind"] == kind && text(test, "report").contains(phrase), "{test}");
        let again = replay(&PLAIN, test);
        ["message", "token", "output"].iter().for_each(|key| assert_eq!(again[key], test[key]));
    }
    assert_eq!(named(&tests, "failed::lost_update")["output"], "saw 0\nsaw 0\n");
    assert!(text(named(&tests, "failed::result"), "output").contains("the cause"));
}

#[test]
fn an_endless_test_is_unfinished() {
    for test in plain("--time-limit 0.5 -- unfinished::", 3) {
        assert!(test["verdict"] == "unfinished" && test["coverage"].is_null(), "{test}");
    }
}

#[test]
fn a_call_that_cannot_be_modelled_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = PLAIN.test("--json -- unsupported::");
    for test in
        Run::of(command.env("RUNNERS_ADDRESS", listener.local_addr().unwrap().to_string())).tests(3)
    {
        let call = text(&test, "test").trim_start_matches("unsupported::").trim_end_matches('_');
        assert!(test["verdict"] == "unsupported" && test["coverage"].is_null(), "{test}");
        assert!(text(&test, "message").contains(call), "{test}");
    }
}

#[test]
fn an_ignored_test_runs_only_when_asked_for() {
    assert_eq!(plain("-- ignored::", 3)[0]["verdict"], "ignored");
    assert_eq!(replay(&PLAIN, &plain("-- -- --ignored", 1)[0])["verdict"], "failed");
}
