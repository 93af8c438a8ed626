//! The tests that `selvedge test` is to check, built on the stand-ins.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, Package};
use selvedge::protocol::test_run::Request;

use super::arguments::TIME_LIMIT;
use super::cargo_settings::CargoSettings;
use super::stand_ins::{Replaced, StandIns, PLATFORM};
use super::wrapper::{self, Accesses, LOOM_FLAG};
use crate::cargo::words::{split, test_threads, values_of, without};
use crate::cargo::{cannot_run, workspace, Build, Scope, Suite, Test};
use crate::process::Signals;
use crate::settings::{current_package, Settings};

/// The options for the tests that have their effect here. Those of the second list take a value.
const TEST_FLAGS: [&str; 6] =
    ["--exact", "--ignored", "--include-ignored", "--exclude-should-panic", "--list", "--test"];
const TEST_OPTIONS: [&str; 3] = ["--skip", "--test-threads", "-Z"];

/// The user's words for cargo and for the tests.
pub struct Selection {
    for_cargo: Vec<String>,
    for_tests: Vec<String>,
    workspace: Metadata,
    settings: CargoSettings,
}

pub struct Built {
    tests: Vec<Test>,
    for_cargo: Vec<String>,
    root: PathBuf,
    /// Below the root, but not the user's own code.
    foreign: Vec<PathBuf>,
    /// Where the tests were built.
    folder: PathBuf,
    failures: PathBuf,
    /// The folder of each member, by its name.
    packages: BTreeMap<String, PathBuf>,
    has_every_test: bool,
    has_every_package: bool,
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
        let (workspace, settings) = (workspace(for_cargo)?, CargoSettings::load(for_cargo)?);
        Ok(Self {
            for_cargo: for_cargo.to_vec(),
            for_tests: for_tests.to_vec(),
            workspace,
            settings,
        })
    }

    pub fn workspace(&self) -> &Metadata {
        &self.workspace
    }

    pub fn settings(&self, profile: Option<&str>) -> Result<Settings, String> {
        Settings::read(&self.workspace, current_package(&self.workspace, &self.for_cargo), profile)
    }

    pub fn named_packages(&self) -> Vec<&str> {
        [values_of("-p", &self.for_cargo), values_of("--package", &self.for_cargo)].concat()
    }

    pub fn lists(&self) -> bool {
        self.for_tests.iter().any(|word| word == "--list")
    }

    pub fn test_threads(&self) -> usize {
        test_threads(&self.for_tests).unwrap_or(usize::MAX)
    }

    pub fn build(
        self,
        stand_ins: &StandIns,
        accesses: Accesses,
        signals: &Signals,
    ) -> Result<Built, String> {
        let Self { for_cargo, for_tests, workspace, settings } = self;
        let given =
            values_of("--target-dir", &for_cargo).pop().map(std::path::absolute).transpose();
        let target =
            given.map_err(cannot_run)?.unwrap_or(workspace.target_directory.clone().into());
        let name =
            stand_ins.replaced.name().to_owned() + accesses.suffix() + &settings.folder_suffix();
        let folder = target.join("selvedge").join(&stand_ins.key).join(name);
        let own = env::current_exe().map_err(cannot_run)?;
        let mut words = without(&for_cargo, &[], &["--target", "--target-dir"]);
        words.push(format!("--target={PLATFORM}"));
        let change = |command: &mut Command| {
            command.arg("--target-dir").arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder);
            wrapper::put_in_front(&own, stand_ins, &settings, accesses, command);
            if stand_ins.replaced == Replaced::Loom {
                add_flag(command, LOOM_FLAG);
            }
        };
        let build = Build {
            workspace: &workspace,
            for_cargo: &words,
            for_tests: &for_tests,
            on_stand_ins: Some(&change),
        };
        let Suite { tests, dependencies, may_have_doctests } = build.suite(signals)?;

        let (tests, others): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|test| test.scope == Scope::One);
        let doctests =
            may_have_doctests.then(|| "any doctests, which only `cargo test` runs".to_owned());
        let left_out = doctests.into_iter().chain(others.iter().rev().map(|other| {
            format!("{}, which has a harness of its own or is a procedural macro", other.name)
        }));
        let is_named = !values_of("-p", &for_cargo).is_empty()
            || !values_of("--package", &for_cargo).is_empty();
        let has_every_package = for_cargo.iter().any(|word| word == "--workspace")
            || (!is_named && workspace.workspace_default_members.len() == workspace.packages.len());
        let folder_of = |package: &Package| {
            (package.name.to_string(), package.manifest_path.with_file_name("").into())
        };
        let packages = workspace.packages.iter().map(folder_of).collect();
        let root = PathBuf::from(workspace.workspace_root);
        let choices = without(
            &for_cargo,
            &["--workspace", "--all-features", "--locked", "--release", "--tests", "--all-targets"],
            &["-p", "--package", "--manifest-path"],
        );
        let folders = dependencies.into_iter().chain([folder.clone()]);
        let foreign = folders.filter(|other| other.starts_with(&root) && *other != root).collect();
        Ok(Built {
            tests,
            for_cargo,
            root,
            foreign,
            folder,
            failures: target.join("selvedge/failures"),
            packages,
            has_every_package,
            has_every_test: choices.is_empty() && for_tests.is_empty(),
            left_out: left_out.collect(),
        })
    }
}

/// The command's own options that no token holds.
fn words_for_replay(request: &Request) -> impl Iterator<Item = &str> {
    let mode = match request {
        Request { is_for_loom: true, .. } => Some("--loom"),
        Request { detects_races: false, .. } => Some("--no-races"),
        _ => None,
    };
    let accepted = request.accepted_races.iter().flat_map(|path| ["--accept-races", path]);
    mode.into_iter().chain(request.is_multi_thread.then_some("--multi-thread")).chain(accepted)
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

impl Built {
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
            [self.tests.first(), self.tests.last()].map(|test| test.map(Test::target));
        if first == last {
            test.name.clone()
        } else {
            format!("{} {}", test.target(), test.name)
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

    /// For what failures leave.
    pub fn failures(&self) -> &Path {
        &self.failures
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// That of the test's package, if that is a member.
    pub fn folder_of(&self, test: &Test) -> &Path {
        self.packages.get(test.package()).unwrap_or(&self.root)
    }

    /// Whether every test of this package is here, or of the workspace if none is given.
    pub fn has_every_test(&self, package: Option<&str>) -> bool {
        let is_here = |name: &str| self.tests.iter().any(|test| test.package() == name);
        self.has_every_test && (self.has_every_package || package.is_some_and(is_here))
    }

    /// Whether a test of this target, named as `PACKAGE/KIND/NAME`, would be here if there were one.
    pub fn would_have(&self, target: &str) -> bool {
        match self.tests.iter().find(|test| test.target() == target) {
            Some(test) => test.is_unfiltered(),
            None => self.has_every_test(target.split('/').next()),
        }
    }

    /// The end of a command that runs this test alone. The words for cargo stay, since
    /// fewer packages could mean other features.
    pub fn arguments_for(&self, request: &Request) -> String {
        // One long schedule, or a check that the test runs, may need all the time that it had.
        let seconds = request.schedule_limit.as_secs_f64().to_string();
        let limit = (request.schedule_limit > TIME_LIMIT).then_some(["--time-limit", &seconds]);
        let words = words_for_replay(request)
            .chain(limit.into_iter().flatten())
            .chain(["--"])
            .chain(self.for_cargo.iter().map(String::as_str));
        shlex::try_join(words.chain(["--", "--exact", &request.test])).unwrap_or_default()
    }
}
