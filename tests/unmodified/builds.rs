//! Crates that are built in other ways, and selvedge itself.

use std::fs;
use std::path::Path;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

#[test]
fn a_workspace_with_features_flags_no_std_and_an_allocator() {
    let app = manifest("app", "counter = { path = '../counter' }\n[features]\nextra = []\n[[test]]\nname = 'own'\nharness = false");
    let subject = Subject::new(
        "workspace",
        &[
            ("Cargo.toml", "[workspace]\nmembers = ['app', 'counter']\nresolver = '2'\n"),
            ("counter/Cargo.toml", "[package]\nname = 'counter'\nedition = '2015'\n"),
            ("counter/src/lib.rs", &source("tests/unmodified/subjects/counter.rs")),
            ("app/Cargo.toml", &app),
            ("app/build.rs", "fn main() { std::thread::spawn(|| ()).join().unwrap() }"),
            ("app/tests/own.rs", "fn main() { loop {} }"),
            ("app/src/lib.rs", &source("tests/unmodified/subjects/app.rs")),
        ],
    );
    let run = Run::of(
        subject.test("--json -- --workspace --features extra").env("RUSTFLAGS", "--cfg flagged"),
    );
    let tests = run.tests(1);
    let verdicts: Vec<_> =
        tests.iter().map(|test| [text(test, "test"), text(test, "verdict")]).collect();
    assert_eq!(
        verdicts,
        [
            ["counts_allocations", "passed"],
            ["in_no_std", "passed"],
            ["races_in_no_std", "failed"],
            ["sees_its_flags", "passed"],
            ["try", "passed"]
        ]
    );
    assert!(text(named(&tests, "races_in_no_std"), "report").contains("counter/src/lib.rs"));
    assert!(run.stderr.contains("left out: app/test/own"), "{}", run.stderr);
}

fn copy(from: &Path, name: &str, subject: &Subject) {
    if !from.is_dir() {
        return subject.write(name, fs::read(from).unwrap());
    }
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &format!("{name}/{}", entry.file_name().display()), subject);
    }
}

#[test]
fn selvedge_itself_on_real_parking_lot() {
    let own = source("Cargo.toml");
    let dependencies = "selvedge = { path = 'selvedge', features = ['proptest'] }\n\
        tokio = { version = '1', features = ['sync'] }\ndashmap = '6'\ncrossbeam-queue = '0.3'\n\
        proptest = { version = '1', default-features = false, features = ['std'] }\n\
        fastrand = '2'\nlibc = '0.2'\nanyhow = '1'\neyre = '0.6'\nthiserror = '2'\ntempfile = '3'\nparking_lot = '0.13'\n[workspace]\nexclude = ['selvedge']";
    let subject = Subject::new(
        "itself",
        &[
            ("Cargo.toml", &manifest("itself", dependencies)),
            ("tests/checks.rs", &source("tests/unmodified/subjects/checks.rs")),
            ("tests/dependencies.rs", &source("tests/unmodified/subjects/dependencies.rs")),
            ("tests/cross_check.rs", &source("tests/unmodified/subjects/cross_check.rs")),
            ("tests/pipeline.rs", &source("tests/pipeline.rs")),
            ("selvedge/Cargo.toml", &own[..own.find("[dev-dependencies]").unwrap()]),
        ],
    );
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "selvedge/src", &subject);
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/records"),
        "tests/data/records",
        &subject,
    );

    let checks = Run::of(&mut subject.test("--json --time-limit 100 -- --test checks")).tests(1);
    let proved = named(&checks, "a_check_sees_a_dependency");
    assert!(
        proved["coverage"] == "exhaustive" && proved["schedules"].as_u64() > Some(1),
        "{proved}"
    );
    assert_eq!(named(&checks, "a_sample_is_not_a_proof")["coverage"], "sampled");
    assert_eq!(
        named(&checks, "chooses_and_reaches")["reached"],
        serde_json::json!(["0", "1", "2"])
    );
    assert_eq!(named(&checks, "a_check_cannot_model_everything")["verdict"], "unsupported");
    assert!(text(&replay(&subject, named(&checks, "a_check_fails")), "message")
        .contains("lock_api::Mutex::lock"));

    let others =
        Run::of(&mut subject.test("--json --time-limit 1h -- --test dependencies")).tests(1);
    assert_eq!(named(&others, "tokio_mpsc_loses_nothing")["coverage"], "exhaustive");
    for name in ["dashmap_is_linearizable", "array_queue_is_linearizable"] {
        let test = named(&others, name);
        assert!(test["verdict"] == "passed" && test["coverage"] == "sampled", "{test}");
    }
    for (name, cause) in [
        ("failed::a_cancelled_send_loses_its_item", "without settling it"),
        ("failed::a_look_and_then_an_insert", "this history of 2 calls"),
    ] {
        assert!(text(&replay(&subject, named(&others, name)), "message").contains(cause), "{name}");
    }

    let compared =
        Run::of(&mut subject.test("--json --time-limit 1h -- --test cross_check")).tests(0);
    assert!(compared.len() == 2 && compared.iter().all(|test| test["verdict"] == "passed"));

    let pipeline = || {
        Run::of(&mut subject.test("--json --schedules 230 --time-limit 2 --allow unfinished,unsupported -- --test pipeline"))
    };
    let passed = pipeline().tests(0).into_iter().filter(|test| test["verdict"] == "passed").count();
    assert!(passed >= 25, "{passed} passed");

    let native = source("src/pipeline/backend/native.rs");
    let gives_up =
        native.replace(".unwrap_or_else(|| mutex.lock())", ".expect(\"the holder is never slow\")");
    subject.write("selvedge/src/pipeline/backend/native.rs", gives_up);
    assert!(pipeline()
        .tests(1)
        .iter()
        .any(|test| text(test, "report").contains("the holder is never slow")));
}
