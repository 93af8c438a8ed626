//! Waiting for any of several descriptors: `poll`, `select` and epoll.

use std::ffi::c_int;
use std::rc::Rc;
use std::slice;
use std::time::Duration;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::{mix, Context};
use selvedge_kernel::{downcast, fail, Descriptor, Epoll, Error, Result};

use super::real::{self, resolve};
use super::steps::{self, Attempt, Plan};
use super::{table, Name};
use crate::system::time::{span, to_timespec, to_timeval};

/// They are reported whether or not they are asked for.
const ALWAYS: i16 = libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;
/// The events that put a descriptor in each of `select`'s three sets.
const SELECTED: [i16; 3] =
    [libc::POLLIN | libc::POLLHUP | libc::POLLERR, libc::POLLOUT | libc::POLLERR, libc::POLLPRI];

fn milliseconds(count: c_int) -> Option<Duration> {
    u64::try_from(count).ok().map(Duration::from_millis)
}

fn zero_at_timeout(result: Result<isize>) -> Result<isize> {
    match result {
        Err(Error::Number(libc::EAGAIN)) => Ok(0),
        result => result,
    }
}

/// Sets each entry's `revents`, among its `events` and `also`. Returns how many have any, and what is left of the limit.
fn wait_for_any(
    cx: &Context,
    name: Name,
    entries: &mut [libc::pollfd],
    also: i16,
    limit: Option<Duration>,
) -> Result<(isize, Duration)> {
    let numbers =
        Vec::from_iter(entries.iter().map(|entry| entry.fd).filter(|&number| number >= 0));
    let plan = |plan: &mut Plan| {
        for &number in &numbers {
            match table::get(cx, number) {
                Some(own) => own.add_watched(&mut plan.footprint),
                None => plan.add_numbers(),
            }
        }
        plan.limit = limit;
    };
    let (mut held, mut times) = (Vec::<Rc<dyn Descriptor>>::new(), None);
    let result = steps::run(cx, name, &plan, &mut |now| {
        times = Some((times.map_or(now, |(first, _)| first), now));
        for entry in entries.iter_mut() {
            let found = match resolve(cx, entry.fd) {
                _ if entry.fd < 0 => 0,
                Ok(own) => own.events(now) as i16,
                Err(Error::Number(_)) => libc::POLLNVAL,
                Err(refusal) => return Err(refusal),
            };
            entry.revents = found & (entry.events | also);
            cx.system_result(entry.revents.into());
        }
        match entries.iter().filter(|entry| entry.revents != 0).count() {
            0 if held.is_empty() => {
                held.extend(numbers.iter().flat_map(|&number| table::get(cx, number)))
            }
            0 => {}
            count => return Ok(Attempt::Looked(count as isize)),
        }
        fail(libc::EAGAIN)
    });
    held.into_iter().for_each(|held| steps::release(cx, held));
    let waited = times.map_or(Duration::ZERO, |(first, last)| last.saturating_sub(first));
    Ok((zero_at_timeout(result)?, limit.unwrap_or_default().saturating_sub(waited)))
}

/// `poll` or `ppoll`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn poll(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        let count = call.int(1) as u32 as usize;
        let entries =
            if count == 0 { &mut [] } else { slice::from_raw_parts_mut(call.pointer(0), count) };
        if call.number() == libc::SYS_poll {
            return Ok(wait_for_any(cx, &"poll", entries, ALWAYS, milliseconds(call.int(2)))?.0);
        }
        let (ready, left) = wait_for_any(cx, &"poll", entries, ALWAYS, span(call.pointer(2))?)?;
        call.pointer::<libc::timespec>(2)
            .as_mut()
            .into_iter()
            .for_each(|time| *time = to_timespec(left));
        Ok(ready)
    }
}

