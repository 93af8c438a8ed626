//! The C library's functions that the test executable defines for itself.
//!
//! Each is unsafe as the C function of its name is. On x86-64 the first six
//! integer and pointer arguments are passed alike, so all are declared as words.

use std::ffi::{c_int, c_long};
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::perform;
use selvedge_confinement::calls::{original, Call};
use selvedge_engine::exec::{Context, Crash};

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
    alarm(a) = SYS_alarm;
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
    select(a, b, c, d, e) = SYS_select;
    send(a, b, c, d) = SYS_sendto;
    sendmsg(a, b, c) = SYS_sendmsg;
    sendto(a, b, c, d, e, f) = SYS_sendto;
    setitimer(a, b, c) = SYS_setitimer;
    shutdown(a, b) = SYS_shutdown;
    stat(a, b) = SYS_stat;
    stat64(a, b) = SYS_stat;
    statx(a, b, c, d, e) = SYS_statx;
    symlink(a, b) = SYS_symlink;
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

/// It returns its error, and sets no `errno`.
#[no_mangle]
unsafe extern "C-unwind" fn clock_nanosleep(a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the function takes the system call's arguments.
    -unsafe { perform(Call::new(libc::SYS_clock_nanosleep, [a, b, c, d])) } as c_int
}

/// The system call also takes the size of the kernel's set of signals.
#[no_mangle]
unsafe extern "C-unwind" fn epoll_pwait2(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> isize {
    // SAFETY: the function takes the system call's other arguments.
    unsafe { with_errno(Call::new(libc::SYS_epoll_pwait2, [a, b, c, d, e, size_of::<u64>()])) }
}

#[no_mangle]
unsafe extern "C-unwind" fn usleep(microseconds: u32) -> isize {
    let time = super::time::to_timespec(std::time::Duration::from_micros(microseconds.into()));
    // SAFETY: the time outlives the call.
    unsafe { nanosleep((&raw const time).addr(), 0) }
}

#[no_mangle]
unsafe extern "C-unwind" fn sleep(seconds: u32) -> isize {
    let time = libc::timespec { tv_sec: seconds.into(), tv_nsec: 0 };
    // SAFETY: the time outlives the call.
    unsafe { nanosleep((&raw const time).addr(), 0) }.max(0)
}

#[no_mangle]
unsafe extern "C-unwind" fn eventfd_read(descriptor: usize, value: usize) -> isize {
    // SAFETY: the value is a `u64`.
    unsafe { read(descriptor, value, size_of::<u64>()) }.min(0)
}

#[no_mangle]
unsafe extern "C-unwind" fn eventfd_write(descriptor: usize, value: u64) -> isize {
    // SAFETY: the value outlives the call.
    unsafe { write(descriptor, (&raw const value).addr(), size_of::<u64>()) }.min(0)
}

/// The kernel returns the bytes that it wrote, and the function clears the rest.
#[no_mangle]
unsafe extern "C-unwind" fn sched_getaffinity(process: usize, size: usize, set: *mut u8) -> isize {
    // SAFETY: the set has that size.
    unsafe {
        set.write_bytes(0, size);
        with_errno(Call::new(libc::SYS_sched_getaffinity, [process, size, set.addr()])).min(0)
    }
}

/// Outside a schedule these are the C library's own.
macro_rules! outside_only {
    ($($name:ident = $symbol:literal => |$cx:ident, $first:pat_param| $instead:expr;)*) => {$(
        #[no_mangle]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
            static KNOWN: AtomicUsize = AtomicUsize::new(0);
            if let (Some($cx), $first) = (Context::of_caller(), a) {
                $instead
            }
            // SAFETY: the arguments are passed on unchanged.
            unsafe { original($symbol, &KNOWN)(a, b, c, d, e, f) }
        }
    )*};
}

outside_only! {
    exit = c"exit" => |cx, status| match status as i32 {
        0 => cx.unsupported("exit"),
        status => cx.crash(Crash::Exit(status)),
    };
    fork = c"fork" => |cx, _| cx.unsupported("fork, to start a process");
    pthread_create = c"pthread_create" => |cx, _| cx.unsupported("pthread_create, other than through std::thread");
    inotify_init1 = c"inotify_init1" => |cx, _| cx.unsupported("inotify_init1");
}

unsafe extern "C" {
    fn pthread_mutex_trylock(mutex: usize) -> c_int;
}

/// The C library waits with a futex call of its own, which would not arrive here.
#[no_mangle]
unsafe extern "C-unwind" fn pthread_mutex_lock(mutex: usize) -> c_int {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the caller passes a valid mutex.
    unsafe {
        let Some(cx) = Context::of_caller() else {
            return original(c"pthread_mutex_lock", &KNOWN)(mutex, 0, 0, 0, 0, 0) as c_int;
        };
        loop {
            let step = cx.call_on_word(&"pthread_mutex_lock", mutex, None, Location::caller());
            match pthread_mutex_trylock(mutex) {
                libc::EBUSY => _ = cx.system_wait(&step),
                result => {
                    cx.unscheduled_access(mutex, Acquire, false);
                    return result;
                }
            }
        }
    }
}

#[no_mangle]
unsafe extern "C-unwind" fn pthread_mutex_unlock(mutex: usize) -> c_int {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    let step = Context::of_caller()
        .map(|cx| (cx.call_on_word(&"pthread_mutex_unlock", mutex, None, Location::caller()), cx));
    // SAFETY: the caller passes a valid mutex.
    let result =
        unsafe { original(c"pthread_mutex_unlock", &KNOWN)(mutex, 0, 0, 0, 0, 0) } as c_int;
    if let Some((step, cx)) = step {
        cx.unscheduled_access(mutex, Release, true);
        Context::pause(|| cx.system_wake(&step, usize::MAX));
    }
    result
}
