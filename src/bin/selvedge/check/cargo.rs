//! One call of `cargo test`: to build the tests, to list them, or to run them.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use cargo_metadata::{Artifact, Message};
use selvedge::format::progress::{self, next_log_line};
use selvedge::format::report::{Report, State, FOLDER_VARIABLE};
use selvedge::format::text::counted;

use super::libtest::{Process, Transcript};
use super::model::read_reports;
use super::plan::Plan;
use crate::child::{cannot_run, cargo, follow, target_name, Ending, Signals};
use crate::terminal::Progress;

/// A run of short checks says nothing to a log for this long.
const FIRST_NOTICE: Duration = Duration::from_secs(60);

pub struct Cargo<'a> {
    plan: &'a Plan,
    signals: &'a Signals,
    timeout: Option<Duration>,
    /// `PACKAGE/KIND/NAME`, by the file name of the test executable.
    targets: BTreeMap<String, String>,
    started: Instant,
}

/// What one call printed and reported.
pub struct Attempt {
    /// By test target.
    pub processes: BTreeMap<String, Process>,
    /// Each with its test target. Doctests have no stable identity, so their
    /// checks are left out.
    pub reports: Vec<(String, Report)>,
    pub ending: Ending,
    /// The target that was running when the timeout passed.
    pub hung: Option<String>,
}

fn cargo_test() -> Command {
    let mut command = cargo();
    command.arg("test");
    command
}

impl<'a> Cargo<'a> {
    /// Builds the tests. A signal leaves it with none.
    pub fn build(
        plan: &'a Plan,
        signals: &'a Signals,
        timeout: Option<Duration>,
    ) -> Result<Self, String> {
        let (output, input) = io::pipe().map_err(cannot_run)?;
        let mut command = cargo_test();
        command.args(["--no-run", "--message-format=json-render-diagnostics"]).stdout(input);
        // `--no-run` refuses `--doc`, and the doctests have no executables anyway.
        command.args(plan.for_cargo.iter().filter(|word| *word != "--doc"));
        let mut targets = BTreeMap::new();
        let ending = follow(command, output, signals, |line| {
            if let Some(Ok(Message::CompilerArtifact(artifact))) = line.map(serde_json::from_str) {
                targets.extend(test_target(&artifact, plan));
            }
            ControlFlow::Continue(())
        });
        if ending.map_err(cannot_run)? == Ending::Failed {
            return Err("the tests did not build".to_owned());
        }
        Ok(Self { plan, signals, timeout, targets, started: Instant::now() })
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The selected tests of each target, in the order in which they start.
    pub fn list(&self) -> Result<BTreeMap<String, Vec<String>>, String> {
        let attempt = self.run(&[&self.plan.for_tests[..], &["--list".to_owned()]].concat())?;
        Ok(attempt
            .processes
            .into_iter()
            .map(|(target, process)| (target, process.listed()))
            .collect())
    }

    pub fn run(&self, for_tests: &[String]) -> Result<Attempt, String> {
        let reports = tempfile::tempdir()
            .map_err(|error| format!("cannot make a folder for the reports: {error}"))?;
        // One pipe, so that cargo's headings stay in order with the tests' lines.
        let (output, input) = io::pipe().map_err(cannot_run)?;
        let mut command = cargo_test();
        command.stdout(input.try_clone().map_err(cannot_run)?).stderr(input);
        command.args(self.plan.for_cargo.iter().filter(|word| *word != "--no-fail-fast"));
        command.args(["--no-fail-fast", "--color=never", "--config=term.quiet=false", "--"]);
        command.args(for_tests).env(FOLDER_VARIABLE, reports.path()).env_remove("SELVEDGE_REPLAY");

        let (mut transcript, mut progress) = (Transcript::default(), Progress::new(true));
        let mut next_notice = next_log_line(self.elapsed());
        let (mut last_advance, mut hung) = (None::<Instant>, None);
        let ending = follow(command, output, self.signals, |line| {
            if line.is_some_and(|line| transcript.read_line(line, &self.targets)) {
                last_advance = Some(Instant::now());
            }
            let describe = || self.describe_progress(transcript.tests_done(), reports.path());
            progress.show(describe);
            if progress.is_log() && self.elapsed() >= next_notice {
                let is_long =
                    |report: Report| report.seconds >= next_log_line(Duration::ZERO).as_secs_f64();
                next_notice = self.elapsed() + Duration::from_secs(1);
                if self.elapsed() >= FIRST_NOTICE
                    || longest_running(reports.path()).is_some_and(is_long)
                {
                    next_notice = next_log_line(self.elapsed());
                    progress.leave(&describe());
                }
            }
            match last_advance.zip(self.timeout) {
                Some((at, timeout)) if at.elapsed() >= timeout => {
                    hung.get_or_insert_with(|| transcript.current_target().to_owned());
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        });
        let ending = ending.map_err(cannot_run)?;
        let with_target = |report: Report| {
            let file = Path::new(&report.executable).file_name()?.to_str()?;
            Some((self.targets.get(file)?.clone(), report))
        };
        Ok(Attempt {
            processes: transcript.into_processes(),
            reports: read_reports(reports.path())?.into_iter().filter_map(with_target).collect(),
            ending,
            hung: hung.filter(|_| ending == Ending::Cancelled),
        })
    }

    fn describe_progress(&self, tests_done: u64, reports: &Path) -> String {
        let longest = longest_running(reports).map(
            |Report { test, schedules, estimate, seconds, .. }| {
                let elapsed = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                format!(
                    "; {test}: {}",
                    progress::Progress { schedules, estimate }.describe(elapsed)
                )
            },
        );
        format!(
            "{} s: {} done{}",
            self.elapsed().as_secs(),
            counted(tests_done, "test"),
            longest.unwrap_or_default()
        )
    }
}

fn longest_running(reports: &Path) -> Option<Report> {
    let reports = read_reports(reports).unwrap_or_default().into_iter();
    reports
        .filter(|report| report.state == State::Running)
        .max_by(|a, b| a.seconds.total_cmp(&b.seconds))
}

/// A test executable's file name, and its target.
fn test_target(artifact: &Artifact, plan: &Plan) -> Option<(String, String)> {
    let file = artifact.executable.as_ref().filter(|_| artifact.profile.test)?.file_name()?;
    let package = plan.package_names.get(&artifact.package_id).map_or("dependency", String::as_str);
    Some((file.to_owned(), target_name(package, &artifact.target)))
}
