//! The C library's functions that would get around the trap, which the executable defines for itself.
//!
//! Each is unsafe as the C function of its name is.

use std::ffi::{c_int, CStr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Original = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;

/// The C library's own function. `known` remembers it.
pub fn original(name: &CStr, known: &AtomicUsize) -> Original {
    if known.load(Relaxed) == 0 {
        // SAFETY: the name ends in a NUL.
        known.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }.addr(), Relaxed);
    }
    // SAFETY: it is null, or a C function with at most six arguments that are words.
    unsafe { std::mem::transmute::<usize, Option<Original>>(known.load(Relaxed)) }
        .expect("the C library has this function")
}

/// Another program would not see the view of the files.
macro_rules! starts_a_process {
    ($($name:ident)*) => {$(
        #[no_mangle]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
            static KNOWN: AtomicUsize = AtomicUsize::new(0);
            if crate::files::is_in_view() {
                super::refuse(concat!(stringify!($name), ", to start a process"));
            }
            let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
            // SAFETY: the arguments are passed on unchanged.
            unsafe { original(name.expect("it ends in a NUL"), &KNOWN)(a, b, c, d, e, f) }
        }
    )*};
}

starts_a_process!(posix_spawn posix_spawnp system popen);

/// `SIGSYS` is never blocked, since a call about files would then end the process.
#[no_mangle]
unsafe extern "C-unwind" fn pthread_sigmask(
    how: usize,
    set: *const libc::sigset_t,
    old: usize,
) -> c_int {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the set is valid or null, and its copy outlives the call.
    unsafe {
        let mut set = set.as_ref().copied();
        let set = set.as_mut().map_or(0, |set| {
            libc::sigdelset(set, libc::SIGSYS);
            (&raw const *set).addr()
        });
        original(c"pthread_sigmask", &KNOWN)(how, set, old, 0, 0, 0) as c_int
    }
}

#[no_mangle]
unsafe extern "C-unwind" fn sigprocmask(
    how: usize,
    set: *const libc::sigset_t,
    old: usize,
) -> c_int {
    // SAFETY: the caller makes the same promise, and the pointer is this thread's own.
    unsafe {
        let number = pthread_sigmask(how, set, old);
        if number != 0 {
            *libc::__errno_location() = number;
        }
        -c_int::from(number != 0)
    }
}
