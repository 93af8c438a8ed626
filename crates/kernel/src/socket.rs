//! What every kind of socket has: addresses, options, and a way to be shut down.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Edge, Footprint, Read, Received};
use crate::descriptor::{ERROR, HANG_UP, IN, READ_HANG_UP};
use crate::network::Network;
use crate::Result;

/// `net.core.rmem_default` and `wmem_default`.
pub(crate) const DEFAULT_BUFFER: usize = 212_992;
const SMALLEST_BUFFER: usize = 4_608;
/// `net.core.somaxconn`.
const LONGEST_BACKLOG: usize = 4_096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub family: c_int,
    /// Such as `SOCK_STREAM`.
    pub style: c_int,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An IPv4 address is never in IPv6's form here.
    Internet(SocketAddr),
    Unix(UnixName),
    /// `AF_UNSPEC`, which undoes a connection.
    Unspecified,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnixName {
    /// A path, or a NUL and an abstract name. Empty for a socket that has no name.
    pub text: Vec<u8>,
    /// The file that a path stands for.
    pub node: Option<usize>,
}

pub trait Socket: Descriptor {
    fn state(&self) -> &SocketState;

    fn bind(&self, address: Address) -> Result<()>;

    /// It gives `EINPROGRESS` and `EALREADY`, as it would on a socket that does not block.
    fn connect(&self, address: Address) -> Result<()>;

    fn listen(&self, _backlog: usize) -> Result<()> {
        fail(libc::EOPNOTSUPP)
    }

    fn accept(&self) -> Result<Rc<dyn Socket>> {
        fail(libc::EOPNOTSUPP)
    }

    fn send_to(&self, bytes: &[u8], address: Address) -> Result<usize>;

    fn shutdown(&self, reads: bool, writes: bool) -> Result<()>;

    /// Ends a connection at both ends, as a reset from the network does. Only TCP has that.
    fn reset(&self) {}

    fn peer_address(&self) -> Result<Address> {
        self.state().remote().map_or(fail(libc::ENOTCONN), Ok)
    }
}

/// A Unix socket may get its name after it has sent something, and its receiver is then told that name.
pub(crate) type SharedAddress = Rc<RefCell<Option<Address>>>;

/// An option as it was set: its level, its name and its value.
type Setting = (c_int, c_int, Vec<u8>);

pub struct SocketState {
    pub(crate) common: Common,
    pub(crate) network: Rc<Network>,
    kind: Kind,
    settings: RefCell<Vec<Setting>>,
    pub(crate) local: SharedAddress,
    /// `bind` was given its port, so it keeps that until it is closed.
    pub(crate) has_fixed_port: Cell<bool>,
    /// Its address still shows a port that it has given up.
    pub(crate) has_lost_port: Cell<bool>,
    pub(crate) remote: RefCell<Option<Address>>,
    /// `Some` while it listens.
    pub(crate) backlog: Cell<Option<usize>>,
    pub(crate) was_accepted: Cell<bool>,
    /// The next call gives it, once.
    pub(crate) error: Cell<c_int>,
    pub(crate) is_read_shut: Cell<bool>,
    pub(crate) is_write_shut: Cell<bool>,
}

