//! Output and environment, seen from outside the process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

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
            let mutex = sim::sync::Mutex::new(());
            thread::scope(|scope| {
                let child = scope.spawn(|| panic!("caught {}", mutex.lock().is_ok()));
                drop(mutex.lock());
                assert!(child.join().is_err());
            });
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
    Check::exhaustive().run(|| {}).unwrap();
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
        ("LOOM_MAX_PREEMPTIONS", "0"),
        ("LOOM_MAX_BRANCHES", "1"),
        ("LOOM_LOG", "trace"),
        ("LOOM_CHECKPOINT_FILE", "/"),
        ("SHUTTLE_RANDOM_SEED", "banana"),
    ];
    assert_eq!(run("passing", &variables), (true, String::new()));
}

#[test]
fn a_variable_that_a_peer_would_trip_over_is_named() {
    for (test, name) in [("passing", "LOOM_MAX_BRANCHES"), ("on_shuttle", "SHUTTLE_RANDOM_SEED")] {
        let (has_passed, text) = run(test, &[(name, "banana")]);
        assert!(!has_passed && text.contains("invalid setting") && text.contains(name), "{text}");
    }
    assert_eq!(run("on_shuttle", &[("LOOM_MAX_BRANCHES", "banana")]), (true, String::new()));
}

#[test]
#[ignore = "a subject"]
fn on_shuttle() {
    Check::shuttle(10).assert(|| drop(selvedge::sim::sync::Mutex::new(()).lock()));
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

#[test]
#[ignore = "run by the test below"]
fn vacuous() {
    Check::exhaustive().assert(|| ());
}

#[test]
fn a_warning_shows_though_output_is_captured() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["neighbour::vacuous", "--exact", "--ignored"]).env_remove("SELVEDGE_REPORTS");
    let printed = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(printed.starts_with("warning: neighbour::vacuous: the body used no"), "{printed}");
}

#[test]
#[ignore = "run by the test below"]
fn endless() {
    Check::exhaustive().assert(|| {
        let mutex = sim::sync::Mutex::new(());
        let turns = || (0..8).for_each(|_| drop(mutex.lock()));
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(turns)));
    });
}

#[test]
fn a_long_search_tells_a_log_how_far_it_has_got() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["neighbour::endless", "--exact", "--ignored"]).env_remove("SELVEDGE_REPORTS");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    let parts = ["still running: neighbour::endless: ", " of about ", " a second; ", " to go"];
    assert!(parts.iter().all(|part| line.contains(part)), "{line}");
}

#[test]
#[ignore = "run by the test below"]
fn million_steps() {
    use sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
    for check in [Check::random(1), Check::pct(1)] {
        check.max_steps(1_100_000).assert(|| {
            let count = AtomicU32::new(0);
            let add = || (0..500_000).for_each(|_| _ = count.fetch_add(1, SeqCst));
            thread::scope(|scope| (scope.spawn(add), add()).1);
        });
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    eprint!("{}", peak.trim_end_matches("kB").trim());
}

#[test]
#[cfg(target_os = "linux")]
fn a_sampled_schedule_of_a_million_steps_needs_under_64_mb() {
    let (_, kilobytes) = run("million_steps", &[]);
    assert!(kilobytes.parse::<u32>().unwrap() < 62_500, "{kilobytes}");
}

#[test]
#[ignore = "run by the test below"]
fn double_panic_after_a_new_hook() {
    passing();
    std::panic::set_hook(Box::new(|_| ()));
    double_panic();
}

#[test]
fn a_later_panic_hook_does_not_make_a_double_panic_fatal() {
    let (has_passed, printed) = run("double_panic_after_a_new_hook", &[]);
    assert!(has_passed, "{printed}");
}
