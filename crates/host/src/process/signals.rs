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
    Context::pause(|| unsafe { libc::signal(signal, libc::SIG_DFL) });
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
    Context::pause(|| unsafe { libc::raise(signal) });
}

fn handle(signal: c_int, handler: Handler, flags: c_int) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO
    // calls for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | flags;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// Follows a test's change of a signal's action. A crash is still reported if the action is the
/// default one, and a test's own handler never gets the faults that stand for `rdtsc`.
pub(crate) fn after_change_of(signal: c_int) {
    if is_debugging() || !FATAL.iter().any(|(fatal, _)| *fatal == signal) {
        return;
    }
    // SAFETY: all zeros is a valid `sigaction`.
    let handler = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    };
    let is_ours = [libc::SIG_DFL, on_crash as Handler as libc::sighandler_t].contains(&handler);
    if is_ours {
        handle(signal, on_crash, 0);
    }
    if signal == libc::SIGSEGV {
        counter::set_trap(is_ours);
    }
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
    // SAFETY: the stack is never unmapped.
    unsafe {
        libc::sigaltstack(&stack, ptr::null_mut());
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    FATAL.into_iter().for_each(|(signal, _)| handle(signal, on_crash, 0));
    handle(STOP, on_stop, libc::SA_RESTART);
    counter::set_trap(true);
    Ok(())
}

/// Stops in the debugger, if there is one.
pub(crate) fn breakpoint() {
    if is_debugging() {
        // SAFETY: no pointer is passed.
        Context::pause(|| unsafe { libc::raise(libc::SIGTRAP) });
    }
}
