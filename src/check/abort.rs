//! Surviving a panic that the runtime cannot unwind.
//!
//! When a destructor panics during unwinding, the runtime calls the panic hook
//! and then aborts. Stopping the thread inside the hook would keep the hook's
//! lock, and the test harness would hang on it at exit. The only later place to
//! stop it is the abort itself, which raises SIGABRT on this very thread.

/// Makes the abort that is about to happen park this thread, and nothing else.
#[cfg(unix)]
#[expect(unsafe_code, reason = "there is no safe way to handle a signal")]
pub(super) fn park_instead() {
    use std::cell::Cell;
    use std::sync::OnceLock;

    thread_local!(static IS_DOOMED: Cell<bool> = const { Cell::new(false) });
    static PREVIOUS: OnceLock<libc::sighandler_t> = OnceLock::new();

    extern "C" fn on_abort(signal: libc::c_int) {
        // SAFETY: all three calls are async-signal-safe, and the handler put
        // back is one that `signal` returned. The flag has no destructor and
        // needs no initialising.
        unsafe {
            while IS_DOOMED.get() {
                libc::pause();
            }
            libc::signal(signal, PREVIOUS.get().copied().unwrap_or(libc::SIG_DFL));
            libc::raise(signal);
        }
    }

    IS_DOOMED.set(true);
    let handler: extern "C" fn(libc::c_int) = on_abort;
    // SAFETY: the handler has the signature that `signal` expects.
    PREVIOUS.get_or_init(|| unsafe { libc::signal(libc::SIGABRT, handler as libc::sighandler_t) });
}

/// Elsewhere the process aborts, as a real program would, after saying why.
#[cfg(not(unix))]
pub(super) fn park_instead() {
    eprintln!("a destructor in a model panicked during unwinding");
}
