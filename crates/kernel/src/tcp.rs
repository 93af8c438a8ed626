//! TCP over loopback, as `net/ipv4/tcp.c` behaves when no packet is lost or late.
//!
//! There is no `TIME_WAIT`, so a port is free as soon as its socket is closed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Edge, Footprint, Read, Received};
use crate::descriptor::{HANG_UP, IN, OUT};
use crate::network::{internet, route, Network};
use crate::queue::Queue;
use crate::socket::{Address, Kind, Socket, SocketState};
use crate::Result;

/// About what Linux lets the two buffers grow to while nothing is read, unless they are set.
const SEND_BUFFER: usize = 2_560 << 10;
const RECEIVE_BUFFER: usize = 128 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// It may be listening.
    #[default]
    Unconnected,
    /// Its listener's backlog is full.
    Waiting,
    Open,
    /// By a reset, or by a FIN in each direction.
    Closed,
}

pub(crate) struct Tcp {
    state: SocketState,
    phase: Cell<Phase>,
    /// No call of `connect` has yet said how the connection went.
    is_connecting: Cell<bool>,
    has_received_fin: Cell<bool>,
    /// While it waits, its listener.
    peer: RefCell<Weak<Tcp>>,
    inbox: RefCell<Queue>,
    /// Of a listener: the connections that it can hand out, and the clients that wait for room.
    established: RefCell<VecDeque<Rc<Tcp>>>,
    waiting: RefCell<VecDeque<Weak<Tcp>>>,
}

impl Tcp {
    pub fn new(network: &Rc<Network>, kind: Kind) -> Rc<Self> {
        let (phase, is_connecting, has_received_fin, peer, inbox, established, waiting) =
            Default::default();
        let state = SocketState::new(network, kind);
        network.add(Self {
            state,
            phase,
            is_connecting,
            has_received_fin,
            peer,
            inbox,
            established,
            waiting,
        })
    }

    fn peer(&self) -> Option<Rc<Self>> {
        self.peer.borrow().upgrade()
    }

    fn capacity(&self, peer: &Self) -> usize {
        self.state.buffer(libc::SO_SNDBUF).unwrap_or(SEND_BUFFER)
            + peer.state.buffer(libc::SO_RCVBUF).unwrap_or(RECEIVE_BUFFER)
    }

    fn is_writable(&self) -> bool {
        self.peer().is_none_or(|peer| peer.inbox.borrow().unread() * 3 <= self.capacity(&peer) * 2)
    }

    fn end(&self) {
        self.phase.set(Phase::Closed);
        self.state.give_up_port();
    }

    fn receive_fin(&self) {
        self.has_received_fin.set(true);
        self.state.shut(true, false);
        if self.state.is_write_shut.get() {
            self.end();
        }
    }

    fn receive_reset(&self) {
        self.state.error.set(match self.phase.get() {
            Phase::Closed => return,
            Phase::Unconnected | Phase::Waiting => libc::ECONNREFUSED,
            Phase::Open if self.has_received_fin.get() => libc::EPIPE,
            Phase::Open => libc::ECONNRESET,
        });
        self.end();
        self.state.shut(true, true);
    }

    /// Completes the connections of waiting clients, as far as the backlog allows.
    fn admit(&self) {
        while self.state.backlog.get().is_some_and(|most| self.established.borrow().len() <= most) {
            let Some(client) = self.waiting.borrow_mut().pop_front() else { return };
            let Some(client) = client.upgrade().filter(|own| own.phase.get() == Phase::Waiting)
            else {
                continue;
            };
            let server = Self::new(&self.state.network, self.state.kind());
            let source = client.state.local().expect("a client has a port");
            server.state.begin_as_accepted(&self.state, client.state.remote(), source);
            for (own, other) in [(&client, &server), (&server, &client)] {
                own.peer.replace(Rc::downgrade(other));
                own.phase.set(Phase::Open);
                own.state.common.signal(Edge::State);
            }
            self.established.borrow_mut().push_back(server);
            self.state.common.signal(Edge::Data);
        }
    }

