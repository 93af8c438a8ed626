//! Building the user's tests, and listing them.
//!
//! Cargo "runs" each test executable through this command, which only records how.
//! So selection, environment and working folder are exactly those of `cargo test`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs, io};

use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand};

use super::stand_ins::{Replaced, StandIns, PLATFORM};
use super::wrapper::{Invocation, FOLDER_VARIABLE, LOOM_FLAG, MARKER, NEXT_VARIABLE, RECORD};
use crate::child::{cannot_run, cargo, follow, target_name, Ending, Signals};
use crate::terminal::complain;
use crate::words::{split, values_of, without, without_short_quiet};

const TARGET_FLAGS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--example",
    "--examples",
    "--test",
    "--tests",
    "--bench",
    "--benches",
    "--all-targets",
];

/// Otherwise rustix, which smol and async-std use, makes system calls that the runtime cannot see.
const THROUGH_LIBC: &str = "--cfg=rustix_use_libc";

/// The user's words for cargo and for the tests.
pub struct Selection {
    for_cargo: Vec<String>,
    for_tests: Vec<String>,
    workspace: Metadata,
}

pub struct Target {
    /// `PACKAGE/KIND/NAME`.
    pub name: String,
    invocation: Invocation,
}

pub struct Test {
    pub target: Arc<Target>,
    pub name: String,
    pub is_ignored: bool,
}

pub struct Suite {
    tests: Vec<Test>,
    for_cargo: Vec<String>,
    root: PathBuf,
    /// Below the root, but not the user's own code.
    foreign: Vec<PathBuf>,
    /// Where the tests were built.
    folder: PathBuf,
    replaced: Replaced,
}

impl Selection {
    pub fn new(words: &[String]) -> Result<Self, String> {
        let (for_cargo, for_tests) = split(words);
        if for_cargo.iter().any(|word| word == "--doc") {
            return Err("`selvedge test` does not run doctests, so it takes no --doc".to_owned());
        }
        if let Some(other) =
            values_of("--target", for_cargo).into_iter().find(|target| *target != PLATFORM)
        {
            return Err(format!(
                "`selvedge test` runs only on x86-64 Linux with glibc, and not on {other}"
            ));
        }
        let mut command = MetadataCommand::new();
        values_of("--manifest-path", for_cargo).pop().map(|path| command.manifest_path(path));
        let workspace = command
            .no_deps()
            .exec()
            .map_err(|error| format!("cargo cannot read a package here: {error}"))?;
        Ok(Self { for_cargo: for_cargo.to_vec(), for_tests: for_tests.to_vec(), workspace })
    }

    /// Tests that must not run side by side under cargo must not here.
    pub fn test_threads(&self) -> usize {
        let given = values_of("--test-threads", &self.for_tests).pop().map(str::to_owned);
        given
            .or(env::var("RUST_TEST_THREADS").ok())
            .and_then(|count| count.parse().ok())
            .unwrap_or(usize::MAX)
            .max(1)
    }

    fn command(&self, stand_ins: &StandIns, folder: &Path, records: &Path) -> io::Result<Command> {
        let own = env::current_exe()?;
        let words =
            without(&self.for_cargo, &[], &["--target", "--target-dir", "--message-format"]);
        let selects = words
            .iter()
            .any(|word| TARGET_FLAGS.contains(&word.split('=').next().unwrap_or_default()));
        let runner = serde_json::to_string(&(&own, RECORD, records))?;
        let mut command = cargo();
        command
            .args(["test", "--message-format=json-render-diagnostics", "--target", PLATFORM])
            .arg("--target-dir")
            .arg(folder);
        command
            .arg(format!("--config=target.{PLATFORM}.runner={runner}"))
            .args((!selects).then_some("--tests"));
        command.args(words).arg("--").args(
            without(&self.for_tests, &["--list", "--quiet"], &["--format", "--color"])
                .iter()
                .filter_map(|word| without_short_quiet(word)),
        );
        command.env(FOLDER_VARIABLE, &stand_ins.folder).env("CARGO_BUILD_BUILD_DIR", folder);
        command
            .env(NEXT_VARIABLE, env::var_os("RUSTC_WRAPPER").unwrap_or_default())
            .env("RUSTC_WRAPPER", own);
        command.env_remove(format!(
            "CARGO_TARGET_{}_RUNNER",
            PLATFORM.to_uppercase().replace('-', "_")
        ));
        let is_for_loom = stand_ins.replaced == Replaced::Loom;
        add_flag(&mut command, if is_for_loom { LOOM_FLAG } else { THROUGH_LIBC });
        Ok(command)
    }
}

/// Adds to the user's flags for rustc, in whichever variable cargo would read.
fn add_flag(command: &mut Command, flag: &str) {
    let variables =
        [("CARGO_ENCODED_RUSTFLAGS", "\x1f"), ("RUSTFLAGS", " "), ("CARGO_BUILD_RUSTFLAGS", " ")];
    let (name, separator) =
        variables.into_iter().find(|(name, _)| env::var_os(name).is_some()).unwrap_or(variables[2]);
    let own = env::var(name).ok().filter(|flags| !flags.is_empty());
    command.env(name, own.map_or(flag.to_owned(), |own| own + separator + flag));
}

