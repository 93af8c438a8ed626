//! Linux's pipes, sockets, counters, timers and epoll, as plain data in a schedule's own memory.
//!
//! - Never blocked: a call that would wait gives `EAGAIN`, and the host waits for it.
//! - Instant: what is sent has arrived when the call returns, and nothing depends on a real timer.
//! - Closed by drop: an object ends when its last descriptor, and the last call on it, have gone.
//!
//! `tests/unmodified/subjects/descriptor_programs.rs` compares it with the real kernel.

mod counter;
mod descriptor;
mod epoll;
mod network;
mod pipe;
mod queue;
mod socket;
mod tcp;
mod timer;
mod udp;
mod unix_datagram;
mod unix_stream;

pub use counter::Counter;
pub use descriptor::{downcast, fail, Common, Descriptor, Footprint, Object, Read, Received};
pub use epoll::Epoll;
pub use network::Network;
pub use pipe::PipeEnd;
pub use selvedge_confinement::files::{Error, Result};
pub use socket::{Address, Kind, Socket, SocketState, UnixName};
pub use timer::Timer;

use std::rc::Rc;

use tcp::Tcp;
use udp::Udp;
use unix_datagram::UnixDatagram;
use unix_stream::UnixStream;

/// `None` for a kind that is not modelled.
pub fn new_socket(network: &Rc<Network>, kind: Kind) -> Option<Rc<dyn Socket>> {
    use libc::{AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
    Some(match (kind.family, kind.style) {
        (AF_INET | AF_INET6, SOCK_STREAM) => Tcp::new(network, kind),
        (AF_INET | AF_INET6, SOCK_DGRAM) => Udp::new(network, kind),
        (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => UnixStream::new(network, kind),
        (AF_UNIX, SOCK_DGRAM) => UnixDatagram::new(network, kind),
        _ => return None,
    })
}

/// `kind` is of the family `AF_UNIX`.
pub fn new_socket_pair(network: &Rc<Network>, kind: Kind) -> [Rc<dyn Socket>; 2] {
    match kind.style {
        libc::SOCK_DGRAM => UnixDatagram::pair(network, kind).map(|socket| socket as _),
        _ => UnixStream::pair(network, kind).map(|socket| socket as _),
    }
}
