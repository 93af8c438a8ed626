//! Restoring one process, against forking for each schedule.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{read_to_string, Seek};

use rustix::fs::{memfd_create, MemfdFlags};
use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{plain, text};

const SCHEDULES: usize = 300;

/// What one test's schedules wrote.
#[derive(Default)]
struct Log {
    orders: Vec<String>,
    parents: Vec<String>,
}

/// Less what differs from run to run.
fn results(mut tests: Vec<Value>) -> Vec<Value> {
    tests.iter_mut().for_each(|test| test["seconds"] = Value::Null);
    tests
}

fn run(subject: &Subject, flag: &str) -> (Vec<Value>, BTreeMap<String, Log>) {
    // A test may use no real file or pipe that it was given.
    let mut file = File::from(memfd_create("log", MemfdFlags::CLOEXEC).unwrap());
    let script = format!("exec \"$0\" test --json -j 1 --schedules {SCHEDULES} {flag} 9<&0");
    let mut command = subject.command("sh");
    let run = Run::of(
        command
            .args(["-c", &script, env!("CARGO_BIN_EXE_selvedge")])
            .stdin(file.try_clone().unwrap()),
    );
    let mut logs = BTreeMap::<String, Log>::new();
    file.rewind().unwrap();
    for line in read_to_string(file).unwrap().lines() {
        let [test, parent, order] = Vec::from_iter(line.splitn(3, ' '))[..] else {
            panic!("{line}")
        };
        let log = logs.entry(test.to_owned()).or_default();
        log.orders.push(order.to_owned());
        log.parents.push(parent.to_owned());
    }
    (results(run.tests(0)), logs)
}

#[test]
fn every_schedule_takes_the_same_order_either_way() {
    let manifest = manifest("restoring", "libc = '0.2'\n[workspace]");
    let code = source("tests/unmodified/subjects/restoring.rs");
    let subject = Subject::new("restoring", &[("Cargo.toml", &manifest), ("src/lib.rs", &code)]);
    let [(tests, logs), (on_forks, logs_of_forks)] =
        ["", "--always-fork"].map(|flag| run(&subject, flag));
    assert_eq!(tests, on_forks);
    for test in tests.iter().map(|test| text(test, "test")) {
        let (log, of_forks) = (&logs[test], &logs_of_forks[test]);
        assert!(log.orders == of_forks.orders, "{test}");
        assert!(BTreeSet::from_iter(&log.orders).len() > SCHEDULES / 3, "{test}");
        // A runner's parent stays, and each job of forks has another.
        let last_parent = |log: &Log| {
            log.parents.iter().filter(|&parent| Some(parent) == log.parents.last()).count()
        };
        let was_restored = last_parent(log) > SCHEDULES - 10;
        assert_eq!(was_restored, test.starts_with("restored::"), "{test}");
        assert!(last_parent(of_forks) < SCHEDULES - 10, "{test}");
    }
}

#[test]
fn a_failure_has_the_same_token_and_report_either_way() {
    let tests = "lost_update deadlock a_close_timeout_races race_on_an_arcs_count shows_addresses \
                 segfault double_free use_after_free proved:: sampled::";
    let [restored, forked] = ["", "--always-fork"]
        .map(|flag| results(plain(&format!("--schedules {SCHEDULES} {flag} -- -- {tests}"), 1)));
    assert_eq!(restored, forked);
}

/// Each leaves something behind, and every fifth ends its runner or fails.
const TRIALS: &str = r#"
static RUNS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);

fn start_afresh(name: &str, number: u32) {
    assert_eq!(RUNS.fetch_add(1, std::sync::atomic::Ordering::Relaxed), 0);
    assert_eq!(std::thread::current().name(), Some(name));
    std::fs::File::create_new("made").unwrap();
    println!("this is {name}");
    match number % 10 {
        3 => assert_eq!(unsafe { libc::close(0) }, 0),
        8 => panic!("{name} fails at {:?}", std::time::SystemTime::now()),
        _ => {}
    }
}

#[test]
fn r#match() {
    std::fs::File::create_new("made").unwrap();
}
"#;

#[test]
fn tests_that_share_a_process_for_their_trials_leave_each_other_nothing() {
    let test =
        |number| format!("#[test]\nfn t{number}() {{ start_afresh(\"t{number}\", {number}) }}\n");
    let code = String::from_iter((10..30).map(test)) + TRIALS;
    let manifest = manifest("trials", "libc = '0.2'\n[workspace]");
    let subject = Subject::new("trials", &[("Cargo.toml", &manifest), ("src/lib.rs", &code)]);
    let run =
        |words: &str| results(Run::of(&mut subject.test(&format!("--json -j 1 {words}"))).tests(1));
    let tests = run("");
    assert_eq!(tests, run("--always-fork"));
    let others = Vec::from_iter(tests.iter().filter(|test| test["verdict"] != "passed"));
    assert_eq!((tests.len(), others.len()), (21, 2), "{others:?}");
    let alone = run("-- t28").remove(0);
    assert!(["token", "report"].iter().all(|key| others[1][key] == alone[key]), "{alone}");
    assert!(text(others[1], "output").starts_with("this is t28\n"), "{}", others[1]);
}
