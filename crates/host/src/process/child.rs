//! Forking a child, and getting bytes back from it.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64};
use std::time::Duration;
use std::{fs, io, ptr, slice};

use selvedge_confinement::calls::{end_with, exit, own_id};
use selvedge_confinement::files;
use selvedge_engine::wire::{Reader, Writer};

use super::{is_debugging, map};

const SIZE: usize = 1 << 30;
const MESSAGE_SIZE: usize = SIZE - size_of::<Header>();
/// How often a parent looks at a child that is still running.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// The unit of CPU time in `/proc`, on every x86-64 Linux.
const TICK: Duration = Duration::from_millis(10);

/// The start of the shared memory. The child's message follows it.
struct Header {
    /// The message is whole.
    has_sent: AtomicBool,
    /// The child runs a search of its own, so it is right to be blocked.
    is_searching: AtomicBool,
    /// The child changes it at each step.
    beats: AtomicU32,
    /// The child's, in milliseconds, as its parent last saw it.
    cpu_time: AtomicU64,
    /// The parent wants the child to end soon.
    is_late: AtomicBool,
}

/// What a child has used, when its parent looks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// That of the processes that it has waited for is included.
    pub cpu_time: Duration,
    /// The CPU time since its latest step.
    pub since_step: Duration,
    /// How long it has slept in the kernel, in all.
    pub asleep: Duration,
    /// The same, since it last ran.
    pub blocked: Duration,
}

impl Header {
    fn message(&self) -> *mut MaybeUninit<u8> {
        (ptr::from_ref(self).addr() + size_of::<Self>()) as *mut _
    }
}

/// Of the channel to this process's parent.
static OWN_HEADER: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());

/// For one child after another.
pub(crate) struct Channel {
    header: &'static Header,
}

pub(crate) enum Forked<'a> {
    Parent(Child<'a>),
    Child(Sender),
}

pub(crate) struct Child<'a> {
    channel: &'a Channel,
    id: libc::pid_t,
    /// Becomes readable when the child ends.
    handle: OwnedFd,
    usage: Usage,
    /// At the latest look.
    beats: u32,
}

pub(crate) struct Sender {
    header: &'static Header,
}

pub(crate) enum Ending<'a, R> {
    Sent(Reader<'a>),
    /// For this reason of the parent's.
    Killed(R),
    Died(ExitStatus),
}

impl Channel {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the memory is zeroed, which is a valid header. It is unmapped only
        // by the parent's drop, and only a child, which never drops, keeps the reference.
        let header = unsafe { &*map(0, SIZE, libc::MAP_SHARED)?.cast() };
        Ok(Self { header })
    }

    /// Under a debugger this process goes on as the child.
    pub fn fork(&mut self) -> io::Result<Forked<'_>> {
        // SAFETY: the process's other threads hold no lock that a child uses. They only
        // wait, or use malloc, which glibc keeps sound across a fork.
        self.fork_by(|| unsafe { libc::fork() })
    }

    /// The same without the C library's work around it, which costs as much as the fork.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn fork_alone(&mut self) -> io::Result<Forked<'_>> {
        // SAFETY: with no new stack this is a fork, and no lock can be held.
        self.fork_by(
            || unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) } as libc::pid_t
        )
    }

    fn fork_by(&mut self, fork: impl FnOnce() -> libc::pid_t) -> io::Result<Forked<'_>> {
        self.header.has_sent.store(false, SeqCst);
        self.header.is_searching.store(false, SeqCst);
        self.header.cpu_time.store(0, Relaxed);
        self.header.is_late.store(false, Relaxed);
        let parent = (!is_debugging()).then(own_id);
        let id = parent.map_or(0, |_| fork());
        if id == 0 {
            parent.into_iter().for_each(end_with);
            OWN_HEADER.store(ptr::from_ref(self.header).cast_mut(), Relaxed);
            return Ok(Forked::Child(Sender { header: self.header }));
        }
        // SAFETY: no pointer is passed.
        let handle =
            if id < 0 { -1 } else { unsafe { libc::syscall(libc::SYS_pidfd_open, id, 0) } };
        if handle < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor was just opened.
        Ok(Forked::Parent(Child {
            channel: self,
            id,
            handle: unsafe { OwnedFd::from_raw_fd(handle as i32) },
            usage: Usage::default(),
            beats: self.header.beats.load(Relaxed),
        }))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: no child is left, since one borrows the channel until it has been waited for.
        unsafe { libc::munmap(ptr::from_ref(self.header).cast_mut().cast(), SIZE) };
    }
}

