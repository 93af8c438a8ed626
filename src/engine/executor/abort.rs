//! Surviving a panic that Rust cannot unwind.
//!
//! When a destructor panics during unwinding, Rust aborts, which raises
//! SIGABRT on that very thread. If it is running a model, the handler reports the
//! failure and parks it for good. Any other SIGABRT goes to the earlier handler.

#[cfg(unix)]
pub(super) use unix::install_handler;

/// Elsewhere the process aborts, as a real program would.
#[cfg(not(unix))]
pub(super) fn install_handler() {}

#[cfg(unix)]
#[expect(unsafe_code, reason = "there is no safe way to handle a signal")]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::ptr;
    use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

    use crate::engine::exec::Context;

    /// The action that ours replaced: null, or a leaked box that nothing writes to.
    static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

    extern "C" fn on_abort(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: with SA_SIGINFO the kernel passes a valid `info`. A handler that
        // chains to ours without one passes null.
        let is_own = unsafe { info.as_ref().is_some_and(|info| info.si_pid() == libc::getpid()) };
        // Rust raised this itself, between two ordinary calls and holding no
        // lock, so ordinary code may run here.
        if is_own && std::thread::panicking() {
            if let Some(cx) = Context::current() {
                cx.survive_abort();
            }
        }
        // Taken, so that a handler that chains back to ours cannot loop.
        let previous = PREVIOUS.swap(ptr::null_mut(), SeqCst);
        // SAFETY: these calls are async-signal-safe, and `previous` is null or valid.
        unsafe {
            if previous.is_null() {
                libc::signal(signal, libc::SIG_DFL);
            } else {
                libc::sigaction(signal, previous, ptr::null_mut());
            }
            libc::raise(signal);
        }
    }

    /// Puts our handler in front of the present one, unless it is that one.
    pub(in crate::engine::executor) fn install_handler() {
        static INSTALLING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _installing = INSTALLING.lock();
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = on_abort;
        // SAFETY: all zeros is a valid `sigaction`, both pointers are to live
        // values, and the handler has the signature that SA_SIGINFO calls for.
        unsafe {
            let (mut ours, mut present): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            libc::sigaction(libc::SIGABRT, ptr::null(), &mut present);
            if present.sa_sigaction != handler as libc::sighandler_t {
                PREVIOUS.store(Box::into_raw(Box::new(present)), SeqCst);
                ours.sa_sigaction = handler as libc::sighandler_t;
                ours.sa_flags = libc::SA_SIGINFO;
                libc::sigaction(libc::SIGABRT, &ours, ptr::null_mut());
            }
        }
    }
}
