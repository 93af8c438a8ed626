//! Keeping sockets within the schedule, and their data from lingering in the kernel.

use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::FromRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use selvedge_confinement::calls::{self, Call};
use selvedge_engine::exec::Context;

struct Sockets {
    /// The ports on which the schedule has listened.
    listening: Vec<u16>,
    /// The connections that it has closed at one end: that end's port, and the other's.
    half_closed: Vec<(u16, u16)>,
}

fn sockets() -> MutexGuard<'static, Sockets> {
    static SOCKETS: Mutex<Sockets> =
        Mutex::new(Sockets { listening: Vec::new(), half_closed: Vec::new() });
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Its methods fail if the descriptor is anything else.
fn as_stream(descriptor: c_int) -> Option<ManuallyDrop<TcpStream>> {
    // SAFETY: it is never closed, and lives only for one call on the descriptor.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(descriptor) }))
}

/// # Safety
/// All zeros, and whatever the kernel writes for this option, must be a valid `T`.
unsafe fn option<T>(descriptor: c_int, name: c_int) -> Option<T> {
    let (mut value, mut size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the buffer has that size, and the caller promises the rest.
    unsafe {
        (libc::getsockopt(descriptor, libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut size)
            == 0)
            .then(|| value.assume_init())
    }
}

pub(super) fn timeout(descriptor: c_int, name: c_int) -> Option<Duration> {
    // SAFETY: it is two integers.
    let time: libc::timeval = unsafe { option(descriptor, name) }?;
    Some(Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000))
        .filter(|time| !time.is_zero())
}

/// Sends what Nagle's algorithm would hold back for some real time.
pub(super) fn flush(descriptor: c_int) {
    if let Some(stream) =
        as_stream(descriptor).filter(|stream| stream.nodelay().is_ok_and(|is_set| !is_set))
    {
        let _ = stream.set_nodelay(true).and(stream.set_nodelay(false));
    }
}

/// # Safety
/// `address` must be null, or valid for its family.
unsafe fn internet_address(address: *const libc::sockaddr) -> Option<SocketAddr> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some((address.sin_addr.s_addr.to_ne_bytes(), u16::from_be(address.sin_port)).into())
            }
            libc::AF_INET6 => {
                let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some((address.sin6_addr.s6_addr, u16::from_be(address.sin6_port)).into())
            }
            _ => None,
        }
    }
}

/// # Safety
/// As for [`internet_address`].
pub(super) unsafe fn expect_local(cx: &Context, name: &str, address: *const libc::sockaddr) {
    let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
    // SAFETY: the caller makes the same promise.
    if let Some(address) = unsafe { internet_address(address) }
        .filter(|address| !is_local(address.ip().to_canonical()))
    {
        cx.unsupported(&format!("{name}, to {address} on another machine"));
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn bind(cx: &Context, call: Call) -> isize {
    // SAFETY: the caller makes the same promise, and the address has that many bytes.
    unsafe {
        let is_private = internet_address(call.pointer(1))
            .is_some_and(|address| address.port() == 0)
            || calls::path_in(call.pointer(1), call.int(2) as u32).is_some();
        if !is_private {
            cx.note_outside_effect();
        }
        calls::make(call)
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn listen(call: Call) -> isize {
    // SAFETY: the caller makes the same promise.
    let result = unsafe { call.make() };
    sockets()
        .listening
        .extend(as_stream(call.int(0)).and_then(|socket| Some(socket.local_addr().ok()?.port())));
    result
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn connect(cx: &Context, call: Call) -> isize {
    let descriptor = call.int(0);
    // SAFETY: the caller makes the same promise, and both options are integers.
    let (result, is_stream, peer) = unsafe {
        expect_local(cx, "connect", call.pointer(1));
        (
            calls::make(call),
            option(descriptor, libc::SO_TYPE) == Some(libc::SOCK_STREAM),
            option::<libc::ucred>(descriptor, libc::SO_PEERCRED),
        )
    };
    let port = as_stream(descriptor).and_then(|stream| Some(stream.peer_addr().ok()?.port()));
    let is_foreign_port =
        is_stream && port.is_some_and(|port| !sockets().listening.contains(&port));
    if is_foreign_port
        || peer.is_some_and(|peer| peer.pid != 0 && peer.pid as u32 != std::process::id())
    {
        cx.unsupported("connect, to another process");
    }
    result
}

/// A connection that ends in order keeps its port for a minute, and thousands of
/// schedules would use up the machine's. So the end that closes last resets it,
/// which nobody is left to see.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn close(call: Call) -> isize {
    let (descriptor, mut sockets) = (call.int(0), sockets());
    let stream = as_stream(descriptor).filter(|_| !sockets.listening.is_empty());
    let ports = stream.and_then(|stream| {
        Some((stream.local_addr().ok()?.port(), stream.peer_addr().ok()?.port()))
    });
    if let Some((own, others)) = ports {
        match sockets.half_closed.iter().position(|&ports| ports == (others, own)) {
            Some(place) => {
                sockets.half_closed.swap_remove(place);
                let at_once = libc::linger { l_onoff: 1, l_linger: 0 };
                let size = size_of_val(&at_once) as libc::socklen_t;
                // SAFETY: the option is a `linger`, of that size.
                unsafe {
                    libc::setsockopt(
                        descriptor,
                        libc::SOL_SOCKET,
                        libc::SO_LINGER,
                        (&raw const at_once).cast(),
                        size,
                    )
                };
            }
            None => sockets.half_closed.push((own, others)),
        }
    }
    // SAFETY: the caller makes the same promise.
    unsafe { calls::make(call) }
}
