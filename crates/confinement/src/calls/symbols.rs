//! The C library's functions that would get around the trap, which the executable defines for itself.
//!
//! Each is unsafe as the C function of its name is.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Original = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;

/// The C library's own function. `known` remembers it.
pub fn original(name: &CStr, known: &AtomicUsize) -> Original {
    if known.load(Relaxed) == 0 {
        // SAFETY: the names end in a NUL.
        let address = unsafe {
            // These have an older version too, which some releases of `dlsym` would give.
            match name.to_bytes().starts_with(b"pthread_cond_") && name != c"pthread_cond_clockwait"
            {
                true => libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr()),
                false => libc::dlsym(libc::RTLD_NEXT, name.as_ptr()),
            }
        };
        known.store(address.addr(), Relaxed);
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
