//! A schedule's own loopback network: which socket has which address.

use std::cell::{Cell, RefCell};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};

use crate::descriptor::{downcast, fail, push_weak, Descriptor, Footprint, Object};
use crate::socket::{Address, Socket, SocketState, UnixName};
use crate::{Error, Result};

/// `net.ipv4.ip_local_port_range`.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

#[derive(Default)]
pub struct Network {
    sockets: RefCell<Vec<Weak<dyn Socket>>>,
    epolls: RefCell<Vec<Weak<dyn Descriptor>>>,
    objects: Cell<usize>,
    /// Ports and names are handed out in turn, so one that was closed is not soon used again.
    handed_out: Cell<usize>,
    ports_ever_bound: RefCell<Vec<u16>>,
}

pub(crate) fn internet(address: Option<Address>) -> Option<SocketAddr> {
    match address? {
        Address::Internet(address) => Some(address),
        _ => None,
    }
}

/// Where a packet for `address` goes, and the address that it comes from unless its socket has one.
pub(crate) fn route(address: SocketAddr) -> (SocketAddr, IpAddr) {
    let loopback: IpAddr =
        if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    let ip = if address.ip().is_unspecified() { loopback } else { address.ip() };
    (SocketAddr::new(ip, address.port()), loopback)
}

/// Whether a socket that is bound to `bound` gets what is sent to `ip`.
fn covers(socket: &SocketState, bound: IpAddr, ip: IpAddr) -> bool {
    let is_dual = bound.is_ipv6() && !socket.is_on(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY);
    bound == ip || (bound.is_unspecified() && (is_dual || bound.is_ipv4() == ip.is_ipv4()))
}

impl Network {
    /// For any kind of descriptor.
    pub fn new_object(&self) -> Object {
        self.objects.update(|objects| objects + 1);
        Object(self.objects.get())
    }

    pub(crate) fn add_epoll(&self, epoll: Weak<dyn Descriptor>) {
        push_weak(&self.epolls, epoll);
    }

    /// The epolls that watch any of these objects, and are not among them.
    pub fn epolls_beside(&self, objects: &[Object]) -> Vec<Object> {
        let watches_any = |epoll: &Rc<dyn Descriptor>| {
            let mut watched = Footprint::default();
            epoll.add_watched(&mut watched);
            objects.iter().any(|object| watched.objects.contains(object))
        };
        let epolls = self.epolls.borrow();
        let others = epolls
            .iter()
            .flat_map(Weak::upgrade)
            .filter(|own| !objects.contains(&own.common().object()));
        others.filter(watches_any).map(|own| own.common().object()).collect()
    }

    pub(crate) fn add<S: Socket>(&self, socket: S) -> Rc<S> {
        let socket = Rc::new(socket);
        push_weak(&self.sockets, Rc::downgrade(&socket) as _);
        socket
    }

    pub(crate) fn sockets(&self, is_wanted: impl Fn(&SocketState) -> bool) -> Vec<Rc<dyn Socket>> {
        let sockets = self.sockets.borrow();
        sockets.iter().flat_map(Weak::upgrade).filter(|own| is_wanted(own.state())).collect()
    }

    /// The network's own reference to a socket.
    pub(crate) fn reference<S: Socket>(&self, socket: &S) -> Rc<S> {
        let own = self.sockets(|own| std::ptr::eq(own, socket.state())).pop();
        own.and_then(|own| downcast(own)).expect("every socket is added")
    }

    /// The sockets that have this name, or this port on any address.
    pub(crate) fn bound_to(&self, address: &Address) -> Vec<Rc<dyn Socket>> {
        self.sockets(|own| match (&*own.local.borrow(), address) {
            _ if own.has_lost_port.get() => false,
            (Some(Address::Internet(own)), Address::Internet(other)) => own.port() == other.port(),
            (Some(Address::Unix(own)), Address::Unix(other)) if other.node.is_some() => {
                own.node == other.node
            }
            (own, _) => own.as_ref() == Some(address),
        })
    }

    pub fn has_ever_bound(&self, port: u16) -> bool {
        self.ports_ever_bound.borrow().contains(&port)
    }

    /// Whether `socket` may not have `address`, as it listens or not.
    pub(crate) fn is_in_use(&self, socket: &SocketState, address: SocketAddr) -> bool {
        let conflicts = |other: &SocketState| {
            let Some(bound) = internet(other.local()) else { return false };
            let both = |name| [socket, other].iter().all(|own| own.is_on(libc::SOL_SOCKET, name));
            let may_share =
                both(libc::SO_REUSEPORT) || (both(libc::SO_REUSEADDR) && !other.is_listening());
            !std::ptr::eq(other, socket)
                && other.kind().style == socket.kind().style
                && (covers(other, bound.ip(), address.ip())
                    || covers(socket, address.ip(), bound.ip()))
                && !may_share
        };
        self.bound_to(&Address::Internet(address)).iter().any(|other| conflicts(other.state()))
    }

