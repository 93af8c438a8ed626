//! The C library's functions that the test executable defines for itself.
//!
//! Each is unsafe as the C function of its name is. On x86-64 the first six
//! integer and pointer arguments are passed alike, so all are declared as words.

use std::ffi::{c_int, c_long};

use super::perform;
use selvedge_confinement::calls::Call;

/// Returns an error as the C library does.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn with_errno(call: Call) -> isize {
    // SAFETY: the caller makes the same promise, and the pointer is this thread's own.
    unsafe {
        let result = perform(call);
        if (-4095..0).contains(&result) {
            *libc::__errno_location() = -result as c_int;
            return -1;
        }
        result
    }
}

macro_rules! system_calls {
    ($($name:ident($($argument:ident),*) = $number:ident;)*) => {$(
        #[no_mangle]
        unsafe extern "C-unwind" fn $name($($argument: usize),*) -> isize {
            // SAFETY: the function takes the system call's arguments.
            unsafe { with_errno(Call::new(libc::$number, [$($argument),*])) }
        }
    )*};
}

system_calls! {
    accept(a, b, c) = SYS_accept;
    accept4(a, b, c, d) = SYS_accept4;
    access(a, b) = SYS_access;
    bind(a, b, c) = SYS_bind;
    chmod(a, b) = SYS_chmod;
    clock_gettime(a, b) = SYS_clock_gettime;
    close(a) = SYS_close;
    connect(a, b, c) = SYS_connect;
    copy_file_range(a, b, c, d, e, f) = SYS_copy_file_range;
    dup2(a, b) = SYS_dup2;
    epoll_ctl(a, b, c, d) = SYS_epoll_ctl;
    epoll_wait(a, b, c, d) = SYS_epoll_wait;
    fchmod(a, b) = SYS_fchmod;
    fcntl(a, b, c) = SYS_fcntl;
    fcntl64(a, b, c) = SYS_fcntl;
    flock(a, b) = SYS_flock;
    fstat(a, b) = SYS_fstat;
    fstat64(a, b) = SYS_fstat;
    ftruncate(a, b) = SYS_ftruncate;
    ftruncate64(a, b) = SYS_ftruncate;
    getpeername(a, b, c) = SYS_getpeername;
    getpid() = SYS_getpid;
    getrandom(a, b, c) = SYS_getrandom;
    getsockname(a, b, c) = SYS_getsockname;
    gettimeofday(a, b) = SYS_gettimeofday;
    ioctl(a, b, c) = SYS_ioctl;
    listen(a, b) = SYS_listen;
    lseek(a, b, c) = SYS_lseek;
    lseek64(a, b, c) = SYS_lseek;
    lstat(a, b) = SYS_lstat;
    lstat64(a, b) = SYS_lstat;
    mkdir(a, b) = SYS_mkdir;
    mprotect(a, b, c) = SYS_mprotect;
    mremap(a, b, c, d, e) = SYS_mremap;
    msync(a, b, c) = SYS_msync;
    munmap(a, b) = SYS_munmap;
    nanosleep(a, b) = SYS_nanosleep;
    open(a, b, c) = SYS_open;
    open64(a, b, c) = SYS_open;
    openat(a, b, c, d) = SYS_openat;
    openat64(a, b, c, d) = SYS_openat;
    poll(a, b, c) = SYS_poll;
    pread(a, b, c, d) = SYS_pread64;
    pread64(a, b, c, d) = SYS_pread64;
    pwrite(a, b, c, d) = SYS_pwrite64;
    pwrite64(a, b, c, d) = SYS_pwrite64;
    read(a, b, c) = SYS_read;
    readlink(a, b, c) = SYS_readlink;
    readv(a, b, c) = SYS_readv;
    recv(a, b, c, d) = SYS_recvfrom;
    recvfrom(a, b, c, d, e, f) = SYS_recvfrom;
    recvmsg(a, b, c) = SYS_recvmsg;
    rename(a, b) = SYS_rename;
    renameat(a, b, c, d) = SYS_renameat;
    rmdir(a) = SYS_rmdir;
    sched_yield() = SYS_sched_yield;
    send(a, b, c, d) = SYS_sendto;
    sendmsg(a, b, c) = SYS_sendmsg;
    sendto(a, b, c, d, e, f) = SYS_sendto;
    setsockopt(a, b, c, d, e) = SYS_setsockopt;
    shutdown(a, b) = SYS_shutdown;
    sigaltstack(a, b) = SYS_sigaltstack;
    socket(a, b, c) = SYS_socket;
    stat(a, b) = SYS_stat;
    stat64(a, b) = SYS_stat;
    statx(a, b, c, d, e) = SYS_statx;
    symlink(a, b) = SYS_symlink;
    sysinfo(a) = SYS_sysinfo;
    time(a) = SYS_time;
    timerfd_create(a, b) = SYS_timerfd_create;
    timerfd_settime(a, b, c, d) = SYS_timerfd_settime;
    unlink(a) = SYS_unlink;
    unlinkat(a, b, c) = SYS_unlinkat;
    write(a, b, c) = SYS_write;
    writev(a, b, c) = SYS_writev;
}

