//! The private view of the files.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{lchown, symlink, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use crate::subject::{manifest, source, Run, Subject};
use crate::{named, replay, text};

const NOBODY: u32 = 65534;

static FILES: LazyLock<Subject> = LazyLock::new(|| {
    let subject = Subject::new(
        "files",
        &[
            ("Cargo.toml", &manifest("files", "libc = '0.2'\ntempfile = '3'\n[workspace]")),
            ("src/lib.rs", &source("tests/unmodified/subjects/files.rs")),
            ("data/config", "precious"),
        ],
    );
    let _ = symlink("config", subject.folder.join("data/link"));
    subject
});

static PROGRAMS: LazyLock<Subject> = LazyLock::new(|| {
    Subject::new(
        "file_programs",
        &[
            ("Cargo.toml", &manifest("file_programs", "libc = '0.2'\nfastrand = '2'\n[workspace]")),
            ("src/lib.rs", &source("tests/unmodified/subjects/file_programs.rs")),
        ],
    )
});

/// Everything about each path below `root`, but when it was last read.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let status = root.symlink_metadata().unwrap();
    let contents = (status.is_file().then(|| fs::read(root).unwrap()), fs::read_link(root).ok());
    let times = (status.modified().unwrap(), status.ctime(), status.ctime_nsec());
    let own = format!(
        "{:?}",
        (status.ino(), status.mode(), status.uid(), status.nlink(), times, contents)
    );
    let entries = status.is_dir().then(|| fs::read_dir(root).unwrap()).into_iter().flatten();
    entries
        .flat_map(|entry| snapshot(&entry.unwrap().path()))
        .chain([(root.to_owned(), own)])
        .collect()
}

/// Runs `work`, which must leave the subject's data as it was.
#[track_caller]
fn harmlessly<R>(work: impl FnOnce() -> R) -> R {
    let data = FILES.folder.join("data");
    let (before, result) = (snapshot(&data), work());
    assert_eq!(snapshot(&data), before);
    assert_eq!(before.len(), 3, "{before:?}");
    result
}

#[track_caller]
fn files(words: &str, status: i32) -> Vec<Value> {
    harmlessly(|| Run::of(&mut FILES.test(&format!("--json {words}"))).tests(status))
}

#[test]
fn files_behave_as_on_a_disk_even_in_two_runs_at_once() {
    let run = || files("--schedules 400 -- passed::", 0);
    let tests = std::thread::scope(|scope| (scope.spawn(run), run()).1);
    assert_eq!(tests.len(), 12);
    let appends = named(&tests, "passed::every_schedule_sees_the_real_file");
    assert!(
        appends["coverage"] == "exhaustive" && appends["schedules"].as_u64() > Some(1),
        "{appends}"
    );
}

#[test]
fn a_failure_changes_nothing_and_its_files_are_kept() {
    let tests = files("-- failed::", 1);
    assert_eq!(tests.len(), 9);
    for test in &tests {
        assert_eq!(test["verdict"], "failed", "{test}");
        assert_eq!(harmlessly(|| replay(&FILES, test))["message"], test["message"]);
    }
    let kept = |name: &str, file: &str| {
        let test = named(&tests, name);
        assert!(text(test, "files").contains("target/selvedge/"), "{test}");
        fs::read_to_string(Path::new(text(test, "files")).join(file)).unwrap()
    };
    assert_eq!(kept("failed::writes_a_snapshot", "data/total.snap.new"), "2");
    let draft = format!(
        "outside-the-workspace{}/draft",
        std::env::temp_dir().canonicalize().unwrap().display()
    );
    assert_eq!(kept("failed::writes_a_snapshot", &draft), "outside");
    assert_eq!(kept("failed::aborts_with_a_backup", "data/config"), "for the test");
    assert_eq!(kept("failed::aborts_with_a_backup", "data/config.bak"), "precious");
    let printed = Run::of(&mut FILES.test("-- writes_a_snapshot")).stdout;
    assert!(
        printed.contains(text(named(&tests, "failed::writes_a_snapshot"), "files")),
        "{printed}"
    );
}

#[test]
fn a_schedule_that_is_cut_short_changes_nothing() {
    assert_eq!(files("--time-limit 0.3 -- unfinished::", 3)[0]["verdict"], "unfinished");
}

