//! Building the user's tests, and listing them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use cargo_config2::Config;
use cargo_metadata::{Artifact, Message, Metadata, TargetKind};

use super::harness::has_libtest;
use super::invocation::{record_doctests, record_in, recorded, Invocation};
use super::target::{Scope, Target, Test};
use super::words::{values_of, without};
use super::{cannot_run, cargo};
use crate::process::{lines_of, private_folder, Signals};

const TARGET_FLAGS: [&str; 11] = [
    "--doc",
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

pub struct Build<'a> {
    pub workspace: &'a Metadata,
    pub for_cargo: &'a [String],
    pub for_tests: &'a [String],
    /// Changes the call of cargo, for tests that are built on the stand-ins.
    pub on_stand_ins: Option<&'a dyn Fn(&mut Command)>,
}

pub struct Suite {
    /// In cargo's order.
    pub tests: Vec<Test>,
    /// The folders of the packages that were built, and are no members of the workspace.
    pub dependencies: Vec<PathBuf>,
    /// On the stand-ins they are not among the `tests`.
    pub may_have_doctests: bool,
}

impl Build<'_> {
    fn run(&self, mut command: Command, signals: &Signals) -> Result<Vec<Artifact>, String> {
        command.args(self.for_cargo).arg("--").args(without(self.for_tests, &["--list"], &[]));
        let lines =
            lines_of(command, signals).map_err(cannot_run)?.ok_or("the tests did not build")?;
        let artifact = |line: &String| match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(artifact)) => Some(artifact),
            _ => None,
        };
        Ok(lines.iter().filter_map(artifact).collect())
    }

    pub fn suite(&self, signals: &Signals) -> Result<Suite, String> {
        if values_of("--config", self.for_cargo).iter().any(|setting| setting.contains(".runner")) {
            return Err("a runner cannot be given with --config; set it in .cargo/config.toml, or in its variable".to_owned());
        }
        let unreadable = |error| format!("cannot read cargo's settings: {error}");
        let config = Config::load().map_err(unreadable)?;
        let platforms = config.build_target_for_config(values_of("--target", self.for_cargo));
        let records = private_folder()?;
        let mut names = self.for_cargo.iter().filter_map(|word| word.split('=').next());
        let is_default = !names.any(|name| TARGET_FLAGS.contains(&name));
        let mut command = cargo();
        command.args(["test", "--message-format=json-render-diagnostics"]);
        let rustdoc = config.build.rustdoc.clone().unwrap_or("rustdoc".into());
        match self.on_stand_ins {
            // Neither examples nor doctests are built on the stand-ins.
            Some(change) => change(command.args(is_default.then_some("--tests"))),
            None => record_doctests(&rustdoc, &mut command).map_err(cannot_run)?,
        }
        for platform in platforms.map_err(unreadable)? {
            record_in(records.path(), platform.triple(), &mut command).map_err(cannot_run)?;
        }
        let set = Vec::from_iter(command.get_envs().map(|(name, _)| name.to_owned()));
        let artifacts = self.run(command, signals)?;

        let mut tests = Vec::new();
        let invocations = recorded(records.path(), &set);
        for invocation in
            invocations.map_err(|error| format!("cannot read what cargo ran: {error}"))?
        {
            let runner = config.runner(&*invocation.platform).map_err(unreadable)?;
            let runner = runner
                .into_iter()
                .flat_map(|runner| [runner.path.into()].into_iter().chain(runner.args));
            match invocation.executable.clone() {
                Some(path) => {
                    tests.extend(self.tests_of(path, invocation, runner.collect(), &artifacts)?)
                }
                None => tests.push(doctests(invocation, runner.collect(), rustdoc.clone())),
            }
        }
        let (own, others): (Vec<_>, Vec<_>) =
            artifacts.iter().partition(|artifact| self.package_of(artifact).is_some());
        let may_have_doctests = is_default && own.iter().any(|own| own.target.doctest);
        let dependencies =
            others.iter().filter_map(|other| other.manifest_path.parent()).map(PathBuf::from);
        Ok(Suite { tests, dependencies: dependencies.collect(), may_have_doctests })
    }

    fn package_of(&self, artifact: &Artifact) -> Option<&str> {
        let mut members = self.workspace.packages.iter();
        members.find(|member| member.id == artifact.package_id).map(|member| member.name.as_str())
    }

    fn tests_of(
        &self,
        executable: PathBuf,
        invocation: Invocation,
        runner: Vec<OsString>,
        artifacts: &[Artifact],
    ) -> Result<Vec<Test>, String> {
        let is_it = |artifact: &&Artifact| {
            artifact.executable.as_ref().is_some_and(|path| *path == executable)
        };
        let artifact = artifacts.iter().find(is_it);
        let artifact =
            artifact.ok_or_else(|| format!("cargo did not build {}", executable.display()))?;
        let kind = match artifact.target.kind.first() {
            Some(
                kind @ (TargetKind::Test
                | TargetKind::Bin
                | TargetKind::Example
                | TargetKind::Bench),
            ) => kind.to_string(),
            _ => "lib".to_owned(),
        };
        let name = format!(
            "{}/{kind}/{}",
            self.package_of(artifact).unwrap_or("dependency"),
            artifact.target.name
        );
        let target = Target::new(name, executable, invocation, runner);
        // A procedural macro is built for the compiler, on the real std.
        let is_opaque = self.on_stand_ins.is_some() && artifact.target.is_proc_macro();
        match has_libtest(artifact, &kind)? && !is_opaque {
            true => target.into_tests(),
            false => Ok(vec![target.into_whole(Scope::Target)]),
        }
    }
}

/// One crate's. rustdoc builds and runs them, with the user's `runner` in place of the recording one.
fn doctests(mut invocation: Invocation, runner: Vec<OsString>, rustdoc: PathBuf) -> Test {
    let name = values_of("--crate-name", &invocation.arguments).concat();
    let options = ["--test-runtool", "--test-runtool-arg"];
    invocation.arguments = without(&invocation.arguments, &[], &options);
    for (place, word) in runner.iter().enumerate() {
        invocation.arguments.push(format!("{}={}", options[place.min(1)], word.display()));
    }
    Target::new(name, rustdoc, invocation, Vec::new()).into_whole(Scope::Doctests)
}
