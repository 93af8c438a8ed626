//! A Unix socket that has connections: `SOCK_STREAM`, or `SOCK_SEQPACKET`, which keeps boundaries.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{events, fail, Common, Descriptor, Edge, Footprint, Read, Received};
use crate::descriptor::{HANG_UP, IN, OUT};
use crate::network::Network;
use crate::queue::Queue;
use crate::socket::{Address, Kind, Socket, SocketState, UnixName, DEFAULT_BUFFER};
use crate::Result;

/// A longer write is sent in parts.
const LONGEST_PART: usize = 36_544;

pub(crate) struct UnixStream {
    state: SocketState,
    peer: RefCell<Weak<UnixStream>>,
    inbox: RefCell<Queue>,
    /// Of a listener: the connections that it can hand out.
    established: RefCell<VecDeque<Rc<UnixStream>>>,
}

/// A socket's address, as another is told it.
pub(crate) fn name_of(socket: &SocketState) -> Address {
    socket.local().unwrap_or(Address::Unix(UnixName::default()))
}

impl UnixStream {
    pub fn new(network: &Rc<Network>, kind: Kind) -> Rc<Self> {
        let (peer, inbox, established) = Default::default();
        network.add(Self { state: SocketState::new(network, kind), peer, inbox, established })
    }

    pub fn pair(network: &Rc<Network>, kind: Kind) -> [Rc<Self>; 2] {
        let pair = [(); 2].map(|()| Self::new(network, kind));
        Self::join(&pair[0], &pair[1]);
        pair
    }

    fn join(first: &Rc<Self>, second: &Rc<Self>) {
        for (own, other) in [(first, second), (second, first)] {
            own.peer.replace(Rc::downgrade(other));
            own.state.remote.replace(Some(name_of(&other.state)));
        }
    }

    fn peer(&self) -> Option<Rc<Self>> {
        self.peer.borrow().upgrade()
    }

    fn is_connected(&self) -> bool {
        self.state.remote.borrow().is_some()
    }

    fn keeps_boundaries(&self) -> bool {
        self.state.kind().style == libc::SOCK_SEQPACKET
    }

    /// What it has sent counts against its own buffer until that is read.
    fn buffer(&self) -> (usize, usize) {
        let used = self.peer().map_or(0, |peer| peer.inbox.borrow().memory());
        (used, self.state.buffer(libc::SO_SNDBUF).unwrap_or(DEFAULT_BUFFER))
    }
}

impl Descriptor for UnixStream {
    fn common(&self) -> &Common {
        &self.state.common
    }

    fn as_socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }

    fn events(&self, _: Duration) -> u32 {
        let ((used, size), listens) = (self.buffer(), self.state.is_listening());
        self.state.ending_events()
            | events([
                (IN, !self.inbox.borrow().is_empty() || !self.established.borrow().is_empty()),
                (OUT, !listens && used * 4 <= size),
                (HANG_UP, !listens && !self.is_connected()),
            ])
    }

    fn add_neighbours(&self, footprint: &mut Footprint) {
        let established = self.established.borrow();
        let queued = established.iter().flat_map(|own| own.peer().into_iter().chain([own.clone()]));
        self.peer()
            .into_iter()
            .chain(queued)
            .for_each(|other| footprint.add(other.common().object()));
    }

    fn read(&self, read: Read) -> Result<Received> {
        if !self.is_connected() {
            return fail(if self.keeps_boundaries() { libc::ENOTCONN } else { libc::EINVAL });
        }
        let mut inbox = self.inbox.borrow_mut();
        if inbox.is_empty() || self.keeps_boundaries() {
            self.state.take_error()?;
        }
        let received = match self.keeps_boundaries() {
            true => inbox.read_message(read),
            false => (!inbox.is_empty()).then(|| inbox.read_stream(read)),
        };
        let sender = self.peer().filter(|_| received.is_some() && !read.peeks);
        sender.inspect(|sender| sender.common().signal(Edge::Room));
        received
            .or(self.state.is_read_shut.get().then(Received::default))
            .map_or(fail(libc::EAGAIN), Ok)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let (keeps_boundaries, (_, size)) = (self.keeps_boundaries(), self.buffer());
        if keeps_boundaries {
            self.state.take_error()?;
        }
        let peer = match self.peer() {
            _ if !self.is_connected() => return fail(libc::ENOTCONN),
            _ if keeps_boundaries && bytes.len() > size => return fail(libc::EMSGSIZE),
            Some(peer) if !self.state.is_write_shut.get() => peer,
            _ => return fail(libc::EPIPE),
        };
        let parts = match keeps_boundaries {
            true => vec![bytes],
            false => Vec::from_iter(bytes.chunks(LONGEST_PART.min(size / 2))),
        };
        let mut taken = None;
        for part in parts.into_iter().take_while(|_| self.buffer().0 < size) {
            if peer.state.is_read_shut.get() {
                return fail(libc::EPIPE);
            }
            peer.inbox.borrow_mut().push(part, Some(self.state.local.clone()));
            peer.common().signal(Edge::Data);
            *taken.get_or_insert(0) += part.len();
        }
        taken
            .or((bytes.is_empty() && !keeps_boundaries).then_some(0))
            .map_or(fail(libc::EAGAIN), Ok)
    }

    fn unread(&self) -> Result<usize> {
        if self.state.is_listening() {
            return fail(libc::EINVAL);
        }
        Ok(self.inbox.borrow().unread())
    }
}

