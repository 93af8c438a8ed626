//! What the C library does at a thread's start and end, for a model thread.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use selvedge_engine::exec::Context;

use super::symbols::{call_original, in_model};

type Destructor = unsafe extern "C-unwind" fn(*mut c_void);

/// `PTHREAD_KEYS_MAX`, and `PTHREAD_DESTRUCTOR_ITERATIONS`.
const MOST_KEYS: usize = 1_024;
const ROUNDS: usize = 4;

/// By key. The C library runs its own record of them only when a real thread ends.
static DESTRUCTORS: [AtomicUsize; MOST_KEYS] = [const { AtomicUsize::new(0) }; MOST_KEYS];
/// One more than the highest key.
static KEYS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
enum Role {
    Real,
    /// A model thread whose only thread-locals so far are the engine's, which are never destroyed.
    Starting,
    /// With the start and the size of its stack.
    Model(usize, usize),
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::Real) };
}

/// For a thread with a new control block, before it runs any code of the test's.
pub(crate) fn begin_thread(cx: Rc<Context>, stack: Range<usize>) {
    ROLE.set(Role::Starting);
    // The first to be registered is the last to run.
    cx.at_thread_exit(destroy_keys);
    Context::set_current(Some(cx));
    ROLE.set(Role::Model(stack.start, stack.len()));
}

fn destroy_keys() {
    let destroy = |key: &usize| {
        // SAFETY: the word is 0 or the key's destructor. A key that was deleted has no value.
        unsafe {
            let destructor =
                std::mem::transmute::<usize, Option<Destructor>>(DESTRUCTORS[*key].load(Relaxed));
            let value = libc::pthread_getspecific(*key as _);
            let Some(destructor) = destructor.filter(|_| !value.is_null()) else { return false };
            libc::pthread_setspecific(*key as _, ptr::null());
            destructor(value);
        }
        true
    };
    for _ in 0..ROUNDS {
        if (0..KEYS.load(Relaxed)).filter(destroy).count() == 0 {
            return;
        }
    }
}

#[no_mangle]
unsafe extern "C" fn pthread_key_create(key: *mut libc::pthread_key_t, destructor: usize) -> c_int {
    // SAFETY: the caller passes a place for the key.
    unsafe {
        let number = call_original!(pthread_key_create, key.addr(), destructor);
        if number == 0 {
            DESTRUCTORS[*key as usize].store(destructor, Relaxed);
            KEYS.fetch_max(*key as usize + 1, Relaxed);
        }
        number
    }
}

/// C11's keys are the same.
#[no_mangle]
unsafe extern "C" fn tss_create(key: *mut libc::pthread_key_t, destructor: usize) -> c_int {
    const THRD_ERROR: c_int = 2;
    // SAFETY: the arguments are passed on unchanged.
    match unsafe { pthread_key_create(key, destructor) } {
        0 => 0,
        _ => THRD_ERROR,
    }
}

/// Registers the destructor of a thread-local of Rust's or of C++'s.
#[no_mangle]
unsafe extern "C" fn __cxa_thread_atexit_impl(
    destructor: Destructor,
    value: *mut c_void,
    library: usize,
) -> c_int {
    match ROLE.get() {
        // SAFETY: the arguments are passed on unchanged.
        Role::Real => {
            return unsafe {
                call_original!(__cxa_thread_atexit_impl, destructor as usize, value.addr(), library)
            }
        }
        Role::Starting => {}
        Role::Model(..) => {
            if let Some(cx) = Context::current_even_if_paused().filter(|cx| cx.is_free()) {
                // SAFETY: the caller asks for this call, once, as the thread ends.
                Context::pause(|| cx.at_thread_exit(move || unsafe { destructor(value) }));
            }
        }
    }
    0
}

/// # Safety
/// `attributes` must have room for a `pthread_attr_t`.
unsafe fn own_attributes(
    cx: &Context,
    thread: usize,
    attributes: *mut libc::pthread_attr_t,
) -> c_int {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match ROLE.get() {
            Role::Model(start, size) if thread == libc::pthread_self() as usize => {
                libc::pthread_attr_init(attributes);
                libc::pthread_attr_setstack(attributes, start as _, size)
            }
            _ => cx.unsupported("pthread_getattr_np, of another thread"),
        }
    }
}

in_model! {
    pthread_cancel(cx, thread) => cx.unsupported("pthread_cancel");
    pthread_create(cx, a, b, c, d) => cx.unsupported("pthread_create, other than through std::thread");
    pthread_exit(cx, result) => cx.unsupported("pthread_exit");
    pthread_getattr_np(cx, thread, attributes) => own_attributes(&cx, thread, attributes as _);
    pthread_join(cx, thread, result) => cx.unsupported("pthread_join");
    thrd_create(cx, a, b, c) => cx.unsupported("thrd_create");
}
