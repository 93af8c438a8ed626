//! Crates for `selvedge test` to run. They live in the target folder and share their
//! own, and the stand-ins, so that each dependency is built only once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub struct Subject {
    pub folder: PathBuf,
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A bug in a published crate: its test, the crate, its features, and the releases with and without it.
pub struct Published(pub &'static str, pub &'static str, pub &'static str, pub [&'static str; 2]);

pub const PUBLISHED: [Published; 12] = [
    Published("crossbeam_unbounded", "crossbeam-channel", "", ["0.5.14", "0.5.15"]),
    Published("parking_lot_timed", "parking_lot", "", ["0.12.3", "0.12.4"]),
    Published("tokio_blocking", "tokio", "'rt'", ["1.52.0", "1.52.1"]),
    Published("threadpool_join", "threadpool", "", ["1.7.0", "1.7.1"]),
    Published("thread_local_iter", "thread_local", "", ["1.1.3", "1.1.4"]),
    Published("spin_rwlock", "spin", "", ["0.5.1", "0.5.2"]),
    Published("parking_lot_upgrade", "parking_lot", "", ["0.11.1", "0.11.2"]),
    Published("arc_swap_load", "arc-swap", "", ["1.9.0", "1.9.1"]),
    Published("arc_swap_reuse", "arc-swap", "", ["1.9.4", "1.9.5"]),
    Published("crossbeam_unbounded", "crossbeam-channel", "", ["0.5.7", "0.5.8"]),
    Published("flume_async", "flume", "", ["0.10.14", "0.11.0"]),
    Published("tokio_oneshot", "tokio", "'sync'", ["1.13.0", "1.13.1"]),
];

pub fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("unmodified")
}

pub fn source(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

pub fn manifest(name: &str, dependencies: &str) -> String {
    format!("[package]\nname = '{name}'\nedition = '2021'\n[dependencies]\n{dependencies}\n")
}

impl Published {
    /// threadpool's scenario needs both its joiners to stay blocked until they are notified.
    pub fn flag_for_fix(&self) -> &'static str {
        if self.1 == "threadpool" {
            "--spurious-wakeups 0"
        } else {
            ""
        }
    }

    /// A crate of its test, and `more` code, on exactly this release.
    pub fn subject(&self, version: &str, more: &str) -> Subject {
        let Self(test, name, features, _) = self;
        let own = format!("{test}_{}", version.replace('.', "_"));
        let manifest = manifest(
            &own,
            &format!("{name} = {{ version = '{version}', features = [{features}] }}\n[workspace]"),
        );
        let code = source(&format!("tests/unmodified/published/{test}.rs")) + more;
        let subject = Subject::new(&own, &[("Cargo.toml", &manifest), ("src/lib.rs", &code)]);
        // Unlike a requirement, this can pick a release that has been yanked.
        let pinned = Run::of(subject.command("cargo").args(["update", name, "--precise", version]));
        assert_eq!(pinned.status, 0, "{}", pinned.stderr);
        subject
    }
}

impl Subject {
    pub fn new(name: &str, files: &[(&str, &str)]) -> Self {
        let subject = Self { folder: scratch().join(name) };
        files.iter().for_each(|(name, text)| subject.write(name, text));
        subject
    }

    /// Leaves an unchanged file alone, so that cargo does not rebuild it.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(text.as_ref()) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_remove("GITHUB_ACTIONS")
            .current_dir(&self.folder)
            .env("CARGO_TARGET_DIR", scratch().join("target"));
        command
            .env("SELVEDGE_CACHE", scratch().join("cache"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        command
    }

    /// `selvedge test` with these words.
    pub fn test(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_selvedge"));
        command.arg("test").args(words.split_whitespace());
        command
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The objects of a run with `--json`, by test, once its exit status is as expected.
    #[track_caller]
    pub fn tests(&self, status: i32) -> Vec<Value> {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        let mut tests: Vec<Value> =
            self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        tests.sort_by_key(|test| test["test"].to_string());
        assert!(!tests.is_empty(), "{}", self.stderr);
        tests
    }
}
