//! What a run says as a whole, and its exit status.

use std::fs;

use crate::subject::{manifest, scratch, Run, Subject};
use crate::{plain, text, PLAIN};

#[test]
fn what_was_not_checked_exits_3_until_it_is_allowed() {
    let gaps = [
        (
            "--time-limit 0.2 -- computes_for_ever",
            "unfinished",
            "unfinished::computes_for_ever: its first",
        ),
        ("-- unsupported::posix_spawn", "unsupported", "unsupported::posix_spawn: cannot simulate"),
        ("-- no_such_test", "no-tests", "no test was selected"),
        ("-- ignored::", "no-tests", "every selected test is ignored"),
    ];
    for (words, gap, reason) in gaps {
        let run = Run::of(&mut PLAIN.test(words));
        let last = Vec::from_iter(run.stdout.lines().rev().take(2));
        assert_eq!(run.status, 3, "{words}");
        assert!(
            last[0].ends_with(&format!("--allow {gap}")) && last[1].contains(reason),
            "{last:?}"
        );
        let others =
            ["unfinished", "unsupported", "no-tests"].into_iter().filter(|other| *other != gap);
        let status =
            |allowed: &str| Run::of(&mut PLAIN.test(&format!("--allow {allowed} {words}"))).status;
        assert_eq!((status(gap), status(&Vec::from_iter(others).join(","))), (0, 3), "{words}");
    }
    plain("-- -- unsupported::posix_spawn failed::abort", 1);
}

#[test]
fn a_process_that_cannot_be_set_up_is_an_error() {
    plain("-- single::result", 0);
    let script = "ulimit -v 16000000 && exec \"$0\" test --allow unsupported -- single::result";
    let run = Run::of(PLAIN.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_selvedge")]));
    assert!(run.status == 2 && run.stderr.contains("ulimit -v"), "{}", run.stderr);
}

#[test]
fn the_counts_tell_proofs_from_tests_with_nothing_to_reorder() {
    let words =
        "--schedules 100 -- -- single::result proved::starts_afresh sampled::pipe vacuous::leaves";
    let printed = Run::of(&mut PLAIN.test(words)).stdout;
    let counts = "4 passed (1 proved, 1 sampled, 1 bounded, 1 with nothing to reorder), 0 failed";
    assert!(printed.contains(counts) && printed.contains("left out: any doctests"), "{printed}");
    assert!(!Run::of(&mut PLAIN.test("-- --lib single::result")).stdout.contains("left out"));
}

#[test]
fn a_few_schedules_are_samples() {
    assert_eq!(plain("--schedules 20 -- flagged::races_before_much_else", 1)[0]["kind"], "panic");
}

#[test]
fn a_list_runs_nothing() {
    for words in ["--list -- failed::abort", "-- failed::abort -- --list"] {
        let run = Run::of(&mut PLAIN.test(words));
        assert_eq!((run.status, &*run.stdout), (0, "failed::abort: test\n"));
    }
    assert_eq!(plain("--list -- ignored::", 0)[0]["ignored"], true);
}

#[test]
fn a_huge_message_is_cut() {
    let summary = scratch().join("huge.md");
    let test =
        plain(&format!("--summary {} -- flagged::compares_huge_values", summary.display()), 1)
            .remove(0);
    assert!(
        text(&test, "message").contains("bytes left out")
            && text(&test, "message").ends_with("1, 1]")
    );
    assert!(test.to_string().len() < 100_000 && fs::metadata(summary).unwrap().len() < 100_000);
}

/// The stand-ins for loom are the quicker to build, and it has a cache of its own.
#[test]
fn a_damaged_cache_is_rebuilt() {
    let manifest = manifest("damaged", "[workspace]");
    let subject = Subject::new(
        "damaged",
        &[("Cargo.toml", &manifest), ("src/lib.rs", "#[test] fn passes() {}")],
    );
    let cache = scratch().join("damaged-cache");
    let run = || {
        Run::of(
            subject.test("--loom").env("SELVEDGE_CACHE", &cache).env("CARGO_TARGET_DIR", "target"),
        )
    };
    assert_eq!(run().status, 0);
    let pattern = cache.join("*/target/*/deps/libselvedge_confinement-*.rlib");
    glob::glob(pattern.to_str().unwrap())
        .unwrap()
        .for_each(|path| fs::write(path.unwrap(), "").unwrap());
    let (again, last) = (run(), run());
    assert!(again.status == 0 && again.stderr.contains("is damaged"), "{}", again.stderr);
    assert!(last.status == 0 && !last.stderr.contains("building the stand-ins"), "{}", last.stderr);
}
