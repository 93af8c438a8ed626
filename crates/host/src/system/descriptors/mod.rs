//! Calls on files, pipes, sockets, timers and epoll.
//!
//! Files are real descriptors, on the private view. All else is an object of `selvedge_kernel`, and
//! its number is held by a real descriptor of the same kind, which is never connected or written.
//! So Linux still checks arguments, gives out numbers, and answers calls such as `fstat`.

mod addresses;
mod control;
mod faults;
mod files;
mod mappings;
mod options;
mod real;
mod sockets;
mod steps;
mod table;
mod timers;
mod transfers;
mod waits;

use std::rc::Rc;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{Counter, Descriptor, Epoll, PipeEnd, Result, Timer};

pub(super) use files::is_on_system_file;
pub(super) use transfers::is_printing;

use super::time::start_of;
use super::{make, refuse, Name};
use control::open_pair;

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    if !is_printing(cx, call) {
        cx.note_possible_chance();
    }
    // SAFETY: the caller makes the same promise, and a fault only shortens a buffer.
    unsafe { faults::around(cx, call, &|call| perform_as_given(cx, call)) }
}

/// # Safety
/// The arguments must be valid for the call.
unsafe fn perform_as_given(cx: &Context, call: Call) -> Result<isize> {
    use libc::*;
    let object = || table::network(cx).new_object();
    let flags_if = |number, index| if call.number() == number { call.int(index) } else { 0 };
    // SAFETY: the caller makes the same promise.
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    unsafe {
        match call.number() {
            SYS_pipe | SYS_pipe2 if flags_if(SYS_pipe2, 1) & O_DIRECT != 0 => {
                refuse("pipe2, with O_DIRECT")
            }
            SYS_pipe | SYS_pipe2 => {
                open_pair(cx, &"pipe", call, (0, flags_if(SYS_pipe2, 1)), || {
                    PipeEnd::pair(object()).map(|end| end as Rc<dyn Descriptor>)
                })
            }
            SYS_eventfd | SYS_eventfd2 => {
                let flags = flags_if(SYS_eventfd2, 1);
                let counter =
                    || Counter::new(object(), call.int(0) as u32, flags & EFD_SEMAPHORE != 0);
                control::open(cx, &"eventfd", call, flags, || Ok(Rc::new(counter())))
            }
            SYS_epoll_create | SYS_epoll_create1 => {
                control::open(cx, &"epoll_create", call, 0, || Ok(Epoll::new(&table::network(cx))))
            }
            SYS_timerfd_create => {
                let timer = || Timer::new(object(), start_of(cx, call.int(0)));
                control::open(cx, &"timerfd_create", call, call.int(1), || Ok(Rc::new(timer())))
            }
            SYS_timerfd_settime | SYS_timerfd_gettime => timers::perform(cx, call),
            SYS_socket | SYS_socketpair => sockets::create(cx, call),
            SYS_bind => sockets::bind(cx, call),
            SYS_listen => sockets::listen(cx, call),
            SYS_connect => sockets::connect(cx, call),
            SYS_accept | SYS_accept4 => sockets::accept(cx, call, flags_if(SYS_accept4, 3)),
            SYS_shutdown => sockets::shutdown(cx, call),
            SYS_getsockname | SYS_getpeername => sockets::tell_address(cx, call),
            SYS_setsockopt => options::set(cx, call),
            SYS_getsockopt => options::get(cx, call),
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg => transfers::receive(cx, call),
            SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg => transfers::send(cx, call),
            // With this offset they are `readv` and `writev`.
            SYS_preadv2 | SYS_pwritev2
                if call.word(3) as i64 == -1 && table::get(cx, call.int(0)).is_some() =>
            {
                refuse("preadv2 or pwritev2, on a pipe or a socket")
            }
            SYS_splice | SYS_sendfile => transfers::relay(cx, call),
            SYS_poll | SYS_ppoll => waits::poll(cx, call),
            SYS_select | SYS_pselect6 => waits::select(cx, call),
            SYS_epoll_ctl => waits::control_epoll(cx, call),
            SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => waits::wait_for_epoll(cx, call),
            SYS_close | SYS_close_range | SYS_dup | SYS_dup2 | SYS_dup3 => {
                control::renumber(cx, call)
            }
            SYS_fcntl if matches!(call.int(1), F_DUPFD | F_DUPFD_CLOEXEC) => {
                control::renumber(cx, call)
            }
            // Reading this flag is no step, since a debug build does so before each close.
            SYS_fcntl if call.int(1) == F_SETFD => {
                cx.note_forced_order();
                make(call)
            }
            SYS_fcntl | SYS_ioctl if table::get(cx, call.int(0)).is_some() => {
                control::configure(cx, call)
            }
            _ => files::perform(cx, call),
        }
    }
}
