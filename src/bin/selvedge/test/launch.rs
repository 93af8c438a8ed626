//! Putting a request to a test's process, and reading the answer.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use selvedge::protocol::test_run::{
    Answer, Request, Verdict, NEEDS_ONE_THREAD, REFUSAL, REFUSED_STATUS,
};

use super::assignment::Assignment;
use super::failures::keep_files;
use super::selection::Built;
use super::server::{Files, Reply, Server};
use crate::cargo::Test;
use crate::process::Signals;
use crate::results::Outcome;
use crate::runner::{Ended, Runner};

pub struct Launcher<'a> {
    suite: &'a Built,
    signals: &'a Signals,
    /// For the requests, and what the tests leave.
    files: &'a Path,
    runner: Runner<'a>,
}

pub struct Launch {
    /// As it was last asked.
    pub request: Request,
    pub outcome: Outcome,
    /// It came to its cutoff, so it has no verdict.
    pub is_stopped: bool,
}

impl<'a> Launcher<'a> {
    pub fn new(suite: &'a Built, signals: &'a Signals, files: &'a Path) -> Self {
        Self { suite, signals, files, runner: Runner::new(signals, files) }
    }

    pub fn runner(&self) -> &Runner<'a> {
        &self.runner
    }

    pub fn is_interrupted(&self) -> bool {
        self.signals.received().is_some()
    }

    pub fn debug(&self, assignment: &Assignment<'_>, debugger: &str) -> Result<(), String> {
        let words = shlex::split(debugger).filter(|words| !words.is_empty());
        let words = words.ok_or_else(|| format!("cannot read {debugger:?} as a command"))?;
        let run = || {
            let files = Files::new(self.files)?;
            files.write(&Request { is_debugging: true, ..assignment.request.clone() })?;
            files.command(assignment.test, &words).status()
        };
        run().map(drop).map_err(|error| format!("cannot run {}: {error}", words[0]))
    }

    /// `None` after a signal. At the `cutoff` the test is stopped, unless it has found a failure.
    pub fn run(
        &self,
        test: &Test,
        request: Request,
        cutoff: Option<Instant>,
        idle: &mut Option<Server>,
    ) -> Option<Launch> {
        let (started, request) = (
            Instant::now(),
            Request { replay_arguments: self.suite.arguments_for(&request), ..request },
        );
        let outcome = self.try_run(test, &request, cutoff, idle).unwrap_or_else(|error| {
            Some(Outcome::bare(Verdict::Error, format!("cannot run it: {error}")))
        });
        let is_stopped = outcome.is_none();
        let outcome = Outcome {
            elapsed: started.elapsed(),
            ..outcome.unwrap_or_else(|| Outcome::bare(Verdict::Unfinished, String::new()))
        };
        if request.is_multi_thread
            && outcome.answer.verdict == Verdict::Unsupported
            && outcome.answer.message.contains(NEEDS_ONE_THREAD)
        {
            return self.run(
                test,
                Request { is_multi_thread: false, needs_one_thread: true, ..request },
                cutoff,
                idle,
            );
        }
        (!self.is_interrupted()).then_some(Launch { request, outcome, is_stopped })
    }

    /// Asks the `idle` process if that knows the test, and a new one if not.
    fn exchange(
        &self,
        test: &Test,
        request: &Request,
        cutoff: Option<Instant>,
        idle: Option<Server>,
    ) -> io::Result<(Server, Option<Reply>)> {
        if let Some(mut server) = idle.filter(|server| server.can_take(test, request)) {
            server.ask(request)?;
            let reply = server.wait(&self.runner, test, request.time_limit, cutoff)?;
            if reply.as_ref().is_none_or(|(_, answer)| {
                answer.as_ref().is_some_and(|answer| answer.verdict != Verdict::OtherTest)
            }) {
                return Ok((server, reply));
            }
        }
        let mut server = Server::start(&self.runner, Files::new(self.files)?, test, request)?;
        let reply = server.wait(&self.runner, test, request.time_limit, cutoff)?;
        Ok((server, reply))
    }

    /// `None` if it was stopped.
    fn try_run(
        &self,
        test: &Test,
        request: &Request,
        cutoff: Option<Instant>,
        idle: &mut Option<Server>,
    ) -> io::Result<Option<Outcome>> {
        let (server, Some((ended, answer))) = self.exchange(test, request, cutoff, idle.take())?
        else {
            return Ok(None);
        };
        let Ended { status: Some(status), output } = ended else {
            return Ok(Some(Outcome::bare(
                Verdict::Error,
                "its process did not keep to the time limit".to_owned(),
            )));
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
            let keep =
                |files: PathBuf| keep_files(self.suite, &test.name, &outcome.answer.token, &files);
            outcome.files = server.kept_files()?.map(keep).transpose()?;
        }
        *idle = Some(server).filter(|server| server.can_take(test, request));
        Ok(Some(outcome))
    }
}

/// For a process that was refused a call, and had no schedule to end instead.
fn refusal(status: ExitStatus, output: &str) -> Option<Outcome> {
    let call = output.lines().rev().find_map(|line| line.strip_prefix(REFUSAL))?;
    let is_refused = status.code() == Some(REFUSED_STATUS);
    is_refused.then(|| Outcome::bare(Verdict::Unsupported, format!("cannot simulate {call}")))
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
