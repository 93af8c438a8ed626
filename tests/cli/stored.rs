//! Baselines and report files that the first release wrote. They must load in
//! every later release.

use crate::scratch::{package, Scratch, WORKSPACE};

const BASELINE: &str = include_str!("../data/v1/baseline.json");

/// Stands for the released library: each test writes the reports that it once did.
const OLD_LIBRARY: &str = r#"
fn report_as(test: &str) {
    let (from, to) = (concat!(env!("STORED"), "/reports"), std::env::var("SELVEDGE_REPORTS").unwrap());
    let own = std::env::current_exe().unwrap();
    for entry in std::fs::read_dir(from).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let recorded = text.split('"').find(|part| part.starts_with("target/")).unwrap();
        if name.starts_with(test) {
            std::fs::write(format!("{to}/{name}.draft"), text.replace(recorded, own.to_str().unwrap())).unwrap();
            std::fs::rename(format!("{to}/{name}.draft"), format!("{to}/{name}")).unwrap();
        }
    }
}
#[test] fn every_search() { report_as("every_search") }
#[test] fn limits() { report_as("limits") }
#[test] fn warnings() { report_as("warnings") }
#[test] fn failures() { report_as("failures"); assert!(std::env::var("CASE").unwrap() != "fails") }
#[test] #[ignore] fn dies() { report_as("dies"); std::process::exit(3) }
"#;

fn scratch(name: &str, checks: &str) -> Scratch {
    let manifest = package("scratch", "loom") + WORKSPACE;
    let files = [("Cargo.toml", &*manifest), ("tests/checks.rs", ""), ("baseline.json", BASELINE)];
    let scratch = Scratch::with_files(name, &files);
    // These crates have one name and one target folder, so only a newer file keeps cargo from running the other's build.
    scratch.write("tests/checks.rs", checks);
    scratch
}

#[test]
fn todays_library_holds_against_the_releases_baseline() {
    let scratch = scratch("stored-checks", include_str!("../data/v1/checks.rs"));
    scratch.expect("", &[], 0, "All hold: 16 models");
    scratch.write("baseline.json", include_str!("../data/v1/models-baseline.json"));
    scratch.expect("", &[], 1, "173 regressions");
}

#[test]
fn the_releases_report_files_load_whole() {
    let stored = format!("{:?}", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/v1"));
    let scratch = scratch("stored-reports", &OLD_LIBRARY.replace("env!(\"STORED\")", &stored));
    scratch.expect("", &["--bless"], 0, "warning: warnings: 2 threads had only a single schedule");
    assert_eq!(scratch.read("baseline.json"), BASELINE);

    scratch.expect(
        "fails",
        &["--summary", "summary.md"],
        1,
        "held by thread 1  tests/checks.rs:39",
    );
    let summary = scratch.read("summary.md");
    assert!(
        summary.contains("Note over t0: joins thread 1") && summary.contains("SELVEDGE_REPLAY=s1-"),
        "{summary}"
    );
    scratch.expect("", &["--", "--", "--include-ignored"], 1, "DIED");
}