    fn stop_listening(&self) {
        if self.state.backlog.take().is_some() {
            self.state.give_up_port();
        }
        for server in self.established.take() {
            server.end();
            server.peer().inspect(|client| client.receive_reset());
        }
        self.waiting
            .take()
            .iter()
            .flat_map(Weak::upgrade)
            .for_each(|client| client.receive_reset());
    }

    fn begin_connecting(&self, address: SocketAddr) -> Result<()> {
        let (network, destination) = (&self.state.network, route(address).0);
        let source = network.source(&self.state, destination)?;
        self.state.local.replace(Some(Address::Internet(source)));
        self.state.remote.replace(Some(Address::Internet(destination)));
        self.is_connecting.set(true);
        self.phase.set(Phase::Waiting);
        match network.receiver::<Self>((source, destination), SocketState::is_listening) {
            Some(listener) => {
                self.peer.replace(Rc::downgrade(&listener));
                listener.waiting.borrow_mut().push_back(Rc::downgrade(&network.reference(self)));
                listener.admit();
            }
            None => self.receive_reset(),
        }
        fail(libc::EINPROGRESS)
    }

    /// Makes it a socket that can connect again.
    fn disconnect(&self) {
        self.phase.set(Phase::Unconnected);
        self.peer.take();
        self.inbox.take();
        self.state.remote.take();
        let SocketState { is_read_shut, is_write_shut, .. } = &self.state;
        [is_read_shut, is_write_shut, &self.is_connecting, &self.has_received_fin]
            .iter()
            .for_each(|flag| flag.set(false));
    }
}

impl Descriptor for Tcp {
    fn common(&self) -> &Common {
        &self.state.common
    }

    fn as_socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }

    fn events(&self, _: Duration) -> u32 {
        if self.state.is_listening() {
            return events([(IN, !self.established.borrow().is_empty())]);
        }
        let has_room = self.state.is_write_shut.get() || self.is_writable();
        self.state.ending_events()
            | events([
                (IN, !self.inbox.borrow().is_empty()),
                (OUT, has_room && self.phase.get() != Phase::Waiting),
                (HANG_UP, matches!(self.phase.get(), Phase::Unconnected | Phase::Closed)),
            ])
    }

    fn add_neighbours(&self, footprint: &mut Footprint) {
        let (established, waiting) = (self.established.borrow(), self.waiting.borrow());
        let clients = established
            .iter()
            .flat_map(|own| own.peer())
            .chain(waiting.iter().flat_map(Weak::upgrade));
        let others = self.peer().into_iter().chain(established.iter().cloned()).chain(clients);
        others.for_each(|other| footprint.add(other.common().object()));
    }

    fn read(&self, read: Read) -> Result<Received> {
        if !self.inbox.borrow().is_empty() {
            let held_up = self.peer().filter(|peer| !peer.is_writable());
            let received = self.inbox.borrow_mut().read_stream(read);
            held_up.inspect(|peer| peer.common().signal(Edge::Room));
            return Ok(received);
        }
        if !self.has_received_fin.get() {
            self.state.take_error()?;
        }
        match self.phase.get() {
            _ if self.state.is_read_shut.get() => Ok(Received::default()),
            Phase::Unconnected | Phase::Closed => fail(libc::ENOTCONN),
            Phase::Waiting | Phase::Open => fail(libc::EAGAIN),
        }
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.state.take_error()?;
        match self.phase.get() {
            Phase::Waiting => return fail(libc::EAGAIN),
            Phase::Open if !self.state.is_write_shut.get() => {}
            _ => return fail(libc::EPIPE),
        }
        if bytes.is_empty() {
            return Ok(0);
        }
        // An end that has been closed, or shut down both ways, answers data with a reset.
        let is_shut = |peer: &Self| peer.state.is_read_shut.get() && peer.state.is_write_shut.get();
        let Some(peer) = self.peer().filter(|peer| !is_shut(peer)) else {
            self.peer().inspect(|peer| peer.receive_reset());
            self.receive_reset();
            return Ok(bytes.len().min(RECEIVE_BUFFER));
        };
        let room = self.capacity(&peer).saturating_sub(peer.inbox.borrow().unread());
        if room == 0 {
            return fail(libc::EAGAIN);
        }
        let taken = &bytes[..bytes.len().min(room)];
        peer.inbox.borrow_mut().push(taken, None);
        peer.common().signal(Edge::Data);
        Ok(taken.len())
    }

    fn unread(&self) -> Result<usize> {
        if self.state.is_listening() {
            return fail(libc::EINVAL);
        }
        Ok(self.inbox.borrow().unread())
    }
}

