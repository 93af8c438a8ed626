//! The process, its threads and its processors. A test sees no other process.

use std::ffi::c_int;
use std::num::NonZeroUsize;
use std::panic::Location;

use selvedge_confinement::calls::{own_id, Call};
use selvedge_engine::exec::{Context, Crash, Simulated};
use selvedge_kernel::{fail, Result};

use super::{make, name_of, refuse};
use crate::process::thread;

/// Every machine gives the same schedules, and pools stay small.
const CPUS: u8 = 0b11;
/// These only read, or name the thread or its memory, or have no effect in virtual time.
const HARMLESS_OPTIONS: [c_int; 12] = [
    libc::PR_CAPBSET_READ,
    libc::PR_GET_DUMPABLE,
    libc::PR_GET_NAME,
    libc::PR_GET_NO_NEW_PRIVS,
    libc::PR_GET_THP_DISABLE,
    libc::PR_GET_TIMERSLACK,
    libc::PR_SET_DUMPABLE,
    libc::PR_SET_NAME,
    libc::PR_SET_THP_DISABLE,
    libc::PR_SET_TIMERSLACK,
    libc::PR_SET_VMA,
    PR_GET_AUXV,
];
const PR_GET_AUXV: c_int = 0x4155_5856;

/// [`std::thread::available_parallelism`].
pub fn available_parallelism() -> std::io::Result<NonZeroUsize> {
    Context::of_caller().inspect(|cx| cx.note_use(Simulated::Processors));
    Ok(NonZeroUsize::MIN.saturating_add(CPUS.count_ones() as usize - 1))
}

pub(super) fn exit(cx: &Context, status: c_int) -> ! {
    match status {
        0 => cx.unsupported("exit"),
        status => cx.crash(Crash::Exit(status)),
    }
}

/// Sends a signal to the current thread. Its handler runs at once, as the test's own code.
pub(super) fn raise(signal: c_int) -> Result<isize> {
    if [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGSYS].contains(&signal)
    {
        return refuse(format!("signal {signal}, which would stop the process"));
    }
    // SAFETY: no pointer is passed.
    unsafe {
        let thread = Call::new(libc::SYS_gettid, []).make();
        let call =
            Call::new(libc::SYS_tgkill, [own_id() as usize, thread as usize, signal as usize]);
        match Context::unpause(|| call.make()) {
            0 => Ok(0),
            error => fail(-error as c_int),
        }
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    let me = thread::id_of(cx.current_thread());
    let is_ours = |id: c_int| id == 0 || id as isize == own_id() || thread::with_id(id).is_some();
    let of_another = || refuse(format!("{}, of another process", name_of(call.number())));
    // The index of the argument that says which thread or process is meant.
    let who = match call.number() {
        libc::SYS_getpriority
        | libc::SYS_setpriority
        | libc::SYS_ioprio_get
        | libc::SYS_ioprio_set
        | libc::SYS_tgkill => 1,
        _ => 0,
    };
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_exit_group => exit(cx, call.int(0)),
            libc::SYS_gettid => Ok(me as isize),
            libc::SYS_sched_yield => {
                cx.yield_now(Location::caller());
                Ok(0)
            }
            libc::SYS_getcpu => {
                [0, 1]
                    .into_iter()
                    .flat_map(|index| call.pointer::<u32>(index).as_mut())
                    .for_each(|own| *own = 0);
                Ok(0)
            }
            libc::SYS_prctl if HARMLESS_OPTIONS.contains(&call.int(0)) => make(call),
            libc::SYS_prctl => refuse(format!("prctl, with option {}", call.int(0))),
            // Signal 0 only asks whether its target exists.
            libc::SYS_kill if call.int(1) == 0 => make(call),
            libc::SYS_kill if call.int(0) as isize == own_id() => raise(call.int(1)),
            libc::SYS_kill => of_another(),
            _ if !is_ours(call.int(who)) => of_another(),
            libc::SYS_tgkill | libc::SYS_tkill => match call.int(who + 1) {
                0 => Ok(0),
                signal if call.int(who) == me => raise(signal),
                _ => refuse("a signal to another thread"),
            },
            libc::SYS_sched_getaffinity if call.word(1) == 0 => fail(libc::EINVAL),
            libc::SYS_sched_getaffinity => {
                cx.note_use(Simulated::Processors);
                call.pointer::<u8>(2).write_bytes(0, call.word(1));
                call.pointer::<u8>(2).write(CPUS);
                Ok(call.word(1) as isize)
            }
            // The search decides which thread runs.
            libc::SYS_sched_setaffinity
            | libc::SYS_sched_setattr
            | libc::SYS_sched_setparam
            | libc::SYS_sched_setscheduler
            | libc::SYS_setpriority
            | libc::SYS_ioprio_set => Ok(0),
            _ => make(call.with(who, 0)),
        }
    }
}
