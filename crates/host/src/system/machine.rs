//! The process, its threads and its processors. A test sees no other process.

use std::ffi::{c_int, CStr};
use std::num::NonZeroUsize;
use std::panic::Location;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::{Context, Crash, Simulated, ThreadId};
use selvedge_kernel::{fail, Result};

use super::attributes::{self, CPUS};
use super::object::{PROTECTIONS, SETTINGS};
use super::signals::{self, Target};
use super::{make, name_of, refuse, shared};
use crate::process::thread::{self, PROCESS_ID};

/// These only read, or name memory, or have no effect in virtual time.
const HARMLESS_OPTIONS: [c_int; 10] = [
    libc::PR_CAPBSET_READ,
    libc::PR_GET_DUMPABLE,
    libc::PR_GET_NO_NEW_PRIVS,
    libc::PR_GET_THP_DISABLE,
    libc::PR_GET_TIMERSLACK,
    libc::PR_SET_DUMPABLE,
    libc::PR_SET_THP_DISABLE,
    libc::PR_SET_TIMERSLACK,
    libc::PR_SET_VMA,
    PR_GET_AUXV,
];
const PR_GET_AUXV: c_int = 0x4155_5856;
/// The commands of `membarrier` that are barriers. The rest only register or ask.
const BARRIERS: c_int = libc::MEMBARRIER_CMD_GLOBAL
    | libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED
    | libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED
    | libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE
    | libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ;

/// [`std::thread::available_parallelism`].
pub fn available_parallelism() -> std::io::Result<NonZeroUsize> {
    let cpus = Context::of_caller().map_or(CPUS, |cx| {
        cx.note_use(Simulated::Processors);
        attributes::of(cx.current_thread()).cpus
    });
    Ok(NonZeroUsize::MIN.saturating_add(cpus.count_ones() as usize - 1))
}

/// The one that the current thread is on.
pub(super) fn processor(cx: &Context) -> u32 {
    attributes::of(cx.current_thread()).cpus.trailing_zeros()
}

pub(super) fn exit(cx: &Context, status: c_int) -> ! {
    match status {
        0 => cx.unsupported("exit"),
        status => cx.crash(Crash::Exit(status)),
    }
}

