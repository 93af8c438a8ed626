//! Unix sockets that have a path.
//!
//! The path is a node of the view. The socket is really bound to an abstract name, which is no
//! file, and addresses are translated on their way to the kernel and back.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::raw::Call;
use crate::files::{with_view, Error, Location, NodeId, Result};

const FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

/// Both addresses are whole, with their family.
struct Bound {
    node: NodeId,
    given: Vec<u8>,
    real: Vec<u8>,
}

fn bound() -> MutexGuard<'static, Vec<Bound>> {
    static BOUND: Mutex<Vec<Bound>> = Mutex::new(Vec::new());
    BOUND.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// The address must be null, or have that many bytes and outlive the result.
pub unsafe fn path_in<'a>(address: *const u8, size: libc::socklen_t) -> Option<&'a [u8]> {
    // SAFETY: the caller makes the same promise.
    let address = (!address.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(address, size as usize) })?;
    address.strip_prefix(&FAMILY)?.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())
}

fn location(path: &[u8]) -> Location<'_> {
    Location { folder: libc::AT_FDCWD, path }
}

/// No other process has this name, even one in another container on the same network.
fn unique_address() -> Vec<u8> {
    let mut number = 0_u128;
    // SAFETY: the buffer has that size.
    unsafe { Call::new(libc::SYS_getrandom, [(&raw mut number).addr(), size_of::<u128>()]).make() };
    [&FAMILY[..], format!("\0selvedge-{number:032x}").as_bytes()].concat()
}

fn real_address(path: &[u8]) -> Result<Vec<u8>> {
    with_view(|view| {
        let node = view.find(location(path), true)?;
        view.permit(node, libc::W_OK)?;
        let own = bound().iter().find(|bound| bound.node == node).map(|bound| bound.real.clone());
        let outside = || Some([&FAMILY, view.origin(node)?.as_os_str().as_bytes()].concat());
        own.or_else(outside).ok_or(Error::Number(libc::ECONNREFUSED))
    })
}

/// Makes any call. Those with the address of a socket have it translated.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn make(call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise, and each address outlives its call.
    unsafe {
        let path_at = |index| path_in(call.pointer(index), call.int(index + 1) as u32);
        let with_address = |index, address: &[u8]| {
            call.with(index, address.as_ptr().addr()).with(index + 1, address.len()).make()
        };
        let answering = |index| {
            giving_address(call.pointer(index), call.pointer(index + 1), |address, size| {
                call.with(index, address.addr()).with(index + 1, size.addr()).make()
            })
        };
        Ok(match call.number() {
            libc::SYS_bind if let Some(path) = path_at(1) => {
                let node = with_view(|view| view.make(location(path), libc::S_IFSOCK | 0o777));
                let node = node.map_err(|error| match error {
                    Error::Number(libc::EEXIST) => Error::Number(libc::EADDRINUSE),
                    error => error,
                })?;
                let (given, real) = ([&FAMILY, path, &[0]].concat(), unique_address());
                let result = with_address(1, &real);
                match result {
                    0 => bound().push(Bound { node, given, real }),
                    _ => with_view(|view| view.remove_file(location(path)))?,
                }
                result
            }
            libc::SYS_connect if let Some(path) = path_at(1) => {
                with_address(1, &real_address(path)?)
            }
            libc::SYS_sendto if let Some(path) = path_at(4) => {
                with_address(4, &real_address(path)?)
            }
            libc::SYS_sendmsg if let Some(path) = destination(call.pointer(1)) => {
                let (mut message, mut address) =
                    (*call.pointer::<libc::msghdr>(1), real_address(path)?);
                (message.msg_name, message.msg_namelen) =
                    (address.as_mut_ptr().cast(), address.len() as u32);
                call.with(1, (&raw const message).addr()).make()
            }
            libc::SYS_sendmmsg => {
                let messages = (0..call.int(2) as usize)
                    .map(|index| call.pointer::<libc::mmsghdr>(1).add(index));
                if messages.into_iter().any(|message| destination(message.cast()).is_some()) {
                    return Err(Error::Refused("sendmmsg, to a path".to_owned()));
                }
                call.make()
            }
            libc::SYS_getsockname
            | libc::SYS_getpeername
            | libc::SYS_accept
            | libc::SYS_accept4 => answering(1),
            libc::SYS_recvfrom => answering(4),
            libc::SYS_recvmsg if let Some(message) = call.pointer::<libc::msghdr>(1).as_mut() => {
                let given = *message;
                let mut size = given.msg_namelen;
                let result = giving_address(given.msg_name.cast(), &mut size, |address, size| {
                    (message.msg_name, message.msg_namelen) = (address.cast(), *size);
                    let result = call.with(1, (&raw mut *message).addr()).make();
                    *size = message.msg_namelen;
                    result
                });
                (message.msg_name, message.msg_namelen) = (given.msg_name, size);
                result
            }
            _ => call.make(),
        })
    }
}

/// # Safety
/// The message must be null, or valid and outlive the result.
unsafe fn destination<'a>(message: *const libc::msghdr) -> Option<&'a [u8]> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        message.as_ref().and_then(|message| path_in(message.msg_name.cast(), message.msg_namelen))
    }
}

/// Runs `make`, which gives an address and its size, and puts them where the caller wants them.
///
/// # Safety
/// `address` must be null, or have as many bytes as `size` says.
unsafe fn giving_address(
    address: *mut u8,
    size: *mut libc::socklen_t,
    make: impl FnOnce(*mut u8, *mut libc::socklen_t) -> isize,
) -> isize {
    if address.is_null() || size.is_null() || bound().is_empty() {
        return make(address, size);
    }
    let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
    let mut length = buffer.len() as libc::socklen_t;
    let result = make(buffer.as_mut_ptr(), &mut length);
    if result >= 0 {
        let (bound, real) = (bound(), &buffer[..length as usize]);
        let given =
            bound.iter().find(|bound| bound.real == real).map_or(real, |bound| &bound.given);
        // SAFETY: the caller makes the same promise.
        unsafe {
            address.copy_from(given.as_ptr(), given.len().min(*size as usize));
            *size = given.len() as libc::socklen_t;
        }
    }
    result
}
