//! Forking a child, and getting one value back from it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{fs, io, ptr};

use super::{exit, is_debugging, map, parcel};
use crate::files;

const SIZE: usize = 1 << 30;
/// How often a parent looks at a child that is still running.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// The unit of CPU time in `/proc`, on every x86-64 Linux.
const TICK: Duration = Duration::from_millis(10);

/// The start of the shared memory.
struct Header {
    /// The address of the result, or 0.
    result: AtomicUsize,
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

thread_local! {
    /// Of the channel to this process's parent.
    static OWN_HEADER: Cell<Option<&'static Header>> = const { Cell::new(None) };
}

/// For one child after another.
pub(crate) struct Channel<T> {
    header: &'static Header,
    result: PhantomData<T>,
}

pub(crate) enum Forked<'a, T> {
    Parent(Child<'a, T>),
    Child(Sender<T>),
}

pub(crate) struct Child<'a, T> {
    channel: &'a Channel<T>,
    id: libc::pid_t,
    /// Becomes readable when the child ends.
    handle: OwnedFd,
    usage: Usage,
    /// At the latest look.
    beats: u32,
}

pub(crate) struct Sender<T> {
    header: &'static Header,
    result: PhantomData<T>,
}

pub(crate) enum Ending<T, R> {
    Sent(T),
    /// For this reason of the parent's.
    Killed(R),
    Died(ExitStatus),
}

impl<T: Clone> Channel<T> {
    /// # Safety
    /// A clone of a `T` must point only to memory of its own, and to constants.
    pub unsafe fn new() -> io::Result<Self> {
        // SAFETY: the memory is zeroed, which is a valid header. It is unmapped only
        // by the parent's drop, and only a child, which never drops, keeps the reference.
        let header = unsafe { &*map(0, SIZE, libc::MAP_SHARED)?.cast() };
        Ok(Self { header, result: PhantomData })
    }

    /// Under a debugger this process goes on as the child.
    pub fn fork(&self) -> io::Result<Forked<'_, T>> {
        // SAFETY: the process's other threads hold no lock that a child uses. They only
        // wait, or use malloc, which glibc keeps sound across a fork.
        self.fork_by(|| unsafe { libc::fork() })
    }

    /// The same without the C library's work around it, which costs as much as the fork.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn fork_alone(&self) -> io::Result<Forked<'_, T>> {
        // SAFETY: with no new stack this is a fork, and no lock can be held.
        self.fork_by(
            || unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) } as libc::pid_t
        )
    }

    fn fork_by(&self, fork: impl FnOnce() -> libc::pid_t) -> io::Result<Forked<'_, T>> {
        self.header.result.store(0, SeqCst);
        self.header.is_searching.store(false, SeqCst);
        self.header.cpu_time.store(0, Relaxed);
        self.header.is_late.store(false, Relaxed);
        let parent = (!is_debugging()).then(crate::confinement::own_id);
        let id = parent.map_or(0, |_| fork());
        if id == 0 {
            parent.into_iter().for_each(crate::confinement::end_with);
            let start = ptr::from_ref(self.header).addr();
            parcel::assign(start + size_of::<Header>()..start + SIZE);
            OWN_HEADER.set(Some(self.header));
            return Ok(Forked::Child(Sender { header: self.header, result: PhantomData }));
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

impl<T> Drop for Channel<T> {
    fn drop(&mut self) {
        // SAFETY: no child is left, since one borrows the channel until it has been waited for.
        unsafe { libc::munmap(ptr::from_ref(self.header).cast_mut().cast(), SIZE) };
    }
}

impl<T: Clone> Child<'_, T> {
    /// Waits for the child to end. It is killed once `watch` gives a reason.
    pub fn wait<R>(mut self, mut watch: impl FnMut(&Self) -> Option<R>) -> Ending<T, R> {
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
        // SAFETY: a child sets this last, to a clone that lies wholly in the shared memory.
        match (unsafe { (self.channel.header.result.load(SeqCst) as *const T).as_ref() }, reason) {
            (Some(result), _) => Ending::Sent(result.clone()),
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

impl<T: Clone> Sender<T> {
    /// Tells the parent of a step. Returns this process's CPU time, and whether it is to end soon.
    #[inline]
    pub fn beat(&self) -> (Duration, bool) {
        let Header { beats, cpu_time, is_late, .. } = self.header;
        beats.store(beats.load(Relaxed).wrapping_add(1), Relaxed);
        (Duration::from_millis(cpu_time.load(Relaxed)), is_late.load(Relaxed))
    }

    pub fn send(&self, result: &T) -> ! {
        // SAFETY: a clone points only to what it allocates, as `Channel::new` was promised.
        unsafe { self.send_with(|| result.clone()) }
    }

    /// # Safety
    /// The result must point only to what `make` allocates, and to constants.
    pub unsafe fn send_with(&self, make: impl FnOnce() -> T) -> ! {
        parcel::open();
        self.header.result.store(Box::into_raw(Box::new(make())).addr(), SeqCst);
        exit(0)
    }
}

/// Runs a search within a schedule.
pub(crate) fn while_searching<R>(search: impl FnOnce() -> R) -> R {
    let say = |is_searching| {
        OWN_HEADER.get().inspect(|header| header.is_searching.store(is_searching, SeqCst))
    };
    say(true);
    let result = search();
    say(false);
    result
}

/// Whether `work` returns before it has computed or slept for `limit`, in a process of its own
/// whose output is discarded.
pub(crate) fn succeeds(work: impl FnOnce(), limit: Duration) -> bool {
    // SAFETY: `()` points to nothing.
    let Ok(channel) = (unsafe { Channel::<()>::new() }) else { return false };
    match channel.fork() {
        Ok(Forked::Child(sender)) => {
            if super::discard_output().and_then(|()| files::enter_view()).is_ok()
                && catch_unwind(AssertUnwindSafe(work)).is_ok()
            {
                sender.send(&());
            }
            exit(1)
        }
        Ok(Forked::Parent(child)) => {
            let is_spent = |usage: Usage| usage.cpu_time + usage.asleep > limit;
            matches!(child.wait(|child| is_spent(child.usage).then_some(())), Ending::Sent(()))
        }
        Err(_) => false,
    }
}
