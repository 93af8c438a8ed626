//! A Unix socket of `SOCK_DGRAM`. Nothing is lost: a sender waits for room.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{
    downcast, events, fail, Common, Descriptor, Edge, Footprint, Read, Received,
};
use crate::descriptor::{IN, OUT};
use crate::network::Network;
use crate::queue::Queue;
use crate::socket::{Address, Kind, Socket, SocketState, DEFAULT_BUFFER};
use crate::unix_stream::name_of;
use crate::Result;

pub(crate) struct UnixDatagram {
    state: SocketState,
    peer: RefCell<Weak<UnixDatagram>>,
    inbox: RefCell<Queue>,
}

impl UnixDatagram {
    pub fn new(network: &Rc<Network>, kind: Kind) -> Rc<Self> {
        let (peer, inbox) = Default::default();
        network.add(Self { state: SocketState::new(network, kind), peer, inbox })
    }

    pub fn pair(network: &Rc<Network>, kind: Kind) -> [Rc<Self>; 2] {
        let pair = [(); 2].map(|()| Self::new(network, kind));
        pair[0].set_peer(Some(&pair[1]));
        pair[1].set_peer(Some(&pair[0]));
        pair
    }

    fn peer(&self) -> Option<Rc<Self>> {
        self.peer.borrow().upgrade()
    }

    fn has_peer(&self, other: &Self) -> bool {
        std::ptr::eq(self.peer.borrow().as_ptr(), other)
    }

    /// What an earlier peer sent is thrown away.
    fn set_peer(&self, peer: Option<&Rc<Self>>) {
        if self.state.remote().is_some() && !peer.is_some_and(|peer| self.has_peer(peer)) {
            let had_unread = !self.inbox.take().is_empty();
            if let Some(old) = self.peer().filter(|old| had_unread && old.has_peer(self)) {
                old.state.error.set(libc::ECONNRESET);
                old.common().signal(Edge::State);
            }
        }
        self.peer.replace(peer.map(Rc::downgrade).unwrap_or_default());
        self.state.remote.replace(peer.map(|peer| name_of(&peer.state)));
    }

    /// The sockets that are connected to it.
    fn senders(&self) -> impl Iterator<Item = Rc<Self>> + '_ {
        let alike = self.state.network.sockets(|own| own.kind() == self.state.kind());
        alike.into_iter().filter_map(|own| downcast::<Self>(own)).filter(|own| own.has_peer(self))
    }

    fn expect_heard_by(&self, receiver: &Self) -> Result<()> {
        match receiver.state.remote().is_none() || receiver.has_peer(self) {
            true => Ok(()),
            false => fail(libc::EPERM),
        }
    }

    fn buffer(&self) -> usize {
        self.state.buffer(libc::SO_SNDBUF).unwrap_or(DEFAULT_BUFFER)
    }

    fn send(&self, bytes: &[u8], receiver: impl FnOnce() -> Result<Rc<Self>>) -> Result<usize> {
        if bytes.len() > self.buffer() {
            return fail(libc::EMSGSIZE);
        }
        self.state.take_error()?;
        if self.state.is_write_shut.get() {
            return fail(libc::EPIPE);
        }
        let receiver = receiver()?;
        self.expect_heard_by(&receiver)?;
        if receiver.state.is_read_shut.get() {
            return fail(libc::EPIPE);
        }
        if receiver.inbox.borrow().memory() >= self.buffer() {
            return fail(libc::EAGAIN);
        }
        receiver.inbox.borrow_mut().push(bytes, Some(self.state.local.clone()));
        receiver.common().signal(Edge::Data);
        Ok(bytes.len())
    }
}

impl Descriptor for UnixDatagram {
    fn common(&self) -> &Common {
        &self.state.common
    }

    fn as_socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }

    fn events(&self, _: Duration) -> u32 {
        let has_room =
            self.peer().is_none_or(|peer| peer.inbox.borrow().memory() * 4 <= self.buffer());
        self.state.ending_events()
            | events([(IN, !self.inbox.borrow().is_empty()), (OUT, has_room)])
    }

    fn add_neighbours(&self, footprint: &mut Footprint) {
        self.senders().chain(self.peer()).for_each(|other| footprint.add(other.common().object()));
    }

    fn read(&self, read: Read) -> Result<Received> {
        self.state.take_error()?;
        let received = self.inbox.borrow_mut().read_message(read);
        if received.is_some() && !read.peeks {
            self.senders().for_each(|sender| sender.common().signal(Edge::Room));
        }
        self.state.datagram_or_end(received, read)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.send(bytes, || {
            self.peer_address()?;
            self.peer().map(Ok).unwrap_or_else(|| {
                self.set_peer(None);
                fail(libc::ECONNREFUSED)
            })
        })
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.inbox.borrow().first_length())
    }
}

impl Socket for UnixDatagram {
    fn state(&self) -> &SocketState {
        &self.state
    }

    fn bind(&self, address: Address) -> Result<()> {
        self.state.network.bind_name(&self.state, address)?;
        self.senders().for_each(|sender| _ = sender.state.remote.replace(self.state.local()));
        Ok(())
    }

    fn connect(&self, address: Address) -> Result<()> {
        let find = || self.state.network.find_name::<Self>(&self.state, &address);
        let peer = (address != Address::Unspecified).then(find).transpose()?;
        peer.iter().try_for_each(|peer| self.expect_heard_by(peer))?;
        self.set_peer(peer.as_ref());
        Ok(())
    }

    fn send_to(&self, bytes: &[u8], address: Address) -> Result<usize> {
        self.send(bytes, || self.state.network.find_name(&self.state, &address))
    }

    fn shutdown(&self, reads: bool, writes: bool) -> Result<()> {
        self.state.shut(reads, writes);
        Ok(())
    }
}
