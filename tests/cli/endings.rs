//! `selvedge check`, when a test dies or hangs, or the gate is told to end.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use crate::scratch::{package, Scratch, VERSION_1, WORKSPACE};

const TOGETHER: [&str; 3] = ["--", "--", "--test-threads=3"];

fn failures(text: &str) -> Vec<&str> {
    text.lines()
        .filter(|line| line.starts_with("failure:") || line.starts_with("regression:"))
        .collect()
}

#[test]
fn the_test_that_dies_is_named_and_no_other_is_blamed() {
    let scratch = Scratch::new();
    for (case, failure) in [
        ("aborts", "failure: the test ordinary died of SIGABRT"),
        ("aborts beside a check", "failure: the test ordinary died of SIGABRT"),
        ("exits", "failure: the test ordinary died: the process exited before its tests were done"),
    ] {
        let text = scratch.expect(case, &TOGETHER, 1, "2 models");
        assert_eq!(failures(&text), [failure], "{text}");
    }
    let text = scratch.expect("overflows", &TOGETHER, 1, "raise `Check::stack_size`");
    assert!(failures(&text)[0].starts_with("failure: the test proof died of SIGSEGV"), "{text}");
}

#[test]
fn a_hung_test_is_named_and_the_others_still_run() {
    let scratch = Scratch::new();
    for threads in ["--test-threads=1", "--test-threads=3"] {
        let text = scratch.expect("hangs", &["--timeout", "3", "--", "--", threads], 1, "2 models");
        let hung =
            "failure: the test ordinary hung: it was still running after the --timeout of 3s";
        assert_eq!(failures(&text), [hung], "{text}");
    }
    scratch.expect("", &["--timeout", "5m"], 0, "All hold");
    scratch.expect("", &["--timeout", "0"], 2, "above zero");
}

#[test]
fn a_signal_ends_the_tests_shows_what_finished_and_leaves_nothing() {
    let scratch = Scratch::new();
    for (signal, code) in [("-INT", 130), ("-TERM", 143)] {
        let [sockets, temporary] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let socket = sockets.path().join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        let arguments = ["--bless", "--summary", "summary.md", "--", "--", "--test-threads=1"];
        let mut gate = scratch.gate("hangs", &arguments);
        gate.env("SOCKET", &socket).env("TMPDIR", temporary.path());
        let gate = gate.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();

        let (mut test, _) = listener.accept().unwrap();
        assert!(Command::new("sh")
            .args(["-c", &format!("kill {signal} {}", gate.id())])
            .status()
            .unwrap()
            .success());

        let output = gate.wait_with_output().unwrap();
        // The socket closes when the test process has ended.
        assert_eq!(test.read(&mut [0]).unwrap(), 0);
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!((output.status.code(), failures(&text)), (Some(code), vec![]), "{text}");
        assert!(text.contains("holds: finds its panic") && text.contains("Interrupted"), "{text}");
        assert!(scratch.read("summary.md").contains("Interrupted"));
        assert_eq!(scratch.read("baseline.json"), VERSION_1);
        assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_process_that_a_test_leaves_behind_does_not_hold_the_gate_up() {
    Scratch::new().expect("leaves a child", &[], 0, "All hold");
}

#[test]
fn a_tests_own_output_neither_hides_a_death_nor_moves_the_blame() {
    let scratch = Scratch::new();
    for case in ["aborts", "exits after other tests"] {
        let text =
            scratch.expect(case, &["--", "--", "--nocapture", "--test-threads=1"], 1, "2 models");
        assert!(
            matches!(failures(&text)[..], [only] if only.contains("the test ordinary died")),
            "{text}"
        );
    }
}

#[test]
fn the_tests_end_even_if_the_gate_is_killed() {
    let (scratch, folder) = (Scratch::new(), tempfile::tempdir().unwrap());
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).unwrap();
    let mut gate = scratch.gate("hangs", &[]);
    let mut gate = gate
        .env("SOCKET", &socket)
        .env("TMPDIR", folder.path())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut test, _) = listener.accept().unwrap();
    gate.kill().unwrap();
    gate.wait().unwrap();
    assert_eq!(test.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_target_without_the_test_harness_keeps_its_report_under_the_first_resolver() {
    let manifest = package("plain", "loom").replace("2021", "2018")
        + "[[test]]\nname = 'own'\nharness = false\n"
        + WORKSPACE;
    let main =
        "fn main() { selvedge::check::Check::exhaustive().assert(|| panic!(\"the real bug\")); }";
    let scratch =
        Scratch::with_files("plain", &[("Cargo.toml", &manifest), ("tests/own.rs", main)]);
    assert!(scratch.expect("", &["--bless"], 1, "FAILS: panic").contains("the real bug"));
}
