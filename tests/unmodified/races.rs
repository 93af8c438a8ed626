//! Data races on plain memory, uses after free, `Arc`'s counts and addresses that come back.

use std::sync::LazyLock;

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

const OWN_ALLOCATOR: &str = "
use std::alloc::{GlobalAlloc, Layout};
extern \"C\" { fn aligned_alloc(align: usize, size: usize) -> *mut u8; fn free(block: *mut u8); }
struct Malloc;
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 { aligned_alloc(layout.align(), layout.size()) }
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) { free(block) }
}
#[global_allocator]
static MALLOC: Malloc = Malloc;
";

fn subject(name: &str, more: &str) -> Subject {
    let code = source("tests/unmodified/subjects/races.rs") + more;
    Subject::new(name, &[("Cargo.toml", &manifest(name, "[workspace]")), ("src/lib.rs", &code)])
}

static RACES: LazyLock<Subject> = LazyLock::new(|| subject("races", ""));

#[track_caller]
fn run(subject: &Subject, words: &str, status: i32) -> Vec<Value> {
    Run::of(&mut subject.test(&format!("--json --schedules 200 {words}"))).tests(status)
}

#[track_caller]
fn assert_each_gets_its_verdict(tests: &[Value]) {
    for test in tests {
        let expected = match text(test, "test").split("::").next().unwrap() {
            "race" => "data race",
            "use_after_free" => "use after free",
            "panic" => "panic",
            _ => "",
        };
        assert_eq!(text(test, "kind"), expected, "{test}");
        assert_eq!(test["unchecked_memory"], text(test, "test").contains("::unchecked_"), "{test}");
        assert_eq!(
            test["verdict"],
            if expected.is_empty() { "passed" } else { "failed" },
            "{test}"
        );
    }
}

#[test]
fn each_misuse_is_found_and_explained() {
    let tests = run(&RACES, "", 1);
    assert_eq!(tests.len(), 44);
    assert_each_gets_its_verdict(&tests);
    for (name, parts) in [
        (
            "race::on_a_static",
            &["the static races::race::on_a_static::COUNT", "they need a lock"][..],
        ),
        ("race::behind_a_relaxed_count", &["main's Relaxed load", "read thread 1's Release store"]),
        ("race::on_a_thread_local", &["a thread-local of main"]),
        (
            "race::for_want_of_acquire",
            &[
                "a variable on the stack of main",
                "thread 1 wrote it\n      in races::Racy::poke at src/lib.rs:",
                "main read it\n      in races::Racy::peek at src/lib.rs:",
                "main's Relaxed load in races::publish",
                "read thread 1's Release store in races::publish",
                "the load needs Acquire\n",
                "`--accept-races races::Racy::peek`",
            ],
        ),
        ("race::for_want_of_release", &["main's Acquire load", "\n    the store needs Release"]),
        (
            "race::through_a_third_thread",
            &["thread 2's Relaxed load", "read thread 2's Release store"],
        ),
        (
            "race::between_a_free_and_a_read",
            &["a heap block of 8 bytes", "main allocated it\n      in", "thread 1 freed it"],
        ),
        ("race::between_making_an_atomic_and_loading_it", &["main read it as an atomic"]),
        (
            "use_after_free::a_read_with_one_thread",
            &["allocated it\n      in races::dangling", "freed it\n      in races::dangling"],
        ),
        ("use_after_free::a_write_far_into_a_large_block", &["offset 700000 of a heap block"]),
        ("use_after_free::a_second_free", &["a double free", "freed it\n      in races::dangling"]),
        ("panic::an_address_comes_back", &["given out again"]),
    ] {
        let message = text(named(&tests, name), "message");
        parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in {message}"));
    }
    for name in
        ["race::late_and_deep_in_a_stack", "use_after_free::a_lock", "panic::an_address_comes_back"]
    {
        let failure = named(&tests, name);
        assert_eq!(replay(&RACES, failure)["message"], failure["message"]);
    }
    let stale = text(named(&tests, "panic::one_stale_read_of_four_matters"), "report");
    assert_eq!(stale.matches("STALE").count(), 1, "{stale}");
    // These are the orders of two threads' three additions.
    let cloning = named(&tests, "passed::clones_cost_a_proof_nothing");
    assert_eq!((text(cloning, "coverage"), &cloning["schedules"]), ("exhaustive", &20.into()));
}

#[test]
fn so_it_is_in_an_optimised_build_and_with_another_allocator() {
    assert_each_gets_its_verdict(&run(&RACES, "-- --release", 1));
    // Only on the model's own heap is it known what has been freed, and what C reads.
    let own_allocator = subject("races_on_malloc", OWN_ALLOCATOR);
    assert_each_gets_its_verdict(&run(
        &own_allocator,
        "-- -- --skip use_after_free --skip an_address --skip a_comparison",
        1,
    ));
}

#[test]
fn a_race_is_accepted_by_either_of_its_functions_or_by_its_crate() {
    let test = "-- for_want_of";
    for path in ["races::Racy::peek", "races::Racy::poke", "other,races"] {
        for passed in run(&RACES, &format!("--accept-races {path} {test}"), 0) {
            assert_eq!(passed["accepted_races"], Value::from_iter(path.split(',')));
        }
    }
    // Neither a caller of those functions nor the start of their names will do.
    let failure =
        run(&RACES, &format!("--accept-races races::publish,races::Racy::pe {test}"), 1).remove(0);
    assert_eq!(replay(&RACES, &failure)["message"], failure["message"]);
    run(&RACES, "--accept-races races -- a_read_with_one_thread", 1);
    let refused = Run::of(&mut RACES.test("--accept-races crate::Racy"));
    assert!(refused.status == 2 && refused.stderr.contains("begins with a crate's name"));
}

#[test]
fn a_pass_without_the_detector_says_so() {
    let passed = Run::of(&mut RACES.test("--no-races -- for_want_of_acquire"));
    assert!(
        passed.status == 0 && passed.stdout.contains("data races not checked"),
        "{}",
        passed.stdout
    );
    let failure = run(&RACES, "--no-races -- neither_owner", 1).remove(0);
    assert_eq!(
        (&failure["races_checked"], &replay(&RACES, &failure)["message"]),
        (&false.into(), &failure["message"])
    );

    let race = run(&RACES, "-- for_want_of_acquire", 1).remove(0);
    let refused =
        Run::of(&mut RACES.test(&format!("--no-races --replay {}", text(&race, "token"))));
    assert!(
        refused.status == 2 && refused.stderr.contains("leave out --no-races"),
        "{}",
        refused.stderr
    );
}
