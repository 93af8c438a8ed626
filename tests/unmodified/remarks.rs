//! A pass names each limit of the checker that could have hidden a failure of that test, and no other.

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::text;

/// Each remark's key in the JSON, its words, and the tests that are to have it.
const REMARKS: [(&str, &str, &[&str]); 9] = [
    ("notes", "each read of a socket", &["socket"]),
    ("notes", "sorted order", &["listing"]),
    ("notes", "the counts of an `Arc`", &["count"]),
    ("notes", "the environment was changed", &["environment", "environment_from_c"]),
    ("notes", "global allocator", &[]),
    ("warnings", "`atexit`", &["exit_handler"]),
    ("warnings", "more stack than it asked for", &["stack_and_a_little_more"]),
    (
        "warnings",
        "a row was lost",
        &["lost_error_after_a_panic", "lost_error_after_reading_the_clock"],
    ),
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
    let shown = Run::of(&mut subject.test("-- --features early nothing")).stdout;
    for words in [
        "inside the crate's global allocator",
        "a constructor not checked",
        "out of bounds or out of scope",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
}