impl Socket for Tcp {
    fn state(&self) -> &SocketState {
        &self.state
    }

    fn bind(&self, address: Address) -> Result<()> {
        self.state.network.bind_port(&self.state, address)
    }

    fn connect(&self, address: Address) -> Result<()> {
        let Some(address) = internet(Some(address)) else {
            self.peer()
                .filter(|_| self.phase.get() == Phase::Open)
                .inspect(|peer| peer.receive_reset());
            self.stop_listening();
            self.disconnect();
            return Ok(());
        };
        match self.phase.get() {
            Phase::Unconnected if !self.state.is_listening() => {
                self.disconnect();
                self.begin_connecting(address)
            }
            Phase::Waiting => fail(libc::EALREADY),
            _ if !self.is_connecting.take() => fail(libc::EISCONN),
            Phase::Closed => {
                self.disconnect();
                self.state.common.signal(Edge::State);
                self.state.take_error().and(fail(libc::ECONNABORTED))
            }
            _ => Ok(()),
        }
    }

    fn listen(&self, backlog: usize) -> Result<()> {
        if self.phase.get() != Phase::Unconnected {
            return fail(libc::EINVAL);
        }
        let address = self.state.network.ensure_port(&self.state)?;
        if !self.state.is_listening() && self.state.network.is_in_use(&self.state, address) {
            return fail(libc::EADDRINUSE);
        }
        self.disconnect();
        self.state.set_backlog(backlog);
        self.admit();
        Ok(())
    }

    fn accept(&self) -> Result<Rc<dyn Socket>> {
        let Some(server) = self.established.borrow_mut().pop_front() else {
            return fail(if self.state.is_listening() { libc::EAGAIN } else { libc::EINVAL });
        };
        self.admit();
        Ok(server)
    }

    fn send_to(&self, bytes: &[u8], _: Address) -> Result<usize> {
        self.write(bytes)
    }

    fn shutdown(&self, reads: bool, writes: bool) -> Result<()> {
        match self.phase.get() {
            _ if self.state.is_listening() => {
                if reads {
                    self.stop_listening();
                    self.state.common.signal(Edge::State);
                }
            }
            Phase::Unconnected | Phase::Closed => {
                self.state.shut(reads, writes);
                return fail(libc::ENOTCONN);
            }
            Phase::Waiting => {
                self.disconnect();
                self.state.error.set(libc::ECONNRESET);
            }
            Phase::Open => {
                let sends_fin = writes && !self.state.is_write_shut.get();
                self.is_connecting.set(false);
                self.state.shut(reads, writes);
                self.peer().filter(|_| sends_fin).inspect(|peer| peer.receive_fin());
                if sends_fin && self.has_received_fin.get() {
                    self.end();
                }
            }
        }
        Ok(())
    }

    fn reset(&self) {
        if self.phase.get() == Phase::Open {
            self.peer().into_iter().for_each(|peer| peer.receive_reset());
            self.receive_reset();
        }
    }

    fn peer_address(&self) -> Result<Address> {
        let remote = self.state.remote().filter(|_| self.phase.get() == Phase::Open);
        remote.map_or(fail(libc::ENOTCONN), Ok)
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.stop_listening();
        let Some(peer) = self.peer().filter(|_| self.phase.get() == Phase::Open) else { return };
        if !self.inbox.borrow().is_empty() || self.state.resets_at_close() {
            peer.receive_reset();
        } else if !self.state.is_write_shut.get() {
            peer.receive_fin();
        }
    }
}
