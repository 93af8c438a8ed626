//! Published loom tests under `selvedge test --loom`: their verdicts, and their speed
//! beside loom's. Their source is downloaded into the target folder.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::subject::{manifest, scratch, Run, Subject};
use crate::table::{row, seconds, Target};

const TOKIO: &str = "--release --features full,test-util --lib";
const QUEUE: &str = "--release --features loom --test loom";

/// Its own loom tests have one thread each.
const EVENT_TEST: &str = "
#[test]
fn a_listener_sees_the_flag_or_the_notification() {
    use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
    loom::model(|| {
        let shared = Arc::new((Event::new(), AtomicBool::new(false)));
        let theirs = shared.clone();
        let other = loom::thread::spawn(move || (theirs.1.store(true, Relaxed), theirs.0.notify(1)));
        let mut listener = shared.0.listen();
        let is_set = shared.1.load(Relaxed);
        other.join().unwrap();
        assert!(is_set || is_notified(&mut listener));
    });
}";

/// A fresh copy of a published crate, less the tables of its manifest that name `unused`.
fn download(name: &str, version: &str, unused: &[&str]) -> Subject {
    let dependency = format!("{name} = '={version}'\n[workspace]");
    let user =
        Subject::new("user", &[("Cargo.toml", &manifest("user", &dependency)), ("src/lib.rs", "")]);
    let metadata = Run::of(user.command("cargo").args(["metadata", "--format-version=1"])).stdout;
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == name);
    let path = package.unwrap()["manifest_path"].as_str().unwrap();
    let subject = Subject { folder: scratch().join(name) };
    let _ = fs::remove_dir_all(&subject.folder);
    let from = path.trim_end_matches("Cargo.toml");
    assert!(Command::new("cp").args(["-R", from]).arg(&subject.folder).status().unwrap().success());

    let own = fs::read_to_string(path).unwrap();
    let is_used =
        |table: &&str| !unused.iter().any(|name| table.lines().next().unwrap().contains(name));
    let tables: Vec<_> = own.split("\n[").skip(1).filter(is_used).collect();
    let more = "[workspace]\n[profile.release]\ndebug-assertions = true";
    subject.write("Cargo.toml", format!("[{}\n{more}\n", tables.join("\n[")));
    let _ = fs::remove_file(subject.folder.join("Cargo.lock"));
    subject
}

fn run_on(subject: &Subject, words: &str, status: i32) -> Vec<Value> {
    let mut command = subject.test(&format!("--loom --json -- {words}"));
    Run::of(command.env("LOOM_MAX_PREEMPTIONS", "2")).tests(status)
}

fn all_pass(name: &str, subject: &Subject, words: &str) -> Vec<Value> {
    let tests = run_on(subject, words, 0);
    let covered = tests.iter().filter(|test| test["verdict"] == "passed").count();
    let time: f64 = tests.iter().map(|test| test["seconds"].as_f64().unwrap()).sum();
    let target = Target::AtLeast(tests.len() as f64);
    row(
        &format!("{name}: tests that pass"),
        covered as f64,
        target,
        &format!("{time:.1} s in all"),
    );
    tests
}

fn weaken(subject: &Subject, file: &str, [strong, weak]: [&str; 2], words: &str) {
    let code = fs::read_to_string(subject.folder.join(file)).unwrap();
    assert!(code.contains(strong));
    subject.write(file, code.replace(strong, weak));
    let tests = run_on(subject, words, 1);
    let kinds: Vec<_> = tests.iter().filter_map(|test| test["kind"].as_str()).collect();
    row(
        &format!("  {file}, weakened: tests that fail"),
        kinds.len() as f64,
        Target::AtLeast(1.0),
        kinds[0],
    );
}

fn looms_own() {
    let loom = download("loom", "0.7.3", &[]);
    let dependencies = "loom = { version = '=0.7.3', features = ['futures'] }\n\
        futures-util = '0.3'\n[features]\ndefault = ['futures']\nfutures = []\n[workspace]";
    let manifest = manifest("looms_own", dependencies).replace("2021", "2018");
    let subject = Subject::new("looms_own", &[("Cargo.toml", &manifest), ("src/lib.rs", "")]);
    for file in fs::read_dir(loom.folder.join("tests")).unwrap().map(Result::unwrap) {
        subject.write(
            &format!("tests/{}", file.file_name().display()),
            fs::read(file.path()).unwrap(),
        );
    }
    let tests = Run::of(&mut subject.test("--loom --json")).tests(1);
    let with = |verdict: &'static str| tests.iter().filter(move |test| test["verdict"] == verdict);
    let failed: Vec<_> = with("failed").filter_map(|test| test["test"].as_str()).collect();
    let figures =
        format!("{failed:?}; {} pass, {} ignored", with("passed").count(), with("ignored").count());
    // One counts loom's branches, and one needs a yield always to let another thread run.
    row("loom: its own tests that fail", failed.len() as f64, Target::AtMost(2.0), &figures);
}

pub fn run() {
    looms_own();

    let queue = download("concurrent-queue", "2.5.0", &["bench", "criterion"]);
    all_pass("concurrent-queue", &queue, QUEUE);
    weaken(
        &queue,
        "src/bounded.rs",
        ["tail + 1, Ordering::Release", "tail + 1, Ordering::Relaxed"],
        QUEUE,
    );

    let event = download("event-listener", "5.4.2", &["bench", "criterion"]);
    event.write(
        "tests/loom.rs",
        fs::read_to_string(event.folder.join("tests/loom.rs")).unwrap() + EVENT_TEST,
    );
    all_pass("event-listener", &event, QUEUE);
    weaken(&event, "src/lib.rs", ["new, Ordering::AcqRel", "new, Ordering::Acquire"], QUEUE);

    let tokio = download("tokio", "1.55.0", &["mio-aio", "wasm-bindgen", "tracing-mock"]);
    let tests = all_pass("tokio", &tokio, &format!("{TOKIO} sync::tests::loom_"));
    let named = |name: &str| {
        let test =
            tests.iter().find(|test| test["test"] == format!("sync::tests::{name}")).unwrap();
        (test["seconds"].as_f64().unwrap(), format!("{} schedules", test["schedules"]))
    };
    for name in ["loom_mpsc::try_recv", "loom_watch::wait_for_test"] {
        row(&format!("  {name}: seconds"), named(name).0, Target::AtMost(270.0), &named(name).1);
    }
    let name = "loom_rwlock::concurrent_read_write";
    let on_loom = |last: &str| {
        let mut command = tokio.command("cargo");
        command
            .arg("test")
            .args(TOKIO.split(' '))
            .args([name, last])
            .env("RUSTFLAGS", "--cfg loom");
        let run =
            Run::of(command.env("LOOM_MAX_PREEMPTIONS", "2").env("LOOM_MAX_BRANCHES", "10000"));
        assert_eq!(run.status, 0, "{}", run.stderr);
    };
    on_loom("--no-run");
    let (theirs, (ours, schedules)) = (seconds(|| on_loom("--quiet")), named(name));
    let figures = format!("{ours:.1} s for {schedules}; loom {theirs:.0} s");
    row(&format!("  {name}: speed over loom"), theirs / ours, Target::AtLeast(10.0), &figures);
    let words = format!("{TOKIO} sync::tests::loom_oneshot");
    weaken(&tokio, "src/sync/oneshot.rs", ["Ordering::AcqRel,", "Ordering::Acquire,"], &words);
}
