//! Running cargo so that it can be ended, with everything that it started.
//!
//! - Nothing left: however a command ends, its process group is gone when
//!   [`follow`] returns. If this process is killed first, a guard ends the group.

use std::io::{self, BufRead, BufReader, PipeReader};
use std::ops::ControlFlow;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{mpsc, Arc};
use std::thread;
use std::time::{Duration, Instant};

use cargo_metadata::{Target, TargetKind};

const TICK: Duration = Duration::from_millis(50);
/// How long processes get to end by themselves, and their output to arrive.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// The caller ended it.
    Cancelled,
    /// This process got the signal with this number.
    Interrupted(u8),
}

/// Notes the signals that ask this process to end, in place of ending.
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        use signal_hook::consts::TERM_SIGNALS;
        let mut signals = TERM_SIGNALS.to_vec();
        // Under `nohup` there is no terminal, and the signal must stay ignored.
        #[cfg(unix)]
        signals.extend(
            io::IsTerminal::is_terminal(&io::stderr()).then_some(signal_hook::consts::SIGHUP),
        );
        let received = Arc::default();
        for signal in signals {
            signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        }
        Ok(Self(received))
    }

    pub fn received(&self) -> Option<u8> {
        Some(self.0.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }
}

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.stdin(Stdio::null());
    command
}

pub fn cannot_run(error: io::Error) -> String {
    format!("cannot run cargo: {error}")
}

/// `PACKAGE/KIND/NAME`.
pub fn target_name(package: &str, target: &Target) -> String {
    let is_own_kind = |kind: &&TargetKind| {
        matches!(kind, TargetKind::Test | TargetKind::Bin | TargetKind::Example | TargetKind::Bench)
    };
    let kind = target.kind.first().filter(is_own_kind).unwrap_or(&TargetKind::Lib);
    format!("{package}/{kind}/{}", target.name)
}

/// Runs `command`, which writes to the other end of `output`. `watch` gets each
/// line, and `None` now and then, and may cancel the command.
pub fn follow(
    command: Command,
    output: PipeReader,
    signals: &Signals,
    mut watch: impl FnMut(Option<&str>) -> ControlFlow<()>,
) -> io::Result<Ending> {
    let mut group = Group::start(command)?;

    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
        let text = |line: Vec<u8>| String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned();
        lines.map(text).try_for_each(|line| sender.send(line))
    });
    let ending = loop {
        let line = lines.recv_timeout(TICK);
        if line == Err(mpsc::RecvTimeoutError::Disconnected) {
            thread::sleep(TICK / 10);
        }
        if watch(line.ok().as_deref()).is_break() {
            break Ending::Cancelled;
        }
        if let Some(signal) = signals.received() {
            break Ending::Interrupted(signal);
        }
        // The pipe may never close: a test's own child can hold it.
        if let Some(status) = group.leader.try_wait()? {
            break if status.success() { Ending::Succeeded } else { Ending::Failed };
        }
    };
    drop(group);
    let deadline = Instant::now() + GRACE;
    while let Ok(line) = lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        let _ = watch(Some(&line));
    }
    Ok(ending)
}

/// A child that leads a process group, which ends when this is dropped.
struct Group {
    leader: Child,
    /// Kills the group when its input closes, which it does if this process dies.
    guard: Option<Child>,
}

impl Group {
    #[cfg(unix)]
    fn start(mut command: Command) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        let leader = command.process_group(0).spawn()?;
        let mut guard = Command::new("sh");
        guard.args(["-c", "read _; kill -s KILL 0"]).process_group(leader.id() as i32);
        let guard = guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self { leader, guard: guard.ok() })
    }

    #[cfg(not(unix))]
    fn start(mut command: Command) -> io::Result<Self> {
        Ok(Self { leader: command.spawn()?, guard: None })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{kill_process_group, Pid, Signal};
            let (leader, deadline) = (Pid::from_child(&self.leader), Instant::now() + GRACE);
            // An error means that the group is empty.
            let _ = kill_process_group(leader, Signal::TERM);
            while matches!(self.leader.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(TICK);
            }
            let _ = kill_process_group(leader, Signal::KILL);
        }
        for child in self.guard.iter_mut().chain([&mut self.leader]) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
