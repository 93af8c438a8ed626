//! Running each test's process, on all cores.
//!
//! Every test first gets a trial, which is enough for one with nothing to reorder. The
//! rest are then searched, and share the cores if they are fewer.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use selvedge::format::progress::Progress;
use selvedge::format::test_run::{
    Answer, Request, Verdict, FILE_VARIABLE, LEAVES_STATE, PROGRESS_EXTENSION, REFUSAL,
    REFUSED_STATUS,
};
use selvedge::format::text::clipped;
use tempfile::{NamedTempFile, TempDir};

use super::output::{Outcome, Output};
use super::targets::{Suite, Test};
use crate::child::Signals;

/// Of a failing schedule's output, only this much of the end is shown.
const MOST_OUTPUT: u64 = 64 << 10;
/// Of a test's name, as part of a folder's.
const LONGEST_NAME: usize = 50;
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(20);
/// A test's process keeps to its limits by itself. This is for one that has gone wrong.
const MOST_OVERRUN: u32 = 100;
const GRACE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Trial,
    AfterTrial,
    Only,
}

pub struct Launcher<'a> {
    suite: &'a Suite,
    request: Request,
    signals: &'a Signals,
    files: TempDir,
    /// Earliest first.
    running: Mutex<Vec<Running>>,
}

struct Running {
    test: String,
    started: Instant,
    progress_file: PathBuf,
}

impl<'a> Launcher<'a> {
    pub fn new(suite: &'a Suite, request: Request, signals: &'a Signals) -> Result<Self, String> {
        let files = tempfile::tempdir_in(suite.folder())
            .map_err(|error| format!("cannot write to {}: {error}", suite.folder().display()))?;
        let (root, foreign) = suite.sources();
        Ok(Self {
            suite,
            request: Request { root, foreign, ..request },
            signals,
            files,
            running: Mutex::default(),
        })
    }