impl Socket for UnixStream {
    fn state(&self) -> &SocketState {
        &self.state
    }

    fn bind(&self, address: Address) -> Result<()> {
        self.state.network.bind_name(&self.state, address)?;
        self.peer().inspect(|peer| _ = peer.state.remote.replace(self.state.local()));
        Ok(())
    }

    fn connect(&self, address: Address) -> Result<()> {
        let network = &self.state.network;
        let listener = network.find_name::<Self>(&self.state, &address)?;
        match listener.state.backlog.get().filter(|_| !listener.state.is_read_shut.get()) {
            None => return fail(libc::ECONNREFUSED),
            Some(most) if listener.established.borrow().len() > most => return fail(libc::EAGAIN),
            _ if self.is_connected() => return fail(libc::EISCONN),
            _ if self.state.is_listening() => return fail(libc::EINVAL),
            _ => {}
        }
        let server = Self::new(network, self.state.kind());
        server.state.begin_as_accepted(
            &listener.state,
            listener.state.local(),
            name_of(&self.state),
        );
        Self::join(&network.reference(self), &server);
        listener.established.borrow_mut().push_back(server);
        listener.common().signal(Edge::Data);
        Ok(())
    }

    fn listen(&self, backlog: usize) -> Result<()> {
        if self.is_connected() || self.state.local().is_none() {
            return fail(libc::EINVAL);
        }
        self.state.set_backlog(backlog);
        Ok(())
    }

    fn accept(&self) -> Result<Rc<dyn Socket>> {
        let waits = !self.state.is_read_shut.get() || self.common().is_nonblocking();
        match self.established.borrow_mut().pop_front() {
            Some(server) => Ok(server),
            None => {
                fail(if self.state.is_listening() && waits { libc::EAGAIN } else { libc::EINVAL })
            }
        }
    }

    fn send_to(&self, bytes: &[u8], _: Address) -> Result<usize> {
        match self.is_connected() {
            _ if self.keeps_boundaries() => self.write(bytes),
            true => fail(libc::EISCONN),
            false => fail(libc::EOPNOTSUPP),
        }
    }

    fn shutdown(&self, reads: bool, writes: bool) -> Result<()> {
        self.state.shut(reads, writes);
        self.peer().inspect(|peer| peer.state.shut(writes, reads));
        Ok(())
    }
}

impl Drop for UnixStream {
    fn drop(&mut self) {
        let unaccepted = Vec::from_iter(self.established.take().iter().flat_map(|own| own.peer()));
        let unheard = self.peer().filter(|_| !self.inbox.borrow().is_empty());
        unaccepted.iter().chain(&unheard).for_each(|other| other.state.error.set(libc::ECONNRESET));
        self.peer().inspect(|peer| peer.state.shut(true, true));
    }
}
