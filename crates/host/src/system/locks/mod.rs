//! The C library's locks. Each keeps its real state in the caller's memory, where it is only ever tried.
//! The model decides who may try it, and does the waiting.

mod mutex;
mod word;

use std::ffi::c_int;
use std::time::Duration;

use selvedge_engine::exec::{Context, WaitLimit};

use super::time;

pub(super) use word::is_in_modelled_call;

/// How long a call may wait.
#[derive(Clone, Copy)]
enum Limit {
    Never,
    Unlimited,
    /// A time on this clock.
    Until(c_int, Duration),
}

impl Limit {
    /// `None` if the clock or the time is invalid.
    ///
    /// # Safety
    /// `deadline` must be the address of a `timespec`.
    unsafe fn until(clock: usize, deadline: usize) -> Option<Self> {
        // SAFETY: the caller makes the same promise.
        let mut deadline = unsafe { *(deadline as *const libc::timespec) };
        // A time before the clock's start has passed.
        deadline.tv_sec = deadline.tv_sec.max(0);
        let clock = Some(clock as c_int)
            .filter(|&own| own == libc::CLOCK_REALTIME || own == libc::CLOCK_MONOTONIC);
        // SAFETY: the time is a local.
        Some(Self::Until(clock?, unsafe { time::span(&deadline) }.ok()??))
    }

    fn time_left(self, cx: &Context) -> WaitLimit {
        match self {
            Self::Never => WaitLimit::Never,
            Self::Unlimited => WaitLimit::Unlimited,
            Self::Until(clock, deadline) => WaitLimit::For(time::until(cx, clock, deadline)),
        }
    }

    /// The result of a call that has waited as long as it may.
    fn refusal(self) -> c_int {
        match self {
            Self::Never => libc::EBUSY,
            Self::Unlimited | Self::Until(..) => libc::ETIMEDOUT,
        }
    }
}

/// What a function with no clock among its arguments uses.
const WALL: usize = libc::CLOCK_REALTIME as usize;

/// The `index`-th `int` of a lock. The layouts are part of the C library's ABI.
///
/// # Safety
/// The lock must have that many.
unsafe fn field(lock: usize, index: usize) -> c_int {
    // SAFETY: the caller makes the same promise.
    unsafe { (lock as *const c_int).add(index).read_volatile() }
}
