//! Socket addresses, to and from their C form, and which of them a test may use.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::slice;

use selvedge_confinement::calls::Call;
use selvedge_confinement::files::{with_view, Location};
use selvedge_kernel::{fail, Address, Error, Kind, Network, Result, SocketState, UnixName};

use crate::system::{make, refuse};

const DOMAIN_NAMES: u16 = 53;
/// Lower ports need a privilege.
const FIRST_ORDINARY_PORT: u16 = 1_024;

/// # Safety
/// The address must be null, or have that many bytes.
pub(super) unsafe fn read(kind: Kind, address: *const u8, length: c_int) -> Result<Address> {
    if !(2..=size_of::<libc::sockaddr_storage>() as c_int).contains(&length) || address.is_null() {
        return fail(if address.is_null() && length > 0 { libc::EFAULT } else { libc::EINVAL });
    }
    // SAFETY: the caller makes the same promise.
    let (family, rest) = unsafe { slice::from_raw_parts(address, length as usize) }.split_at(2);
    let port = || u16::from_be_bytes([rest[0], rest[1]]);
    Ok(match (c_int::from(u16::from_ne_bytes([family[0], family[1]])), kind.family) {
        (libc::AF_UNSPEC, _) => Address::Unspecified,
        (libc::AF_INET, libc::AF_INET) if rest.len() >= 14 => {
            Address::Internet((Ipv4Addr::new(rest[2], rest[3], rest[4], rest[5]), port()).into())
        }
        (libc::AF_INET6, libc::AF_INET6)
            if let Some(&ip) = rest.get(6..).and_then(<[u8]>::first_chunk::<16>) =>
        {
            Address::Internet((Ipv6Addr::from(ip).to_canonical(), port()).into())
        }
        // A UDP socket for IPv6 takes an address of IPv4 too.
        (libc::AF_INET, libc::AF_INET6) if kind.style == libc::SOCK_DGRAM => {
            // SAFETY: as above.
            return unsafe { read(Kind { family: libc::AF_INET, ..kind }, address, length) };
        }
        (libc::AF_UNIX, libc::AF_UNIX) if length as usize <= size_of::<libc::sockaddr_un>() => {
            let path = rest.split(|&byte| byte == 0).next().filter(|path| !path.is_empty());
            Address::Unix(UnixName { text: path.unwrap_or(rest).to_vec(), node: None })
        }
        (_, libc::AF_INET) if rest.len() >= 14 => return fail(libc::EAFNOSUPPORT),
        _ => return fail(libc::EINVAL),
    })
}

/// `None` is a socket's address before it is bound.
pub(super) fn encode(kind: Kind, address: Option<&Address>) -> Vec<u8> {
    let mut bytes = (kind.family as u16).to_ne_bytes().to_vec();
    let internet = match address {
        Some(Address::Internet(address)) => *address,
        Some(Address::Unix(name)) => {
            bytes.extend(name.text.iter().chain(name.node.map(|_| &0)));
            return bytes;
        }
        _ if kind.family == libc::AF_UNIX => return bytes,
        _ if kind.family == libc::AF_INET => (Ipv4Addr::UNSPECIFIED, 0).into(),
        _ => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    bytes.extend(internet.port().to_be_bytes());
    let in_ipv6 = |ip: Ipv6Addr| [&[0; 4][..], &ip.octets(), &[0; 4]].concat();
    bytes.extend(match internet.ip() {
        IpAddr::V4(ip) if kind.family == libc::AF_INET => [&ip.octets()[..], &[0; 8]].concat(),
        IpAddr::V4(ip) => in_ipv6(ip.to_ipv6_mapped()),
        IpAddr::V6(ip) => in_ipv6(ip),
    });
    bytes
}

/// Gives the caller as much of a value as it has room for, and the whole length.
///
/// # Safety
/// `place` must be null, or have as many bytes as `length` says.
pub(super) unsafe fn put(bytes: &[u8], place: *mut u8, length: *mut libc::socklen_t) {
    // SAFETY: the caller makes the same promise.
    unsafe {
        if let Some(length) = length.as_mut().filter(|_| !place.is_null()) {
            place.copy_from(bytes.as_ptr(), bytes.len().min(*length as usize));
            *length = bytes.len() as libc::socklen_t;
        }
    }
}

/// The path of an address, unless it is abstract or of another family.
pub(super) fn path_of(address: &Address) -> Option<Location<'_>> {
    match address {
        Address::Unix(UnixName { text, .. }) if text.first().is_some_and(|&first| first != 0) => {
            Some(Location { folder: libc::AT_FDCWD, path: text })
        }
        _ => None,
    }
}

