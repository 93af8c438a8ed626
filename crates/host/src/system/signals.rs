//! Signals that a test sends to itself.
//!
//! Each thread's mask and alternate stack are only recorded. So the real thread blocks none of the
//! signals that the harness needs, and a handler that asks for an alternate stack runs on the harness's.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use selvedge_confinement::calls::{own_id, Call};
use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;
use selvedge_kernel::{fail, Result};

use super::object::SIGNAL_ACTIONS;
use super::{attributes, make, refuse, shared};
use crate::process::{self, thread::PROCESS_ID};

const SET_SIZE: usize = size_of::<u64>();
const NEVER_BLOCKED: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const STOPPING: [c_int; 5] =
    [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGSYS];

/// Those that were sent to the process while every thread blocked them.
static PENDING: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Thread,
    Process,
}

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Unless the current thread blocks the signal, its handler runs at once, as the test's own code.
pub(super) fn send(cx: &Context, signal: c_int, target: Target) -> Result<isize> {
    if !(1..=u64::BITS as c_int).contains(&signal) {
        return fail(libc::EINVAL);
    }
    if STOPPING.contains(&signal) {
        return refuse(format!("signal {signal}, which would stop the process"));
    }
    // No other thread is to run between an abort and its report.
    if signal != libc::SIGABRT {
        shared::step(cx, &"raise", Resource::Read(SIGNAL_ACTIONS), || ());
    }
    let blocks = |thread| attributes::of(thread).blocked & bit(signal) != 0;
    match target {
        _ if !blocks(cx.current_thread()) => deliver(cx, signal, target),
        Target::Thread => attributes::change(cx.current_thread(), |own| own.pending |= bit(signal)),
        Target::Process if cx.unfinished_threads().into_iter().all(blocks) => {
            cx.note_forced_order();
            PENDING.fetch_or(bit(signal), Relaxed);
        }
        Target::Process => return refuse("a signal that only another thread could take"),
    }
    Ok(0)
}

fn deliver(cx: &Context, signal: c_int, target: Target) {
    let (me, number) = (cx.current_thread(), signal as usize);
    let before = attributes::of(me).blocked;
    // A handler, flags, a restorer, and what is blocked meanwhile.
    let mut action = [0_u64; 4];
    // SAFETY: each pointer is to a local of the size that the kernel uses.
    unsafe {
        Call::new(libc::SYS_rt_sigaction, [number, 0, (&raw mut action).addr(), SET_SIZE]).make();
        let own = if action[1] & libc::SA_NODEFER as u64 == 0 { bit(signal) } else { 0 };
        attributes::change(me, |attributes| attributes.blocked |= own | action[3]);
        unblock_really(bit(signal));
        // The first words of a `siginfo_t`: the signal, an error, a code, padding, and the sender.
        let mut info = [0; size_of::<libc::siginfo_t>() / size_of::<c_int>()];
        let code = if target == Target::Thread { libc::SI_TKILL } else { libc::SI_USER };
        info[..6].copy_from_slice(&[signal, 0, code, 0, PROCESS_ID, libc::getuid() as c_int]);
        let thread = Call::new(libc::SYS_gettid, []).make() as usize;
        let arguments = [own_id() as usize, thread, number, (&raw const info).addr()];
        Context::unpause(|| Call::new(libc::SYS_rt_tgsigqueueinfo, arguments).make());
    }
    set_mask(cx, before);
}

/// The kernel blocks a signal while its handler runs, which may be on another model thread.
fn unblock_really(signals: u64) {
    let arguments = [libc::SIG_UNBLOCK as usize, (&raw const signals).addr(), 0, SET_SIZE];
    // SAFETY: the set is a local.
    unsafe { Call::new(libc::SYS_rt_sigprocmask, arguments).make() };
}

fn set_mask(cx: &Context, blocked: u64) {
    let me = cx.current_thread();
    attributes::change(me, |own| own.blocked = blocked & !NEVER_BLOCKED);
    unblock_really(!blocked);
    let first_due =
        |pending: u64| (1..=u64::BITS as c_int).find(|&own| pending & !blocked & bit(own) != 0);
    // Each delivery ends with a call of this function.
    if let Some(signal) = first_due(attributes::of(me).pending) {
        attributes::change(me, |own| own.pending &= !bit(signal));
        deliver(cx, signal, Target::Thread);
    } else if let Some(signal) = first_due(PENDING.load(Relaxed)) {
        PENDING.fetch_and(!bit(signal), Relaxed);
        deliver(cx, signal, Target::Process);
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    let me = cx.current_thread();
    let own = attributes::of(me);
    // SAFETY: the caller makes the same promise, so each pointer is valid or null.
    unsafe {
        let given = |index| (call.word(index) != 0).then(|| call.pointer::<u64>(index));
        match call.number() {
            libc::SYS_rt_sigaction if call.word(1) == 0 => {
                shared::step(cx, &"sigaction", Resource::Read(SIGNAL_ACTIONS), || make(call))?;
            }
            libc::SYS_rt_sigaction => {
                shared::step(cx, &"sigaction", Resource::Changed(SIGNAL_ACTIONS), || {
                    make(call).inspect(|_| process::signals::after_change_of(call.int(0)))
                })?;
            }
            libc::SYS_rt_sigpending => {
                let pending = (own.pending | PENDING.load(Relaxed)) & own.blocked;
                given(0).inspect(|set| set.write_unaligned(pending));
            }
            libc::SYS_rt_sigprocmask => {
                let blocked = match (given(1).map(|set| set.read_unaligned()), call.int(0)) {
                    (None, _) => own.blocked,
                    (Some(set), libc::SIG_BLOCK) => own.blocked | set,
                    (Some(set), libc::SIG_UNBLOCK) => own.blocked & !set,
                    (Some(set), libc::SIG_SETMASK) => set,
                    _ => return fail(libc::EINVAL),
                };
                given(2).inspect(|set| set.write_unaligned(own.blocked));
                set_mask(cx, blocked);
            }
            _ => {
                let new = call.pointer::<[usize; 3]>(0).as_ref().copied();
                make(call.with(0, 0))?;
                if let Some((old, stack)) =
                    call.pointer::<[usize; 3]>(1).as_mut().zip(own.signal_stack)
                {
                    *old = stack;
                }
                attributes::change(me, |own| own.signal_stack = new.or(own.signal_stack));
            }
        }
    }
    Ok(0)
}
