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
    assert_eq!(std::env::args().len(), 1);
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

/// Each test fails if an earlier schedule or test has used what the constructor made.
const CONSTRUCTOR: &str = r#"
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{fs::File, io::Read, sync::OnceLock};

static MADE: OnceLock<(File, &AtomicU8)> = OnceLock::new();

#[used]
#[link_section = ".init_array"]
static AT_START: extern "C" fn() = make;

extern "C" fn make() {
    let page = unsafe { libc::mmap(0 as _, 1, 3, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0) };
    unsafe { page.cast::<u8>().write(7) };
    MADE.set((File::open("Cargo.toml").unwrap(), unsafe { &*page.cast() })).unwrap();
}

fn start_afresh() {
    let (file, byte) = MADE.get().unwrap();
    assert_eq!((file.bytes().next().unwrap().unwrap(), byte.load(Relaxed)), (b'[', 7));
    std::thread::scope(|scope| _ = (scope.spawn(|| byte.store(1, Relaxed)), byte.store(2, Relaxed)));
}

#[test]
fn first() { start_afresh() }

#[test]
fn second() { start_afresh() }
"#;

#[test]
fn each_schedule_has_a_constructors_file_and_shared_memory_to_itself() {
    let manifest = manifest("constructor", "libc = '0.2'\n[workspace]");
    let subject =
        Subject::new("constructor", &[("Cargo.toml", &manifest), ("src/lib.rs", CONSTRUCTOR)]);
    for test in Run::of(&mut subject.test("--json")).tests(0) {
        assert_eq!(test["coverage"], "exhaustive", "{test}");
        assert!(test["schedules"].as_u64() > Some(1), "{test}");
    }
}

/// It fails only in a runner, which has one more seccomp filter than a fork.
const UNREPEATABLE: &str = r#"
#[test]
fn unrepeatable() {
    let count = std::sync::Mutex::new(0);
    std::thread::scope(|scope| _ = (scope.spawn(|| *count.lock().unwrap() += 1), *count.lock().unwrap() += 1));
    let filters = |process: String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.lines().find(|line| line.starts_with("Seccomp_filters")).unwrap().to_owned()
    };
    assert_eq!(filters("self".into()), filters(std::os::unix::process::parent_id().to_string()));
}
"#;

#[test]
fn a_failure_that_a_fork_does_not_repeat_leaves_no_proof() {
    let manifest = manifest("unrepeatable", "[workspace]");
    let subject =
        Subject::new("unrepeatable", &[("Cargo.toml", &manifest), ("src/lib.rs", UNREPEATABLE)]);
    let coverage = |flag| {
        let words = format!("--json --schedules 50 {flag}");
        Run::of(&mut subject.test(&words)).tests(0)[0]["coverage"].clone()
    };
    assert_eq!(coverage("--always-fork"), "exhaustive");
    assert_ne!(coverage(""), "exhaustive");
}
