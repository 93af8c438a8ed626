//! The system calls that are about files, or could undo the confinement.
//!
//! - Complete: it lists every call that names a path, or can change a file through a descriptor.

use std::ffi::{c_int, c_long};

/// As of Linux 6.6. Later calls are refused, since some of them change files.
pub const LAST_KNOWN: c_long = libc::SYS_fchmodat2;

/// What a call is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The path at this index.
    Path(usize),
    /// The descriptor at this index, which may be a file's.
    Descriptor(usize),
    /// An address, which may be a path.
    Socket,
    /// The process's user or group.
    User,
    /// Which signals are blocked, or their handlers.
    Signals,
    /// Files, in a way that the view has no counterpart of.
    Refused,
}

/// A call's name in reports, and what it is about.
pub fn subject(number: c_long) -> Option<(&'static &'static str, Subject)> {
    use libc::*;
    use Subject::{Descriptor, Path, Refused, Signals, Socket, User};
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    Some(match number {
        SYS_open | SYS_creat => (&"open", Path(0)),
        SYS_openat | SYS_openat2 => (&"open", Path(1)),
        SYS_stat | SYS_lstat => (&"stat", Path(0)),
        SYS_newfstatat | SYS_statx => (&"stat", Path(1)),
        SYS_statfs => (&"statfs", Path(0)),
        SYS_access => (&"access", Path(0)),
        SYS_faccessat | SYS_faccessat2 => (&"access", Path(1)),
        SYS_readlink => (&"readlink", Path(0)),
        SYS_readlinkat => (&"readlink", Path(1)),
        SYS_getxattr | SYS_lgetxattr => (&"getxattr", Path(0)),
        SYS_listxattr | SYS_llistxattr => (&"listxattr", Path(0)),
        SYS_mkdir => (&"mkdir", Path(0)),
        SYS_mkdirat => (&"mkdir", Path(1)),
        SYS_mknod => (&"mknod", Path(0)),
        SYS_mknodat => (&"mknod", Path(1)),
        SYS_symlink => (&"symlink", Path(1)),
        SYS_symlinkat => (&"symlink", Path(2)),
        SYS_link => (&"link", Path(1)),
        SYS_linkat => (&"link", Path(3)),
        SYS_rename => (&"rename", Path(0)),
        SYS_renameat | SYS_renameat2 => (&"rename", Path(1)),
        SYS_unlink => (&"unlink", Path(0)),
        SYS_unlinkat => (&"unlink", Path(1)),
        SYS_rmdir => (&"rmdir", Path(0)),
        SYS_chmod => (&"chmod", Path(0)),
        SYS_fchmodat | SYS_fchmodat2 => (&"chmod", Path(1)),
        SYS_chown | SYS_lchown => (&"chown", Path(0)),
        SYS_fchownat => (&"chown", Path(1)),
        SYS_utimensat => (&"utimens", Path(1)),
        SYS_truncate => (&"truncate", Path(0)),
        SYS_chdir => (&"chdir", Path(0)),
        SYS_getcwd => (&"getcwd", Descriptor(NO_DESCRIPTOR)),
        SYS_umask => (&"umask", Descriptor(NO_DESCRIPTOR)),
        SYS_fchdir => (&"chdir", Descriptor(0)),
        SYS_fstat => (&"stat", Descriptor(0)),
        SYS_fstatfs => (&"statfs", Descriptor(0)),
        SYS_fchmod => (&"chmod", Descriptor(0)),
        SYS_fchown => (&"chown", Descriptor(0)),
        SYS_getdents64 => (&"readdir", Descriptor(0)),
        SYS_lseek => (&"seek", Descriptor(0)),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 => (&"read", Descriptor(0)),
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 => {
            (&"write", Descriptor(0))
        }
        SYS_ftruncate => (&"ftruncate", Descriptor(0)),
        SYS_fallocate => (&"fallocate", Descriptor(0)),
        SYS_sendfile => (&"sendfile", Descriptor(1)),
        SYS_copy_file_range => (&"copy_file_range", Descriptor(0)),
        SYS_splice => (&"splice", Descriptor(0)),
        SYS_mmap => (&"mmap", Descriptor(4)),
        SYS_flock => (&"flock", Descriptor(0)),
        SYS_fcntl => (&"fcntl", Descriptor(0)),
        SYS_ioctl => (&"ioctl", Descriptor(0)),
        SYS_close => (&"close", Descriptor(0)),
        SYS_close_range => (&"close_range", Descriptor(0)),
        SYS_dup2 | SYS_dup3 => (&"dup2", Descriptor(1)),
        SYS_bind => (&"bind", Socket),
        SYS_setuid | SYS_setreuid | SYS_setresuid | SYS_setfsuid => (&"setuid", User),
        SYS_setgid | SYS_setregid | SYS_setresgid | SYS_setfsgid => (&"setgid", User),
        SYS_rt_sigprocmask | SYS_rt_sigaction => (&"sigaction", Signals),
        SYS_vfork => (&"vfork, to start a process", Refused),
        SYS_execve | SYS_execveat => (&"execve", Refused),
        SYS_setxattr | SYS_lsetxattr | SYS_fsetxattr => (&"setxattr", Refused),
        SYS_removexattr | SYS_lremovexattr | SYS_fremovexattr => (&"removexattr", Refused),
        SYS_utime | SYS_utimes | SYS_futimesat => (&"utimes", Refused),
        SYS_getdents => (&"getdents", Refused),
        SYS_io_uring_setup | SYS_io_uring_enter | SYS_io_uring_register => (&"io_uring", Refused),
        SYS_io_setup => (&"io_setup", Refused),
        SYS_inotify_add_watch | SYS_fanotify_init => (&"a watch on files", Refused),
        SYS_name_to_handle_at | SYS_open_by_handle_at => (&"a file handle", Refused),
        SYS_mq_open | SYS_mq_unlink => (&"a message queue", Refused),
        SYS_pidfd_getfd => (&"pidfd_getfd", Refused),
        SYS_chroot | SYS_pivot_root | SYS_setns => (&"a change of root", Refused),
        SYS_mount | SYS_umount2 | SYS_open_tree | SYS_move_mount | SYS_fsopen | SYS_fspick
        | SYS_mount_setattr => (&"mount", Refused),
        SYS_swapon | SYS_swapoff | SYS_acct | SYS_quotactl | SYS_quotactl_fd | SYS_bpf => {
            (&"a call that administers the machine", Refused)
        }
        _ => return None,
    })
}

/// The index of a descriptor that a call does not have. It is about the working folder or the umask.
pub const NO_DESCRIPTOR: usize = usize::MAX;

/// Whether a command of `fcntl` takes, drops or asks about a lock.
pub fn is_about_locks(command: c_int) -> bool {
    matches!(command, libc::F_GETLK..=libc::F_SETLKW | libc::F_OFD_GETLK..=libc::F_OFD_SETLKW)
}
