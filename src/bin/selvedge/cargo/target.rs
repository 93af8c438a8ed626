//! A test executable, and the tests in it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use selvedge::protocol::test_run::FILE_VARIABLE;

use super::invocation::Invocation;

pub struct Target {
    /// `PACKAGE/KIND/NAME`.
    name: String,
    executable: PathBuf,
    invocation: Invocation,
    /// The words that the user's settings put before the executable.
    runner: Vec<OsString>,
}

/// What runs in one process.
pub struct Test {
    target: Arc<Target>,
    pub name: String,
    pub scope: Scope,
    pub is_ignored: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// One of libtest's.
    One,
    /// All of a target that has a harness of its own.
    Target,
    Doctests,
}

impl Target {
    pub(super) fn new(
        name: String,
        executable: PathBuf,
        invocation: Invocation,
        runner: Vec<OsString>,
    ) -> Self {
        Self { name, executable, invocation, runner }
    }

    fn command(&self, launcher: &[String]) -> Command {
        let (executable, Invocation { folder, environment, .. }) =
            (&self.executable, &self.invocation);
        let before = launcher.iter().map(Path::new).chain(self.runner.iter().map(Path::new));
        let mut words = before.chain([executable.as_path()]);
        let mut command = Command::new(words.next().unwrap_or(executable));
        command.args(words).current_dir(folder).env_clear().envs(environment.iter().cloned());
        command
    }

    fn list(&self, more: &[&str]) -> Result<Vec<String>, String> {
        let mut command = self.command(&[]);
        command.args(&self.invocation.arguments).args(more).args(["--list", "--format=terse"]);
        // On the stand-ins, a constructor that writes files then does so in a private view.
        let output = command.env(FILE_VARIABLE, "").stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", self.name))?;
        if !output.status.success() {
            let why = String::from_utf8_lossy(&output.stderr);
            return Err(format!("cannot list the tests of {}: {why}", self.name));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let names = text
            .lines()
            .filter_map(|line| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")));
        Ok(names.map(str::to_owned).collect())
    }

    fn runs_ignored(&self) -> bool {
        self.invocation
            .arguments
            .iter()
            .any(|word| word == "--ignored" || word == "--include-ignored")
    }

    /// Those that its arguments select.
    pub(super) fn into_tests(self) -> Result<Vec<Test>, String> {
        let ignored = if self.runs_ignored() { Vec::new() } else { self.list(&["--ignored"])? };
        let (names, target) = (self.list(&[])?, Arc::new(self));
        let test = |name| Test {
            target: target.clone(),
            is_ignored: ignored.contains(&name),
            name,
            scope: Scope::One,
        };
        Ok(names.into_iter().map(test).collect())
    }

    pub(super) fn into_whole(self, scope: Scope) -> Test {
        Test { name: self.name.clone(), target: Arc::new(self), scope, is_ignored: false }
    }
}

impl Test {
    /// Its target's name.
    pub fn target(&self) -> &str {
        &self.target.name
    }

    pub fn package(&self) -> &str {
        self.target().split('/').next().unwrap_or_default()
    }

    /// Whether no word for the tests has left any of its target's out.
    pub fn is_unfiltered(&self) -> bool {
        self.target.invocation.arguments.is_empty()
    }

    /// Whether the words for the tests ask for those that are ignored.
    pub fn is_forced(&self) -> bool {
        self.target.runs_ignored()
    }

    pub fn executable(&self) -> &Path {
        &self.target.executable
    }

    /// Runs it in cargo's environment, under the `launcher` if there is one.
    pub fn command(&self, launcher: &[String]) -> Command {
        let mut command = self.target.command(launcher);
        match self.scope {
            Scope::One => {
                command.args(["--exact", &self.name, "--include-ignored", "--test-threads=1"])
            }
            Scope::Target | Scope::Doctests => command.args(&self.target.invocation.arguments),
        };
        command
    }
}
