//! Clocks and sleeps, in virtual time.

use std::ffi::c_int;
use std::panic::Location;
use std::time::{Duration, UNIX_EPOCH};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::{Context, Simulated, ThreadId};
use selvedge_kernel::{fail, Error, Result};

use super::{make, refuse};
use crate::process::{test_number, thread};

/// Every schedule begins on 1 January 2035, so that one replays on any day, and no
/// real file is from its future.
const WALL_START: Duration = Duration::from_secs(2_051_222_400);
/// Tests subtract from the present, so it is long after the machine started.
const MONOTONIC_START: Duration = Duration::from_secs(1_000_000_000);

/// What the clock showed when the schedule began.
pub(super) fn start_of(cx: &Context, clock: c_int) -> Duration {
    cx.note_use(Simulated::Time);
    // The nanoseconds vary with the sample, since some generators take their seed from a clock.
    let own = Duration::from_secs(test_number() % (24 * 60 * 60))
        + Duration::from_millis(test_number() % 997)
        + Duration::from_nanos(u64::from(cx.random_seed()) % 1_000);
    match clock {
        libc::CLOCK_REALTIME
        | libc::CLOCK_REALTIME_COARSE
        | libc::CLOCK_REALTIME_ALARM
        | libc::CLOCK_TAI => WALL_START + own,
        _ => MONOTONIC_START + own,
    }
}

/// The time since 1970 to give a file that changes now.
pub(super) fn for_files() -> Duration {
    match Context::current_even_if_paused().filter(|cx| cx.is_free()) {
        Some(cx) => {
            cx.note_use(Simulated::FileChange);
            start_of(&cx, libc::CLOCK_REALTIME) + cx.elapsed_without_step()
        }
        None => UNIX_EPOCH.elapsed().unwrap_or_default(),
    }
}

/// # Safety
/// `time` must be valid or null.
pub(super) unsafe fn span(time: *const libc::timespec) -> Result<Option<Duration>> {
    // SAFETY: the caller makes the same promise.
    match unsafe { time.as_ref() } {
        None => Ok(None),
        Some(&libc::timespec { tv_sec: seconds @ 0.., tv_nsec: part @ 0..1_000_000_000 }) => {
            Ok(Some(Duration::new(seconds as u64, part as u32)))
        }
        Some(_) => fail(libc::EINVAL),
    }
}

pub(super) fn to_timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

pub(super) fn to_timeval(time: Duration) -> libc::timeval {
    libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros().into() }
}

pub(super) fn until(cx: &Context, clock: c_int, deadline: Duration) -> Duration {
    deadline.saturating_sub(start_of(cx, clock) + cx.own_elapsed(Location::caller()))
}

enum Clock {
    Elapsed,
    /// Of one thread, or of all.
    Cpu(Option<ThreadId>),
}

impl Clock {
    fn with_id(cx: &Context, clock: c_int) -> Result<Self> {
        // A negative id holds the complement of a thread's or a process's, and in this bit which it is.
        const OF_THREAD: c_int = 4;
        Ok(match clock {
            libc::CLOCK_PROCESS_CPUTIME_ID => Self::Cpu(None),
            libc::CLOCK_THREAD_CPUTIME_ID => Self::Cpu(Some(cx.current_thread())),
            0..=libc::CLOCK_BOOTTIME_ALARM | libc::CLOCK_TAI => Self::Elapsed,
            ..0 if clock & OF_THREAD == 0 => Self::Cpu(None),
            ..0 => Self::Cpu(thread::with_id(!(clock >> 3)).or(Some(cx.current_thread()))),
            _ => return fail(libc::EINVAL),
        })
    }
}

fn read(cx: &Context, clock: c_int) -> Result<Duration> {
    let (kind, start) = (Clock::with_id(cx, clock)?, start_of(cx, clock));
    crate::faults::note_clock_reading(cx);
    let elapsed = cx.elapsed(Location::caller());
    Ok(match kind {
        Clock::Elapsed => start + elapsed,
        Clock::Cpu(of) => cx.cpu_time(of),
    })
}

fn sleep(cx: &Context, clock: c_int, time: Option<Duration>, is_deadline: bool) -> Result<()> {
    let Some(time) = time else { return fail(libc::EFAULT) };
    let Clock::Elapsed = Clock::with_id(cx, clock)? else {
        return refuse("clock_nanosleep, on a CPU clock");
    };
    cx.note_use(Simulated::Time);
    cx.sleep(if is_deadline { until(cx, clock, time) } else { time }, Location::caller());
    Ok(())
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_clock_gettime => {
                let now = to_timespec(read(cx, call.int(0))?);
                *call.pointer::<libc::timespec>(1).as_mut().ok_or(Error::Number(libc::EFAULT))? =
                    now;
            }
            libc::SYS_gettimeofday => {
                make(call)?;
                let now = to_timeval(read(cx, libc::CLOCK_REALTIME)?);
                call.pointer::<libc::timeval>(0).as_mut().into_iter().for_each(|time| *time = now);
            }
            libc::SYS_time => {
                let now = read(cx, libc::CLOCK_REALTIME)?.as_secs() as libc::time_t;
                call.pointer::<libc::time_t>(0).as_mut().into_iter().for_each(|time| *time = now);
                return Ok(now as isize);
            }
            libc::SYS_getrusage => {
                make(call)?;
                let used = match call.int(0) {
                    libc::RUSAGE_SELF => read(cx, libc::CLOCK_PROCESS_CPUTIME_ID)?,
                    libc::RUSAGE_THREAD => read(cx, libc::CLOCK_THREAD_CPUTIME_ID)?,
                    _ => Duration::ZERO,
                };
                let usage = &mut *call.pointer::<libc::rusage>(1);
                (usage.ru_utime, usage.ru_stime) = (to_timeval(used), to_timeval(Duration::ZERO));
            }
            libc::SYS_sysinfo => {
                make(call)?;
                (*call.pointer::<libc::sysinfo>(0)).uptime =
                    read(cx, libc::CLOCK_BOOTTIME)?.as_secs() as _;
            }
            libc::SYS_nanosleep => sleep(cx, libc::CLOCK_MONOTONIC, span(call.pointer(0))?, false)?,
            _ => sleep(
                cx,
                call.int(0),
                span(call.pointer(2))?,
                call.int(1) & libc::TIMER_ABSTIME != 0,
            )?,
        }
    }
    Ok(0)
}
