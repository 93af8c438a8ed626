//! Running the gate's tests, and gathering the report that each check writes.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, thread};

use selvedge::protocol::progress::Progress;
use selvedge::report_format::{Report, State, FOLDER_VARIABLE, VERSION};
use serde::Deserialize;

use super::plan::Plan;
use crate::cargo::words::test_threads;
use crate::cargo::{Build, Scope, Test};
use crate::process::{private_folder, Signals};
use crate::report::{Event, Reporter};
use crate::results::model::{number_in_order, Model, Verdict};
use crate::results::run::{Ending, Run, TestEnd};
use crate::runner::{Ended, Limit, Runner, Watch};

/// The options for the tests that say how one runs, and not which do.
const PASSED_ON: [&str; 3] = ["--nocapture", "--no-capture", "--show-output"];

struct Gate<'a> {
    plan: &'a Plan,
    signals: &'a Signals,
    runner: Runner<'a>,
    folder: &'a Path,
    timeout: Option<Duration>,
}

pub fn execute(
    plan: &Plan,
    timeout: Option<Duration>,
    reporter: &mut dyn Reporter,
) -> Result<Run, String> {
    let (signals, Plan { workspace, for_cargo, for_tests, .. }) = (Signals::catch()?, plan);
    let tests =
        match (Build { workspace, for_cargo, for_tests, on_stand_ins: None }).suite(&signals) {
            Err(_) if signals.received().is_some() => Vec::new(),
            suite => suite?.tests,
        };
    let folder = private_folder()?;
    let (signals, folder, started) = (&signals, folder.path(), Instant::now());
    let gate = Gate { plan, signals, runner: Runner::new(signals, folder), folder, timeout };
    let cores =
        test_threads(for_tests).unwrap_or(thread::available_parallelism().map_or(1, usize::from));

    let (mut run, mut error) = (Run { is_virtual: plan.is_virtual, ..Run::default() }, None);
    reporter.report(&Event::Began(tests.len()));
    let mut finished = |test: &Test, result: Result<_, _>, reporter: &mut dyn Reporter| {
        reporter.report(&Event::Ran);
        match result {
            Ok((end, models)) => {
                run.tests.insert((test.target().to_owned(), test.name.clone()), end);
                run.models.extend::<Vec<_>>(models);
            }
            Err(message) => error = Some(message),
        }
    };
    // A whole target runs its own tests side by side, so it has the machine to itself, as under cargo.
    let (single, whole): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.scope == Scope::One);
    for (tests, cores) in [(single, cores), (whole, 1)] {
        gate.runner.run_all(
            &tests,
            cores,
            reporter,
            |test, _, (): &mut ()| gate.run(test),
            &mut finished,
        );
    }
    number_in_order(&mut run.models);
    (run.interrupted, run.seconds) = (signals.received(), started.elapsed().as_secs_f64());
    error.map_or(Ok(run), Err)
}

impl Gate<'_> {
    fn run(&self, test: &Test) -> Result<(TestEnd, Vec<Model>), String> {
        let end = |ending, output| TestEnd { scope: test.scope, ending, output };
        if test.is_ignored {
            return Ok((end(Ending::Ignored, String::new()), Vec::new()));
        }
        let cannot_run = |error| format!("cannot run {}: {error}", test.name);
        let reports = tempfile::tempdir_in(self.folder).map_err(cannot_run)?;
        let mut command = test.command(&[]);
        let flags = self.plan.for_tests.iter().filter(|word| PASSED_ON.contains(&word.as_str()));
        command.args(flags.filter(|_| test.scope == Scope::One));
        command.env(FOLDER_VARIABLE, reports.path()).env_remove("SELVEDGE_REPLAY");
        let progress = || {
            let mut reports = read_reports(reports.path()).ok()?.into_iter();
            let Report { schedules, estimate, .. } =
                reports.find(|report| report.state == State::Running)?;
            Some(Progress { schedules, estimate })
        };
        let limit = self.timeout.map_or(Limit::None, Limit::Quiet);
        let watch = Watch { limit, progress: &progress, is_over: &mut || false };
        let mut process = self.runner.start(command, false).map_err(cannot_run)?;
        let Ended { status, output } =
            self.runner.watch(test, &mut process, watch).map_err(cannot_run)?;
        drop(process);
        let ending = match (status, self.timeout) {
            (Some(status), _) => ending_of(test.scope, status, &output),
            (None, Some(timeout)) if self.signals.received().is_none() => Ending::Hung(timeout),
            (None, _) => Ending::Interrupted,
        };
        // The checks of a doctest, or of a program that a test runs, have no stable identity.
        let is_own = |report: &Report| {
            Path::new(&report.executable).file_name() == test.executable().file_name()
        };
        let models = read_reports(reports.path())?.into_iter().filter(is_own).map(|report| Model {
            target: test.target().to_owned(),
            owner: test.name.clone(),
            verdict: verdict(report.state, ending),
            report,
        });
        Ok((end(ending, output), models.collect()))
    }
}

fn ending_of(scope: Scope, status: ExitStatus, output: &str) -> Ending {
    #[cfg(unix)]
    let signal = std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    let signal = None;
    // A test may exit with any status, and may first run other tests, which print these lines too.
    let (begun, ended) =
        (output.matches("running 1 test\ntest ").count(), output.matches("test result: ").count());
    match status.success() {
        _ if signal.is_some() || (scope == Scope::One && ended < begun.max(1)) => {
            Ending::Died { signal }
        }
        true => Ending::Passed,
        false => Ending::Failed,
    }
}

fn verdict(check: State, test: Ending) -> Verdict {
    match (check, test) {
        (State::Running, Ending::Hung(_)) => Verdict::Hung,
        (State::Running, Ending::Died { .. }) => Verdict::Died,
        // Without the test's own word, a failure is not known to be expected.
        (State::Running, _) | (State::Failed, Ending::Interrupted) => Verdict::Unfinished,
        (_, Ending::Passed | Ending::Ignored | Ending::Interrupted) => Verdict::Holds,
        (State::Passed, _) => Verdict::TestFails,
        (State::Failed, _) => Verdict::Fails,
    }
}

/// Every report in `folder`, as it stands now.
fn read_reports(folder: &Path) -> Result<Vec<Report>, String> {
    let unreadable =
        |error: &dyn std::fmt::Display| format!("cannot read the checks' reports: {error}");
    let files = fs::read_dir(folder)
        .map_err(|error| unreadable(&error))?
        .flatten()
        .map(|entry| entry.path());
    let read = |path: PathBuf| {
        let text = fs::read(path).map_err(|error| unreadable(&error))?;
        let report: serde_json::Value =
            serde_json::from_slice(&text).map_err(|error| unreadable(&error))?;
        if report["version"] != VERSION {
            return Err(unreadable(
                &"this crate uses a newer selvedge than this command; install that version",
            ));
        }
        Report::deserialize(report).map_err(|error| unreadable(&error))
    };
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .map(read)
        .collect()
}
