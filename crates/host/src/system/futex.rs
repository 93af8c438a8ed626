//! Waiting on a word of memory, and waking those that do.

use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{fail, Result};

use super::{refuse, time, ANY};

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    let (address, site, command) =
        (call.word(0), Location::caller(), call.int(1) & libc::FUTEX_CMD_MASK);
    let mask = match command {
        libc::FUTEX_WAIT | libc::FUTEX_WAKE => ANY,
        libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET => call.int(5) as u32,
        _ => return refuse("futex, other than to wait or wake"),
    };
    if mask == 0 || !address.is_multiple_of(align_of::<u32>()) {
        return fail(libc::EINVAL);
    }
    if matches!(command, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) {
        let wake = cx.call_on_word(&"futex", address, None, site);
        return Ok(cx.system_wake(&wake, call.int(2).max(1) as usize, mask) as isize);
    }
    // SAFETY: the time is valid or null.
    let mut timeout = unsafe { time::span(call.pointer(3)) }?;
    if command == libc::FUTEX_WAIT_BITSET {
        let is_wall = call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0;
        let clock = if is_wall { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
        timeout = timeout.map(|deadline| time::until(cx, clock, deadline));
    }
    let wait = cx.call_on_word(&"futex", address, timeout, site);
    // SAFETY: a wait's word is valid.
    let value = unsafe { AtomicU32::from_ptr(call.pointer(0)) }.load(Relaxed);
    cx.system_load(&wait, value);
    if value != call.int(2) as u32 {
        fail(libc::EAGAIN)
    } else if cx.system_wait(&wait, mask) {
        Ok(0)
    } else {
        fail(libc::ETIMEDOUT)
    }
}