/// `select` or `pselect6`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn select(cx: &Context, call: Call) -> Result<isize> {
    let is_precise = call.number() == libc::SYS_pselect6;
    // SAFETY: the caller makes the same promise, so each set is null or has a bit for each number.
    unsafe {
        let byte = |set: usize, number: c_int| {
            call.pointer::<u8>(1 + set).wrapping_add(number as usize / 8)
        };
        let sets = || (0..SELECTED.len()).filter(|set| call.word(1 + set) != 0);
        let is_in = |set, number| *byte(set, number) & 1 << (number % 8) != 0;
        let entry = |fd| {
            let events =
                sets().filter(|&set| is_in(set, fd)).fold(0, |events, set| events | SELECTED[set]);
            (events != 0).then_some(libc::pollfd { fd, events, revents: 0 })
        };
        let mut entries = Vec::from_iter((0..call.int(0)).filter_map(entry));
        let coarse = call.pointer::<libc::timeval>(4).as_ref().filter(|_| !is_precise);
        let precise = coarse.map(|time| libc::timespec {
            tv_sec: time.tv_sec + time.tv_usec / 1_000_000,
            tv_nsec: time.tv_usec % 1_000_000 * 1_000,
        });
        let limit = span(precise.as_ref().map_or(call.pointer(4), |time| time))?;
        let (_, left) = wait_for_any(cx, &"select", &mut entries, libc::POLLNVAL, limit)?;
        if entries.iter().any(|entry| entry.revents == libc::POLLNVAL) {
            return fail(libc::EBADF);
        }
        let mut count = 0;
        for (set, entry) in sets().flat_map(|set| entries.iter().map(move |entry| (set, entry))) {
            if entry.revents & SELECTED[set] == 0 {
                *byte(set, entry.fd) &= !(1 << (entry.fd % 8));
            }
            count += isize::from(is_in(set, entry.fd));
        }
        match limit {
            Some(_) if is_precise => call.pointer::<libc::timespec>(4).write(to_timespec(left)),
            Some(_) => call.pointer::<libc::timeval>(4).write(to_timeval(left)),
            None => {}
        }
        Ok(count)
    }
}

fn epoll_of(descriptor: &Rc<dyn Descriptor>) -> Result<Rc<Epoll>> {
    downcast(descriptor.clone()).ok_or(Error::Number(libc::EINVAL))
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn control_epoll(cx: &Context, call: Call) -> Result<isize> {
    let (operation, number) = (call.int(1), call.int(2));
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        match table::get(cx, number) {
            Some(target) => plan.footprint.add(target.common().object()),
            None => plan.add_numbers(),
        }
    };
    let event = match call.pointer::<libc::epoll_event>(3) {
        _ if operation == libc::EPOLL_CTL_DEL => (0, 0),
        // SAFETY: the caller makes the same promise.
        event if let Some(event) = unsafe { event.as_ref() } => (event.events, event.u64),
        _ => return fail(libc::EFAULT),
    };
    steps::on(cx, &"epoll_ctl", call.int(0), &plan, &mut |own, now| {
        let target = resolve(cx, number)?;
        if real::kind_of(&*target).is_some() {
            return fail(libc::EPERM);
        }
        epoll_of(own)?.control(operation, (number, target), event, now).and(Ok(Attempt::Changed(0)))
    })
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn wait_for_epoll(cx: &Context, call: Call) -> Result<isize> {
    let limit = match call.number() {
        // SAFETY: the caller makes the same promise.
        libc::SYS_epoll_pwait2 => unsafe { span(call.pointer(3)) }?,
        _ => milliseconds(call.int(3)),
    };
    let Ok(most @ 1..) = usize::try_from(call.int(2)) else { return fail(libc::EINVAL) };
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        own.add_watched(&mut plan.footprint);
        plan.limit = limit;
    };
    zero_at_timeout(steps::on(cx, &"epoll_wait", call.int(0), &plan, &mut |own, now| {
        let found = epoll_of(own)?.take_events(most, now);
        for (index, &(events, u64)) in found.iter().enumerate() {
            cx.system_result(mix(events.into(), u64) as i64);
            // SAFETY: the caller has room for `most`.
            unsafe {
                call.pointer::<libc::epoll_event>(1)
                    .add(index)
                    .write(libc::epoll_event { events, u64 })
            };
        }
        if found.is_empty() {
            fail(libc::EAGAIN)
        } else {
            Ok(Attempt::Looked(found.len() as isize))
        }
    }))
}
