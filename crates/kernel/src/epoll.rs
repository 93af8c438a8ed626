//! An epoll instance.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{downcast, events, fail, Common, Descriptor, Edge, Footprint, Watch};
use crate::descriptor::{ERROR, HANG_UP, IN};
use crate::{Network, Result};

const EDGE_TRIGGERED: u32 = libc::EPOLLET as u32;
const ONE_SHOT: u32 = libc::EPOLLONESHOT as u32;

/// It lasts until its target's last descriptor is closed, even if `number` is closed sooner.
struct Interest {
    number: c_int,
    target: Weak<dyn Descriptor>,
    watch: Rc<Watch>,
    data: u64,
    /// The target's edges at the latest wait. `None` if there has been none since it was set.
    edges_seen: Option<[u64; 3]>,
}

pub struct Epoll {
    common: Common,
    interests: RefCell<Vec<Interest>>,
}

impl Interest {
    /// Those of the target's that would wake this interest.
    fn edges(&self, now: Duration) -> [u64; 3] {
        let edges = self.target.upgrade().map(|target| target.edges(now));
        let [data, room, state] = edges.unwrap_or_default();
        let if_heard = |edge, count| if self.watch.hears(edge) { count } else { 0 };
        [if_heard(Edge::Data, data), if_heard(Edge::Room, room), state]
    }

    /// The events that a wait would report.
    fn due(&self, now: Duration) -> u32 {
        let wanted = self.watch.wanted.get();
        let is_spent = wanted & EDGE_TRIGGERED != 0 && self.edges_seen == Some(self.edges(now));
        let target = self.target.upgrade().filter(|_| !is_spent);
        target.map_or(0, |target| target.events(now) & wanted)
    }
}

impl Epoll {
    pub fn new(network: &Network) -> Rc<Self> {
        let epoll = Rc::new(Self {
            common: Common::new(network.new_object()),
            interests: RefCell::default(),
        });
        network.add_epoll(Rc::downgrade(&epoll) as _);
        epoll
    }

    /// `epoll_ctl`.
    pub fn control(
        &self,
        operation: c_int,
        (number, target): (c_int, Rc<dyn Descriptor>),
        (wanted, data): (u32, u64),
        now: Duration,
    ) -> Result<()> {
        match downcast::<Self>(target.clone()) {
            Some(inner) if std::ptr::eq(&*inner, self) => return fail(libc::EINVAL),
            Some(inner) if operation == libc::EPOLL_CTL_ADD && inner.watches(self) => {
                return fail(libc::ELOOP)
            }
            _ => {}
        }
        let watch =
            Rc::new(Watch { wanted: (wanted | ERROR | HANG_UP).into(), place: None.into() });
        target.common().add_watch(&watch);
        let new =
            Interest { number, target: Rc::downgrade(&target), watch, data, edges_seen: None };
        let (is_due, mut interests) = (new.due(now) != 0, self.interests.borrow_mut());
        let place =
            interests.iter().position(|own| own.number == number && own.target.ptr_eq(&new.target));
        new.watch.place.set(place.and_then(|place| interests[place].watch.place.get()));
        if is_due {
            new.watch.enlist();
        }
        match (operation, place) {
            (libc::EPOLL_CTL_ADD, None) => interests.push(new),
            (libc::EPOLL_CTL_MOD, Some(place)) => interests[place] = new,
            (libc::EPOLL_CTL_DEL, Some(place)) => _ = interests.remove(place),
            (libc::EPOLL_CTL_ADD, Some(_)) => return fail(libc::EEXIST),
            (libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, None) => return fail(libc::ENOENT),
            _ => return fail(libc::EINVAL),
        }
        Ok(())
    }

    fn watches(&self, other: &Self) -> bool {
        let interests = self.interests.borrow();
        let mut inner = interests.iter().filter_map(|own| downcast::<Self>(own.target.upgrade()?));
        inner.any(|inner| std::ptr::eq(&*inner, other) || inner.watches(other))
    }

    /// `epoll_wait`: at most so many events, each with its data, in the order in which they came.
    /// A timer's expiry, and an inner epoll's events, count as coming now.
    pub fn take_events(&self, most: usize, now: Duration) -> Vec<(u32, u64)> {
        let (mut interests, mut found) = (self.interests.borrow_mut(), Vec::new());
        interests.retain(|own| own.target.strong_count() > 0);
        interests.iter().filter(|own| own.due(now) != 0).for_each(|own| own.watch.enlist());
        interests.sort_by_key(|own| own.watch.place.get());
        for own in interests.iter_mut() {
            if found.len() == most {
                break;
            }
            let due = own.due(now);
            own.edges_seen = Some(own.edges(now));
            own.watch.place.set(None);
            if due != 0 {
                found.push((due, own.data));
                match own.watch.wanted.get() {
                    wanted if wanted & ONE_SHOT != 0 => own.watch.wanted.set(0),
                    wanted if wanted & EDGE_TRIGGERED == 0 => own.watch.enlist(),
                    _ => {}
                }
            }
        }
        found
    }
}

impl Descriptor for Epoll {
    fn common(&self) -> &Common {
        &self.common
    }

    fn events(&self, now: Duration) -> u32 {
        events([(IN, self.interests.borrow().iter().any(|own| own.due(now) != 0))])
    }

    fn add_watched(&self, footprint: &mut Footprint) {
        footprint.add(self.common.object());
        let interests = self.interests.borrow();
        interests
            .iter()
            .flat_map(|own| own.target.upgrade())
            .for_each(|own| own.add_watched(footprint));
    }

    fn edges(&self, now: Duration) -> [u64; 3] {
        let interests = self.interests.borrow();
        [interests.iter().map(|own| 1 + own.edges(now).iter().sum::<u64>()).sum(), 0, 0]
    }
}
