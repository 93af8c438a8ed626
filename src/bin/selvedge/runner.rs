//! Running tests in processes of their own, on all cores.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use selvedge::protocol::progress::Progress;

use crate::cargo::Test;
use crate::process::{Group, Signals};
use crate::report::{Event, Reporter, Running};

/// Of a test's output, only this much of the end is kept.
const MOST_OUTPUT: u64 = 64 << 10;
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// When a test's process is killed.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    After(Duration),
    /// Once no test has finished for this long. What a whole target prints counts as that.
    Quiet(Duration),
}

/// A process that runs tests. Nothing that it started is left once it is dropped.
pub struct Process {
    group: Group,
    printed: File,
}

pub struct Watch<'a> {
    pub limit: Limit,
    /// Reads how far its search has got.
    pub progress: &'a dyn Fn() -> Option<Progress>,
    /// Whether the test is over, though its process goes on.
    pub is_over: &'a mut dyn FnMut() -> bool,
}

pub struct Ended {
    /// `None` if it is to be killed, at its limit or after a signal.
    pub status: Option<ExitStatus>,
    pub output: String,
}

pub struct Runner<'a> {
    signals: &'a Signals,
    /// For the tests' output.
    folder: &'a Path,
    /// Earliest first, each with a number of its own.
    running: Mutex<Vec<(usize, Running)>>,
    launches: AtomicUsize,
    latest_end: Mutex<Instant>,
}

impl<'a> Runner<'a> {
    pub fn new(signals: &'a Signals, folder: &'a Path) -> Self {
        let (running, launches) = Default::default();
        Self { signals, folder, running, launches, latest_end: Mutex::new(Instant::now()) }
    }

    /// Calls `run` for each test, with its share of the `cores`, until a signal comes. `finished`
    /// is called on this thread, and so is the reporter. `run` may keep an `S` from one test to the next.
    pub fn run_all<'t, I: Sync, S: Default, T: Send>(
        &self,
        tests: &[&'t I],
        cores: usize,
        reporter: &mut dyn Reporter,
        run: impl Fn(&I, usize, &mut S) -> T + Sync,
        mut finished: impl FnMut(&'t I, T, &mut dyn Reporter),
    ) {
        let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (sender, results) = mpsc::channel();
        let work = |sender: mpsc::Sender<_>| {
            let next = || tests.get(started.fetch_add(1, SeqCst));
            let mut kept = S::default();
            while let Some(&test) = next().filter(|_| self.signals.received().is_none()) {
                let share = (cores / (tests.len() - ended.load(SeqCst))).max(1);
                let result = run(test, share, &mut kept);
                ended.fetch_add(1, SeqCst);
                let _ = sender.send((test, result));
            }
        };
        thread::scope(|scope| {
            for sender in vec![sender; cores.min(tests.len())] {
                scope.spawn(|| work(sender));
            }
            loop {
                match results.recv_timeout(LONGEST_NAP * 5) {
                    Ok((test, result)) => finished(test, result, reporter),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
                if let Some((_, earliest)) = self.running.lock().first().cloned() {
                    reporter.report(&Event::Running(&earliest));
                }
            }
        });
    }

    /// One that `ends_itself` needs no guard to end with this process.
    pub fn start(&self, mut command: Command, ends_itself: bool) -> io::Result<Process> {
        let printed = tempfile::Builder::new().append(true).tempfile_in(self.folder)?.into_file();
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed.try_clone()?);
        Ok(Process { group: Group::start(command, !ends_itself)?, printed })
    }

    /// Waits for the test that the `process` is running.
    pub fn watch(&self, test: &Test, process: &mut Process, watch: Watch<'_>) -> io::Result<Ended> {
        let number = self.launches.fetch_add(1, SeqCst);
        let running = Running { test: test.name.clone(), started: Instant::now(), progress: None };
        self.running.lock().push((number, running));
        let status = self.wait(test, process, watch, number);
        self.running.lock().retain(|(other, _)| *other != number);
        Ok(Ended { status: status?, output: ending_of(&mut process.printed)? })
    }

    fn wait(
        &self,
        test: &Test,
        Process { group, printed }: &mut Process,
        Watch { limit, progress, is_over }: Watch<'_>,
        number: usize,
    ) -> io::Result<Option<ExitStatus>> {
        let started = Instant::now();
        let (mut length, mut latest_look) = (0, started);
        while self.signals.received().is_none() {
            if let Some(status) = group.try_wait()?.or_else(|| is_over().then(ExitStatus::default))
            {
                *self.latest_end.lock() = Instant::now();
                return Ok(Some(status));
            }
            if latest_look.elapsed() >= LONGEST_NAP * 10 {
                latest_look = Instant::now();
                let (progress, now) = (progress(), printed.metadata()?.len());
                let mut running = self.running.lock();
                running
                    .iter_mut()
                    .filter(|own| own.0 == number)
                    .for_each(|own| own.1.progress = progress);
                if std::mem::replace(&mut length, now) != now
                    && test.scope != crate::cargo::Scope::One
                {
                    *self.latest_end.lock() = latest_look;
                }
            }
            match limit {
                Limit::After(limit) if started.elapsed() >= limit => break,
                Limit::Quiet(limit) if started.max(*self.latest_end.lock()).elapsed() >= limit => {
                    break
                }
                _ => thread::sleep((started.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP)),
            }
        }
        Ok(None)
    }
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