#[no_mangle]
unsafe extern "C-unwind" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    // SAFETY: the function takes the system call's arguments.
    unsafe { with_errno(Call::new(number, [a, b, c, d, e, f])) }
}

/// The C library's would count as calls that it makes under a lock.
#[no_mangle]
unsafe extern "C-unwind" fn eventfd_read(number: usize, value: usize) -> c_int {
    // SAFETY: the caller passes a place for the value.
    unsafe { read(number, value, size_of::<u64>()) }.min(0) as c_int
}

#[no_mangle]
unsafe extern "C-unwind" fn eventfd_write(number: usize, value: u64) -> c_int {
    // SAFETY: the value is a local.
    unsafe { write(number, (&raw const value).addr(), size_of::<u64>()) }.min(0) as c_int
}

/// It returns its error, and sets no `errno`.
#[no_mangle]
unsafe extern "C-unwind" fn clock_nanosleep(a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the function takes the system call's arguments.
    -unsafe { perform(Call::new(libc::SYS_clock_nanosleep, [a, b, c, d])) } as c_int
}

/// Defines functions that do something else in a model thread, and are otherwise the C library's own.
/// A body runs as the harness, so its own call of such a function is the C library's.
macro_rules! in_model {
    ($($name:ident($cx:pat $(, $argument:ident)*) => $body:expr;)*) => {$(
        #[no_mangle]
        unsafe extern "C-unwind" fn $name($($argument: usize),*) -> std::ffi::c_int {
            // SAFETY: the caller keeps the C function's contract.
            unsafe {
                match selvedge_engine::exec::Context::of_caller() {
                    Some($cx) => selvedge_engine::exec::Context::pause(|| $body),
                    None => $crate::system::symbols::call_original!($name $(, $argument)*),
                }
            }
        }
    )*};
}

/// Calls the C library's function of a name that the executable defines too.
macro_rules! call_original {
    ($name:ident $(, $argument:expr)*) => {{
        static KNOWN: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
        let name = std::ffi::CStr::from_bytes_with_nul_unchecked(NAME);
        let [a, b, c, d, e, f, ..] = [$($argument,)* 0, 0, 0, 0, 0, 0];
        selvedge_confinement::calls::original(name, &KNOWN)(a, b, c, d, e, f) as std::ffi::c_int
    }};
}

pub(super) use {call_original, in_model};

in_model! {
    exit(cx, status) => super::machine::exit(&cx, status as c_int);
    fork(cx) => cx.unsupported("fork, to start a process");
    getifaddrs(cx, list) => cx.unsupported("getifaddrs");
    sched_getcpu(cx) => super::machine::processor(&cx) as c_int;
}

/// The C library would wait for each thread to make the change too, and model threads are one to Linux.
macro_rules! changes_user {
    ($($name:ident($($argument:ident),*) = $number:ident $arguments:expr;)*) => {
        in_model! {$(
            $name(_ $(, $argument)*) => with_errno(Call::new(libc::$number, $arguments)) as c_int;
        )*}
    };
}

const UNCHANGED: usize = usize::MAX;

changes_user! {
    setegid(a) = SYS_setresgid [UNCHANGED, a, UNCHANGED];
    seteuid(a) = SYS_setresuid [UNCHANGED, a, UNCHANGED];
    setgid(a) = SYS_setgid [a];
    setgroups(a, b) = SYS_setgroups [a, b];
    setregid(a, b) = SYS_setregid [a, b];
    setresgid(a, b, c) = SYS_setresgid [a, b, c];
    setresuid(a, b, c) = SYS_setresuid [a, b, c];
    setreuid(a, b) = SYS_setreuid [a, b];
    setuid(a) = SYS_setuid [a];
}