/// A thread's name as the kernel holds it, cut short and ending in a NUL.
fn short_name(name: &[u8]) -> [u8; 16] {
    let mut short = [0; 16];
    short[..15].iter_mut().zip(name).for_each(|(own, byte)| *own = *byte);
    short
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    use libc::*;
    let me = cx.current_thread();
    // The index of the argument that says which thread or process is meant.
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    let who = match call.number() {
        SYS_getpriority | SYS_setpriority | SYS_ioprio_get | SYS_ioprio_set | SYS_tgkill => 1,
        _ => 0,
    };
    let meant =
        thread::with_id(call.int(who)).or([0, PROCESS_ID].contains(&call.int(who)).then_some(me));
    let of_another = || refuse(format!("{}, of another process", name_of(call.number())));
    // SAFETY: the caller makes the same promise.
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    unsafe {
        let read_limit =
            |call| shared::step(cx, &"getrlimit", Resource::Read(SETTINGS), || make(call));
        let set_limit = |call| shared::change_setting(cx, &"setrlimit", || make(call));
        match call.number() {
            SYS_exit_group => self::exit(cx, call.int(0)),
            SYS_getpid => return Ok(PROCESS_ID as isize),
            SYS_gettid => return Ok(thread::id_of(me) as isize),
            SYS_sched_yield => cx.yield_now(Location::caller()),
            SYS_getcpu => {
                for (index, value) in [processor(cx), 0].into_iter().enumerate() {
                    call.pointer::<u32>(index).as_mut().into_iter().for_each(|own| *own = value);
                }
            }
            SYS_membarrier => {
                let result = make(call)?;
                if call.int(0) & BARRIERS != 0 {
                    cx.fence_all_threads();
                }
                return Ok(result);
            }
            SYS_mprotect | SYS_pkey_mprotect => {
                return shared::step(cx, &"mprotect", Resource::Counted(PROTECTIONS), || make(call))
            }
            SYS_getrlimit => return read_limit(call),
            SYS_setrlimit => return set_limit(call),
            SYS_prctl if call.int(0) == PR_SET_NAME => {
                let name = short_name(CStr::from_ptr(call.pointer(1)).to_bytes());
                attributes::change(me, |own| own.name = Some(name));
                // `ps` then shows the latest name that any thread has taken.
                return make(call);
            }
            SYS_prctl if call.int(0) == PR_GET_NAME => {
                let first =
                    || short_name(cx.thread_name().as_deref().unwrap_or_default().as_bytes());
                call.pointer::<[u8; 16]>(1).write(attributes::of(me).name.unwrap_or_else(first));
            }
            SYS_prctl if HARMLESS_OPTIONS.contains(&call.int(0)) => return make(call),
            SYS_prctl => return refuse(format!("prctl, with option {}", call.int(0))),
            // Signal 0 only asks whether its target exists.
            SYS_kill if call.int(1) == 0 => {
                return make(if meant.is_some() { call.with(0, 0) } else { call })
            }
            SYS_kill if call.int(0) == PROCESS_ID => {
                return signals::send(cx, call.int(1), Target::Process)
            }
            SYS_kill => return of_another(),
            _ if meant.is_none() => return of_another(),
            SYS_prlimit64 if call.word(2) == 0 => return read_limit(call.with(0, 0)),
            SYS_prlimit64 => return set_limit(call.with(0, 0)),
            SYS_tgkill | SYS_tkill => match call.int(who + 1) {
                0 => {}
                signal if meant == Some(me) => return signals::send(cx, signal, Target::Thread),
                _ => return refuse("a signal to another thread"),
            },
            _ => return on_scheduling(cx, call.with(who, 0), meant.unwrap_or(me)),
        }
    }
    Ok(0)
}

/// What is set here is only recorded, since the search decides which thread runs.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn on_scheduling(cx: &Context, call: Call, thread: ThreadId) -> Result<isize> {
    use libc::*;
    if thread != cx.current_thread() {
        cx.note_forced_order();
    }
    let mut own = attributes::of(thread);
    // SAFETY: the caller makes the same promise.
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    unsafe {
        let recorded =
            |value: Option<c_int>| value.map_or_else(|| make(call), |value| Ok(value as isize));
        match call.number() {
            SYS_sched_getaffinity | SYS_sched_setaffinity if call.word(1) == 0 => {
                return fail(EINVAL)
            }
            SYS_sched_getaffinity => {
                cx.note_use(Simulated::Processors);
                call.pointer::<u8>(2).write_bytes(0, call.word(1));
                call.pointer::<u8>(2).write(own.cpus);
                return Ok(call.word(1) as isize);
            }
            SYS_sched_setaffinity => {
                cx.note_use(Simulated::Processors);
                own.cpus = call.pointer::<u8>(2).read() & CPUS;
                if own.cpus == 0 {
                    return fail(EINVAL);
                }
            }
            // The kernel's result is never negative.
            SYS_getpriority => return recorded(own.nice.map(|nice| 20 - nice)),
            SYS_setpriority => own.nice = Some(call.int(2).clamp(-20, 19)),
            SYS_ioprio_get => return recorded(own.io_priority),
            SYS_ioprio_set => own.io_priority = Some(call.int(2)),
            SYS_sched_getscheduler => return recorded(own.policy),
            SYS_sched_setscheduler => {
                (own.policy, own.priority) =
                    (Some(call.int(1)), call.pointer::<c_int>(2).as_ref().copied())
            }
            SYS_sched_setparam => own.priority = call.pointer::<c_int>(1).as_ref().copied(),
            SYS_sched_getparam => {
                make(call)?;
                own.priority.inspect(|&priority| call.pointer::<c_int>(1).write(priority));
            }
            _ => return make(call),
        }
    }
    attributes::change(thread, |old| *old = own);
    Ok(0)
}
