//! Files, pipes and sockets. To the search they are one object:
//! any call may change what any other sees, and wakes every waiter to look again.

use std::ffi::c_int;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::{file_steps, mappings, network, time, timers};
use selvedge_confinement::calls::{self, error, Call};
use selvedge_engine::exec::sync::SystemCall;
use selvedge_engine::exec::Context;

static IS_OUTPUT_REDIRECTED: AtomicBool = AtomicBool::new(false);

pub(super) type Name = &'static &'static str;

/// `None` if the call is not about a descriptor or a path.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Option<isize> {
    let milliseconds = |index| u64::try_from(call.int(index)).ok().map(Duration::from_millis);
    let (receives, sends) = (libc::SO_RCVTIMEO, libc::SO_SNDTIMEO);
    // SAFETY: the caller makes the same promise, and only timeouts are changed.
    unsafe {
        Some(match call.number() {
            // Printing changes nothing that a thread can see.
            libc::SYS_write | libc::SYS_writev
                if (1..=2).contains(&call.int(0)) && !IS_OUTPUT_REDIRECTED.load(Relaxed) =>
            {
                return None
            }
            libc::SYS_dup2 => {
                IS_OUTPUT_REDIRECTED.fetch_or(call.int(1) <= 2, Relaxed);
                change(cx, &"dup2", || calls::make(call))
            }
            libc::SYS_flock => {
                let limit = (call.int(1) & libc::LOCK_NB != 0).then_some(Duration::ZERO);
                lock(cx, &"flock", call.with(1, (call.int(1) | libc::LOCK_NB) as usize), limit)
            }
            libc::SYS_fcntl if matches!(call.int(1), libc::F_SETLKW | libc::F_OFD_SETLKW) => {
                let command =
                    if call.int(1) == libc::F_SETLKW { libc::F_SETLK } else { libc::F_OFD_SETLK };
                lock(cx, &"fcntl", call.with(1, command as usize), None)
            }
            libc::SYS_close => change(cx, &"close", || {
                timers::forget(call.int(0));
                network::close(call)
            }),
            _ if let Some(name) =
                file_steps::name_of_step(call).or_else(|| mappings::name_of_step(call)) =>
            {
                let step = cx.file_call(name, Location::caller());
                let result = calls::make(call);
                if let Ok(result) = usize::try_from(result) {
                    mappings::note(cx, call, result);
                }
                finish(cx, &step, result)
            }
            libc::SYS_bind => change(cx, &"bind", || network::bind(cx, call)),
            libc::SYS_read | libc::SYS_readv => transfer(cx, &"read", call, receives, 0),
            libc::SYS_write | libc::SYS_writev => transfer(cx, &"write", call, sends, 0),
            libc::SYS_accept | libc::SYS_accept4 => transfer(cx, &"accept", call, receives, 0),
            libc::SYS_recvfrom => transfer(cx, &"recv", call, receives, call.int(3)),
            libc::SYS_recvmsg => transfer(cx, &"recv", call, receives, call.int(2)),
            libc::SYS_sendto => {
                network::expect_local(cx, "sendto", call.pointer(4));
                transfer(cx, &"send", call, sends, call.int(3))
            }
            libc::SYS_sendmsg => {
                network::expect_local(
                    cx,
                    "sendmsg",
                    (*call.pointer::<libc::msghdr>(1)).msg_name.cast(),
                );
                transfer(cx, &"send", call, sends, call.int(2))
            }
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait => {
                poll(cx, &"epoll_wait", call.with(3, 0), milliseconds(3))
            }
            libc::SYS_epoll_pwait2 => {
                let look =
                    Call::new(libc::SYS_epoll_wait, [call.word(0), call.word(1), call.word(2)]);
                poll(cx, &"epoll_wait", look, time::span(call.pointer(3)))
            }
            libc::SYS_timerfd_create => timers::create(call.int(0), call.int(1)),
            libc::SYS_timerfd_settime => {
                let now = cx.own_elapsed(Location::caller());
                change(cx, &"timerfd_settime", || timers::set(call, now))
            }
            libc::SYS_poll => poll(cx, &"poll", call.with(2, 0), milliseconds(2)),
            libc::SYS_ppoll => poll(
                cx,
                &"poll",
                Call::new(libc::SYS_poll, [call.word(0), call.word(1)]),
                time::span(call.pointer(2)),
            ),
            libc::SYS_connect => change(cx, &"connect", || network::connect(cx, call)),
            libc::SYS_listen => change(cx, &"listen", || network::listen(call)),
            number => change(cx, immediate(number)?, || calls::make(call)),
        })
    }
}

