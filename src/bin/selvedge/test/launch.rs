//! Putting each test's request to its process, and reading the answer.
//!
//! Every test first gets a trial, which is enough for one with nothing to reorder. The
//! rest are then searched, and share the cores if they are fewer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, io};

use selvedge::protocol::test_run::{
    Answer, Request, Verdict, LEAVES_STATE, REFUSAL, REFUSED_STATUS,
};
use selvedge::protocol::text::clipped;

use super::selection::Built;
use super::server::{Files, Server};
use crate::cargo::Test;
use crate::process::Signals;
use crate::report::{Event, Reporter};
use crate::results::{Checked, Outcome, UncheckedRaces};
use crate::runner::{Ended, Runner};

/// Of a test's name, as part of a folder's.
const LONGEST_NAME: usize = 50;
/// A longer token is left in a file, which the replay command names.
const LONGEST_TOKEN: usize = 2_000;

pub struct Launcher<'a> {
    suite: &'a Built,
    request: Request,
    signals: &'a Signals,
    /// For the requests, and what the tests leave.
    files: &'a Path,
    runner: Runner<'a>,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl<'a> Launcher<'a> {
    pub fn new(suite: &'a Built, request: Request, signals: &'a Signals, files: &'a Path) -> Self {
        let (root, foreign) = suite.sources();
        let request = Request { root, foreign, ..request };
        Self { suite, request, signals, files, runner: Runner::new(signals, files) }
    }

    pub fn search(
        &self,
        tests: &[&'a Test],
        cores: usize,
        reporter: &mut dyn Reporter,
    ) -> Vec<Checked> {
        let (ignored, mut waiting): (Vec<&Test>, Vec<_>) =
            tests.iter().partition(|test| test.is_ignored);
        let ignore =
            |test| self.announce(test, Outcome::bare(Verdict::Ignored, String::new()), reporter);
        let mut results = Vec::from_iter(ignored.into_iter().map(ignore));
        let has_trials = waiting.len() > 1 && !self.request.is_for_loom;
        for is_trial in [true, false].into_iter().filter(|&is_trial| has_trials || !is_trial) {
            let run = |test: &Test, workers, idle: &mut _| {
                self.run(test, Request { workers, is_trial, ..self.request_for(test) }, idle)
            };
            let mut unsettled = Vec::new();
            self.runner.run_all(&waiting, cores, reporter, run, |test, outcome, reporter| {
                let Some(outcome) = outcome else { return };
                let outcome = match (outcome.answer.verdict, outcome.answer.schedules) {
                    (Verdict::NeedsSearch, _) => return unsettled.push(std::ptr::from_ref(test)),
                    // The trial passed with that very schedule.
                    (Verdict::Failed, 1) if has_trials && !is_trial => {
                        Outcome::bare(Verdict::Unsupported, LEAVES_STATE.to_owned())
                    }
                    _ => outcome,
                };
                results.push(self.announce(test, outcome, reporter));
            });
            waiting.retain(|&test| unsettled.contains(&std::ptr::from_ref(test)));
        }
        results
    }

    pub fn announce(&self, test: &Test, outcome: Outcome, reporter: &mut dyn Reporter) -> Checked {
        let token = Some(&outcome.answer.token).filter(|token| !token.is_empty());
        let checked = Checked {
            test: test.name.clone(),
            target: test.target().to_owned(),
            name: self.suite.name_of(test),
            replay: token.map(|token| self.replay_command(test, token)),
            unchecked_races: match &self.request {
                Request { is_for_loom: true, .. } => UncheckedRaces::In(Vec::new()),
                Request { detects_races: false, .. } => UncheckedRaces::All,
                request => UncheckedRaces::In(request.accepted_races.clone()),
            },
            outcome,
        };
        reporter.report(&Event::Checked(&checked));
        checked
    }

    fn replay_command(&self, test: &Test, token: &str) -> String {
        let in_file = || {
            let path = self.suite.folder().join(format!("{:x}.token", hash(token)));
            fs::write(&path, token).ok()?;
            Some(shlex::try_quote(&format!("@{}", path.display())).ok()?.into_owned())
        };
        let token =
            (token.len() > LONGEST_TOKEN).then(in_file).flatten().unwrap_or(token.to_owned());
        format!("selvedge test --replay {token} {}", self.suite.arguments_for(test))
    }

    /// Finds the test whose token it is, and runs that schedule.
    pub fn replay(&self, tests: &[&'a Test]) -> Result<(&'a Test, Outcome), String> {
        for test in tests {
            let outcome = self
                .run(test, self.request_for(test), &mut None)
                .ok_or("the replay was interrupted")?;
            match outcome.answer.verdict {
                Verdict::OtherTest => {}
                Verdict::BadToken => return Err(outcome.answer.message),
                _ => return Ok((test, outcome)),
            }
        }
        Err("the token is from none of the selected tests; pass the same arguments for cargo as when it was found".to_owned())
    }

    pub fn debug(&self, test: &Test, debugger: &str) -> Result<(), String> {
        let words = shlex::split(debugger).filter(|words| !words.is_empty());
        let words = words.ok_or_else(|| format!("cannot read {debugger:?} as a command"))?;
        let run = || {
            let files = Files::new(self.files)?;
            files.write(&Request { is_debugging: true, ..self.request_for(test) })?;
            files.command(test, &words).status()
        };
        run().map(drop).map_err(|error| format!("cannot run {}: {error}", words[0]))
    }

    fn request_for(&self, test: &Test) -> Request {
        let (target, replay_arguments) = (test.target().to_owned(), self.suite.arguments_for(test));
        Request { test: test.name.clone(), target, replay_arguments, ..self.request.clone() }
    }

    /// `None` after a signal.
    fn run(&self, test: &Test, request: Request, idle: &mut Option<Server>) -> Option<Outcome> {
        let started = Instant::now();
        let outcome = self.try_run(test, &request, idle).unwrap_or_else(|error| {
            Outcome::bare(Verdict::Error, format!("cannot run it: {error}"))
        });
        self.signals.received().is_none().then(|| Outcome { elapsed: started.elapsed(), ..outcome })
    }

    /// Asks the `idle` process if that knows the test, and a new one if not.
    fn exchange(
        &self,
        test: &Test,
        request: &Request,
        idle: Option<Server>,
    ) -> io::Result<(Server, Ended, Option<Answer>)> {
        if let Some(mut server) = idle.filter(|server| server.can_take(test)) {
            server.ask(request)?;
            let (ended, answer) = server.wait(&self.runner, test, request.time_limit)?;
            if answer.as_ref().is_some_and(|answer| answer.verdict != Verdict::OtherTest) {
                return Ok((server, ended, answer));
            }
        }
        let mut server = Server::start(&self.runner, Files::new(self.files)?, test, request)?;
        let (ended, answer) = server.wait(&self.runner, test, request.time_limit)?;
        Ok((server, ended, answer))
    }

    fn try_run(
        &self,
        test: &Test,
        request: &Request,
        idle: &mut Option<Server>,
    ) -> io::Result<Outcome> {
        let (server, ended, answer) = self.exchange(test, request, idle.take())?;
        let Ended { status: Some(status), output } = ended else {
            return Ok(Outcome::bare(
                Verdict::Error,
                "its process did not keep to the time limit".to_owned(),
            ));
        };
        let mut outcome = match refusal(status, &output) {
            Some(refusal) => refusal,
            None if request.is_for_loom => loom_outcome(answer, status, output, request),
            None => {
                let answer = answer.unwrap_or_else(|| without_answer(status));
                Outcome { answer, output, files: None, elapsed: Duration::ZERO }
            }
        };
        if outcome.answer.verdict == Verdict::Failed {
            let keep = |files: PathBuf| self.keep(test, &outcome.answer.token, &files);
            outcome.files = server.kept_files()?.map(keep).transpose()?;
        }
        *idle = Some(server).filter(|server| server.can_take(test));
        Ok(outcome)
    }

    /// Moves a failing schedule's files to a folder that is named for that schedule.
    fn keep(&self, test: &Test, token: &str, files: &Path) -> io::Result<PathBuf> {
        let name = clipped(test.name.rsplit("::").next().unwrap_or_default(), LONGEST_NAME);
        let hash = hash((&test.name, token)) as u32;
        let failures = self.suite.folder().join("failures");
        let folder = failures.join(format!("{name}-{hash:08x}"));
        fs::create_dir_all(failures)?;
        let _ = fs::remove_dir_all(&folder);
        match fs::rename(files, &folder) {
            // Another run may have kept the same schedule's files meanwhile.
            Err(error) if !folder.exists() => Err(error),
            _ => Ok(folder),
        }
    }
}

/// For a process that was refused a call, and had no schedule to end instead.
fn refusal(status: ExitStatus, output: &str) -> Option<Outcome> {
    let call = output.lines().rev().find_map(|line| line.strip_prefix(REFUSAL))?;
    let is_refused = status.code() == Some(REFUSED_STATUS);
    is_refused.then(|| Outcome::bare(Verdict::Unsupported, format!("cannot model {call}")))
}

/// For a process that ended without saying how its test did.
fn without_answer(status: ExitStatus) -> Answer {
    let (verdict, message) = match status.success() {
        true => (
            Verdict::Unsupported,
            "it was not declared with the prelude's #[test], so it ran once, unchecked".to_owned(),
        ),
        false => (Verdict::Failed, format!("its process ended ({status}) outside any schedule")),
    };
    Answer { verdict, report: message.clone(), message, ..Answer::default() }
}

/// libtest decides whether a test passed, since it may expect a model to fail.
fn loom_outcome(
    answer: Option<Answer>,
    status: ExitStatus,
    output: String,
    request: &Request,
) -> Outcome {
    let passed = |message: &str| Outcome::bare(Verdict::Passed, message.to_owned());
    match (answer, status.success()) {
        (None, _) if !request.token.is_empty() => Outcome::bare(Verdict::OtherTest, String::new()),
        (None, true) => passed("it runs no loom model"),
        (Some(Answer { verdict: Verdict::Failed, kind, schedules, .. }), true) => {
            let mut outcome = passed(&format!("it expects the {kind} that was found"));
            outcome.answer.schedules = schedules;
            outcome
        }
        (Some(answer), is_success)
            if is_success || answer.verdict != Verdict::Passed || !request.token.is_empty() =>
        {
            // It holds what every schedule printed, and then the report.
            Outcome { answer, output: String::new(), files: None, elapsed: Duration::ZERO }
        }
        _ => {
            let message = format!("no model failed, but the test did ({status})");
            let mut outcome = Outcome::bare(Verdict::Failed, message.clone());
            (outcome.answer.report, outcome.output) =
                (format!("{}: {message}", request.test), output);
            outcome
        }
    }
}
