//! An epoll instance.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::descriptor::{downcast, events, fail, Common, Descriptor, Footprint, Object};
use crate::descriptor::{ERROR, HANG_UP, IN, OUT};
use crate::Result;

const EDGE_TRIGGERED: u32 = libc::EPOLLET as u32;
const ONE_SHOT: u32 = libc::EPOLLONESHOT as u32;

/// It lasts until its target's last descriptor is closed, even if `number` is closed sooner.
struct Interest {
    number: c_int,
    target: Weak<dyn Descriptor>,
    /// With its flags. 0 once a one-shot has been reported.
    wanted: u32,
    data: u64,
    /// The target's edges at the latest wait. `None` if there has been none since it was set.
    edges_seen: Option<[u64; 3]>,
}

pub struct Epoll {
    common: Common,
    /// The one that was reported longest ago is first, so that none starves.
    interests: RefCell<Vec<Interest>>,
}

impl Interest {
    /// Those of the target's that would wake this interest.
    fn edges(&self, now: Duration) -> [u64; 3] {
        let edges = self.target.upgrade().map(|target| target.edges(now));
        let [data, room, state] = edges.unwrap_or_default();
        let if_wanted = |events, count| if self.wanted & events != 0 { count } else { 0 };
        [if_wanted(IN | libc::EPOLLPRI as u32, data), if_wanted(OUT, room), state]
    }

    /// The events that a wait would report.
    fn due(&self, now: Duration) -> u32 {
        let is_spent =
            self.wanted & EDGE_TRIGGERED != 0 && self.edges_seen == Some(self.edges(now));
        let target = self.target.upgrade().filter(|_| !is_spent);
        target.map_or(0, |target| target.events(now) & self.wanted)
    }
}

impl Epoll {
    pub fn new(object: Object) -> Self {
        Self { common: Common::new(object), interests: RefCell::default() }
    }

    /// `epoll_ctl`.
    pub fn control(
        &self,
        operation: c_int,
        (number, target): (c_int, Rc<dyn Descriptor>),
        (wanted, data): (u32, u64),
    ) -> Result<()> {
        match downcast::<Self>(target.clone()) {
            Some(inner) if std::ptr::eq(&*inner, self) => return fail(libc::EINVAL),
            Some(inner) if operation == libc::EPOLL_CTL_ADD && inner.watches(self) => {
                return fail(libc::ELOOP)
            }
            _ => {}
        }
        let (target, wanted) = (Rc::downgrade(&target), wanted | ERROR | HANG_UP);
        let mut interests = self.interests.borrow_mut();
        let place =
            interests.iter().position(|own| own.number == number && own.target.ptr_eq(&target));
        let new = Interest { number, target, wanted, data, edges_seen: None };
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

    /// `epoll_wait`: at most so many events, each with its data.
    pub fn take_events(&self, most: usize, now: Duration) -> Vec<(u32, u64)> {
        let (mut interests, mut found) = (self.interests.borrow_mut(), Vec::new());
        interests.retain(|own| own.target.strong_count() > 0);
        let report = |own: &mut Interest| {
            if found.len() == most {
                return false;
            }
            let due = own.due(now);
            own.edges_seen = Some(own.edges(now));
            if due != 0 {
                found.push((due, own.data));
                own.wanted = if own.wanted & ONE_SHOT != 0 { 0 } else { own.wanted };
            }
            due != 0
        };
        let reported = Vec::from_iter(interests.extract_if(.., report));
        interests.extend(reported);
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