/// The calls that never wait for another thread.
fn immediate(number: i64) -> Option<Name> {
    Some(match number {
        libc::SYS_shutdown => &"shutdown",
        libc::SYS_epoll_ctl => &"epoll_ctl",
        libc::SYS_ftruncate => &"ftruncate",
        libc::SYS_pread64 => &"read",
        libc::SYS_pwrite64 => &"write",
        _ => return None,
    })
}

fn change(cx: &Context, name: Name, make: impl FnOnce() -> isize) -> isize {
    let step = cx.descriptor_call(name, None, Location::caller());
    finish(cx, &step, make())
}

fn finish(cx: &Context, step: &SystemCall, result: isize) -> isize {
    cx.system_result(result.min(0) as i64);
    cx.system_wake(step, usize::MAX);
    result
}

/// `attempt` takes a lock on a file without waiting.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn lock(cx: &Context, name: Name, attempt: Call, limit: Option<Duration>) -> isize {
    let attempt = |step: &SystemCall| {
        // SAFETY: the caller makes the same promise.
        let result = unsafe { calls::make(attempt) };
        cx.system_result(result as i64);
        (result != error(libc::EAGAIN)).then(|| cx.system_wake(step, usize::MAX)).map(|_| result)
    };
    repeat(cx, name, limit, attempt).unwrap_or(error(libc::EAGAIN))
}

/// Makes an `attempt`, which does not wait, until one gives a result or `timeout` has passed.
fn repeat(
    cx: &Context,
    name: Name,
    timeout: Option<Duration>,
    mut attempt: impl FnMut(&SystemCall) -> Option<isize>,
) -> Option<isize> {
    let site = Location::caller();
    let may_wait = timeout != Some(Duration::ZERO);
    let deadline =
        timeout.filter(|_| may_wait).map(|timeout| cx.own_elapsed(site).saturating_add(timeout));
    loop {
        let own_left = deadline.map(|deadline| deadline.saturating_sub(cx.own_elapsed(site)));
        let is_last = !may_wait || own_left == Some(Duration::ZERO);
        let (settings, timers_left) = (timers::settings(), timers::update(cx));
        let step = cx.descriptor_call(
            name,
            own_left.into_iter().chain(timers_left).min().filter(|_| !is_last),
            site,
        );
        let result = attempt(&step);
        if result.is_some() || is_last {
            return result;
        }
        // A timer that was set before this step, but after the look at them, woke nobody.
        if settings == timers::settings() {
            cx.system_wait(&step);
        }
    }
}

/// `look` is a poll with a timeout of zero.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn poll(cx: &Context, name: Name, look: Call, timeout: Option<Duration>) -> isize {
    let attempt = |_: &SystemCall| {
        // SAFETY: the caller makes the same promise.
        let ready = unsafe { look.make() };
        cx.system_result(ready as i64);
        (ready != 0).then_some(ready)
    };
    repeat(cx, name, timeout, attempt).unwrap_or(0)
}

/// A call that waits unless its descriptor or its `flags` say not to, for as long as
/// the socket option `timeout` allows.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn transfer(cx: &Context, name: Name, call: Call, timeout: c_int, flags: c_int) -> isize {
    let descriptor = call.int(0);
    if flags & libc::MSG_WAITALL != 0 {
        cx.unsupported("recv with MSG_WAITALL");
    }
    // SAFETY: no pointer is passed.
    let control = |command: c_int, value: c_int| unsafe { libc::fcntl(descriptor, command, value) };
    let is_blocking = || control(libc::F_GETFL, 0) & libc::O_NONBLOCK == 0;
    let may_wait = flags & libc::MSG_DONTWAIT == 0 && is_blocking();
    let limit = if may_wait { network::timeout(descriptor, timeout) } else { Some(Duration::ZERO) };
    let attempt = |step: &SystemCall| {
        let mode = control(libc::F_GETFL, 0);
        control(libc::F_SETFL, mode | libc::O_NONBLOCK);
        // SAFETY: the caller makes the same promise.
        let result = unsafe { calls::make(call) };
        control(libc::F_SETFL, mode);
        cx.system_result(result.min(0) as i64);
        (result != error(libc::EAGAIN)).then(|| {
            if timeout == libc::SO_SNDTIMEO {
                network::flush(descriptor);
            }
            cx.system_wake(step, usize::MAX);
            result
        })
    };
    repeat(cx, name, limit, attempt).unwrap_or(error(libc::EAGAIN))
}
