//! Every speed target, as a ratio to a peer doing the same work in the same run.
//!
//!     cargo bench --all-features [-- search|schedules|queue|records|loader|scaling|rates|races|files|bugs|loom]

#[cfg(feature = "cli")]
mod files;
#[path = "../tests/harness/large_models.rs"]
mod large_models;
mod loader;
#[cfg(feature = "cli")]
mod loom_users;
mod pools;
mod queue;
mod records;
#[cfg(feature = "cli")]
mod release;
mod scaling;
mod schedules;
mod search;
#[cfg(feature = "cli")]
#[path = "../tests/unmodified/subject.rs"]
mod subject;
mod table;
#[cfg(feature = "cli")]
mod unmodified;
#[cfg(feature = "cli")]
mod workloads;

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    // `cargo test --all-targets` runs this file too, without `--bench`.
    if scaling::serve_child() || !std::env::args().any(|word| word == "--bench") {
        return;
    }
    table::heading();
    let groups: &[(&str, fn())] = &[
        ("search", search::run),
        ("schedules", schedules::run),
        ("queue", queue::run),
        ("records", records::run),
        ("loader", loader::run),
        ("scaling", scaling::run),
        #[cfg(feature = "cli")]
        ("schedules", unmodified::proofs),
        #[cfg(feature = "cli")]
        ("rates", workloads::rates),
        #[cfg(feature = "cli")]
        ("races", workloads::races),
        #[cfg(feature = "cli")]
        ("files", files::run),
        #[cfg(feature = "cli")]
        ("bugs", unmodified::bugs),
        #[cfg(feature = "cli")]
        ("loom", loom_users::run),
    ];
    for (name, run) in groups {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run();
        }
    }
}
