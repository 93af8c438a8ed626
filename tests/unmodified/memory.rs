//! Weak memory, and what orders it unseen.

use crate::subject::{manifest, scratch, source, Run, Subject};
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
            ("Cargo.toml", &manifest("memory", "latch = { path = 'latch' }\n[workspace]")),
            ("src/lib.rs", &source("tests/unmodified/subjects/memory.rs")),
            ("latch/Cargo.toml", &manifest("latch", "")),
            ("latch/src/lib.rs", LATCH),
        ],
    );
    let run = |words: &str, status| Run::of(&mut subject.test(words)).tests(status);
    for profile in ["", "--release"] {
        let tests = run(&format!("--json --schedules 1000 -- {profile}"), 1);
        assert_eq!(tests.len(), 9);
        for test in &tests {
            if text(test, "test").starts_with("passed") {
                assert_eq!(test["coverage"], "exhaustive", "{test}");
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

/// An unoptimised crate lends its copies of generic functions to those that are built on it.
#[test]
fn the_stand_ins_lend_no_atomic_function() {
    crate::plain("--list", 0);
    let libraries = scratch().join("cache/*/target/*/deps/*.rlib");
    let mut libraries = Vec::from_iter(glob::glob(libraries.to_str().unwrap()).unwrap().flatten());
    // Earlier builds of the command may have left caches of their own.
    libraries.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
    let newest = libraries.last().unwrap().parent().unwrap().to_owned();
    // Only the macros use that one, so no test is built on it.
    libraries.retain(|library| !library.to_string_lossy().contains("libproc_macro2"));
    for library in libraries.iter().filter(|library| library.starts_with(&newest)) {
        let archive = std::fs::read(library).unwrap();
        // The first member of an archive lists its symbols, and its header gives its size.
        let size: usize = std::str::from_utf8(&archive[56..66]).unwrap().trim().parse().unwrap();
        let symbols = String::from_utf8_lossy(&archive[68..68 + size]);
        let lent = symbols
            .split('\0')
            .find(|symbol| symbol.contains("4core4sync6atomic") && symbol.contains("atomic_"));
        assert_eq!(lent, None, "in {}", library.display());
    }
}
