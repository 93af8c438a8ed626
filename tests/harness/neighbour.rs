//! Output and environment, seen from outside the process.

use std::process::Command;

use selvedge::check::Check;
use selvedge::sim::{self, thread};

/// Runs one of the ignored tests below, and returns whether it passed and what
/// it wrote to stderr.
fn run(test: &str, variables: &[(&str, &str)]) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("neighbour::{test}"), "--exact", "--ignored", "--nocapture"]);
    command.env_remove("SELVEDGE_REPORTS").env_remove("SELVEDGE_SEED").env("RUST_BACKTRACE", "0");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
#[ignore = "run by the tests below"]
fn passing() {
    for check in crate::engines() {
        let report = check.assert(|| {
            assert!(thread::spawn(|| panic!("caught {}", sim::choose(2))).join().is_err())
        });
        assert!(report.schedules() >= 2);
    }
}

#[test]
#[ignore = "run by the tests below"]
fn unrelated_panic() {
    passing();
    panic!("nothing to do with a model");
}

#[test]
#[ignore = "run by the tests below"]
fn failing() {
    Check::exhaustive().assert(|| {});
    Check::random(100).assert(|| assert!(sim::choose(1_000_000) < 500_000));
}

#[test]
#[ignore = "run by the tests below"]
fn double_panic() {
    struct Relocks<'a>(&'a sim::sync::Mutex<()>);

    impl Drop for Relocks<'_> {
        fn drop(&mut self) {
            drop(self.0.lock().unwrap());
        }
    }

    crate::assert_fails(selvedge::check::FailureKind::Panic, "the real cause", || {
        let mutex = sim::sync::Mutex::new(());
        let _relocks = Relocks(&mutex);
        let _held = mutex.lock();
        panic!("the real cause");
    });
    drop(std::panic::take_hook());
    if std::env::var_os("THEN_ABORT").is_some() {
        std::process::abort();
    }
}

#[test]
fn the_process_outlives_a_double_panic_and_can_still_abort() {
    assert!(run("double_panic", &[]).0);
    assert!(!run("double_panic", &[("THEN_ABORT", "1")]).0);
}

#[test]
fn a_pass_prints_nothing_whatever_the_engines_variables_say() {
    let variables = [
        ("LOOM_MAX_PREEMPTIONS", "banana"),
        ("LOOM_MAX_BRANCHES", "1"),
        ("LOOM_LOG", "trace"),
        ("LOOM_CHECKPOINT_FILE", "/"),
        ("SHUTTLE_RANDOM_SEED", "banana"),
    ];
    assert_eq!(run("passing", &variables), (true, String::new()));
}

#[test]
fn an_unrelated_panic_reads_as_usual() {
    let (_, text) = run("unrelated_panic", &[]);
    let lines: Vec<_> = text.trim().lines().collect();
    assert!(
        lines.len() == 3
            && lines[0].contains("panicked at")
            && lines[1] == "nothing to do with a model",
        "{text}"
    );
}

#[test]
fn the_seed_and_the_token_come_from_the_environment() {
    let token = |text: &str| {
        text.split("SELVEDGE_REPLAY=").nth(1).unwrap().split(' ').next().unwrap().to_owned()
    };
    let (has_passed, text) = run("failing", &[("SELVEDGE_SEED", " 42 ")]);
    assert!(!has_passed && text.contains("(random, seed 42"), "{text}");
    assert_eq!(token(&text), token(&run("failing", &[("SELVEDGE_SEED", "42")]).1));

    let (has_passed, again) = run("failing", &[("SELVEDGE_REPLAY", &token(&text))]);
    assert!(
        !has_passed && again.contains("(replay, schedule 1,") && token(&again) == token(&text),
        "{again}"
    );

    for (name, phrase) in
        [("SELVEDGE_SEED", "must be a whole number"), ("SELVEDGE_REPLAY", "is malformed")]
    {
        let (has_passed, text) = run("passing", &[(name, "-1")]);
        assert!(!has_passed && text.contains(name) && text.contains(phrase), "{text}");
    }
}
