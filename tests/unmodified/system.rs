//! The C library, the kernel and std, against the real ones.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

static SYSTEM: LazyLock<Subject> = LazyLock::new(|| {
    let dependencies = "libc = '0.2'\nfastrand = '2'\nrustix = { version = '1', features = ['time'] }\n[workspace]";
    let subject = Subject::new("system", &[("Cargo.toml", &manifest("system", dependencies))]);
    for name in ["system", "process", "types", "descriptor_programs"] {
        subject.write(
            &format!("tests/{name}.rs"),
            source(&format!("tests/unmodified/subjects/{name}.rs")),
        );
    }
    subject
});

#[track_caller]
fn system(words: &str, filter: &str, status: i32) -> Vec<Value> {
    Run::of(&mut SYSTEM.test(&format!("--json {words} -- --test system --test process {filter}")))
        .tests(status)
}

/// Runs a target on the real machine, where it writes a log, and then in the model, where it compares.
/// Returns the log.
#[track_caller]
fn compare(target: &str, programs: u32) -> String {
    let folder = tempfile::tempdir().unwrap();
    let settings = [
        ("LOG", folder.path().join("log").display().to_string()),
        ("PROGRAMS", programs.to_string()),
    ];
    let control =
        Run::of(SYSTEM.command("cargo").args(["test", "--test", target]).envs(settings.clone()));
    assert_eq!(control.status, 0, "{}{}", control.stdout, control.stderr);
    let log = fs::read_to_string(&settings[0].1).unwrap();
    Run::of(
        SYSTEM
            .test(&format!("--json --time-limit 10m --schedules 1 -- --test {target}"))
            .envs(settings),
    )
    .tests(0);
    log
}

#[test]
fn what_passes_on_linux_passes_in_every_schedule() {
    let control = Run::of(
        SYSTEM
            .command("cargo")
            .args(["test", "--test", "system", "--test", "process", "passed::"])
            .env("IS_CONTROL", ""),
    );
    assert_eq!(control.status, 0, "{}{}", control.stdout, control.stderr);
    let mut tests = system(
        "--schedules 300",
        "passed:: -- --skip many --skip spinners --skip blocking_write",
        0,
    );
    tests.extend(system(
        "--schedules 4",
        "-- passed::many passed::spinners passed::a_blocking_write",
        0,
    ));
    let passing = ["system", "process"].map(|name| {
        let text = source(&format!("tests/unmodified/subjects/{name}.rs"));
        text.split("\nmod ").nth(1).unwrap().matches("#[test]").count()
    });
    assert_eq!(tests.len(), passing.iter().sum::<usize>());

    let test = |name: &str| named(&tests, &format!("passed::{name}"));
    let proof = test("a_proof_says_that_it_fixed_its_draws");
    assert!(
        proof["coverage"] == "exhaustive" && proof["notes"].to_string().contains("random draws"),
        "{proof}"
    );
    let alone = test("one_thread_that_draws_is_sampled");
    assert!(alone["coverage"] == "sampled" && alone["schedules"] == 256, "{alone}");
    let apart = test("calls_on_other_descriptors_commute");
    assert!(apart["coverage"] == "exhaustive" && apart["schedules"] == 2, "{apart}");
}

#[test]
fn what_can_fail_on_linux_fails_and_replays() {
    let expected = [
        ("a_close_does_not_end_a_blocked_accept", "deadlock", "waits in accept"),
        ("a_condvar_wakes_spuriously", "panic", "SPURIOUS"),
        ("a_connect_races_with_its_listener", "panic", "ConnectionRefused"),
        ("a_files_flags_are_restored", "panic", "calls fcntl"),
        ("a_first_schedule_gets_a_hint", "panic", "starts late; time is virtual"),
        ("a_limit_is_restored", "panic", "calls setrlimit"),
        ("a_mutex_is_destroyed_in_use", "panic", "left: 16"),
        ("a_number_is_used_after_its_close", "panic", "calls close"),
        ("a_page_is_opened_for_each_write", "crash", "calls mprotect"),
        ("a_set_begins_with_any_item", "panic", "Some(0)"),
        ("a_signal_in_c_is_lost", "deadlock", "no waiter"),
        ("a_signals_action_is_restored", "panic", "calls sigaction"),
        ("a_stack_has_its_real_size", "crash", "overflowed its stack"),
        ("an_epoll_reports_in_either_order", "panic", "left: [1, 0]"),
        ("an_operand_is_no_locked_instruction", "panic", "is_ordered"),
        ("datagrams_come_in_either_order", "panic", "calls send"),
        ("formatting_holds_a_mutex", "panic", "would block"),
        ("stdout_and_a_mutex_are_taken_in_both_orders", "deadlock", "held by main"),
        ("the_panic_hook_is_restored", "panic", "calls panic::take_hook"),
        ("the_process_id_and_the_random_device_replay", "panic", "4194304 drew"),
        ("the_random_device_varies_after_a_proof", "panic", "left != right"),
        ("two_panic_hooks_race", "panic", "left: 1"),
        ("two_streams_are_taken_in_both_orders", "deadlock", "stdin().lock()"),
        ("two_threads_set_one_variable", "panic", "calls env::set_var"),
    ];
    let tests = system("--time-limit 100", "failed::", 1);
    assert_eq!(tests.len(), expected.len());
    for (name, kind, phrase) in expected {
        let test = named(&tests, &format!("failed::{name}"));
        assert!(test["kind"] == kind && text(test, "report").contains(phrase), "{test}");
        assert_eq!(replay(&SYSTEM, test)["message"], test["message"]);
    }
    system("--spurious-wakeups 0", "failed::a_condvar", 0);
}

#[test]
fn any_other_call_is_refused_by_name_at_the_users_line() {
    let tests = system("", "unsupported::", 3);
    assert_eq!(tests.len(), 9);
    for test in tests {
        let (word, message) =
            (text(&test, "test").trim_start_matches("unsupported::"), text(&test, "message"));
        assert!(message.contains(word) && message.contains(" at tests/"), "{test}");
    }
}

#[test]
fn types_and_macros_are_as_in_std() {
    let log = compare("types", 0);
    assert!(log.contains("is true") && log.contains("is false"));
}

/// `SELVEDGE_CASES` sets how many.
#[test]
fn random_programs_on_descriptors_agree_with_the_real_kernel() {
    let programs = std::env::var("SELVEDGE_CASES").map_or(700, |cases| cases.parse().unwrap());
    let log = compare("descriptor_programs", programs);
    let compared =
        log.lines().filter(|line| line.split(' ').next().unwrap().ends_with(".0")).count();
    assert!(
        compared * 100 >= programs as usize * 95,
        "only {compared} programs agreed with themselves"
    );

    // Each operation must both succeed and fail, or agreeing would show little.
    let mut outcomes = BTreeMap::<_, [u32; 2]>::new();
    for line in log.lines().filter(|line| !line.ends_with("none")) {
        outcomes.entry(line.split(' ').nth(1).unwrap()).or_default()
            [usize::from(line.contains("-> error"))] += 1;
    }
    let never_fail =
        ["close", "dup", "epoll", "eventfd", "pipe", "poll", "select", "socket", "timerfd"];
    outcomes.retain(|name, counts| counts.contains(&0) && !never_fail.contains(name));
    assert!(outcomes.is_empty(), "{outcomes:?}");
}
