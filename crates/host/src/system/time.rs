//! Clocks and sleeps, in virtual time.

use std::ffi::c_int;
use std::panic::Location;
use std::time::{Duration, UNIX_EPOCH};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;

/// Every schedule begins on 1 January 2035, so that one replays on any day, and no
/// real file is from its future.
const WALL_START: Duration = Duration::from_secs(2_051_222_400);
/// Tests subtract from the present, so it is long after the machine started.
const MONOTONIC_START: Duration = Duration::from_secs(1_000_000_000);

pub(super) fn start_of(clock: c_int) -> Duration {
    let own = Duration::from_secs(crate::process::test_number() % (24 * 60 * 60))
        + Duration::from_millis(crate::process::test_number() % 997);
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => WALL_START + own,
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => Duration::ZERO,
        _ => MONOTONIC_START + own,
    }
}

/// The time since 1970 to give a file that changes now.
pub(super) fn for_files() -> Duration {
    match Context::current_even_if_paused().filter(|cx| cx.is_free()) {
        Some(cx) => start_of(libc::CLOCK_REALTIME) + cx.file_time(),
        None => UNIX_EPOCH.elapsed().unwrap_or_default(),
    }
}

/// # Safety
/// `time` must be valid or null.
pub(super) unsafe fn span(time: *const libc::timespec) -> Option<Duration> {
    // SAFETY: the caller makes the same promise.
    let time = unsafe { time.as_ref() }?;
    Some(
        Duration::from_secs(time.tv_sec.max(0) as u64)
            .saturating_add(Duration::from_nanos(time.tv_nsec.max(0) as u64)),
    )
}

pub(super) fn to_timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

pub(super) fn until(cx: &Context, clock: c_int, deadline: Duration) -> Duration {
    deadline.saturating_sub(start_of(clock) + cx.own_elapsed(Location::caller()))
}

/// `None` if the call is not about time.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Option<isize> {
    let site = Location::caller();
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_clock_gettime => {
                let now = start_of(call.int(0)) + cx.elapsed(site);
                call.pointer::<libc::timespec>(1).write(to_timespec(now));
            }
            libc::SYS_gettimeofday if call.word(0) != 0 => {
                let now = start_of(libc::CLOCK_REALTIME) + cx.elapsed(site);
                call.pointer::<libc::timeval>(0).write(libc::timeval {
                    tv_sec: now.as_secs() as _,
                    tv_usec: now.subsec_micros().into(),
                });
            }
            libc::SYS_time => {
                let now =
                    (start_of(libc::CLOCK_REALTIME) + cx.elapsed(site)).as_secs() as libc::time_t;
                call.pointer::<libc::time_t>(0).as_mut().into_iter().for_each(|time| *time = now);
                return Some(now as isize);
            }
            libc::SYS_nanosleep => cx.sleep(span(call.pointer(0))?, site),
            libc::SYS_clock_nanosleep => {
                let time = span(call.pointer(2))?;
                let is_deadline = call.int(1) & libc::TIMER_ABSTIME != 0;
                cx.sleep(if is_deadline { until(cx, call.int(0), time) } else { time }, site);
            }
            _ => return None,
        }
    }
    Some(0)
}
