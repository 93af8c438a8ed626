//! Timer descriptors, in virtual time. Each is an eventfd, which whoever looks at
//! any descriptor first brings up to date.

use std::ffi::c_int;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::time;
use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;

struct Timer {
    descriptor: c_int,
    clock: c_int,
    /// As the time since the schedule began.
    deadline: Option<Duration>,
    interval: Duration,
}

fn timers() -> MutexGuard<'static, Vec<Timer>> {
    static TIMERS: Mutex<Vec<Timer>> = Mutex::new(Vec::new());
    TIMERS.lock().unwrap_or_else(PoisonError::into_inner)
}

static SETTINGS: AtomicU64 = AtomicU64::new(0);

/// Changes whenever a timer is set.
pub(super) fn settings() -> u64 {
    SETTINGS.load(Relaxed)
}

pub(super) fn create(clock: c_int, flags: c_int) -> isize {
    // SAFETY: no pointer is passed. Both calls have the same flags.
    let descriptor = unsafe { Call::new(libc::SYS_eventfd2, [0, flags as usize]).make() };
    let timer =
        Timer { descriptor: descriptor as c_int, clock, deadline: None, interval: Duration::ZERO };
    timers().extend((descriptor >= 0).then_some(timer));
    descriptor
}

pub(super) fn forget(descriptor: c_int) {
    timers().retain(|timer| timer.descriptor != descriptor);
}

/// `timerfd_settime`, at the time `now`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn set(call: Call, now: Duration) -> isize {
    let mut timers = timers();
    let Some(timer) = timers.iter_mut().find(|timer| timer.descriptor == call.int(0)) else {
        // SAFETY: the caller makes the same promise.
        return unsafe { call.make() };
    };
    SETTINGS.fetch_add(1, Relaxed);
    let mut ready = libc::pollfd { fd: timer.descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: the new setting is valid, the old one is valid or null, and the rest are locals.
    unsafe {
        let new = call.pointer::<libc::itimerspec>(2).read();
        if let Some(old) = call.pointer::<libc::itimerspec>(3).as_mut() {
            old.it_interval = time::to_timespec(timer.interval);
            old.it_value =
                time::to_timespec(timer.deadline.unwrap_or_default().saturating_sub(now));
        }
        if libc::poll(&mut ready, 1, 0) > 0 {
            libc::eventfd_read(timer.descriptor, &mut 0);
        }
        let is_deadline = call.int(1) & libc::TFD_TIMER_ABSTIME != 0;
        timer.interval = time::span(&new.it_interval).unwrap_or_default();
        timer.deadline =
            time::span(&new.it_value).filter(|value| !value.is_zero()).map(
                |value| match is_deadline {
                    true => value.saturating_sub(time::start_of(timer.clock)),
                    false => now.saturating_add(value),
                },
            );
    }
    0
}

/// Makes readable the timers that have expired. Returns the time until the next one does.
pub(super) fn update(cx: &Context) -> Option<Duration> {
    timers().iter().find(|timer| timer.deadline.is_some())?;
    let now = cx.own_elapsed(Location::caller());
    let mut timers = timers();
    for timer in timers.iter_mut() {
        let Some(late) = timer.deadline.and_then(|deadline| now.checked_sub(deadline)) else {
            continue;
        };
        let (late, interval) = (late.as_nanos(), timer.interval.as_nanos());
        timer.deadline =
            late.checked_rem(interval).map(|past| now + Duration::from_nanos_u128(interval - past));
        // SAFETY: no pointer is passed.
        unsafe {
            libc::eventfd_write(
                timer.descriptor,
                1 + late.checked_div(interval).unwrap_or(0) as u64,
            )
        };
    }
    Some(timers.iter().filter_map(|timer| timer.deadline).min()? - now)
}
