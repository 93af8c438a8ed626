//! The tokens that a release of `selvedge test` printed.

use std::sync::LazyLock;

use serde_json::{json, Value};

use crate::subject::{manifest, source, Run, Subject};
use crate::{replay, text};

static STORED: LazyLock<Subject> = LazyLock::new(|| {
    let dependencies = "[target.'cfg(not(loom))'.dependencies]\nparking_lot = '0.12'\n\
        tokio = { version = '1', features = ['macros', 'rt-multi-thread', 'net', 'time', 'io-util'] }\n\
        [target.'cfg(loom)'.dependencies]\nloom = { version = '0.7', features = ['futures'] }\n[workspace]";
    let code = source("tests/data/v2/failing_tests.rs");
    Subject::new(
        "stored",
        &[("Cargo.toml", &manifest("stored", dependencies)), ("src/lib.rs", &code)],
    )
});

#[test]
fn every_stored_token_leads_to_its_failure() {
    for line in source("tests/data/v2/test-tokens.jsonl").lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        let migrated = replay(&STORED, &entry);
        assert_eq!([&migrated["test"], &migrated["kind"]], [&entry["test"], &entry["kind"]]);
        assert!(text(&migrated, "token").starts_with("s3-"), "{migrated}");
        assert!(text(&migrated, "report").contains("from an earlier version"), "{migrated}");
        assert_eq!(replay(&STORED, &migrated)["token"], migrated["token"]);
    }
}

#[test]
#[ignore = "run once for each release"]
fn record_tokens() {
    let mut lines = String::new();
    for mode in ["", "--loom"] {
        for test in Run::of(&mut STORED.test(&format!("--json {mode}"))).tests(1) {
            let entry =
                json!({ "test": test["test"], "kind": test["kind"], "replay": test["replay"] });
            lines += &format!("{entry}\n");
        }
    }
    let folder = std::env::var_os("SELVEDGE_RECORD").expect("SELVEDGE_RECORD names the folder");
    std::fs::write(std::path::Path::new(&folder).join("test-tokens.jsonl"), lines).unwrap();
}
