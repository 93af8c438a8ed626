//! Socket options. The real socket behind the number checks and keeps each, and the model reads a copy.

use std::ffi::c_int;
use std::slice;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{Descriptor, Error, Result};

use super::sockets::socket_of;
use super::steps::{self, Attempt, Plan};
use crate::process::thread::PROCESS_ID;
use crate::system::{make, refuse};

/// Whether an option is modelled, or changes nothing that can be seen on a loopback that loses no packet.
fn is_known(level: c_int, name: c_int) -> bool {
    use libc::*;
    let known: &[c_int] = match level {
        SOL_SOCKET => &[
            SO_BROADCAST,
            SO_DOMAIN,
            SO_DONTROUTE,
            SO_KEEPALIVE,
            SO_LINGER,
            SO_MARK,
            SO_OOBINLINE,
            SO_PRIORITY,
            SO_PROTOCOL,
            SO_RCVBUF,
            SO_RCVTIMEO,
            SO_REUSEADDR,
            SO_REUSEPORT,
            SO_SNDBUF,
            SO_SNDTIMEO,
            SO_TYPE,
        ],
        IPPROTO_TCP => &[
            TCP_CONGESTION,
            TCP_CORK,
            TCP_FASTOPEN,
            TCP_KEEPCNT,
            TCP_KEEPIDLE,
            TCP_KEEPINTVL,
            TCP_MAXSEG,
            TCP_NODELAY,
            TCP_QUICKACK,
            TCP_SYNCNT,
            TCP_USER_TIMEOUT,
        ],
        IPPROTO_IP => &[IP_MTU_DISCOVER, IP_MULTICAST_LOOP, IP_MULTICAST_TTL, IP_TOS, IP_TTL],
        IPPROTO_IPV6 => &[
            IPV6_MTU_DISCOVER,
            IPV6_MULTICAST_HOPS,
            IPV6_MULTICAST_LOOP,
            IPV6_TCLASS,
            IPV6_UNICAST_HOPS,
            IPV6_V6ONLY,
        ],
        _ => &[],
    };
    known.contains(&name)
}

fn unknown<T>(function: &str, call: Call) -> Result<T> {
    refuse(format!("{function}, with option {} of level {}", call.int(2), call.int(1)))
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn set(cx: &Context, call: Call) -> Result<isize> {
    let (level, name) = (call.int(1), call.int(2));
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        // These decide who else may have its port.
        if [libc::SO_REUSEADDR, libc::SO_REUSEPORT, libc::IPV6_V6ONLY].contains(&name) {
            plan.add_numbers();
        }
    };
    steps::on(cx, &"setsockopt", call.int(0), &plan, &mut |own, _| {
        let socket = socket_of(&**own)?;
        if !is_known(level, name) {
            return unknown("setsockopt", call);
        }
        // SAFETY: the caller makes the same promise, and the kernel has read the value.
        let value = unsafe {
            make(call)?;
            let start = call.pointer::<u8>(3);
            if start.is_null() {
                &[]
            } else {
                slice::from_raw_parts(start, call.int(4) as usize)
            }
        };
        socket.state().set_option(level, name, value.to_vec());
        Ok(Attempt::Changed(0))
    })
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn get(cx: &Context, call: Call) -> Result<isize> {
    steps::on(
        cx,
        &"getsockopt",
        call.int(0),
        &|own, plan| plan.footprint.add(own.common().object()),
        &mut |own, _| {
            let state = socket_of(&**own)?.state();
            // SAFETY: the caller makes the same promise.
            unsafe {
                let numbers = match (call.int(1), call.int(2)) {
                    (libc::SOL_SOCKET, libc::SO_ERROR) => match state.take_error() {
                        Err(Error::Number(number)) => vec![number],
                        _ => vec![0],
                    },
                    (libc::SOL_SOCKET, libc::SO_ACCEPTCONN) => vec![state.is_listening().into()],
                    (libc::SOL_SOCKET, libc::SO_PEERCRED)
                        if state.kind().family == libc::AF_UNIX =>
                    {
                        vec![PROCESS_ID, libc::geteuid() as c_int, libc::getegid() as c_int]
                    }
                    (level, name) if is_known(level, name) => {
                        return make(call).map(Attempt::Looked)
                    }
                    _ => return unknown("getsockopt", call),
                };
                let bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_ne_bytes()));
                super::addresses::put(&bytes, call.pointer(3), call.pointer(4));
            }
            Ok(Attempt::Looked(0))
        },
    )
}
