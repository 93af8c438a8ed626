//! Which of cargo's test targets is running.

use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

pub(super) fn name() -> &'static str {
    &Target::get().name
}

/// The command that runs this test alone, if it is one.
pub(super) fn command(test: &str) -> Option<String> {
    let Target { arguments, is_test, .. } = Target::get();
    let is_test_name = test.chars().all(|c| c.is_alphanumeric() || "_:#".contains(c));
    (*is_test && is_test_name && test != "main")
        .then(|| format!("cargo test {arguments}{test} -- --exact --include-ignored"))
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
