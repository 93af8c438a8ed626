//! What every kind of descriptor can do.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::socket::{Address, Socket};
use crate::{Error, Result};

pub(crate) const IN: u32 = (libc::EPOLLIN | libc::EPOLLRDNORM) as u32;
pub(crate) const OUT: u32 = (libc::EPOLLOUT | libc::EPOLLWRNORM) as u32;
pub(crate) const ERROR: u32 = libc::EPOLLERR as u32;
pub(crate) const HANG_UP: u32 = libc::EPOLLHUP as u32;
pub(crate) const READ_HANG_UP: u32 = libc::EPOLLRDHUP as u32;

/// Those of the events whose conditions hold.
pub(crate) fn events<const N: usize>(conditions: [(u32, bool); N]) -> u32 {
    conditions.iter().filter(|(_, holds)| *holds).fold(0, |all, (event, _)| all | event)
}

/// Adds to a list, and forgets those on it that have ended.
pub(crate) fn push_weak<T: ?Sized>(list: &RefCell<Vec<Weak<T>>>, new: Weak<T>) {
    let mut list = list.borrow_mut();
    list.retain(|own| own.strong_count() > 0);
    list.push(new);
}

pub fn fail<T>(number: c_int) -> Result<T> {
    Err(Error::Number(number))
}

/// To the search, calls conflict only if they have one of these in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub usize);

impl Object {
    /// Which descriptor numbers, ports and names of sockets are in use.
    pub const NUMBERS: Self = Self(0);
}

/// What a call depends on.
#[derive(Default, PartialEq)]
pub struct Footprint {
    pub objects: Vec<Object>,
    /// Of the timers among them, as times since the schedule began.
    pub deadlines: Vec<Duration>,
}

impl Footprint {
    pub fn add(&mut self, object: Object) {
        if !self.objects.contains(&object) {
            self.objects.push(object);
        }
    }
}

/// A reason for Linux to wake those that wait. An edge-triggered epoll reports nothing without one.
#[derive(Clone, Copy)]
pub(crate) enum Edge {
    Data,
    Room,
    State,
}

/// An epoll's request to hear of a descriptor's edges.
pub(crate) struct Watch {
    /// With its flags. 0 once a one-shot has been reported.
    pub wanted: Cell<u32>,
    /// Its place in the epoll's list of what may be ready, if it is on that.
    pub place: Cell<Option<u64>>,
}

impl Watch {
    pub fn hears(&self, edge: Edge) -> bool {
        self.wanted.get()
            & match edge {
                Edge::Data => IN | libc::EPOLLPRI as u32,
                Edge::Room => OUT,
                Edge::State => u32::MAX,
            }
            != 0
    }

    /// Puts it last on the list, unless it is on it.
    pub fn enlist(&self) {
        static PLACES: AtomicU64 = AtomicU64::new(0);
        self.place.update(|place| place.or_else(|| Some(PLACES.fetch_add(1, Relaxed))));
    }
}

pub struct Common {
    object: Object,
    is_nonblocking: Cell<bool>,
    /// How many there have been of each [`Edge`].
    edges: Cell<[u64; 3]>,
    watches: RefCell<Vec<Weak<Watch>>>,
}

impl Common {
    pub fn new(object: Object) -> Self {
        Self {
            object,
            is_nonblocking: Cell::new(false),
            edges: Cell::default(),
            watches: RefCell::default(),
        }
    }

    pub fn object(&self) -> Object {
        self.object
    }

    pub fn is_nonblocking(&self) -> bool {
        self.is_nonblocking.get()
    }

    pub fn set_nonblocking(&self, is_nonblocking: bool) {
        self.is_nonblocking.set(is_nonblocking);
    }

    /// Says that more data has come, and more room, as they do after a transfer that was short.
    pub fn signal_progress(&self) {
        self.signal(Edge::Data);
        self.signal(Edge::Room);
    }

    pub(crate) fn signal(&self, edge: Edge) {
        let mut edges = self.edges.get();
        edges[edge as usize] += 1;
        self.edges.set(edges);
        let watches = self.watches.borrow();
        watches
            .iter()
            .flat_map(Weak::upgrade)
            .filter(|own| own.hears(edge))
            .for_each(|own| own.enlist());
    }

    pub(crate) fn add_watch(&self, watch: &Rc<Watch>) {
        push_weak(&self.watches, Rc::downgrade(watch));
    }
}

#[derive(Clone, Copy)]
pub struct Read {
    pub most: usize,
    /// It leaves what it reads in place.
    pub peeks: bool,
    pub may_wait: bool,
    /// Since the schedule began, if the footprint has a deadline.
    pub now: Duration,
}

#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    /// Of a message, the bytes that did not fit and are lost.
    pub cut: usize,
    pub sender: Option<Address>,
}

impl From<Vec<u8>> for Received {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

/// What Linux calls an open file description: duplicates of a descriptor share one.
pub trait Descriptor: Any {
    fn common(&self) -> &Common;

    /// What `poll` would find.
    fn events(&self, now: Duration) -> u32;

    /// Adds what [`events`](Self::events) depends on. Whoever changes them declares one of these.
    fn add_watched(&self, footprint: &mut Footprint) {
        footprint.add(self.common().object());
    }

    /// Adds the other objects that any call on it may change.
    fn add_neighbours(&self, _: &mut Footprint) {}

    /// Counts of each kind of edge. Only a change in one means anything.
    fn edges(&self, _now: Duration) -> [u64; 3] {
        self.common().edges.get()
    }

    fn read(&self, _: Read) -> Result<Received> {
        fail(libc::EINVAL)
    }

    /// Returns how many of the bytes it took.
    fn write(&self, _: &[u8]) -> Result<usize> {
        fail(libc::EINVAL)
    }

    /// For `FIONREAD`.
    fn unread(&self) -> Result<usize> {
        fail(libc::ENOTTY)
    }

    fn as_socket(&self) -> Option<&dyn Socket> {
        None
    }
}

pub fn downcast<D: Descriptor>(descriptor: Rc<dyn Descriptor>) -> Option<Rc<D>> {
    (descriptor as Rc<dyn Any>).downcast().ok()
}
