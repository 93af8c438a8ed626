//! Running a child so that it can be ended, with everything that it started.
//!
//! - Nothing left: however a command ends, its process group is gone when its
//!   [`Group`] is dropped. If this process is killed first, a guard ends the group.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{mpsc, Arc};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
/// How long processes get to end by themselves, and their output to arrive.
const GRACE: Duration = Duration::from_secs(1);

/// Notes the signals that ask this process to end, in place of ending.
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch() -> Result<Self, String> {
        use signal_hook::consts::TERM_SIGNALS;
        let mut signals = TERM_SIGNALS.to_vec();
        // Under `nohup` there is no terminal, and the signal must stay ignored.
        #[cfg(unix)]
        signals.extend(
            io::IsTerminal::is_terminal(&io::stderr()).then_some(signal_hook::consts::SIGHUP),
        );
        let received = Arc::default();
        for signal in signals {
            signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)
                .map_err(|error| format!("cannot catch signals: {error}"))?;
        }
        Ok(Self(received))
    }

    pub fn received(&self) -> Option<u8> {
        Some(self.0.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }
}

/// A temporary folder for what children leave, which may hold their environment and its secrets.
pub fn private_folder() -> Result<tempfile::TempDir, String> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))
}

/// Runs `command`, and returns the lines of its stdout if it succeeds before a signal comes.
pub fn lines_of(mut command: Command, signals: &Signals) -> io::Result<Option<Vec<String>>> {
    let (output, input) = io::pipe()?;
    command.stdout(input);
    let mut group = Group::start(command, true)?;
    let (sender, received) = mpsc::channel();
    thread::spawn(move || {
        let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        lines
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .try_for_each(|line| sender.send(line))
    });
    // The pipe may never close: a build script's own child can hold it.
    let status = loop {
        match group.try_wait()? {
            None if signals.received().is_none() => thread::sleep(TICK / 10),
            status => break status,
        }
    };
    drop(group);
    let lines = std::iter::from_fn(|| received.recv_timeout(GRACE).ok());
    Ok(status.is_some_and(|status| status.success()).then(|| lines.collect()))
}

/// A child in a process group of its own, which ends when this is dropped. Ctrl-C does not reach it,
/// and so cannot look like a test's crash.
pub struct Group {
    child: Child,
    /// Leads the group, and kills it when its input closes, which it does if this process dies.
    guard: Option<Child>,
}

impl Group {
    #[cfg(unix)]
    pub fn start(mut command: Command, is_guarded: bool) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        // The guard comes first, so that there is no moment at which the child lacks one.
        let mut guard = Command::new("sh");
        guard.args(["-c", "read _; kill -s KILL 0"]).process_group(0);
        guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = is_guarded.then(|| guard.spawn().ok()).flatten();
        let group = guard.as_ref().map_or(0, |guard| guard.id() as i32);
        Ok(Self { child: command.process_group(group).spawn()?, guard })
    }

    #[cfg(not(unix))]
    pub fn start(mut command: Command, _: bool) -> io::Result<Self> {
        Ok(Self { child: command.spawn()?, guard: None })
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{kill_process_group, Pid, Signal};
            let (leader, deadline) = (
                Pid::from_child(self.guard.as_ref().unwrap_or(&self.child)),
                Instant::now() + GRACE,
            );
            // An error means that the group is empty.
            let _ = kill_process_group(leader, Signal::TERM);
            while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(TICK);
            }
            let _ = kill_process_group(leader, Signal::KILL);
        }
        for child in self.guard.iter_mut().chain([&mut self.child]) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