#[test]
fn a_write_that_cannot_be_redirected_is_refused() {
    for test in files("-- unsupported::", 3) {
        let word = text(&test, "test").trim_start_matches("unsupported::");
        assert!(
            test["verdict"] == "unsupported" && text(&test, "message").contains(word),
            "{test}"
        );
    }
}

/// A folder for each program, with the same files in each.
fn make_folders(root: &Path, programs: u32) {
    for seed in 0..programs {
        let (own, old) = (root.join(seed.to_string()), UNIX_EPOCH + Duration::from_secs(5_000));
        let at = |path: &str| own.join("base").join(path);
        ["d/d", "d/e", "e"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        for file in ["f", "g", "d/f", "d/g", "d/d/f"] {
            fs::write(at(file), format!("the real {file}")).unwrap();
        }
        fs::set_permissions(at("g"), Permissions::from_mode(0o444)).unwrap();
        fs::hard_link(at("f"), at("d/same")).unwrap();
        symlink(if seed % 3 == 0 { "f" } else { "d" }, at("link")).unwrap();
        symlink("new", at("d/link")).unwrap();
        for path in snapshot(&own).into_keys() {
            if !path.is_symlink() {
                File::open(&path).unwrap().set_modified(old).unwrap();
            }
            if seed % 2 == 1 {
                // Only root can, and any other user has rights to test already.
                let _ = lchown(&path, Some(NOBODY), None);
            }
        }
    }
}

/// `SELVEDGE_CASES` sets how many.
#[test]
fn random_programs_agree_with_a_real_folder_and_leave_it_alone() {
    let programs = std::env::var("SELVEDGE_CASES").map_or(300, |cases| cases.parse().unwrap());
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
    let [real, viewed, log] =
        ["real", "view", "log"].map(|name| folder.path().canonicalize().unwrap().join(name));
    [&real, &viewed].into_iter().for_each(|root| make_folders(root, programs));
    let control = Run::of(
        PROGRAMS.command("cargo").args(["test", "--lib"]).env("ROOT", &real).env("LOG", &log),
    );
    Command::new("chmod").args(["-R", "u+rwx"]).arg(&real).status().unwrap();
    assert_eq!(control.status, 0, "{}{}", control.stdout, control.stderr);

    // Each operation must both succeed and fail, or agreeing would show little.
    let mut outcomes = BTreeMap::<_, [u32; 2]>::new();
    let lines = fs::read_to_string(&log).unwrap();
    for line in lines.lines() {
        let has_failed = line.contains("-> error") || line.contains("-> -");
        outcomes.entry(line.split(' ').nth(1).unwrap()).or_default()[usize::from(has_failed)] += 1;
    }
    outcomes.retain(|name, counts| {
        counts.contains(&0) && !["close", "dup", "fstat", "getcwd", "read_mappings"].contains(name)
    });
    assert!(outcomes.is_empty(), "{outcomes:?}");

    let before = snapshot(&viewed);
    let mut command = PROGRAMS.test("--json --time-limit 10m");
    let run = Run::of(command.env("ROOT", &viewed).env("LOG", &log));
    let answer: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    assert!(run.status == 0, "{}", text(&answer, "message"));
    assert!(snapshot(&viewed) == before, "the real files have changed");

    let name = format!("tells-{}", std::process::id());
    let is_running = || {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut states = processes.flat_map(|own| fs::read_to_string(own.path().join("stat")));
        states.any(|state| {
            state.split_once(&format!("({name}) ")).is_some_and(|(_, rest)| !rest.starts_with('Z'))
        })
    };
    // Nothing can leave a schedule, so its process can only be watched.
    let comes_to = |wanted| {
        (0..30_000).any(|_| is_running() == wanted || (sleep(Duration::from_millis(20)), false).1)
    };
    let mut child = command.env("TELL", &name).stderr(Stdio::null()).spawn().unwrap();
    assert!(comes_to(true));
    child.kill().unwrap();
    child.wait().unwrap();
    // Under root the programs have changed their user, after which the kernel alone would let them live.
    assert!(comes_to(false), "the test's process must end with the command");
    assert!(snapshot(&viewed) == before, "the real files have changed");
}
