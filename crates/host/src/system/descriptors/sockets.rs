//! Making sockets, and connecting them.

use std::ffi::c_int;
use std::rc::Rc;

use selvedge_confinement::calls::Call;
use selvedge_confinement::files::with_view;
use selvedge_engine::exec::{Context, Simulated};
use selvedge_kernel::{
    fail, new_socket, new_socket_pair, Address, Descriptor, Error, Kind, Result, Socket,
};

use super::control::{adopt, open, open_pair};
use super::steps::{self, Attempt, Plan};
use super::{addresses, table};
use crate::system::{make, refuse};

const FLAGS: c_int = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

pub(super) fn socket_of(descriptor: &dyn Descriptor) -> Result<&dyn Socket> {
    descriptor.as_socket().ok_or(Error::Number(libc::ENOTSOCK))
}

/// Adds what a call that reaches for `address` depends on.
pub(super) fn plan_for_address(own: &dyn Descriptor, address: Result<Address>, plan: &mut Plan) {
    plan_with_numbers(own, plan);
    let (Some(socket), Ok(address)) = (own.as_socket(), address) else { return };
    if addresses::path_of(&address).is_some() {
        plan.add_files();
    }
    if let Ok(address) = addresses::located(&address) {
        socket.state().add_bound_to(&address, &mut plan.footprint);
    }
}

/// The address of `bind` or `connect`.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn address_in(call: Call, own: &dyn Descriptor) -> Result<Address> {
    // SAFETY: the caller makes the same promise.
    unsafe { addresses::read(socket_of(own)?.state().kind(), call.pointer(1), call.int(2)) }
}

/// `socket` or `socketpair`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn create(cx: &Context, call: Call) -> Result<isize> {
    let (kind, network) =
        (Kind { family: call.int(0), style: call.int(1) & !FLAGS }, table::network(cx));
    let is_usual = [0, libc::IPPROTO_TCP, libc::IPPROTO_UDP].contains(&call.int(2))
        || kind.family == libc::AF_UNIX;
    let unknown = || {
        format!(
            "socket, of family {}, type {} and protocol {}",
            kind.family,
            kind.style,
            call.int(2)
        )
    };
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_socket => open(cx, &"socket", call, call.int(1), || {
                let socket = new_socket(&network, kind).filter(|_| is_usual);
                socket.map_or_else(|| refuse(unknown()), |socket| Ok(socket as Rc<dyn Descriptor>))
            }),
            _ if kind.family == libc::AF_UNIX && kind.style != libc::SOCK_RAW => {
                let pair =
                    || new_socket_pair(&network, kind).map(|socket| socket as Rc<dyn Descriptor>);
                open_pair(cx, &"socketpair", call, (3, call.int(1)), pair)
            }
            _ => make(call).and_then(|_| refuse(unknown())),
        }
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn bind(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    let address = |own: &dyn Descriptor| unsafe { address_in(call, own) };
    steps::on(
        cx,
        &"bind",
        call.int(0),
        &|own, plan| plan_for_address(own, address(own), plan),
        &mut |own, _| {
            let (socket, mut address) = (socket_of(&**own)?, address(&**own)?);
            addresses::expect_bindable(socket.state().kind(), &address)?;
            if let Some(location) =
                addresses::path_of(&address).filter(|_| socket.state().local().is_none())
            {
                address = match with_view(|view| view.make(location, libc::S_IFSOCK | 0o777)) {
                    Err(Error::Number(libc::EEXIST)) => return fail(libc::EADDRINUSE),
                    node => addresses::with_node(&address, node?.index()),
                };
            }
            socket.bind(address).and(Ok(Attempt::Changed(0)))
        },
    )
}

fn plan_with_numbers(own: &dyn Descriptor, plan: &mut Plan) {
    plan.add(own);
    plan.add_numbers();
}

pub(super) fn listen(cx: &Context, call: Call) -> Result<isize> {
    steps::on(cx, &"listen", call.int(0), &plan_with_numbers, &mut |own, _| {
        socket_of(&**own)?.listen(call.int(1) as u32 as usize).and(Ok(Attempt::Changed(0)))
    })
}