    pub(crate) fn bind_port(&self, socket: &SocketState, address: Address) -> Result<()> {
        let Address::Internet(mut address) = address else { return fail(libc::EAFNOSUPPORT) };
        if socket.has_address() {
            return fail(libc::EINVAL);
        }
        socket.has_fixed_port.set(address.port() != 0);
        if address.port() == 0 {
            let turns = EPHEMERAL_PORTS.map(|_| self.handed_out.replace(self.handed_out.get() + 1));
            let mut ports =
                turns.map(|turn| EPHEMERAL_PORTS.start() + (turn % EPHEMERAL_PORTS.len()) as u16);
            let is_free = |&port: &u16| {
                self.bound_to(&Address::Internet((address.ip(), port).into())).is_empty()
            };
            address.set_port(ports.find(is_free).ok_or(Error::Number(libc::EADDRINUSE))?);
        } else if self.is_in_use(socket, address) {
            return fail(libc::EADDRINUSE);
        }
        self.ports_ever_bound.borrow_mut().push(address.port());
        socket.has_lost_port.set(false);
        socket.local.replace(Some(Address::Internet(address)));
        Ok(())
    }

    /// Gives a socket a port, unless it has one. Returns its address.
    pub(crate) fn ensure_port(&self, socket: &SocketState) -> Result<SocketAddr> {
        if !socket.has_address() {
            let is_v4 = socket.kind().family == libc::AF_INET;
            let any: IpAddr =
                if is_v4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let ip = internet(socket.local()).map_or(any, |former| former.ip());
            self.bind_port(socket, Address::Internet((ip, 0).into()))?;
        }
        Ok(internet(socket.local()).expect("it has a port"))
    }

    /// The address that what `socket` sends to `destination` comes from.
    pub(crate) fn source(
        &self,
        socket: &SocketState,
        destination: SocketAddr,
    ) -> Result<SocketAddr> {
        let own = self.ensure_port(socket)?;
        let source = if own.ip().is_unspecified() { route(destination).1 } else { own.ip() };
        match covers(socket, own.ip(), source) && source.is_ipv4() == destination.is_ipv4() {
            true => Ok((source, own.port()).into()),
            false => fail(libc::ENETUNREACH),
        }
    }

    /// The socket of type `S` that gets what is sent from `source`, among those that are `is_open`.
    pub(crate) fn receiver<S: Descriptor>(
        &self,
        (source, destination): (SocketAddr, SocketAddr),
        is_open: impl Fn(&SocketState) -> bool,
    ) -> Option<Rc<S>> {
        let score = |own: Rc<dyn Socket>| {
            let (state, bound) = (own.state(), internet(own.state().local())?.ip());
            let score = (state.remote().is_some(), !bound.is_unspecified(), bound.is_ipv4());
            let is_candidate = is_open(state) && covers(state, bound, destination.ip());
            Some((score, downcast::<S>(own)?)).filter(|_| is_candidate)
        };
        let mut candidates = Vec::from_iter(
            self.bound_to(&Address::Internet(destination)).into_iter().filter_map(score),
        );
        let best = candidates.iter().map(|(score, _)| *score).max()?;
        candidates.retain(|(score, _)| *score == best);
        // Linux spreads the senders over the sockets of `SO_REUSEPORT`.
        Some(candidates.swap_remove(usize::from(source.port()) % candidates.len()).1)
    }

    /// The host has made the file of a path.
    pub(crate) fn bind_name(&self, socket: &SocketState, address: Address) -> Result<()> {
        let Address::Unix(mut name) = address else { return fail(libc::EINVAL) };
        if socket.local().is_some() {
            return if name.text.is_empty() { Ok(()) } else { fail(libc::EINVAL) };
        }
        if name.text.is_empty() {
            name.text =
                format!("\0{:05x}", self.handed_out.replace(self.handed_out.get() + 1)).into();
        }
        if self.named(socket, &name).is_some() {
            return fail(libc::EADDRINUSE);
        }
        socket.local.replace(Some(Address::Unix(name)));
        Ok(())
    }

    /// Each kind of socket has abstract names of its own. An accepted socket only shows its listener's.
    fn named(&self, asker: &SocketState, name: &UnixName) -> Option<Rc<dyn Socket>> {
        let has_it = |own: &Rc<dyn Socket>| {
            (name.node.is_some() || own.state().kind() == asker.kind())
                && !own.state().was_accepted.get()
        };
        self.bound_to(&Address::Unix(name.clone())).into_iter().find(has_it)
    }

    pub(crate) fn find_name<S: Descriptor>(
        &self,
        asker: &SocketState,
        address: &Address,
    ) -> Result<Rc<S>> {
        let Address::Unix(name) = address else { return fail(libc::EINVAL) };
        let found = self.named(asker, name).ok_or(Error::Number(libc::ECONNREFUSED))?;
        let is_alike = found.state().kind() == asker.kind();
        downcast(found).filter(|_| is_alike).ok_or(Error::Number(libc::EPROTOTYPE))
    }
}
