//! UDP over loopback. A datagram is lost only if its receiver's buffer is full.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use crate::descriptor::{
    events, fail, Common, Descriptor, Edge, Footprint, Object, Read, Received,
};
use crate::descriptor::{IN, OUT};
use crate::network::{internet, route, Network};
use crate::queue::Queue;
use crate::socket::{Address, Kind, Socket, SocketState, DEFAULT_BUFFER};
use crate::Result;

/// A packet's 65,535 bytes, less its headers.
const LONGEST_OVER_IPV4: usize = 65_507;
const LONGEST_OVER_IPV6: usize = 65_527;

pub(crate) struct Udp {
    state: SocketState,
    inbox: RefCell<Queue>,
    /// What `bind` was asked for. It has that again once it is no longer connected.
    asked: RefCell<Option<SocketAddr>>,
}

impl Udp {
    pub fn new(network: &Rc<Network>, kind: Kind) -> Rc<Self> {
        let (inbox, asked) = Default::default();
        network.add(Self { state: SocketState::new(network, kind), inbox, asked })
    }

    fn send(&self, bytes: &[u8], address: Option<SocketAddr>) -> Result<usize> {
        let (state, network) = (&self.state, &self.state.network);
        network.ensure_port(state)?;
        let destination = match address {
            None => return fail(libc::EDESTADDRREQ),
            Some(address) if address.port() == 0 => return fail(libc::EINVAL),
            Some(address) => route(address).0,
        };
        let source = network.source(state, destination)?;
        if bytes.len() > if source.is_ipv4() { LONGEST_OVER_IPV4 } else { LONGEST_OVER_IPV6 } {
            return fail(libc::EMSGSIZE);
        }
        state.take_error()?;
        if state.is_write_shut.get() {
            return fail(libc::EPIPE);
        }
        let is_open = |own: &SocketState| internet(own.remote()).is_none_or(|own| own == source);
        match network.receiver::<Self>((source, destination), is_open) {
            Some(receiver) => receiver.deliver(bytes, source),
            // Only a connected socket is told that the port is closed.
            None if internet(state.remote()) == Some(destination) => {
                state.error.set(libc::ECONNREFUSED);
                state.common.signal(Edge::State);
            }
            None => {}
        }
        state.common.signal(Edge::Room);
        Ok(bytes.len())
    }

    fn deliver(&self, bytes: &[u8], source: SocketAddr) {
        let mut inbox = self.inbox.borrow_mut();
        if inbox.memory() <= self.state.buffer(libc::SO_RCVBUF).unwrap_or(DEFAULT_BUFFER) {
            inbox.push(bytes, Some(Rc::new(Some(Address::Internet(source)).into())));
            self.state.common.signal(Edge::Data);
        }
    }
}

impl Descriptor for Udp {
    fn common(&self) -> &Common {
        &self.state.common
    }

    fn as_socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }

    fn events(&self, _: Duration) -> u32 {
        self.state.ending_events() | OUT | events([(IN, !self.inbox.borrow().is_empty())])
    }

    fn add_neighbours(&self, footprint: &mut Footprint) {
        if let Some(remote) = self.state.remote() {
            footprint.add(Object::NUMBERS);
            self.state.add_bound_to(&remote, footprint);
        }
    }

    fn read(&self, read: Read) -> Result<Received> {
        self.state.take_error()?;
        self.state.datagram_or_end(self.inbox.borrow_mut().read_message(read), read)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.send(bytes, internet(self.state.remote()))
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.inbox.borrow().first_length())
    }
}

impl Socket for Udp {
    fn state(&self) -> &SocketState {
        &self.state
    }

    fn bind(&self, address: Address) -> Result<()> {
        self.state.network.bind_port(&self.state, address.clone())?;
        self.asked.replace(internet(Some(address)));
        Ok(())
    }

    fn connect(&self, address: Address) -> Result<()> {
        let (local, remote) = match internet(Some(address)) {
            Some(address) => {
                let destination = route(address).0;
                (Some(self.state.network.source(&self.state, destination)?), Some(destination))
            }
            None => (self.asked.borrow().filter(|asked| asked.port() != 0), None),
        };
        self.state.local.replace(local.map(Address::Internet));
        self.state.remote.replace(remote.map(Address::Internet));
        Ok(())
    }

    fn send_to(&self, bytes: &[u8], address: Address) -> Result<usize> {
        self.send(bytes, internet(Some(address)))
    }

    /// It takes effect even where it fails.
    fn shutdown(&self, reads: bool, writes: bool) -> Result<()> {
        self.state.shut(reads, writes);
        self.peer_address().map(drop)
    }
}
