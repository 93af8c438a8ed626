//! What system calls may change after a snapshot, and undoing it.

use std::ffi::c_long;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use selvedge_confinement::calls::{self, Call};
use selvedge_confinement::files;

use super::{call, give_up, STATE};
use crate::process::thread;

/// These are not trapped in other processes, and would outlast a restoring.
const UNSEEN: [c_long; 15] = [
    libc::SYS_arch_prctl,
    libc::SYS_brk,
    libc::SYS_madvise,
    libc::SYS_mbind,
    libc::SYS_mlock,
    libc::SYS_mlock2,
    libc::SYS_mlockall,
    libc::SYS_mmap,
    libc::SYS_pkey_alloc,
    libc::SYS_pkey_free,
    libc::SYS_rseq,
    libc::SYS_set_mempolicy,
    libc::SYS_set_robust_list,
    libc::SYS_set_tid_address,
    libc::SYS_wait4,
];
const MOST_DESCRIPTORS: usize = 64;
/// To write zeroes over more would take longer than a fork.
const MOST_CLEARED: usize = 4 << 20;

pub(super) struct Changes {
    /// Those that were open at the snapshot, in order. The rest of the array has the largest number.
    descriptors: [u32; MOST_DESCRIPTORS],
    has_opened: bool,
    mask: u64,
    has_masked: bool,
    /// For the permissions of new files.
    umask: usize,
    has_set_umask: bool,
}

/// In order, and then the largest number.
fn open_descriptors() -> io::Result<[u32; MOST_DESCRIPTORS]> {
    let names = files::outside_view(|| {
        fs::read_dir("/proc/self/fd")
            .map(|entries| Vec::from_iter(entries.flatten().map(|entry| entry.file_name())))
    })?;
    let mut open =
        Vec::from_iter(names.iter().filter_map(|name| name.to_str()?.parse::<u32>().ok()));
    // SAFETY: no pointer is passed. The listing's own descriptor has been closed.
    open.retain(|&number| unsafe { Call::new(libc::SYS_fcntl, [number as usize, libc::F_GETFD as usize]).make() } >= 0);
    open.sort_unstable();
    let mut descriptors = [u32::MAX; MOST_DESCRIPTORS];
    descriptors[..MOST_DESCRIPTORS - 1]
        .get_mut(..open.len())
        .ok_or(io::ErrorKind::OutOfMemory)?
        .copy_from_slice(&open);
    Ok(descriptors)
}

fn signal_mask() -> u64 {
    let mut mask = 0u64;
    // SAFETY: the pointer is to a set of that size.
    unsafe { call(libc::SYS_rt_sigprocmask, [0, 0, (&raw mut mask).addr(), size_of::<u64>()]) };
    mask
}

/// Fails if one has been opened since the state was prepared.
pub(super) fn expect_no_new_descriptor() -> io::Result<()> {
    // The listing passes the guard, which uses the state too.
    let open = open_descriptors()?;
    // SAFETY: only the process's one thread uses the state.
    let is_same = open == unsafe { (*STATE.load(Relaxed)).changes.descriptors };
    is_same.then_some(()).ok_or(io::ErrorKind::Unsupported.into())
}

impl Changes {
    pub fn begin() -> io::Result<Self> {
        Ok(Self {
            descriptors: open_descriptors()?,
            has_opened: false,
            mask: 0,
            has_masked: false,
            umask: 0,
            has_set_umask: false,
        })
    }

    pub fn start_from_here(&mut self) {
        (self.mask, self.has_masked, self.has_opened) = (signal_mask(), false, false);
        // SAFETY: no pointer is passed. It can be read only by setting it.
        unsafe {
            self.umask = call(libc::SYS_umask, [0]);
            call(libc::SYS_umask, [self.umask]);
        }
    }