pub(super) fn shutdown(cx: &Context, call: Call) -> Result<isize> {
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        if own.as_socket().is_some_and(|socket| socket.state().is_listening()) {
            plan.add_numbers();
        }
    };
    steps::on(cx, &"shutdown", call.int(0), &plan, &mut |own, _| {
        let (socket, how) = (socket_of(&**own)?, call.int(1));
        if !(libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how) {
            return fail(libc::EINVAL);
        }
        socket.shutdown(how != libc::SHUT_WR, how != libc::SHUT_RD).and(Ok(Attempt::Changed(0)))
    })
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn connect(cx: &Context, call: Call) -> Result<isize> {
    cx.note_use(Simulated::Network);
    // SAFETY: the caller makes the same promise.
    let address = |own: &dyn Descriptor| unsafe { address_in(call, own) };
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan_for_address(own, address(own), plan);
        plan.wait_as(own, libc::SO_SNDTIMEO);
    };
    let mut is_in_progress = false;
    let result = steps::on(cx, &"connect", call.int(0), &plan, &mut |own, _| {
        let (socket, address) = (socket_of(&**own)?, addresses::located(&address(&**own)?)?);
        addresses::expect_private("connect", &table::network(cx), socket.state(), &address)?;
        let waits = !own.common().is_nonblocking();
        let result = match socket.connect(address.clone()) {
            Err(Error::Number(libc::EINPROGRESS)) if waits => socket.connect(address),
            result => result,
        };
        is_in_progress = waits && matches!(result, Err(Error::Number(libc::EALREADY)));
        if is_in_progress {
            fail(libc::EAGAIN)
        } else {
            result.and(Ok(Attempt::Changed(0)))
        }
    });
    if is_in_progress {
        fail(libc::EINPROGRESS)
    } else {
        result
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn accept(cx: &Context, call: Call, flags: c_int) -> Result<isize> {
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan_with_numbers(own, plan);
        plan.wait_as(own, libc::SO_RCVTIMEO);
    };
    if flags & !FLAGS != 0 {
        return fail(libc::EINVAL);
    }
    steps::on(cx, &"accept", call.int(0), &plan, &mut |own, _| {
        let listener = socket_of(&**own)?;
        let kind = listener.state().kind();
        // SAFETY: the caller makes the same promise, and each option's value outlives its call.
        unsafe {
            // Linux takes a number first, so a connection stays queued if there is none.
            let number = make(Call::new(
                libc::SYS_socket,
                [kind.family as usize, (kind.style | flags) as usize],
            ))?;
            let socket = listener
                .accept()
                .inspect_err(|_| _ = Call::new(libc::SYS_close, [number as usize]).make())?;
            for (level, name, value) in socket.state().settings() {
                let option = [
                    number as usize,
                    level as usize,
                    name as usize,
                    value.as_ptr().addr(),
                    value.len(),
                ];
                Call::new(libc::SYS_setsockopt, option).make();
            }
            addresses::put(
                &addresses::encode(kind, socket.state().remote().as_ref()),
                call.pointer(1),
                call.pointer(2),
            );
            adopt(cx, number as c_int, flags, socket);
            Ok(Attempt::Changed(number))
        }
    })
}

/// `getsockname` or `getpeername`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn tell_address(cx: &Context, call: Call) -> Result<isize> {
    let is_own = call.number() == libc::SYS_getsockname;
    let name = if is_own { &"getsockname" } else { &"getpeername" };
    steps::on(
        cx,
        name,
        call.int(0),
        &|own, plan| plan.footprint.add(own.common().object()),
        &mut |own, _| {
            let socket = socket_of(&**own)?;
            let address =
                if is_own { socket.state().local() } else { Some(socket.peer_address()?) };
            let bytes = addresses::encode(socket.state().kind(), address.as_ref());
            // SAFETY: the caller makes the same promise.
            unsafe { addresses::put(&bytes, call.pointer(1), call.pointer(2)) };
            Ok(Attempt::Looked(0))
        },
    )
}
