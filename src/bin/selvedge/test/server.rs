//! A test executable's process, which answers one request or many.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use selvedge::protocol::progress::Progress;
use selvedge::protocol::test_run::{
    overwrite, Answer, Request, FAILURE_EXTENSION, FILE_VARIABLE, PROGRESS_EXTENSION,
    SEQUEL_EXTENSION,
};
use tempfile::TempDir;

use crate::cargo::Test;
use crate::runner::{Ended, Limit, Process, Runner, Watch};

/// A test's process keeps to its limits by itself. This is for one that has gone wrong.
const MOST_OVERRUN: u32 = 100;
const GRACE: Duration = Duration::from_secs(600);

/// How its process ended, if it did, and its answer, if it gave one.
pub type Reply = (Ended, Option<Answer>);

pub struct Server {
    process: Process,
    executable: PathBuf,
    /// A process reads these only from its first request.
    accepted_races: Vec<String>,
    files: Files,
    /// While this is open, the process waits for another request.
    sequel: Option<File>,
}

/// What the command and one process exchange.
pub struct Files(TempDir);

impl Files {
    pub fn new(parent: &Path) -> io::Result<Self> {
        tempfile::tempdir_in(parent).map(Self)
    }

    fn request(&self) -> PathBuf {
        self.0.path().join("request")
    }

    fn beside(&self, extension: &str) -> PathBuf {
        self.request().with_added_extension(extension)
    }

    fn kept(&self) -> PathBuf {
        self.0.path().join("kept")
    }

    pub fn write(&self, request: &Request) -> io::Result<()> {
        fs::create_dir_all(self.kept())?;
        let kept_folder = self.kept().to_string_lossy().into_owned();
        overwrite(&self.request(), &Request { kept_folder, ..request.clone() }.encode())
    }

    pub fn command(&self, test: &Test, launcher: &[String]) -> Command {
        let mut command = test.command(launcher);
        command.arg("--nocapture").env(FILE_VARIABLE, self.request());
        command
    }
}

impl Server {
    /// A process that is started for a trial may be asked again.
    pub fn start(
        runner: &Runner<'_>,
        files: Files,
        test: &Test,
        request: &Request,
    ) -> io::Result<Self> {
        files.write(request)?;
        if request.is_trial {
            // If the file system has no pipes, each test starts a process.
            let _ = pipe::create(&files.beside(SEQUEL_EXTENSION));
        }
        let process = runner.start(files.command(test, &[]), true)?;
        let (executable, accepted_races) =
            (test.executable().to_owned(), request.accepted_races.clone());
        Ok(Self { process, executable, accepted_races, files, sequel: None })
    }

    pub fn can_take(&self, test: &Test, request: &Request) -> bool {
        self.sequel.is_some()
            && self.executable == test.executable()
            && self.accepted_races == request.accepted_races
    }

    pub fn ask(&mut self, request: &Request) -> io::Result<()> {
        for extension in [PROGRESS_EXTENSION, FAILURE_EXTENSION] {
            let _ = fs::remove_file(self.files.beside(extension));
        }
        self.kept_files().ok().flatten().map(fs::remove_dir_all).transpose()?;
        self.files.write(request)?;
        // The process still has the old pipe open, which would look like its next answer.
        let path = self.files.beside(SEQUEL_EXTENSION);
        fs::remove_file(&path).and_then(|()| pipe::create(&path))?;
        self.sequel = None;
        Ok(())
    }

    /// `None` if the `cutoff` came first. One that has found a failure is given the time to explain it.
    pub fn wait(
        &mut self,
        runner: &Runner<'_>,
        test: &Test,
        time_limit: Duration,
        cutoff: Option<Instant>,
    ) -> io::Result<Option<Reply>> {
        let Self { process, files, sequel, .. } = self;
        let progress =
            || Progress::decode(&fs::read_to_string(files.beside(PROGRESS_EXTENSION)).ok()?);
        let limit = match time_limit {
            Duration::ZERO => Limit::None,
            limit => Limit::After(limit.saturating_mul(MOST_OVERRUN).saturating_add(GRACE)),
        };
        let path = files.beside(SEQUEL_EXTENSION);
        let mut is_late = false;
        let is_over = &mut || {
            *sequel = pipe::open_if_read(&path).ok();
            is_late = sequel.is_none()
                && cutoff.is_some_and(|cutoff| Instant::now() >= cutoff)
                && !files.beside(FAILURE_EXTENSION).exists();
            sequel.is_some() || is_late
        };
        let ended = runner.watch(test, process, Watch { limit, progress: &progress, is_over })?;
        let answer = Answer::decode(&fs::read_to_string(files.request())?);
        Ok((!is_late).then_some((ended, answer)))
    }

    /// The folder of the files that a failing schedule wrote, if there are any.
    pub fn kept_files(&self) -> io::Result<Option<PathBuf>> {
        Ok(fs::read_dir(self.files.kept())?.next().map(|_| self.files.kept()))
    }
}

#[cfg(target_os = "linux")]
mod pipe {
    use std::{fs::File, io, path::Path};

    use rustix::fs::{mkfifoat, open, Mode, OFlags, CWD};

    pub fn create(path: &Path) -> io::Result<()> {
        Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
    }

    /// Fails unless another process is opening it to read.
    pub fn open_if_read(path: &Path) -> io::Result<File> {
        Ok(open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}

#[cfg(not(target_os = "linux"))]
mod pipe {
    use std::{fs::File, io, path::Path};

    pub fn create(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn open_if_read(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