impl<'a> Child<'a> {
    /// Waits for the child to end. It is killed once `watch` gives a reason.
    pub fn wait<R>(mut self, mut watch: impl FnMut(&Self) -> Option<R>) -> Ending<'a, R> {
        let mut ended =
            libc::pollfd { fd: self.handle.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let (mut reason, mut status) = (None, 0);
        // SAFETY: the pointers are to locals, and the id is a child's that has not been waited for.
        unsafe {
            while reason.is_none()
                && libc::poll(&mut ended, 1, WATCH_INTERVAL.as_millis() as i32) <= 0
            {
                self.measure();
                reason = watch(&self).inspect(|_| _ = libc::kill(self.id, libc::SIGKILL));
            }
            libc::waitpid(self.id, &mut status, 0);
        }
        let header = self.channel.header;
        // SAFETY: the memory is the channel's, which stays borrowed. Its only other user has ended.
        let message = || Reader(unsafe { slice::from_raw_parts(header.message(), MESSAGE_SIZE) });
        match (header.has_sent.load(SeqCst).then(message), reason) {
            (Some(message), _) => Ending::Sent(message),
            (None, Some(reason)) => Ending::Killed(reason),
            (None, None) => Ending::Died(ExitStatus::from_raw(status)),
        }
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.id)).ok()
    }

    fn measure(&mut self) {
        let Some(stat) = self.read("stat") else { return };
        // The state is the first field after the name, and the four times begin at the twelfth.
        let fields = stat.rsplit_once(") ").map_or("", |(_, fields)| fields);
        let ticks: u32 = fields.split(' ').skip(11).take(4).flat_map(str::parse::<u32>).sum();
        let (header, before) = (self.channel.header, self.usage);
        let (cpu_time, beats) = (TICK * ticks, header.beats.load(Relaxed));
        let used = cpu_time.saturating_sub(before.cpu_time);
        let has_stepped = std::mem::replace(&mut self.beats, beats) != beats;
        // A wait for a core or for the disk, which ends by itself, has another state.
        let sleeps = fields.starts_with('S') && !self.is_searching();
        let slept = if sleeps { WATCH_INTERVAL } else { Duration::ZERO };
        let has_run = !sleeps || has_stepped || !used.is_zero();
        self.usage = Usage {
            cpu_time,
            since_step: if has_stepped { Duration::ZERO } else { before.since_step + used },
            asleep: before.asleep + slept,
            blocked: if has_run { Duration::ZERO } else { before.blocked + slept },
        };
        header.cpu_time.store(cpu_time.as_millis() as u64, Relaxed);
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether it waits for a search of its own.
    pub fn is_searching(&self) -> bool {
        self.channel.header.is_searching.load(SeqCst)
    }

    /// The number of the system call that it is in.
    pub fn system_call(&self) -> Option<i64> {
        self.read("syscall")?.split(' ').next()?.parse().ok()
    }

    /// Asks it to end soon.
    pub fn hurry(&self) {
        self.channel.header.is_late.store(true, Relaxed);
    }

    /// Asks it to end where it is. It does so only if that is in the test's own code.
    pub fn interrupt(&self) {
        // SAFETY: no pointer is passed, and the id is a child's that has not been waited for.
        unsafe { libc::kill(self.id, super::signals::STOP) };
    }
}

impl Sender {
    /// Tells the parent of a step. Returns this process's CPU time, and whether it is to end soon.
    #[inline]
    pub fn beat(&self) -> (Duration, bool) {
        let Header { beats, cpu_time, is_late, .. } = self.header;
        beats.store(beats.load(Relaxed).wrapping_add(1), Relaxed);
        (Duration::from_millis(cpu_time.load(Relaxed)), is_late.load(Relaxed))
    }

    /// Ends this process.
    pub fn send(&self, write: impl FnOnce(&mut Writer<'_>)) -> ! {
        // SAFETY: the memory is the channel's, which the parent reads only once this process has ended.
        write(&mut Writer(unsafe {
            slice::from_raw_parts_mut(self.header.message(), MESSAGE_SIZE)
        }));
        self.header.has_sent.store(true, SeqCst);
        exit(0)
    }
}

/// Whether this is a job's process or a schedule's, as it is for a check that a test runs.
pub(crate) fn is_fork() -> bool {
    !OWN_HEADER.load(Relaxed).is_null()
}

/// Runs a search within a schedule.
pub(crate) fn while_searching<R>(search: impl FnOnce() -> R) -> R {
    // SAFETY: a child never unmaps the channel to its parent.
    let header = unsafe { OWN_HEADER.load(Relaxed).as_ref() };
    let say =
        |is_searching| header.inspect(|header| header.is_searching.store(is_searching, SeqCst));
    say(true);
    let result = search();
    say(false);
    result
}

/// Whether `work` returns before it has computed or slept for `limit`, in a process of its own
/// whose output is discarded.
pub(crate) fn succeeds(work: impl FnOnce(), limit: Duration) -> bool {
    let Ok(mut channel) = Channel::new() else { return false };
    match channel.fork() {
        Ok(Forked::Child(sender)) => {
            if super::standard::detach()
                .and_then(|()| files::prepare_for_forks())
                .and_then(|()| files::enter_view())
                .is_ok()
                && catch_unwind(AssertUnwindSafe(work)).is_ok()
            {
                sender.send(|_| {});
            }
            exit(1)
        }
        Ok(Forked::Parent(child)) => {
            let is_spent = |usage: Usage| usage.cpu_time + usage.asleep > limit;
            matches!(child.wait(|child| is_spent(child.usage).then_some(())), Ending::Sent(_))
        }
        Err(_) => false,
    }
}

/// Runs `work` in a process of its own, whose `id` is known for as long as it may be killed.
pub(crate) fn run_and_wait(work: impl FnOnce(), id: &AtomicI32) {
    let parent = own_id();
    // SAFETY: as for `Channel::fork`. The pointer is to a local.
    unsafe {
        match libc::fork() {
            -1 => {}
            0 => {
                end_with(parent);
                let _ = catch_unwind(AssertUnwindSafe(work));
                exit(1)
            }
            child => {
                id.store(child, SeqCst);
                // Until `end` reaps it, no other process can come to have its id.
                let mut status = MaybeUninit::zeroed();
                while libc::waitid(
                    libc::P_PID,
                    child as _,
                    status.as_mut_ptr(),
                    libc::WEXITED | libc::WNOWAIT,
                ) != 0
                    && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
                {
                }
            }
        }
    }
}

/// Kills such a process, and waits for it, so that its CPU time counts as this one's. It is safe to repeat.
pub(crate) fn end(id: &AtomicI32) {
    if let id @ 1.. = id.swap(0, SeqCst) {
        // SAFETY: no pointer is passed.
        unsafe {
            libc::kill(id, libc::SIGKILL);
            libc::waitpid(id, ptr::null_mut(), 0);
        }
    }
}
