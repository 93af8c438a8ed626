//! The process's arguments, which name the test that libtest was to start.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static WORDS: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());

#[used]
#[link_section = ".init_array"]
static AT_START: extern "C" fn(c_int, *mut *const c_char) = note;

extern "C" fn note(count: c_int, words: *mut *const c_char) {
    if count > 1 {
        WORDS.store(words, Relaxed);
    }
}

/// `env::args` then gives only the executable, as under a plain `cargo test`, whichever test started the process.
pub(super) fn keep_only_first() {
    let words = WORDS.load(Relaxed);
    if !words.is_null() {
        // SAFETY: there is a second word, and libtest has finished reading them. std stops at a null pointer.
        unsafe { words.add(1).write(ptr::null()) };
    }
}
