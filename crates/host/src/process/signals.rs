//! Turning a crash, or a loop with no steps, into the fault of its schedule.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{io, mem, ptr};

use super::{counter, is_debugging, map, reserve, stack};
use selvedge_engine::exec::{Context, Crash};

/// From the parent of a schedule that has long taken no step.
pub(super) const STOP: c_int = libc::SIGXCPU;
const HANDLER_STACK: usize = 1 << 20;
const FATAL: [(c_int, Crash); 6] = [
    (libc::SIGABRT, Crash::Abort),
    (libc::SIGSEGV, Crash::Signal("SIGSEGV")),
    (libc::SIGBUS, Crash::Signal("SIGBUS")),
    (libc::SIGILL, Crash::Signal("SIGILL")),
    (libc::SIGFPE, Crash::Signal("SIGFPE")),
    (libc::SIGTRAP, Crash::Signal("SIGTRAP")),
];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Until the schedule has taken this many steps, [`STOP`] is ignored.
static STEPS_BEFORE_STOP: AtomicU32 = AtomicU32::new(0);

/// If the engine is what it interrupts, it returns, and the parent tries again.
extern "C" fn on_stop(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let Some(cx) = Context::of_caller() else { return };
    if cx.view().logged_steps() >= STEPS_BEFORE_STOP.load(Relaxed) {
        reserve::open();
        cx.end_as_computing();
    }
}

/// If it returns from a crash, the signal comes again and ends the process.
extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO both pointers are valid. This code means that an instruction was refused.
    let is_emulated = unsafe {
        (signal, (*info).si_code) == (libc::SIGSEGV, libc::SI_KERNEL)
            && counter::emulate(&mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs)
    };
    if is_emulated {
        return;
    }
    // SAFETY: no pointer is passed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    reserve::open();
    // SAFETY: with SA_SIGINFO the kernel passes a valid `info`.
    let is_overflow = signal == libc::SIGSEGV
        && stack::addresses().contains(&unsafe { (*info).si_addr() }.addr());
    let crash = FATAL.iter().find(|(known, _)| *known == signal).map(|(_, crash)| *crash);
    if let Some((cx, crash)) =
        Context::current_even_if_paused().filter(|cx| cx.is_free()).zip(crash)
    {
        cx.crash(if is_overflow { Crash::StackOverflow } else { crash });
    }
    // SAFETY: no pointer is passed.
    unsafe { libc::raise(signal) };
}

/// For this thread and its forks. A debugger shows a crash better, so under one it does nothing.
pub(crate) fn catch(steps_before_stop: u32) -> io::Result<()> {
    STEPS_BEFORE_STOP.store(steps_before_stop, Relaxed);
    if is_debugging() {
        return Ok(());
    }
    reserve::set_aside()?;
    let stack = libc::stack_t {
        ss_sp: map(0, HANDLER_STACK, libc::MAP_PRIVATE)?.cast(),
        ss_flags: 0,
        ss_size: HANDLER_STACK,
    };
    // SAFETY: all zeros is a valid `sigaction`, the handlers have the signature that
    // SA_SIGINFO calls for, and their stack is never unmapped.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_crash as Handler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaltstack(&stack, ptr::null_mut());
        for (signal, _) in FATAL {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        action.sa_sigaction = on_stop as Handler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(STOP, &action, ptr::null_mut());
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    counter::trap();
    Ok(())
}

/// Stops in the debugger, if there is one.
pub(crate) fn breakpoint() {
    if is_debugging() {
        // SAFETY: no pointer is passed.
        unsafe { libc::raise(libc::SIGTRAP) };
    }
}
