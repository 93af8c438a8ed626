//! `selvedge check`, on a real crate.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use crate::{output, selvedge};

/// Stored data: this must go on loading in every later release.
const VERSION_1: &str = include_str!("../data/baseline-v1.json");

struct Scratch {
    folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Scratch {
    /// The crate, with the version 1 baseline. It lives in the target folder, so
    /// that it is built only once.
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|poison| poison.into_inner());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch");
        let manifest = format!(
            "[package]\nname = 'scratch'\nedition = '2021'\n[features]\nshuttle = ['selvedge/shuttle']\nignore = []\n\
             [dependencies]\nselvedge = {{ path = '{}' }}\n[profile.dev]\ndebug = false\n[workspace]\n",
            env!("CARGO_MANIFEST_DIR"),
        );
        fs::create_dir_all(folder.join("tests")).unwrap();
        for (name, text) in [
            ("Cargo.toml", &*manifest),
            ("tests/models.rs", include_str!("scratch_models.rs")),
            ("baseline.json", VERSION_1),
        ] {
            if fs::read(folder.join(name)).ok().as_deref() != Some(text.as_bytes()) {
                fs::write(folder.join(name), text).unwrap();
            }
        }
        Self { folder, _turn }
    }

    #[track_caller]
    fn expect(&self, case: &str, arguments: &[&str], code: i32, phrase: &str) {
        let mut command = selvedge();
        command
            .current_dir(&self.folder)
            .env("CASE", case)
            .env("CARGO_TARGET_DIR", self.folder.join("target"));
        let (actual, out, err) =
            output(command.args(["check", "--baseline", "baseline.json"]).args(arguments));
        let text = out + &err;
        assert!(actual == code && text.contains(phrase), "case {case:?} exited {actual}:\n{text}");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }
}

#[test]
fn each_way_to_prove_less_exits_1() {
    let scratch = Scratch::new();
    let cases: [(&str, &[&str], &str); 13] = [
        ("fails", &[], "fails: deadlock"),
        ("fails", &["--", "-q", "--", "--nocapture"], "fails: deadlock"),
        ("swallowed", &[], "was exhaustive, and is now an expected failure"),
        ("disappears", &[], "has disappeared"),
        ("", &["--", "--features", "shuttle,ignore"], "is ignored"),
        ("bounded", &[], "was exhaustive, and is now bounded"),
        ("lowered", &[], "spurious wake-ups lowered from 1 to 0"),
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
    scratch.expect("", &["--", "--", "--absent"], 2, "refused their arguments");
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
    let mut shell = std::process::Command::new("sh");
    shell
        .current_dir(&scratch.folder)
        .env("CASE", "fails")
        .env("CARGO_TARGET_DIR", scratch.folder.join("target"));
    let (code, out, err) = output(shell.args(["-c", replay]));
    assert!(code == 101 && out.contains("(replay, schedule 1,"), "{replay}\n{out}{err}");
}
