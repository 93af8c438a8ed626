//! Prints the checker's reports on three incidents from TensorFlow's input
//! pipeline.
//!
//!     cargo run --features loom --example incidents

#[path = "../model_tests/incidents/tensorflow_way.rs"]
mod tensorflow_way;

use selvedge::check::Check;

fn main() {
    let incidents: [(&str, fn()); 5] = [
        ("1a. The queue runners were never started", tensorflow_way::runners_never_started),
        (
            "1b. The record file is empty, and epochs never end",
            tensorflow_way::empty_file_with_endless_epochs,
        ),
        (
            "2a. The stop misses a queue that is fed by hand",
            tensorflow_way::stop_misses_the_upstream_queue,
        ),
        (
            "2b. A plain close hangs behind a blocked producer",
            tensorflow_way::plain_close_waits_behind_a_producer,
        ),
        (
            "3. A background timeout looks like the end of the data",
            tensorflow_way::a_timeout_looks_like_the_end,
        ),
    ];
    for (title, model) in incidents {
        let failure = Check::exhaustive().run(model).expect_err("the checker finds every incident");
        println!("=== {title}\n\n{failure}\n");
    }
}