impl SocketState {
    pub(crate) fn new(network: &Rc<Network>, kind: Kind) -> Self {
        Self {
            common: Common::new(network.new_object()),
            network: network.clone(),
            kind,
            settings: Default::default(),
            local: Default::default(),
            has_fixed_port: Default::default(),
            has_lost_port: Default::default(),
            remote: Default::default(),
            backlog: Default::default(),
            was_accepted: Default::default(),
            error: Default::default(),
            is_read_shut: Default::default(),
            is_write_shut: Default::default(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn local(&self) -> Option<Address> {
        self.local.borrow().clone()
    }

    pub fn remote(&self) -> Option<Address> {
        self.remote.borrow().clone()
    }

    pub fn is_listening(&self) -> bool {
        self.backlog.get().is_some()
    }

    pub(crate) fn set_backlog(&self, backlog: usize) {
        self.backlog.set(Some(backlog.min(LONGEST_BACKLOG)));
    }

    pub(crate) fn has_address(&self) -> bool {
        self.local.borrow().is_some() && !self.has_lost_port.get()
    }

    pub(crate) fn give_up_port(&self) {
        self.has_lost_port.set(!self.has_fixed_port.get());
    }

    pub fn has_error(&self) -> bool {
        self.error.get() != 0
    }

    pub fn take_error(&self) -> Result<()> {
        match self.error.take() {
            0 => Ok(()),
            number => fail(number),
        }
    }

    pub fn set_option(&self, level: c_int, name: c_int, value: Vec<u8>) {
        let mut settings = self.settings.borrow_mut();
        settings.retain(|own| (own.0, own.1) != (level, name));
        settings.push((level, name, value));
    }

    pub fn settings(&self) -> Vec<Setting> {
        self.settings.borrow().clone()
    }

    /// For the connection that `listener` is to hand out.
    pub(crate) fn begin_as_accepted(
        &self,
        listener: &Self,
        local: Option<Address>,
        remote: Address,
    ) {
        // A Unix socket starts with no options.
        if self.kind.family != libc::AF_UNIX {
            self.settings.replace(listener.settings());
        }
        self.was_accepted.set(true);
        self.has_fixed_port.set(listener.has_fixed_port.get());
        self.local.replace(local);
        self.remote.replace(Some(remote));
    }

    /// The `N` bytes of an option that has been set, from `start` on.
    fn option<const N: usize>(&self, level: c_int, name: c_int, start: usize) -> Option<[u8; N]> {
        let settings = self.settings.borrow();
        let (.., value) = settings.iter().find(|own| (own.0, own.1) == (level, name))?;
        value.get(start..)?.first_chunk().copied()
    }

    pub(crate) fn is_on(&self, level: c_int, name: c_int) -> bool {
        self.option::<4>(level, name, 0).is_some_and(|value| value != [0; 4])
    }

    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    pub fn timeout(&self, name: c_int) -> Option<Duration> {
        let field = |start| self.option(libc::SOL_SOCKET, name, start).map(i64::from_ne_bytes);
        let Ok(seconds) = u64::try_from(field(0)?) else { return Some(Duration::ZERO) };
        let time = Duration::new(seconds, field(8)? as u32 * 1_000);
        (!time.is_zero()).then_some(time)
    }

    /// `SO_RCVBUF` or `SO_SNDBUF`, if it has been set. Linux doubles what it is given.
    pub(crate) fn buffer(&self, name: c_int) -> Option<usize> {
        let size = self.option(libc::SOL_SOCKET, name, 0).map(u32::from_ne_bytes)?;
        Some((2 * DEFAULT_BUFFER.min(size as usize)).max(SMALLEST_BUFFER))
    }

    pub(crate) fn resets_at_close(&self) -> bool {
        self.is_on(libc::SOL_SOCKET, libc::SO_LINGER)
            && self.option(libc::SOL_SOCKET, libc::SO_LINGER, 4) == Some([0; 4])
    }

    pub(crate) fn shut(&self, reads: bool, writes: bool) {
        self.is_read_shut.update(|is_shut| is_shut | reads);
        self.is_write_shut.update(|is_shut| is_shut | writes);
        self.common.signal(Edge::State);
    }

    /// What a read of a datagram socket gives, if it has found this `message` or none.
    pub(crate) fn datagram_or_end(
        &self,
        message: Option<Received>,
        read: Read,
    ) -> Result<Received> {
        let ended = (read.may_wait && self.is_read_shut.get()).then(Received::default);
        message.or(ended).map_or(fail(libc::EAGAIN), Ok)
    }

    /// The events that an error or a shutdown gives.
    pub(crate) fn ending_events(&self) -> u32 {
        let (reads, writes) = (self.is_read_shut.get(), self.is_write_shut.get());
        events([(ERROR, self.has_error()), (IN | READ_HANG_UP, reads), (HANG_UP, reads && writes)])
    }

    /// Adds the sockets that a call with this address could reach.
    pub fn add_bound_to(&self, address: &Address, footprint: &mut Footprint) {
        let bound = self
            .network
            .bound_to(address)
            .into_iter()
            .filter(|own| !own.state().was_accepted.get());
        bound.for_each(|own| footprint.add(own.common().object()));
    }
}
