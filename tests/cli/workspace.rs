//! `selvedge check`, in a virtual workspace.

use crate::scratch::{package, Scratch, WORKSPACE};

fn manifest(settings: &str) -> String {
    format!("{WORKSPACE}resolver = '2'\nmembers = ['one', 'two']\n[workspace.metadata.selvedge]\n{settings}\n")
}

fn workspace() -> Scratch {
    let models = include_str!("scratch_models.rs");
    let files = [
        ("Cargo.toml", &*manifest("")),
        ("one/Cargo.toml", &package("one", "loom")),
        ("two/Cargo.toml", &package("two", "shuttle")),
        ("one/tests/models.rs", models),
        ("two/tests/models.rs", models),
    ];
    Scratch::with_files("workspace", &files)
}

#[test]
fn each_members_feature_is_found_and_its_crate_is_named() {
    let scratch = workspace();
    let text = scratch.expect("", &["--bless"], 0, "blessed 4 models");
    assert!(text.contains("\none/models: proof") && text.contains("\ntwo/models: proof"), "{text}");
    scratch.expect("fails", &[], 1, "failure: two/models: proof");
    for selection in [&["--", "-p", "one"][..], &["--", "--workspace", "--exclude", "t*"]] {
        scratch.expect("", selection, 1, "2 regressions: 2 models");
    }
}

#[test]
fn the_workspaces_settings_are_read_and_a_misspelt_key_is_refused() {
    let scratch = workspace();
    scratch.write("Cargo.toml", &manifest("cargo-test-args = ['proof']"));
    scratch.expect("", &["--bless"], 0, "blessed 2 models");
    for (settings, phrase) in [
        ("cargo_test_args = []", "unknown key `cargo_test_args`; did you mean `cargo-test-args`?"),
        ("cargo-test-args = 'proof'", "a list of strings"),
    ] {
        scratch.write("Cargo.toml", &manifest(settings));
        scratch.expect("", &["--", "proof"], 2, phrase);
    }
    scratch.write("Cargo.toml", &manifest(""));
    scratch.write(
        "two/Cargo.toml",
        &(package("two", "shuttle") + "[package.metadata.selvedge]\nargs = []"),
    );
    scratch.expect(
        "",
        &[],
        2,
        "two/Cargo.toml, package.metadata.selvedge has the unknown key `args`",
    );
}

#[test]
fn the_doctests_are_those_that_cargo_would_run() {
    let scratch = workspace();
    let failing = "/// ```\n/// panic!();\n/// ```\npub fn proof() {}\n";
    let library = |name, engine, settings| {
        package(name, engine) + &format!("[lib]\n{settings}\npath = 'a.rs'")
    };
    scratch.write("one/Cargo.toml", &library("one", "loom", "doctest = false"));
    scratch.write("one/a.rs", failing);
    scratch.write("two/Cargo.toml", &library("two", "shuttle", "test = false"));
    scratch.write("two/a.rs", &failing.replace("panic!();", ""));
    let asks_rustdoc = r#"fn main() {
        let output = std::process::Command::new(std::env::var("RUSTDOC").unwrap()).arg("-V").output();
        assert!(output.unwrap().stdout.starts_with(b"rustdoc"));
    }"#;
    scratch.write("two/build.rs", asks_rustdoc);
    scratch.expect("", &["--bless"], 0, "blessed 4 models");

    scratch.write("two/a.rs", failing);
    let text = scratch.expect("", &[], 1, "a doctest of two fails");
    assert!(text.contains("two/a.rs - proof (line 1)"), "{text}");
    // Given a name, cargo runs no doctest.
    scratch.expect("", &["--bless", "--", "proof"], 0, "blessed 2 models");
}
