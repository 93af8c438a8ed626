//! Which check this is: its test target, its test, and its order in that test.

use std::cell::Cell;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

use crate::rt::mix;

#[derive(Clone, Debug)]
pub(super) struct Identity {
    /// The test harness names each test's thread after the test.
    pub test: String,
    /// Counted from 1.
    pub ordinal: u32,
}

impl Identity {
    /// The identity of the next check on this thread.
    pub fn next() -> Self {
        thread_local!(static CHECKS: Cell<u32> = const { Cell::new(0) });
        CHECKS.set(CHECKS.get() + 1);
        let test = std::thread::current().name().unwrap_or("an unnamed thread").to_owned();
        Self { test, ordinal: CHECKS.get() }
    }

    /// Stored in tokens, so this must never change.
    pub fn hash(&self) -> u32 {
        let bytes = Target::get().name.bytes().chain([0]).chain(self.test.bytes());
        (bytes.fold(self.ordinal.into(), |hash, byte| mix(hash, byte.into())) >> 44) as u32
    }

    /// The cargo command that runs this test alone, if it is one.
    pub fn command(&self) -> Option<String> {
        let Target { arguments, is_test, .. } = Target::get();
        let is_test_name = self.test.chars().all(|c| c.is_alphanumeric() || "_:#".contains(c));
        (*is_test && is_test_name && self.test != "main")
            .then(|| format!("cargo test {arguments}{} -- --exact --include-ignored", self.test))
    }
}

/// The executable that is running.
#[derive(Default)]
struct Target {
    name: String,
    is_test: bool,
    /// What selects it on cargo's command line, with a space after each word.
    arguments: String,
}

impl Target {
    fn get() -> &'static Self {
        static TARGET: OnceLock<Target> = OnceLock::new();
        TARGET.get_or_init(|| {
            env::current_exe().ok().and_then(|path| Self::at(&path)).unwrap_or_default()
        })
    }

    /// Cargo names a test executable `PROFILE/deps/NAME-HASH`.
    fn at(executable: &Path) -> Option<Self> {
        let (name, hash) = executable.file_stem()?.to_str()?.rsplit_once('-')?;
        let profile = executable.parent()?.parent()?;
        let release = if profile.ends_with("release") { "--release " } else { "" };
        let selection = selection(profile, hash).unwrap_or_default();
        Some(Self {
            name: name.to_owned(),
            is_test: true,
            arguments: format!("{release}{selection}"),
        })
    }
}

/// The package, features and target of a test executable.
///
/// Only cargo's private fingerprint files hold them, so this is best effort: a
/// command without them is still right for a crate that needs no features.
fn selection(profile: &Path, hash: &str) -> Option<String> {
    let package = env::var("CARGO_PKG_NAME").ok()?;
    let folder = profile.join(".fingerprint").join(format!("{package}-{hash}"));
    let mut files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let file = files.find(|path| path.extension().is_some_and(|extension| extension == "json"))?;
    let unit = file.file_stem()?.to_str()?.strip_prefix("test-")?;
    let target = match (unit.strip_prefix("integration-test-"), unit.split_once('-')?) {
        (Some(name), _) => format!("--test {name}"),
        (None, ("lib", _)) => "--lib".to_owned(),
        (None, (kind, name)) => format!("--{kind} {name}"),
    };
    let fingerprint: serde_json::Value = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
    let mut features: Vec<String> = serde_json::from_str(fingerprint["features"].as_str()?).ok()?;
    features.retain(|feature| feature != "default");
    let features = if features.is_empty() {
        String::new()
    } else {
        format!("--features {} ", features.join(","))
    };
    Some(format!("-p {package} {features}{target} "))
}
