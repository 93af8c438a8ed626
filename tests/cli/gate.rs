//! `selvedge check`, on a real crate.

use std::fs;

use crate::output;
use crate::scratch::{package, Scratch, VERSION_1, WORKSPACE};

#[test]
fn each_way_to_prove_less_exits_1() {
    let scratch = Scratch::new();
    let cases: [(&str, &[&str], &str); 14] = [
        ("fails", &[], "fails: deadlock"),
        ("fails", &["--", "-q", "--", "--nocapture"], "fails: deadlock"),
        ("swallowed", &[], "was exhaustive, and is now an expected failure"),
        ("disappears", &[], "has disappeared"),
        ("", &["--", "--features", "shuttle,ignore"], "is ignored"),
        ("bounded", &[], "was exhaustive, and is now bounded"),
        ("lowered", &[], "spurious wake-ups lowered from 1 to 0"),
        ("sequential", &[], "stale reads lowered from 4 to 0"),
        ("unreached", &[], "fails: unreached point"),
        ("unrequired", &[], "no longer reaches \"the end\""),
        ("", &["--", "ordinary"], "no model ran"),
        ("ordinary test fails", &[], "an ordinary assertion"),
        ("aborts", &[], "died"),
        ("exits", &[], "died"),
    ];
    for (case, arguments, phrase) in cases {
        scratch.expect(case, arguments, 1, phrase);
    }
}

#[test]
fn a_lower_bound_on_preemptions_or_allowing_lost_wakeups_exits_1() {
    let scratch = Scratch::new();
    scratch.expect("one preemption", &["--bless"], 0, "");
    scratch.expect(
        "no preemption",
        &[],
        1,
        "no longer covers every schedule with up to 1 preemption",
    );
    let text = scratch.expect("", &[], 1, "now allows lost wake-ups");
    assert!(text.contains("1 regression"), "{text}");
}

#[test]
fn an_expected_failure_and_a_changed_count_hold() {
    let scratch = Scratch::new();
    scratch.expect("", &[], 0, "holds: finds its panic");
    scratch.expect("more schedules", &[], 0, "went from 2 to 6 schedules");
}

#[test]
fn blessing_is_stable_and_refuses_a_failure() {
    let scratch = Scratch::new();
    scratch.expect("fails", &["--bless"], 1, "refusing to bless");
    assert_eq!(scratch.read("baseline.json"), VERSION_1);
    scratch.expect("lowered", &["--bless"], 0, "blessed 2 models");
    scratch.expect("lowered", &[], 0, "All hold");

    fs::remove_file(scratch.folder.join("baseline.json")).unwrap();
    scratch.expect("", &[], 2, "add --bless");
    scratch.expect("", &["--bless"], 0, "blessed 2 models");
    assert_eq!(scratch.read("baseline.json"), VERSION_1);
}

#[test]
fn a_baseline_reads_the_same_from_windows_and_a_bad_one_is_left_alone() {
    let scratch = Scratch::new();
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        fs::write(scratch.folder.join("baseline.json"), bytes).unwrap();
        scratch.expect("lowered", &[], 1, "lowered from 1 to 0");
    }
    let bad = [
        (VERSION_1[..VERSION_1.len() - 9].to_owned(), "is damaged"),
        (String::new(), "is damaged"),
        (VERSION_1.replace("yields", "yeilds"), "line 4"),
        (VERSION_1.replace("baseline\": 1", "baseline\": 2"), "version 2, which is newer"),
    ];
    for (text, phrase) in bad {
        fs::write(scratch.folder.join("baseline.json"), &text).unwrap();
        scratch.expect("", &["--bless"], 2, phrase);
        assert_eq!(scratch.read("baseline.json"), text);
    }
}

#[test]
fn usage_and_build_errors_exit_2() {
    let scratch = Scratch::new();
    scratch.expect("", &["--", "--test", "absent"], 2, "did not build");
    scratch.expect("", &["--", "--", "--absent"], 2, "Unrecognized option");
    scratch.expect("", &["--", "--", "--list"], 2, "--list would run no model");
}

#[test]
fn the_summary_keeps_names_as_text_and_its_replay_command_works() {
    let scratch = Scratch::new();
    scratch.expect("fails", &["--summary", "summary.md"], 1, "1 failure");
    let summary = scratch.read("summary.md");
    assert!(
        summary.contains("```mermaid\nsequenceDiagram\n    participant t0 as main\n"),
        "{summary}"
    );
    assert!(
        ["<img", "<b>", "[x](y)", "a|b", "%%", "`c`"]
            .iter()
            .all(|markup| !summary.contains(markup)),
        "{summary}"
    );

    let replay = summary.lines().find(|line| line.starts_with("SELVEDGE_REPLAY=")).unwrap();
    let mut shell = scratch.enter(std::process::Command::new("sh"), "fails");
    let (code, out, err) = output(shell.args(["-c", replay]));
    assert!(code == 101 && out.contains("(replay, schedule 1,"), "{replay}\n{out}{err}");
}

#[test]
fn a_check_that_falls_to_one_schedule_with_a_warning_is_a_regression() {
    let scratch = Scratch::new();
    scratch.expect("vacuous", &[], 1, "fell from 2 schedules to 1");
    scratch.expect("sampled", &["--bless"], 0, "blessed");
    scratch.expect("sampled, vacuous", &[], 1, "fell from 30 schedules to 1");
    scratch.expect("sampled, vacuous", &["--bless"], 0, "blessed");
    scratch.expect("sampled, vacuous", &[], 0, "warning: proof");
}

#[test]
fn denied_warnings_fail_and_cannot_be_blessed() {
    let scratch = Scratch::new();
    scratch.expect("", &["--deny-warnings"], 0, "All hold");
    scratch.expect("vacuous", &["--deny-warnings", "--bless"], 1, "(--deny-warnings)");
    assert_eq!(scratch.read("baseline.json"), VERSION_1);
}

#[test]
fn arguments_that_change_the_output_do_not_change_the_verdict() {
    let scratch = Scratch::new();
    let variants: [&[&str]; 6] = [
        &["--color", "always"],
        &["-v", "--color=always"],
        &["--message-format", "short", "--config", "term.quiet=true"],
        &["--", "-q", "--color", "always"],
        &["--", "--format=terse"],
        &["--", "--nocapture", "--test-threads=1"],
    ];
    for arguments in variants {
        scratch.expect("", &[&["--"], arguments].concat(), 0, "All hold: 2 models");
    }
    let settings = "[package.metadata.selvedge]\ncargo-test-args = ['-q', '--features=shuttle']\n";
    scratch.write("Cargo.toml", &(package("scratch", "shuttle") + settings + WORKSPACE));
    scratch.expect("", &[], 0, "All hold: 2 models");
}

#[test]
fn the_summary_is_never_stale_and_never_replaces_a_baseline() {
    let scratch = Scratch::new();
    scratch.write("other.json", VERSION_1);
    for path in ["baseline.json", "./tests/../baseline.json", "other.json"] {
        scratch.expect("", &["--summary", path], 2, "would overwrite the baseline");
        assert_eq!(scratch.read(path), VERSION_1);
    }
    scratch.expect("", &["--summary", "summary.md"], 0, "All hold");
    scratch.expect("", &["--summary", "summary.md", "--", "--test", "absent"], 2, "did not build");
    let summary = scratch.read("summary.md");
    assert!(summary.contains("did not build") && !summary.contains("All hold"), "{summary}");
}