pub(super) fn with_node(address: &Address, node: usize) -> Address {
    let text = path_of(address).map_or_else(Vec::new, |location| location.path.to_vec());
    Address::Unix(UnixName { text, node: Some(node) })
}

/// The address with its file, if it has a path.
pub(super) fn located(address: &Address) -> Result<Address> {
    let Some(location) = path_of(address) else { return Ok(address.clone()) };
    with_view(|view| {
        let node = view.find(location, true)?;
        view.permit(node, libc::W_OK)?;
        match view.origin(node).is_some() && !view.is_file_node(node) {
            true => refuse("connect, to another process"),
            false => Ok(with_node(address, node.index())),
        }
    })
}

fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified()
}

/// Binds a real socket for a moment. It conflicts with a listener, and with no other such trial.
fn try_really(kind: Kind, address: SocketAddr) -> Result<()> {
    let (bytes, yes) = (encode(kind, Some(&Address::Internet(address))), 1 as c_int);
    // SAFETY: each pointer is to a local of the size that is given.
    unsafe {
        let number = make(Call::new(libc::SYS_socket, [kind.family as usize, kind.style as usize]))?
            as usize;
        let option = [
            number,
            libc::SOL_SOCKET as usize,
            libc::SO_REUSEADDR as usize,
            (&raw const yes).addr(),
            4,
        ];
        let result = make(Call::new(libc::SYS_setsockopt, option)).and_then(|_| {
            make(Call::new(libc::SYS_bind, [number, bytes.as_ptr().addr(), bytes.len()]))
        });
        Call::new(libc::SYS_close, [number]).make();
        result.map(drop)
    }
}

/// Fails as Linux would for an address that this machine lacks, or a port that this user may not have.
pub(super) fn expect_bindable(kind: Kind, address: &Address) -> Result<()> {
    let &Address::Internet(address) = address else { return Ok(()) };
    if !is_local(address.ip())
        || address.is_ipv6()
        || (1..FIRST_ORDINARY_PORT).contains(&address.port())
    {
        match try_really(kind, address) {
            Ok(()) | Err(Error::Number(libc::EADDRINUSE)) => {}
            error => return error,
        }
    }
    match is_local(address.ip()) {
        true => Ok(()),
        false => refuse(format!("bind, to {address}, which other machines can reach")),
    }
}

/// Refuses an address at which something outside the schedule would answer. To say that nothing is
/// there would let a test pass that never reached its server.
pub(super) fn expect_private(
    name: &str,
    network: &Network,
    socket: &SocketState,
    address: &Address,
) -> Result<()> {
    let &Address::Internet(address) = address else { return Ok(()) };
    if !is_local(address.ip()) {
        return refuse(format!("{name}, to {address} on another machine"));
    }
    let is_taken =
        || matches!(try_really(socket.kind(), address), Err(Error::Number(libc::EADDRINUSE)));
    match address.port() {
        port if port == 0 || network.has_ever_bound(port) => Ok(()),
        port if port == DOMAIN_NAMES || is_taken() => {
            refuse(format!("{name}, to another process at {address}"))
        }
        _ => Ok(()),
    }
}
