//! The operating system, as a model thread sees it.
//!
//! The test executable defines some of the C library's functions for itself, so calls
//! from std and from every crate arrive here. Other calls about files arrive through
//! a trap. Calls about files are made on the private view, and the harness's go to the kernel.
//!
//! - Never blocked: a call that would wait is made without waiting, and its thread
//!   waits in the model.
//! - Closed: a call that would let something outside the schedule wake a thread ends
//!   the test as unsupported.

mod atomics;
mod descriptors;
mod file_steps;
mod mappings;
mod network;
mod symbols;
mod time;
mod timers;

use std::panic::Location;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub use atomics::note_volatile_read;

use selvedge_confinement::calls::{self, error, name_of, Call, Hooks};
use selvedge_engine::exec::{mix, Context};

/// Every machine gives the same schedules, and pools stay small.
const CPUS: u8 = 0b11;

pub(crate) const HOOKS: Hooks =
    Hooks { now: time::for_files, on_trap: perform_trapped, on_refusal };

fn on_refusal(what: &str) {
    if let Some(cx) = Context::current_even_if_paused().filter(|cx| cx.is_free()) {
        Context::pause(|| cx.unsupported(what));
    }
}

/// A call about files that did not come through one of this executable's functions.
///
/// # Safety
/// As for [`perform`].
unsafe fn perform_trapped(call: Call) -> isize {
    // SAFETY: the caller makes the same promise.
    unsafe {
        let Some(cx) = Context::of_caller() else { return calls::make(call) };
        Context::pause(|| match call.number() {
            // Another thread must not run while the C library holds a lock of its own.
            _ if file_steps::is_on_system_file(call) => calls::make(call),
            libc::SYS_read | libc::SYS_write | libc::SYS_writev | libc::SYS_lseek => {
                if file_steps::name_of_step(call).is_some() {
                    cx.note_forced_order();
                }
                calls::make(call)
            }
            _ if file_steps::name_of_step(call).is_some() => perform_in_model(&cx, call),
            _ => calls::make(call),
        })
    }
}

/// Returns what the kernel would: a result, or an error number negated.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn perform(call: Call) -> isize {
    let Some(cx) = Context::of_caller() else {
        // SAFETY: the caller makes the same promise.
        return unsafe {
            match call.number() {
                // std draws a thread's `HashMap` keys once, perhaps before the fork.
                libc::SYS_getrandom if crate::process::request().is_some() => {
                    fill_at_random(call, 0)
                }
                _ => calls::make(call),
            }
        };
    };
    // SAFETY: the caller makes the same promise.
    Context::pause(|| unsafe { perform_in_model(&cx, call) })
}

/// # Safety
/// As for [`perform`].
unsafe fn perform_in_model(cx: &Context, call: Call) -> isize {
    static DRAWS: AtomicU64 = AtomicU64::new(1);
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_futex => futex(cx, call),
            libc::SYS_getrandom => fill_at_random(call, DRAWS.fetch_add(1, Relaxed)),
            libc::SYS_sched_yield => {
                cx.yield_now(Location::caller());
                0
            }
            libc::SYS_sched_getaffinity if call.word(1) > 0 => {
                call.pointer::<u8>(2).write_bytes(0, call.word(1));
                call.pointer::<u8>(2).write(CPUS);
                call.word(1) as isize
            }
            libc::SYS_clone
            | libc::SYS_clone3
            | libc::SYS_fork
            | libc::SYS_select
            | libc::SYS_alarm
            | libc::SYS_setitimer => cx.unsupported(&name_of(call.number())),
            _ => time::perform(cx, call)
                .or_else(|| descriptors::perform(cx, call))
                .unwrap_or_else(|| calls::make(call)),
        }
    }
}

/// # Safety
/// As for [`perform`].
unsafe fn fill_at_random(call: Call, seed: u64) -> isize {
    let mut random = fastrand::Rng::with_seed(mix(crate::process::test_number(), seed));
    for index in 0..call.word(1) {
        // SAFETY: the buffer has that many bytes.
        unsafe { call.pointer::<u8>(0).add(index).write(random.u8(..)) };
    }
    call.word(1) as isize
}

/// # Safety
/// As for [`perform`].
unsafe fn futex(cx: &Context, call: Call) -> isize {
    let (address, site) = (call.word(0), Location::caller());
    // SAFETY: a wait's word is valid, and its time is valid or null.
    unsafe {
        let timeout = match call.int(1) & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
                let wake = cx.call_on_word(&"futex", address, None, site);
                return cx.system_wake(&wake, call.int(2).max(1) as usize) as isize;
            }
            libc::FUTEX_WAIT => time::span(call.pointer(3)),
            libc::FUTEX_WAIT_BITSET => {
                let is_wall = call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0;
                let clock = if is_wall { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
                time::span(call.pointer(3)).map(|deadline| time::until(cx, clock, deadline))
            }
            _ => cx.unsupported("futex, other than to wait or wake"),
        };
        let wait = cx.call_on_word(&"futex", address, timeout, site);
        let value = AtomicU32::from_ptr(call.pointer(0)).load(Relaxed);
        cx.system_result(value.into());
        if value != call.int(2) as u32 {
            error(libc::EAGAIN)
        } else if cx.system_wait(&wait) {
            0
        } else {
            error(libc::ETIMEDOUT)
        }
    }
}