    pub fn search(&self, tests: &[&'a Test], cores: usize, output: &mut Output<'a>) {
        let (ignored, mut tests): (Vec<&Test>, Vec<_>) =
            tests.iter().partition(|test| test.is_ignored);
        for test in ignored {
            output.add(test, Outcome::bare(Verdict::Ignored, String::new()));
        }
        let has_trials = tests.len() > 1 && !self.request.is_for_loom;
        if has_trials {
            tests = self.run_all(&tests, cores, Pass::Trial, output);
        }
        self.run_all(&tests, cores, if has_trials { Pass::AfterTrial } else { Pass::Only }, output);
    }

    /// Returns the tests that need a search.
    fn run_all(
        &self,
        tests: &[&'a Test],
        cores: usize,
        pass: Pass,
        output: &mut Output<'a>,
    ) -> Vec<&'a Test> {
        let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (sender, outcomes) = mpsc::channel();
        let work = |sender: mpsc::Sender<_>| loop {
            let index = started.fetch_add(1, SeqCst);
            let Some(test) = tests.get(index).filter(|_| self.signals.received().is_none()) else {
                return;
            };
            let workers = (cores / (tests.len() - ended.load(SeqCst))).max(1);
            let outcome = self.run(
                test,
                Request { workers, is_trial: pass == Pass::Trial, ..self.request_for(test) },
            );
            let outcome = outcome.map(|outcome| {
                match (pass, outcome.answer.verdict, outcome.answer.schedules) {
                    // The trial passed with that very schedule.
                    (Pass::AfterTrial, Verdict::Failed, 1) => {
                        Outcome::bare(Verdict::Unsupported, LEAVES_STATE.to_owned())
                    }
                    _ => outcome,
                }
            });
            ended.fetch_add(1, SeqCst);
            let _ = sender.send((index, outcome));
        };
        let mut unsettled = Vec::new();
        thread::scope(|scope| {
            for sender in vec![sender; cores.min(tests.len())] {
                scope.spawn(|| work(sender));
            }
            loop {
                match outcomes.recv_timeout(LONGEST_NAP * 5) {
                    Ok((index, Some(outcome)))
                        if outcome.answer.verdict == Verdict::NeedsSearch =>
                    {
                        unsettled.push(index)
                    }
                    Ok((index, Some(outcome))) => output.add(tests[index], outcome),
                    Ok((_, None)) => {}
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        output.show_progress(|| self.describe_earliest())
                    }
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        unsettled.sort_unstable();
        unsettled.into_iter().map(|index| tests[index]).collect()
    }

    /// The test that has been running for longest, and how far it has got.
    fn describe_earliest(&self) -> Option<(String, Duration)> {
        let running = self.running.lock();
        let Running { test, started, progress_file } = running.first()?;
        let progress =
            fs::read_to_string(progress_file).ok().and_then(|text| Progress::decode(&text));
        let progress =
            progress.map(|progress| format!(": {}", progress.describe(started.elapsed())));
        Some((format!("{test}{}", progress.unwrap_or_default()), started.elapsed()))
    }

    /// Finds the test whose token it is, and runs that schedule.
    pub fn replay(&self, tests: &[&'a Test]) -> Result<(&'a Test, Outcome), String> {
        for test in tests {
            let outcome =
                self.run(test, self.request_for(test)).ok_or("the replay was interrupted")?;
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
            let file = self.write(&Request { is_debugging: true, ..self.request_for(test) })?;
            command(test, &words, file.path()).status()
        };
        run().map(drop).map_err(|error| format!("cannot run {}: {error}", words[0]))
    }

    fn request_for(&self, test: &Test) -> Request {
        let (target, replay_arguments) = (test.target.name.clone(), self.suite.arguments_for(test));
        Request { test: test.name.clone(), target, replay_arguments, ..self.request.clone() }
    }

    fn write(&self, request: &Request) -> io::Result<NamedTempFile> {
        let file = NamedTempFile::new_in(&self.files)?;
        fs::write(&file, request.encode()).map(|()| file)
    }

    /// `None` after a signal.
    fn run(&self, test: &Test, request: Request) -> Option<Outcome> {
        let started = Instant::now();
        let outcome = self.try_run(test, &request).unwrap_or_else(|error| {
            Outcome::bare(Verdict::Error, format!("cannot run it: {error}"))
        });
        self.signals.received().is_none().then(|| Outcome { elapsed: started.elapsed(), ..outcome })
    }

    fn try_run(&self, test: &Test, request: &Request) -> io::Result<Outcome> {
        let kept = tempfile::tempdir_in(&self.files)?;
        let kept_folder = kept.path().to_string_lossy().into_owned();
        let file = self.write(&Request { kept_folder, ..request.clone() })?;
        let mut printed =
            tempfile::Builder::new().append(true).tempfile_in(&self.files)?.into_file();
        let mut command = command(test, &[], file.path());
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed.try_clone()?);
        let limit = Some(request.time_limit).filter(|limit| !limit.is_zero());
        let progress_file = file.path().with_added_extension(PROGRESS_EXTENSION);
        self.running.lock().push(Running {
            test: test.name.clone(),
            started: Instant::now(),
            progress_file: progress_file.clone(),
        });
        let status = self.wait(
            command,
            limit.map(|limit| limit.saturating_mul(MOST_OVERRUN).saturating_add(GRACE)),
        );
        self.running.lock().retain(|other| other.progress_file != progress_file);
        let Some(status) = status? else {
            return Ok(Outcome::bare(
                Verdict::Error,
                "its process did not keep to the time limit".to_owned(),
            ));
        };
        let output = ending_of(&mut printed)?;
        let answer = Answer::decode(&fs::read_to_string(&file)?);
        let mut outcome = match refusal(status, &output) {
            Some(refusal) => refusal,
            None if request.is_for_loom => loom_outcome(answer, status, output, request),
            None => {
                let answer = answer.unwrap_or_else(|| without_answer(status));
                Outcome { answer, output, files: None, elapsed: Duration::ZERO }
            }
        };
        if outcome.answer.verdict == Verdict::Failed && fs::read_dir(&kept)?.next().is_some() {
            outcome.files = Some(self.keep(test, &outcome.answer.token, kept.path())?);
        }
        Ok(outcome)
    }

    /// Moves a failing schedule's files to a folder that is named for that schedule.
    fn keep(&self, test: &Test, token: &str, files: &Path) -> io::Result<PathBuf> {
        let name = clipped(test.name.rsplit("::").next().unwrap_or_default(), LONGEST_NAME);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&test.name, token)) as u32;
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

    /// `None` if it had to be killed. The processes that it forked then die with it.
    fn wait(
        &self,
        mut command: Command,
        limit: Option<Duration>,
    ) -> io::Result<Option<ExitStatus>> {
        // Ctrl-C is then ours to pass on, and cannot look like a test's crash.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let (mut child, started) = (command.spawn()?, Instant::now());
        while self.signals.received().is_none()
            && limit.is_none_or(|limit| started.elapsed() < limit)
        {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            thread::sleep((started.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP));
        }
        child.kill()?;
        child.wait().map(|_| None)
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

fn command(test: &Test, launcher: &[String], file: &Path) -> Command {
    let mut command = test.target.command(launcher);
    command.args(["--exact", &test.name, "--include-ignored", "--nocapture", "--test-threads=1"]);
    command.env(FILE_VARIABLE, file);
    command
}

fn ending_of(file: &mut File) -> io::Result<String> {
    let skipped = file.metadata()?.len().saturating_sub(MOST_OUTPUT);
    let mut bytes = if skipped > 0 {
        format!("[{skipped} earlier bytes are left out]\n").into_bytes()
    } else {
        Vec::new()
    };
    file.seek(io::SeekFrom::Start(skipped))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
