//! Functions of the C library that run as they are, and that limit what a pass claims.
//!
//! The command has the linker send each call of them here.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use selvedge_engine::exec::{Context, Simulated};

use crate::constructors;

/// By [`Simulated`]. What a constructor has made is there in every schedule of every test.
static USED_BY_CONSTRUCTORS: [AtomicBool; Simulated::ALL.len()] =
    [const { AtomicBool::new(false) }; Simulated::ALL.len()];

#[no_mangle]
unsafe extern "C" fn __wrap_main(count: c_int, words: usize, environment: usize) -> c_int {
    unsafe extern "C" {
        fn __real_main(count: c_int, words: usize, environment: usize) -> c_int;
    }
    constructors::set_running(false);
    // SAFETY: the arguments are passed on unchanged.
    unsafe { __real_main(count, words, environment) }
}

/// Whether the executable has a destructor, besides the one that the C runtime adds.
fn has_destructors() -> bool {
    unsafe extern "C" {
        static __fini_array_start: usize;
        static __fini_array_end: usize;
    }
    (&raw const __fini_array_end).addr() - (&raw const __fini_array_start).addr()
        > size_of::<usize>()
}

/// Notes what every test of this executable has.
pub(crate) fn note_uses_of_executable(cx: &Context) {
    let is_used = |own: &Simulated| USED_BY_CONSTRUCTORS[*own as usize].load(Relaxed);
    Simulated::ALL.into_iter().filter(is_used).for_each(|own| cx.note_use(own));
    if has_destructors() {
        cx.note_use(Simulated::ExitHandler);
    }
}

/// It matters only if another thread could read the environment meanwhile.
pub(super) fn note_change_of_environment() {
    let Some(cx) = Context::of_caller() else { return };
    if Context::pause(|| cx.unfinished_threads().len() > 1) {
        cx.note_use(Simulated::Environment);
    }
}

fn note(simulated: Simulated) {
    match Context::of_caller() {
        Some(cx) => cx.note_use(simulated),
        None if constructors::is_running() => {
            USED_BY_CONSTRUCTORS[simulated as usize].store(true, Relaxed)
        }
        None => {}
    }
}

macro_rules! noted {
    ($note:expr; $($name:literal($($argument:ident),*)),*) => {$(
        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("__real_", $name)]
                fn real($($argument: usize),*) -> usize;
            }

            #[export_name = concat!("__wrap_", $name)]
            unsafe extern "C" fn wrapper($($argument: usize),*) -> usize {
                $note;
                // SAFETY: the arguments are passed on unchanged.
                unsafe { real($($argument),*) }
            }
        };
    )*};
}

// The C library may free such a block unseen, and a mapping may have other addresses. So neither is watched.
// Rust's own allocations come here too until the first schedule, and so a constructor's do.
noted!(
    note(Simulated::UncheckedMemory);
    "malloc"(size),
    "calloc"(count, size),
    "realloc"(block, size),
    "aligned_alloc"(alignment, size),
    "posix_memalign"(result, alignment, size),
    "memalign"(alignment, size),
    "reallocarray"(block, count, size),
    "strdup"(text),
    "strndup"(text, most),
    "mmap"(address, size, protection, flags, file, offset),
    "mmap64"(address, size, protection, flags, file, offset)
);
noted!(note_change_of_environment(); "setenv"(name, value, replaces), "unsetenv"(name), "putenv"(pair));
noted!(note(Simulated::ExitHandler); "atexit"(handler), "__cxa_atexit"(handler, value, object), "on_exit"(handler, value));
