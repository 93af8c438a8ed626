//! Weak memory, and what orders it unseen.

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

const LATCH: &str = "
use std::sync::atomic::{AtomicBool, Ordering::*};
#[derive(Default)]
pub struct Latch(AtomicBool);
impl Latch {
    pub fn open(&self) { self.0.store(true, Relaxed) }
    pub fn is_open(&self) -> bool { self.0.load(Acquire) }
}";

#[test]
fn a_missing_ordering_fails_and_one_out_of_sight_does_not() {
    let subject = Subject::new(
        "memory",
        &[
            (
                "Cargo.toml",
                &manifest("memory", "libc = '0.2'\nlatch = { path = 'latch' }\n[workspace]"),
            ),
            ("src/lib.rs", &source("tests/unmodified/subjects/memory.rs")),
            ("latch/Cargo.toml", &manifest("latch", "")),
            ("latch/src/lib.rs", LATCH),
        ],
    );
    let run = |words: &str, status| Run::of(&mut subject.test(words)).tests(status);
    for profile in ["", "--release"] {
        let tests = run(&format!("--json --schedules 1000 -- {profile}"), 1);
        assert_eq!(tests.len(), 20);
        for test in &tests {
            if text(test, "test").starts_with("passed") {
                assert_eq!(test["coverage"], "exhaustive", "{test}");
            } else if text(test, "test").starts_with("unproved") {
                assert!(test["verdict"] == "passed" && test["coverage"] != "exhaustive", "{test}");
            } else {
                assert!(text(test, "message").contains("read a stale 0"), "{test}");
            }
        }
        let planted = named(&tests, "failed::in_a_dependency");
        assert_eq!(replay(&subject, planted)["message"], planted["message"]);
    }
    for flag in ["--sequential-consistency", "--stale-reads 0"] {
        run(&format!("--json --schedules 1000 {flag} -- failed::"), 0);
    }
}
