//! Crates for the gate to check. They live in the target folder and share their
//! own, so that they are built only once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use crate::{output, selvedge};

/// Stored data: this must go on loading in every later release.
pub const VERSION_1: &str = include_str!("../data/baseline-v1.json");

pub struct Scratch {
    pub folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

/// The manifest of a package whose `engine` feature turns the harness on.
pub fn package(name: &str, engine: &str) -> String {
    format!(
        "[package]\nname = '{name}'\nedition = '2021'\n[features]\n{engine} = ['selvedge/loom']\nignore = []\n\
         [dependencies]\nselvedge = {{ path = '{}' }}\n",
        env!("CARGO_MANIFEST_DIR"),
    )
}

pub const WORKSPACE: &str = "[profile.dev]\ndebug = false\n[workspace]\n";

impl Scratch {
    pub fn with_files(name: &str, files: &[(&str, &str)]) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|poison| poison.into_inner());
        let scratch = Self { folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), _turn };
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        scratch
    }

    /// The crate of `scratch_models.rs`, with the version 1 baseline.
    pub fn new() -> Self {
        let manifest = package("scratch", "shuttle") + WORKSPACE;
        let files = [
            ("Cargo.toml", &*manifest),
            ("tests/models.rs", include_str!("scratch_models.rs")),
            ("baseline.json", VERSION_1),
        ];
        Self::with_files("scratch", &files)
    }

    /// Leaves an unchanged file alone, so that cargo does not rebuild it.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    pub fn enter(&self, mut command: Command, case: &str) -> Command {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch-target");
        command.current_dir(&self.folder).env("CASE", case).env("CARGO_TARGET_DIR", target);
        command
    }

    pub fn gate(&self, case: &str, arguments: &[&str]) -> Command {
        let mut command = self.enter(selvedge(), case);
        command.args(["check", "--baseline", "baseline.json"]).args(arguments);
        command
    }

    /// Returns all that the gate printed.
    #[track_caller]
    pub fn expect(&self, case: &str, arguments: &[&str], code: i32, phrase: &str) -> String {
        let (actual, out, err) = output(&mut self.gate(case, arguments));
        let text = out + &err;
        assert!(actual == code && text.contains(phrase), "case {case:?} exited {actual}:\n{text}");
        text
    }
}
