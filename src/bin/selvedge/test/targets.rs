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
use selvedge::format::test_run::FILE_VARIABLE;

use super::stand_ins::{Replaced, StandIns, PLATFORM};
use super::wrapper::{Invocation, FOLDER_VARIABLE, LOOM_FLAG, MARKER, NEXT_VARIABLE, RECORD};
use crate::child::{cannot_run, cargo, follow, target_name, Ending, Signals};
use crate::words::{split, values_of, without};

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

/// The options for the tests that have their effect here. Those of the second list take a value.
const TEST_FLAGS: [&str; 6] =
    ["--exact", "--ignored", "--include-ignored", "--exclude-should-panic", "--list", "--test"];
const TEST_OPTIONS: [&str; 3] = ["--skip", "--test-threads", "-Z"];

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
    left_out: Vec<String>,
}

/// Fails on the first word that would have no effect.
fn refuse_ignored(for_cargo: &[String], for_tests: &[String]) -> Result<(), String> {
    let name = |word: &String| word.split('=').next().unwrap_or_default().to_owned();
    let cargos = ["--doc", "--no-run", "--message-format", "--help", "-h"];
    let cargos = for_cargo.iter().map(name).filter(|name| cargos.contains(&&**name));
    let others = without(for_tests, &TEST_FLAGS, &TEST_OPTIONS);
    let others =
        others.iter().map(name).filter(|name| name.starts_with('-') && !name.starts_with("-Z"));
    let Some(name) = cargos.chain(others).next() else { return Ok(()) };
    let advice = match &*name {
        "--doc" => "it does not run doctests",
        "--no-run" => "`selvedge test --list` builds the tests and runs none",
        "--message-format" | "--format" | "--logfile" => {
            "its own --json and --summary give results to programs"
        }
        "--nocapture" | "--no-capture" | "--show-output" => {
            "it always shows the output of a failing schedule, and no other"
        }
        _ => "it runs the tests, and reports on them, by itself; see `selvedge test --help`",
    };
    Err(format!("`selvedge test` would ignore {name}, so leave it out: {advice}"))
}

impl Selection {
    pub fn new(words: &[String]) -> Result<Self, String> {
        let (for_cargo, for_tests) = split(words);
        refuse_ignored(for_cargo, for_tests)?;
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

    pub fn lists(&self) -> bool {
        self.for_tests.iter().any(|word| word == "--list")
    }

    fn names_targets(&self) -> bool {
        let mut names = self.for_cargo.iter().filter_map(|word| word.split('=').next());
        names.any(|name| TARGET_FLAGS.contains(&name))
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
        let words = without(&self.for_cargo, &[], &["--target", "--target-dir"]);
        let runner = serde_json::to_string(&(&own, RECORD, records))?;
        let mut command = cargo();
        command
            .args(["test", "--message-format=json-render-diagnostics", "--target", PLATFORM])
            .arg("--target-dir")
            .arg(folder);
        command
            .arg(format!("--config=target.{PLATFORM}.runner={runner}"))
            .args((!self.names_targets()).then_some("--tests"));
        command.args(words).arg("--").args(without(&self.for_tests, &["--list"], &[]));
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
        let has_doctests = |artifact: &Artifact| {
            artifact.target.doctest && members.contains_key(&artifact.package_id)
        };
        let has_doctests = !selection.names_targets() && artifacts.iter().any(has_doctests);
        let mut left_out = Vec::from_iter(
            has_doctests.then(|| "any doctests, which only `cargo test` runs".to_owned()),
        );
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
                left_out.push(format!(
                    "{name}, which has a harness of its own or is a procedural macro"
                ));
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
            left_out,
        })
    }

    pub fn tests(&self) -> &[Test] {
        &self.tests
    }

    /// What `cargo test` would have run besides.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// With its target, if the tests are from several.
    pub fn name_of(&self, test: &Test) -> String {
        let [first, last] =
            [self.tests.first(), self.tests.last()].map(|test| test.map(|test| &test.target.name));
        if first == last {
            test.name.clone()
        } else {
            format!("{} {}", test.target.name, test.name)
        }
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
            // A constructor that writes files then does so in a private view.
            .env(FILE_VARIABLE, "")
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