    /// Returns whether the call can be undone, or changes nothing. No file of the view is open at the snapshot,
    /// so no offset needs undoing.
    fn note(&mut self, call: Call) -> bool {
        use libc::*;
        let is_new = |index| !self.descriptors.contains(&(call.int(index) as u32));
        #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
        match call.number() {
            SYS_fcntl if !matches!(call.int(1), F_DUPFD | F_DUPFD_CLOEXEC) => {
                return is_new(0) || matches!(call.int(1), F_GETFD | F_GETFL)
            }
            SYS_close | SYS_flock | SYS_getsockopt | SYS_setsockopt => return is_new(0),
            SYS_ioctl => {
                return is_new(0) || matches!(call.word(1) as u32 as _, TCGETS | TIOCGWINSZ)
            }
            // A duplicate shares its flags with the original.
            SYS_dup | SYS_dup2 | SYS_dup3 | SYS_fcntl if !is_new(0) => return false,
            SYS_dup2 | SYS_dup3 if !is_new(1) => return false,
            SYS_dup | SYS_dup2 | SYS_dup3 | SYS_epoll_create1 | SYS_eventfd2 | SYS_fcntl
            | SYS_memfd_create | SYS_open | SYS_openat | SYS_openat2 | SYS_pipe2 | SYS_socket
            | SYS_socketpair | SYS_timerfd_create | SYS_epoll_create => self.has_opened = true,
            SYS_rt_sigprocmask => self.has_masked |= call.word(1) != 0,
            SYS_umask => self.has_set_umask = true,
            SYS_rt_sigaction => return call.word(1) == 0,
            SYS_sigaltstack => return call.word(0) == 0,
            SYS_prlimit64 => return call.word(2) == 0,
            SYS_arch_prctl => return call.word(0) == thread::ARCH_SET_FS,
            SYS_exit_group => {}
            SYS_access
            | SYS_clock_getres
            | SYS_clock_gettime
            | SYS_copy_file_range
            | SYS_faccessat
            | SYS_faccessat2
            | SYS_fallocate
            | SYS_fchmod
            | SYS_fdatasync
            | SYS_fstat
            | SYS_fstatfs
            | SYS_fsync
            | SYS_ftruncate
            | SYS_futex
            | SYS_getcwd
            | SYS_getdents64
            | SYS_getpid
            | SYS_getrandom
            | SYS_getrlimit
            | SYS_gettid
            | SYS_lseek
            | SYS_lstat
            | SYS_newfstatat
            | SYS_pread64
            | SYS_preadv
            | SYS_preadv2
            | SYS_pwrite64
            | SYS_pwritev
            | SYS_pwritev2
            | SYS_read
            | SYS_readlink
            | SYS_readlinkat
            | SYS_readv
            | SYS_sched_getaffinity
            | SYS_sched_yield
            | SYS_sendfile
            | SYS_stat
            | SYS_statfs
            | SYS_statx
            | SYS_sysinfo
            | SYS_write
            | SYS_writev => {}
            SYS_capget | SYS_fadvise64 | SYS_fgetxattr | SYS_flistxattr | SYS_getegid
            | SYS_geteuid | SYS_getgid | SYS_getgroups | SYS_getpgid | SYS_getpgrp
            | SYS_getppid | SYS_getresgid | SYS_getresuid | SYS_getuid | SYS_getxattr
            | SYS_lgetxattr | SYS_listxattr | SYS_llistxattr | SYS_uname => {}
            // The model keeps each thread's name.
            SYS_prctl => return matches!(call.int(0), PR_SET_NAME | PR_GET_NAME),
            _ => return false,
        }
        true
    }

    pub fn undo(&mut self) {
        // SAFETY: the only pointer is to a set of that size. Nothing will use the descriptors again.
        unsafe {
            if std::mem::take(&mut self.has_masked) {
                let set = (&raw const self.mask).addr();
                call(
                    libc::SYS_rt_sigprocmask,
                    [libc::SIG_SETMASK as usize, set, 0, size_of::<u64>()],
                );
            }
            if std::mem::take(&mut self.has_set_umask) {
                call(libc::SYS_umask, [self.umask]);
            }
            if std::mem::take(&mut self.has_opened) {
                let mut first = 0;
                for kept in self.descriptors.map(|number| number as usize) {
                    if first < kept {
                        call(libc::SYS_close_range, [first, kept - 1, 0]);
                    }
                    first = kept + 1;
                }
            }
        }
    }
}

/// Returns a result in place of the kernel's, or ends the process, or lets the call be made.
fn check(call: Call) -> Option<isize> {
    // SAFETY: the state is set before the guard is, and only the process's one thread uses it.
    let state = unsafe { &mut *STATE.load(Relaxed) };
    let is_fixed = call.number() == libc::SYS_mmap && call.int(3) & libc::MAP_FIXED_NOREPLACE != 0;
    match call.number() {
        libc::SYS_mmap if is_fixed => {
            state.pages.add_mapping(call.word(0), call.word(1)).then_some(call.word(0) as isize)
        }
        libc::SYS_madvise if call.int(2) == libc::MADV_NOHUGEPAGE => Some(0),
        // To give pages back would change them with no write.
        libc::SYS_madvise
            if call.int(2) == libc::MADV_DONTNEED
                && call.word(1) <= MOST_CLEARED
                && crate::memory::heap::ADDRESSES.contains(&call.word(0)) =>
        {
            Some(calls::error(libc::EINVAL))
        }
        _ if state.changes.note(call) => None,
        _ => give_up(),
    }
}

pub(super) fn guard() -> io::Result<()> {
    calls::end_at(&UNSEEN)?;
    calls::set_guard(Some(check));
    Ok(())
}

pub(super) fn unguard() {
    calls::set_guard(None);
}
