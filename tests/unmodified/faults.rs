//! `--faults`.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::tasks::TOKIO;
use crate::{named, replay, text};

const CODE: &str = "tests/unmodified/subjects/faults.rs";

fn subject(name: &str, settings: &str) -> Subject {
    let manifest = manifest(name, &format!("{TOKIO}\n[workspace]\n{settings}"));
    Subject::new(name, &[("Cargo.toml", &manifest), ("src/lib.rs", &source(CODE))])
}

static FAULTS: LazyLock<Subject> = LazyLock::new(|| subject("faults", ""));

#[track_caller]
fn run(subject: &Subject, words: &str, status: i32) -> Vec<Value> {
    Run::of(&mut subject.test(&format!("--json --schedules 400 {words}"))).tests(status)
}

#[test]
fn each_bug_fails_and_each_repair_passes() {
    let tests = run(&FAULTS, "--faults", 1);
    let bugs = [
        ("feeder", "lost error", "thread 1 at src/lib.rs:"),
        ("idle_worker", "deadlock", "until a second timeout ended that"),
        ("dead_writer", "deadlock", "its write fails with \"No space left on device"),
        ("reader", "lost error", "its read fails with \"Input/output error"),
        ("short_write", "lost error", "its write is short"),
        ("interrupted_read", "lost error", "its read is interrupted"),
        ("missing_thread", "lost error", "it cannot start a thread"),
        ("unsaved_file", "lost error", "its rename fails"),
        ("sliced_wait", "lost error", "a minute passes"),
        ("tokio_timeout", "lost error", "times out"),
        ("tokio_file", "lost error", "its write fails"),
    ];
    for (name, kind, words) in bugs {
        let bug = named(&tests, &format!("{name}::bug"));
        assert!(text(bug, "kind") == kind && text(bug, "message").contains(words), "{bug}");
        assert!(text(bug, "report").contains("FAULT: "), "{bug}");
    }
    for test in tests.iter().filter(|test| !text(test, "test").ends_with("::bug")) {
        assert!(
            test["verdict"] == "passed" && test["fault_places_tried"] == test["fault_places"],
            "{test}"
        );
        let has_no_place =
            ["sound::with_a_call_of_its_own", "sound::with_a_sleep_that_orders_a_thread"]
                .contains(&text(test, "test"));
        assert_eq!(test["fault_places"] == 0, has_no_place, "{test}");
    }
    // Each of three loads has an open, and two reads that can fail, be interrupted or be short.
    assert_eq!(named(&tests, "sound::with_many_places")["fault_places"], 21);
    for name in ["feeder::bug", "idle_worker::bug", "short_write::bug"] {
        assert_eq!(replay(&FAULTS, named(&tests, name))["message"], named(&tests, name)["message"]);
    }
}

#[test]
fn without_the_flag_only_background_timeouts_fire_and_a_pass_names_the_others() {
    let line = |text: &str| {
        Value::from_iter([format!(
            "src/lib.rs:{}",
            1 + source(CODE).lines().position(|line| line.contains(text)).unwrap()
        )])
    };
    let tests = run(&FAULTS, "", 1);
    let failed =
        tests.iter().filter(|test| test["verdict"] == "failed").map(|test| text(test, "test"));
    assert_eq!(Vec::from_iter(failed), ["feeder::bug", "idle_worker::bug"]);
    assert_eq!(named(&tests, "idle_worker::fixed")["long_timeouts"], line("the job has run"));
    assert_eq!(named(&tests, "feeder::fixed")["long_timeouts"], Value::Array(Vec::new()));
    assert_eq!(
        run(&FAULTS, "--faults none -- feeder::bug", 0)[0]["long_timeouts"],
        line("The feeder waits")
    );
}

#[test]
fn kinds_and_places_can_be_left_out_and_a_recorded_fault_comes_back() {
    let settings = "[package.metadata.selvedge]\nfaults = ['errors', 'short']\nexempt-faults = ['exempt::reader']";
    let subject = subject("exempt", settings);
    let _ = fs::remove_dir_all(subject.folder.join("selvedge-regressions"));
    run(&subject, "-- -- feeder::bug reader::bug interrupted_read::bug", 0);
    run(&subject, "--record -- unsaved_file::bug", 1);
    let again = run(&subject, "--faults none -- unsaved_file::bug", 1).remove(0);
    assert!(again["kind"] == "lost error" && !text(&again, "regression").is_empty(), "{again}");

    fs::copy("tests/data/regression-v1.toml", subject.folder.join(text(&again, "regression")))
        .unwrap();
    let stored = run(&subject, "--faults none -- unsaved_file::bug", 1).remove(0);
    assert_eq!(stored["message"], again["message"]);
}
