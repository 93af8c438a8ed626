//! Async tests: their tasks in reports, `--multi-thread`, and failures that are recorded.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

const CODE: &str = "tests/unmodified/subjects/tasks.rs";
/// Subjects with the same features share one build of it.
pub const TOKIO: &str = "tokio = { version = '1', features = ['fs', 'io-util', 'macros', 'net', 'rt-multi-thread', 'test-util'] }";

fn subject(name: &str) -> Subject {
    let dependencies = &format!("async-executor = '1'\nfutures-lite = '2'\n{TOKIO}\n[workspace]");
    Subject::new(
        name,
        &[("Cargo.toml", &manifest(name, dependencies)), ("src/lib.rs", &source(CODE))],
    )
}

pub static TASKS: LazyLock<Subject> = LazyLock::new(|| subject("tasks"));

#[track_caller]
fn run(subject: &Subject, words: &str, status: i32) -> Vec<Value> {
    Run::of(&mut subject.test(&format!("--json {words}"))).tests(status)
}

/// The first that has this text.
fn line(text: &str) -> String {
    format!("src/lib.rs:{}", 1 + source(CODE).lines().position(|line| line.contains(text)).unwrap())
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

#[test]
fn a_report_speaks_of_tasks_and_fits_a_screen() {
    let tests = run(&TASKS, "--schedules 3000 -- failed::", 1);
    let report = |name: &str| text(named(&tests, &format!("failed::{name}")), "report");
    tests.iter().for_each(|test| {
        assert!(text(test, "report").lines().count() <= 45, "{}", text(test, "report"))
    });

    let (spawn, wait) = (line("spawn(worker("), line("may miss"));
    let stuck = format!(", spawned at {spawn}, is stuck at {wait}");
    assert_has(
        report("shutdown"),
        &[
            &stuck,
            "// It may miss the wake-up.",
            &format!("main is stuck at {}", line("worker.await")),
        ],
    );
    assert_has(report("shutdown"), &["-> false", "stores atomic", "Notify::notify_waiters"]);
    assert_eq!(named(&tests, "failed::shutdown")["line"], wait);

    let locks = report("last_item").lines().filter(|line| line.contains("locks mutex"));
    assert_eq!(locks.count(), 4, "{}", report("last_item"));
    assert_has(
        report("last_item"),
        &["| buy ", "| buy#2 ", &format!("the task spawned at {}", line("spawn(buy("))],
    );

    let for_ever = line("Nothing ends this");
    assert_has(
        report("behind_a_watchdog"),
        &[&format!("was pending at {for_ever} (and 29 more like it)")],
    );
    assert_eq!(report("behind_a_watchdog").matches("was pending").count(), 1);
    assert_has(
        report("on_another_executor"),
        &[&format!("wait_for_ever, spawned at {}, is stuck at {for_ever}", line("executor.spawn"))],
    );
    assert_has(
        report("with_a_missing_file_and_markup"),
        &["calls open on <b>absent -> ERROR: No such file"],
    );

    let failure = named(&tests, "failed::shutdown");
    assert!(text(failure, "replay").len() < 200, "{failure}");
    assert_eq!(replay(&TASKS, failure)["message"], failure["message"]);
    let whole = &run(
        &TASKS,
        &format!("--timeline --replay {} -- failed::shutdown", text(failure, "token")),
        1,
    )[0];
    assert_has(text(whole, "report"), &["spawns tokio-r", "waits in tokio", &stuck]);
    let page = fs::read_to_string(text(failure, "page")).unwrap();
    assert_has(
        &page,
        &["<th>worker", "Runtime::block_on", "class=\"key", "while !pool.is_stopping.load(SeqCst)"],
    );
    let page =
        fs::read_to_string(text(named(&tests, "failed::with_a_missing_file_and_markup"), "page"))
            .unwrap();
    assert!(
        ["<script", "<img", "<b>absent", "\x07", "\0"].iter().all(|markup| !page.contains(markup)),
        "{page}"
    );
    assert_has(&page, &["&#60;script&#62;", "&#60;img src=x&#62;"]);
}

#[test]
fn a_panic_is_a_warning_only_if_nobody_awaits_its_task() {
    for test in run(&TASKS, "-- -- warned:: passed::", 0) {
        let warnings = test["warnings"].as_array().unwrap();
        assert_eq!(
            warnings.len(),
            usize::from(text(&test, "test").starts_with("warned")),
            "{test}"
        );
        warnings.iter().for_each(|warning| {
            assert_has(
                warning.as_str().unwrap(),
                &["a task that nobody awaits panicked at src/lib.rs", "unheard"],
            )
        });
    }
}

#[test]
fn a_default_tokio_test_gets_workers_where_it_allows_them() {
    let usual = Run::of(&mut TASKS.test("-- -- only_on_one with_no_task asks_for"));
    assert_has(
        &usual.stdout,
        &[
            "its tasks ran on one thread",
            "the tasks of 1 test ran on one thread, in one order; --multi-thread",
        ],
    );

    let tests = run(&TASKS, "--multi-thread --schedules 300 -- passed::", 1);
    for (name, verdict, has_workers) in [
        ("only_on_one_thread", "failed", true),
        ("with_no_task", "passed", true),
        ("on_the_one_thread_that_it_asks_for", "passed", false),
        ("with_time_paused", "passed", false),
    ] {
        let test = named(&tests, &format!("passed::{name}"));
        assert_eq!(
            (text(test, "verdict"), &test["multi_thread"]),
            (verdict, &has_workers.into()),
            "{test}"
        );
    }
    let failure = named(&tests, "passed::only_on_one_thread");
    assert_has(text(failure, "report"), &["it ran on two workers"]);
    assert_eq!(replay(&TASKS, failure)["message"], failure["message"]);
}

#[test]
fn a_recorded_failure_is_found_at_once_after_edits() {
    let subject = subject("recorded");
    let folder = subject.folder.join("selvedge-regressions");
    let _ = fs::remove_dir_all(&folder);
    let tests = "-- -- failed::shutdown only_on_one";
    let recorded = run(&subject, &format!("--record --multi-thread --schedules 3000 {tests}"), 1);
    assert!(recorded.iter().all(|test| fs::exists(text(test, "recorded")).unwrap()));

    let logging = source(CODE).replace(
        "// LOG",
        "LOG.lock().unwrap().push(\"here\");\nprintln!(\"{:?}\", std::time::Instant::now());",
    );
    subject.write("src/lib.rs", &logging);
    for test in run(&subject, &format!("--record --seed 77 --schedules 26 {tests}"), 1) {
        assert!(
            text(&test, "verdict") == "failed"
                && text(&test, "regression").starts_with("selvedge-regressions/"),
            "{test}"
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);

    let fixed = logging
        .replace(
            "while !pool.is_stopping.load(SeqCst) {\n        pool.wake.notified()",
            "let woken = pool.wake.notified();\nif !pool.is_stopping.load(SeqCst) {\nwoken",
        )
        .replace(
            "if *stock.lock().unwrap() > 0 {\n        *stock.lock().unwrap()",
            "let mut stock = stock.lock().unwrap();\nif *stock > 0 {\n*stock",
        );
    subject.write("src/lib.rs", fixed);
    run(&subject, &format!("--schedules 200 {tests}"), 0);

    let path = text(&recorded[0], "recorded");
    let clean = fs::read_to_string(path).unwrap();
    for (contents, status, words) in [
        (format!("\u{feff}{}", clean.replace('\n', "\r\n")), 0, "passed"),
        (clean.replace("version = 1", "version = 2"), 2, "has format version 2"),
        (format!("<<<<<<< ours\n{clean}"), 2, "is damaged"),
        (clean.replace("landmarks = \"", "landmarks = \"1"), 2, "part of its landmarks"),
    ] {
        fs::write(path, contents).unwrap();
        let run = Run::of(&mut subject.test("--schedules 30 -- failed::shutdown"));
        assert!(run.status == status && (run.stdout + &run.stderr).contains(words), "{words}");
    }
}
