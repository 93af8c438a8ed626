//! The command's own options.

use std::fs;

use crate::subject::{scratch, Run};
use crate::{plain, text, PLAIN};

#[test]
fn max_delay_decides_which_timeouts_race() {
    plain("--max-delay 1ms -- a_close_timeout_races", 0);
    plain("--max-delay 1s -- a_long_timeout_does_not_race", 1);
    plain("--max-delay 15ms -- sleeps_keep_their_order", 1);
}

#[test]
fn the_result_depends_on_the_seed_and_not_on_the_cores() {
    let found_at = |words: &str| {
        plain(&format!("--schedules 5000 {words} -- failed::tokio_tasks_race"), 1)[0]["schedules"]
            .clone()
    };
    let first = found_at("-j 1");
    assert_eq!(found_at("-j 3"), first);
    assert!((1..4).any(|seed| found_at(&format!("--seed {seed}")) != first));
}

#[test]
fn a_lost_wakeup_fails_only_if_it_is_denied() {
    plain("-- flagged::a_timeout_hides_a_lost_wakeup", 0);
    let failure =
        plain("--deny-lost-wakeups -- flagged::a_timeout_hides_a_lost_wakeup", 1).remove(0);
    assert!(text(&failure, "message").starts_with("only a timeout can end the wait of main"));
    assert_eq!(crate::replay(&PLAIN, &failure)["kind"], "deadlock");
}

#[test]
fn a_proof_that_cannot_finish_leaves_a_bound_an_estimate_and_a_line_in_the_log() {
    let result = plain("--schedules 1500 -- flagged::twenty_additions", 0).remove(0);
    assert_eq!((text(&result, "coverage"), &result["preemption_bound"]), ("sampled", &2.into()));
    let orders = 184_756;
    assert!((orders / 3..orders * 3).contains(&result["estimate"].as_u64().unwrap()), "{result}");
    let run = Run::of(&mut PLAIN.test("--time-limit 4 -- flagged::forty_additions"));
    let line = run.stderr.lines().find(|line| line.starts_with("still running")).unwrap();
    assert!(line.contains("forty_additions: ") && line.contains(" a second"), "{line}");
}

#[test]
fn partitions_cover_each_test_once() {
    let names = |words: &str| {
        plain(&format!("{words} -- single::"), 0).into_iter().map(|test| test["test"].to_string())
    };
    let mut shared: Vec<_> =
        (1..=3).flat_map(|share| names(&format!("--partition {share}/3"))).collect();
    shared.sort();
    assert_eq!(shared, Vec::from_iter(names("")));
}

#[test]
fn a_failure_can_be_unfolded_debugged_and_summarised() {
    let failure = plain("-- failed::lost_update", 1).remove(0);
    assert!(!text(&failure, "report").contains("raw_mutex.rs"));
    let summary = scratch().join("summary.md");
    let mut command = PLAIN.test(&format!("--unfold --replay {}", text(&failure, "token")));
    let run = Run::of(
        command
            .args(["--debugger", "env LAUNCHED=1", "--summary"])
            .arg(&summary)
            .args(["--", "lost_update"]),
    );
    assert!(run.status == 1 && run.stdout.contains("raw_mutex.rs"), "{}", run.stdout);
    // Under a debugger the schedule runs in the process that was launched, which prints the panic.
    assert!(run.stderr.contains("panicked at src/lib.rs"), "{}", run.stderr);
    assert!(fs::read_to_string(summary).unwrap().contains("selvedge test --replay s3-"));
}

#[test]
fn a_mistake_exits_2_with_its_cause() {
    let token = text(&plain("-- failed::abort", 1)[0], "token").to_owned();
    let mistakes = [
        ("--time-limit 0", "above zero"),
        ("--schedules 0", "zero"),
        ("--max-delay 5", "with its unit"),
        ("--partition 3/2", "I/N"),
        ("--replay nonsense", "not a token"),
        (&format!("--replay {}", &token[..token.len() - 2]), "malformed"),
        (&format!("--replay {token} -- single::"), "none of the selected tests"),
        (&format!("--replay {token} --max-delay 1s"), "cannot be used with"),
        ("-- --doc", "doctests"),
        ("-- --no-run", "would ignore --no-run"),
        ("-- --message-format=json", "would ignore --message-format"),
        ("-- -- --nocapture", "would ignore --nocapture"),
        ("-- -- --format json", "would ignore --format"),
        ("--allow everything", "possible values"),
        ("-- --target wasm32-unknown-unknown", "only on x86-64 Linux"),
        ("-- --features missing", "did not build"),
    ];
    for (words, cause) in mistakes {
        let run = Run::of(&mut PLAIN.test(words));
        assert!(run.status == 2 && run.stderr.contains(cause), "{words}: {}", run.stderr);
    }
}

#[test]
fn it_is_a_cargo_subcommand() {
    let mut command = PLAIN.command(env!("CARGO_BIN_EXE_cargo-selvedge"));
    assert_eq!(
        Run::of(command.args(["selvedge", "test", "--json", "--", "single::result"]))
            .tests(0)
            .len(),
        1
    );
}

#[test]
fn only_a_search_with_no_given_limit_ends_for_want_of_new_conflicts() {
    let [default, given] = ["", "--schedules 100000"]
        .map(|flag| plain(&format!("{flag} -- flagged::forty_additions"), 0).remove(0));
    let schedules = default["schedules"].as_u64().unwrap();
    // On a busy machine the time may run out first.
    let is_out_of_time = default["seconds"].as_f64() >= Some(10.0);
    assert!(is_out_of_time || (default["ended_early"] == true && schedules > 30_000), "{default}");
    assert!(schedules < 100_000 && default["coverage"] == "sampled", "{default}");
    assert!(given["schedules"] == 100_000 && given["ended_early"] == false, "{given}");
}
