//! What a merge gate needs: the project's settings, a budget, a baseline, and results for CI.

use std::fs;

use crate::subject::{manifest, source, Run, Subject};
use crate::tasks::TASKS;
use crate::{named, text};

const SETTINGS: &str = r#"
[package.metadata.selvedge]
schedules = 100

[[package.metadata.selvedge.overrides]]
test = "endless"
skip = "it never ends"

[[package.metadata.selvedge.overrides]]
test = "lost_*"
known-failure = "not mended yet"

[[package.metadata.selvedge.overrides]]
test = "racy"
accept-races = ["NAME::racy"]

[[package.metadata.selvedge.overrides]]
test = "larger"
schedules = 40

[package.metadata.selvedge.profiles.quick]
schedules = 3
"#;

fn subject(name: &str, settings: &str) -> Subject {
    let manifest = manifest(name, "[workspace]") + &settings.replace("NAME", name);
    Subject::new(
        name,
        &[
            ("Cargo.toml", &manifest),
            ("src/lib.rs", &source("tests/unmodified/subjects/project.rs")),
        ],
    )
}

#[track_caller]
fn expect(subject: &Subject, words: &str, status: i32, parts: &[&str]) {
    let run = Run::of(&mut subject.test(words));
    let all = run.stdout + &run.stderr;
    assert!(run.status == status && parts.iter().all(|part| all.contains(part)), "{words}: {all}");
}

#[test]
fn a_flag_outweighs_an_override_and_that_a_profile() {
    let project = subject("project", SETTINGS);
    let schedules = |words: &str| {
        let tests = Run::of(&mut project.test(&format!("--json {words} -- large"))).tests(0);
        ["large", "larger"].map(|name| named(&tests, name)["schedules"].as_u64().unwrap())
    };
    assert_eq!(
        ["", "--profile quick", "-P quick --schedules 7"].map(schedules),
        [[100, 40], [3, 40], [7, 7]]
    );
    expect(
        &project,
        "",
        0,
        &[
            "ignored     endless: it never ends",
            "known       lost_update: panic, as expected: not mended yet",
            "data races accepted in project::racy",
            "0 failed, 1 known failure, 1 ignored",
        ],
    );
    expect(&project, "--profile quik", 2, &["no profile `quik`", "did you mean `quick`?"]);

    let more =
        "[[package.metadata.selvedge.overrides]]\ntest = 'small'\nknown-failure = 'was flaky'\n\
                [[package.metadata.selvedge.overrides]]\ntest = 'gone'\nskip = 'slow'";
    let project = subject("project", &format!("{SETTINGS}{more}"));
    expect(
        &project,
        "",
        0,
        &[
            "small passed, but is a known failure (was flaky)",
            "the override for \"gone\" matches no test",
        ],
    );
    let project = subject("project", &SETTINGS.replace("known-failure", "known_failure"));
    expect(
        &project,
        "",
        2,
        &["Cargo.toml, package.metadata.selvedge.overrides[1]", "did you mean `known-failure`?"],
    );
}

#[test]
fn a_test_that_stops_being_proved_fails_the_build() {
    let project = subject("guarded", SETTINGS);
    let path = project.folder.join("proved.json");
    let _ = fs::remove_file(&path);
    expect(&project, "--baseline proved.json", 2, &["add --bless"]);
    expect(&project, "--baseline proved.json --bless", 0, &["blessed 4 tests in proved.json"]);
    let blessed = fs::read_to_string(&path).unwrap();
    for (words, status, part) in [
        ("", 0, "0 failed"),
        ("--partition 1/2", 0, "0 failed"),
        ("--schedules 5", 1, "small was exhaustive, and is now sampled"),
        ("--stale-reads 1", 1, "small had its budget of stale reads lowered from 4 to 1"),
        ("--early-timeouts", 0, "0 failed"),
        ("--early-timeouts 2", 1, "small had its budget of early timeouts lowered from 3 to 2"),
        ("--accept-races guarded", 1, "small now accepts the data races of guarded"),
        ("-- large", 1, "small has disappeared, or was filtered out"),
        ("--bless -- large", 2, "--bless would drop guarded/lib/guarded racy"),
    ] {
        expect(&project, &format!("--baseline proved.json {words}"), status, &[part]);
    }
    expect(&project, "--junit proved.json", 2, &["would overwrite the baseline"]);
    for words in ["--summary src/lib.rs", "--junit Cargo.toml"] {
        expect(&project, words, 2, &["would overwrite the source file"]);
    }
    expect(&project, "small", 2, &["put it after two hyphens: -- small"]);
    expect(&project, "-- small", 0, &["1 passed"]);
    let failing = subject("guarded", &SETTINGS.replace("lost_*", "none"));
    expect(&failing, "--baseline proved.json --bless", 1, &["refusing to bless"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), blessed);
    project.write("models.json", source("tests/data/baseline-v1.json"));
    expect(&project, "--baseline models.json --bless", 2, &["is one of `selvedge check`"]);
}

#[test]
fn a_budget_reaches_every_test_and_stops_one_that_never_ends() {
    let project = subject("budgeted", "");
    let tests = Run::of(&mut project.test("--json --budget 8s -- -- --skip racy")).tests(1);
    let verdicts = ["alone", "small", "large", "larger", "lost_update", "endless"].map(|name| {
        let test = named(&tests, name);
        format!("{} {}", text(test, "verdict"), text(test, "coverage"))
    });
    assert_eq!(
        verdicts,
        [
            "passed exhaustive",
            "passed exhaustive",
            "passed sampled",
            "passed sampled",
            "failed ",
            "unfinished "
        ]
    );
    assert!(text(named(&tests, "endless"), "message").contains("raise --budget"));
}

#[test]
fn results_for_ci_keep_the_tests_own_text_inert() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/junit.xml");
    let mut command = TASKS.test(&format!("--junit {} -- -- markup with_no_task", file.display()));
    let run = Run::of(
        command
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_WORKSPACE", TASKS.folder.parent().unwrap()),
    );
    assert_eq!(run.status, 1, "{}", run.stderr);

    let password = run.stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    let (inert, commands) = run.stdout.split_once(&format!("\n::{password}::\n")).unwrap();
    assert!(inert.contains("::error::<script>"), "{inert}");
    let line = 1 + source("tests/unmodified/subjects/tasks.rs")
        .lines()
        .position(|line| line.contains("<b>absent"))
        .unwrap();
    let start = format!("::error file=tasks/src/lib.rs,line={line},title=panic in failed%3A%3Awith_a_missing_file_and_markup::");
    assert!(commands.starts_with(&start) && commands.lines().count() == 1, "{commands}");

    let xml = fs::read_to_string(&file).unwrap();
    for part in [
        "tests=\"2\" skipped=\"0\"",
        "failures=\"1\"",
        "classname=\"tasks/lib/tasks\"",
        "&lt;script&gt;",
        "]]&gt;",
        "\\u{1b}[31m",
        "\\u{ffff}",
    ] {
        assert!(xml.contains(part), "no {part} in {xml}");
    }
    assert!(xml
        .chars()
        .all(|letter| letter == '\n' || !(letter.is_control() || letter == '\u{ffff}')));
    expect(&TASKS, &format!("--junit {} -- --features missing", file.display()), 2, &[]);
    assert!(fs::read_to_string(&file).unwrap().contains("errors=\"1\""));
}