impl Suite {
    pub fn build(
        selection: &Selection,
        stand_ins: &StandIns,
        signals: &Signals,
    ) -> Result<Self, String> {
        let Selection { for_cargo, workspace, .. } = selection;
        let given = values_of("--target-dir", for_cargo)
            .pop()
            .map(std::path::absolute)
            .transpose()
            .map_err(cannot_run)?;
        let folder = given
            .unwrap_or(workspace.target_directory.clone().into())
            .join("selvedge")
            .join(&stand_ins.key);
        let records = tempfile::tempdir()
            .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (output, input) = io::pipe().map_err(cannot_run)?;
        let mut command =
            selection.command(stand_ins, &folder, records.path()).map_err(cannot_run)?;
        command.stdout(input);
        let mut artifacts: Vec<Artifact> = Vec::new();
        let ending = follow(command, output, signals, |line| {
            if let Some(Ok(Message::CompilerArtifact(artifact))) = line.map(serde_json::from_str) {
                artifacts.push(artifact);
            }
            ControlFlow::Continue(())
        });
        if ending.map_err(cannot_run)? != Ending::Succeeded {
            return Err("the tests did not build".to_owned());
        }

        let members: BTreeMap<_, _> =
            workspace.packages.iter().map(|package| (&package.id, package.name.as_str())).collect();
        let mut tests = Vec::new();
        for invocation in recorded(records.path())
            .map_err(|error| format!("cannot read what cargo ran: {error}"))?
        {
            let is_it = |artifact: &&Artifact| {
                artifact.executable.as_ref().is_some_and(|path| *path == invocation.executable)
            };
            let name = |artifact: &Artifact| {
                target_name(
                    members.get(&artifact.package_id).unwrap_or(&"dependency"),
                    &artifact.target,
                )
            };
            let name = artifacts.iter().find(is_it).map(name).unwrap_or_default();
            if invocation.executable.with_extension(MARKER).exists() {
                tests.extend(Target { name, invocation }.into_tests()?);
            } else {
                complain(
                    "note",
                    &format!(
                        "{name} is left out: it has a harness of its own, or is a procedural macro"
                    ),
                );
            }
        }
        let root = PathBuf::from(&workspace.workspace_root);
        let others =
            artifacts.iter().filter(|artifact| !members.contains_key(&artifact.package_id));
        let folders =
            others.filter_map(|artifact| artifact.manifest_path.parent()).map(PathBuf::from);
        let foreign = folders
            .chain([folder.clone()])
            .filter(|other| other.starts_with(&root) && *other != root)
            .collect();
        Ok(Self {
            tests,
            for_cargo: for_cargo.clone(),
            root,
            foreign,
            folder,
            replaced: stand_ins.replaced,
        })
    }

    pub fn tests(&self) -> &[Test] {
        &self.tests
    }

    /// The workspace's root, and the folders in it that hold no code of the user's.
    pub fn sources(&self) -> (String, Vec<String>) {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        (text(&self.root), self.foreign.iter().map(text).collect())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The end of a command that runs this test alone. The words for cargo stay, since
    /// fewer packages could mean other features.
    pub fn arguments_for(&self, test: &Test) -> String {
        let words = self.for_cargo.iter().map(String::as_str).chain(["--", "--exact", &test.name]);
        let mode = if self.replaced == Replaced::Loom { "--loom " } else { "" };
        format!("{mode}-- {}", shlex::try_join(words).unwrap_or_default())
    }
}

fn recorded(folder: &Path) -> io::Result<Vec<Invocation>> {
    let read =
        |number: usize| Ok(serde_json::from_slice(&fs::read(folder.join(number.to_string()))?)?);
    (0..fs::read_dir(folder)?.count()).map(read).collect()
}

impl Target {
    /// The executable, or the `launcher` that is to run it, in cargo's environment.
    pub fn command(&self, launcher: &[String]) -> Command {
        let Invocation { executable, folder, environment, .. } = &self.invocation;
        let mut words = launcher.iter().map(Path::new).chain([executable.as_path()]);
        let mut command = Command::new(words.next().unwrap_or(executable));
        command.args(words).current_dir(folder).env_clear().envs(environment.iter().cloned());
        command
    }

    fn list(&self, arguments: &[String]) -> Result<Vec<String>, String> {
        let output = self
            .command(&[])
            .args(arguments)
            .args(["--list", "--format=terse"])
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", self.name))?;
        if !output.status.success() {
            return Err(format!(
                "cannot list the tests of {}: {}",
                self.name,
                String::from_utf8_lossy(&output.stderr)
            ));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
    }

    fn into_tests(self) -> Result<Vec<Test>, String> {
        let arguments = &self.invocation.arguments;
        let runs_ignored =
            arguments.iter().any(|word| word == "--ignored" || word == "--include-ignored");
        let ignored = if runs_ignored {
            Vec::new()
        } else {
            self.list(&[arguments, &["--ignored".to_owned()][..]].concat())?
        };
        let (names, target) = (self.list(arguments)?, Arc::new(self));
        let test =
            |name| Test { target: target.clone(), is_ignored: ignored.contains(&name), name };
        Ok(names.into_iter().map(test).collect())
    }
}
