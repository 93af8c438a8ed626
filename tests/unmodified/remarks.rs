//! A pass names each limit of the checker that could have hidden a failure of that test, and no other.

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::text;

/// Each remark's key in the JSON, its words, and the tests that are to have it.
const REMARKS: [(&str, &str, &[&str]); 17] = [
    ("notes", "each read of a socket", &["socket"]),
    ("notes", "sorted order", &["listing"]),
    ("notes", "the counts of an `Arc`", &["count"]),
    ("notes", "the environment was changed", &["environment", "environment_from_c"]),
    ("notes", "global allocator", &[]),
    ("notes", "read the clock more than once", &["deadline", "deadline_before_any_thread"]),
    ("notes", "each write to a file", &["file_that_grows"]),
    ("notes", "its volatile reads", &["volatile"]),
    (
        "notes",
        "more than one long timeout",
        &[
            "timeout_and_a_panic",
            "timeout_and_a_reading_of_the_clock",
            "timeout_and_an_abort",
            "timeout_and_another_error",
            "timeout_twice",
        ],
    ),
    ("notes", "exit handlers", &["exit_handler"]),
    ("notes", "taken as receiving its error", &["timeout_and_another_error"]),
    ("notes", "RecvError", &["timeout_and_another_error"]),
    ("warnings", "much of its stack", &["half_of_a_large_stack", "more_than_a_small_stack"]),
    ("warnings", "a row was lost", &["timeout_and_a_reading_of_the_clock"]),
    ("warnings", "on a `None` value", &["timeout_and_a_panic"]),
    ("warnings", "the process aborted", &["timeout_and_an_abort"]),
    ("unchecked_memory", "true", &["malloc_on_one_thread"]),
];

#[test]
fn each_is_made_of_just_the_tests_that_it_concerns() {
    let subject = Subject::new(
        "remarks",
        &[
            ("Cargo.toml", &manifest("remarks", "[features]\nearly = []\n[workspace]")),
            ("src/lib.rs", &source("tests/unmodified/subjects/remarks.rs")),
        ],
    );
    let tests = Run::of(&mut subject.test("--json --schedules 500")).tests(0);
    for (key, words, expected) in REMARKS {
        let has_it = |test: &&Value| test[key].to_string().contains(words);
        let names = Vec::from_iter(tests.iter().filter(has_it).map(|test| text(test, "test")));
        assert_eq!(names, expected, "{words}: {tests:?}");
    }
    let words = "--schedules 2 -- --features early -- nothing more_than";
    let shown = Run::of(&mut subject.test(words)).stdout;
    for words in [
        "nothing: 2 schedules, sampled; memory from malloc, mmap or a constructor not checked",
        "inside the crate's global allocator",
        "exit handlers",
        "1 test passed with a warning",
        "out of bounds or out of scope",
        "each test ran alone",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
    Run::of(&mut subject.test("--summary page.md --junit cases.xml -- deadline"));
    for file in ["page.md", "cases.xml"] {
        let written = std::fs::read_to_string(subject.folder.join(file)).unwrap();
        assert!(written.contains("it read the clock more than once"), "{written}");
    }
    let longer =
        Run::of(&mut subject.test("--max-delay 150s -- -- --exact deadline timeout_twice"));
    assert!(longer.stdout.contains("0 passed, 2 failed"), "the notes' advice: {}", longer.stdout);

    // The last run has the usual budget again, and fails by what the one before it recorded.
    for (words, status) in [("", 0), ("--early-timeouts 4 --record", 1), ("", 1)] {
        let words = format!("--json --max-delay 300s {words} -- timeout_four_times");
        Run::of(&mut subject.test(&words)).tests(status);
    }
}
