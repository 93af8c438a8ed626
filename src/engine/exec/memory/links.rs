//! Why a race's earlier access does not happen before its later one: the reads of atomics that
//! carried word of it from thread to thread, and were too weak to order it.

use super::access::Origin;
use super::view::{acquires, Moment};
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::map::Map;
use crate::engine::exec::vector_clock::VectorClock;

/// A report offers this many, from the latest few.
const MOST_CHAINS: usize = 2;
const CANDIDATES: usize = 6;

/// A read that found a store, or an update that followed that store, and did not synchronise with it.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub store: Origin,
    pub read: Origin,
    /// The store released the earlier access, by its ordering or by a fence.
    pub was_released: bool,
    /// The read was a read-modify-write.
    pub is_update: bool,
}

impl Link {
    pub fn needs_acquire(&self) -> bool {
        !acquires(self.read.order)
    }

    fn changes(&self) -> usize {
        usize::from(!self.was_released) + usize::from(self.needs_acquire())
    }
}

/// A store by a thread that had word of the earlier access.
#[derive(Clone, Copy)]
struct Carrier {
    store: Origin,
    was_released: bool,
    /// The link by which that thread had it, unless the access happens before the store.
    previous: Option<usize>,
}

struct Found {
    link: Link,
    moment: Moment,
    previous: Option<usize>,
}

/// An operation on an atomic that has just been performed. Stores are known by their rank.
pub(super) struct Performed<'a> {
    pub object: ObjectId,
    pub origin: Origin,
    pub read: Option<u64>,
    /// With what it releases.
    pub written: Option<(u64, &'a VectorClock)>,
    pub moment: Moment,
    pub clock: &'a VectorClock,
}

pub(super) struct Links {
    earlier: Moment,
    carriers: Map<(ObjectId, u64), Carrier>,
    found: Vec<Found>,
}

impl Links {
    pub fn new(earlier: Moment) -> Self {
        Self { earlier, carriers: Map::default(), found: Vec::new() }
    }

    /// The links that happen before `clock`, latest first.
    fn within<'a>(&'a self, clock: &'a VectorClock) -> impl Iterator<Item = usize> + 'a {
        (0..self.found.len()).rev().filter(|&index| self.found[index].moment.is_within(clock))
    }

    pub fn add(
        &mut self,
        Performed { object, origin, read, written, moment, clock }: Performed<'_>,
    ) {
        let is_ordered = self.earlier.is_within(clock);
        let carrier = read.and_then(|rank| self.carriers.get(&(object, rank)).copied());
        if let Some(Carrier { store, was_released, previous }) =
            carrier.filter(|carrier| !is_ordered && carrier.store.thread != origin.thread)
        {
            let link = Link { store, read: origin, was_released, is_update: written.is_some() };
            self.found.push(Found { link, moment, previous });
        }
        let Some((rank, released)) = written else { return };
        let previous = self.within(clock).next().filter(|_| !is_ordered);
        let news = previous.map_or(self.earlier, |link| self.found[link].moment);
        let own = (is_ordered || previous.is_some()).then(|| Carrier {
            store: origin,
            was_released: news.is_within(released),
            previous,
        });
        // An update passes on what the store before it carried, as in a release sequence.
        let passed = carrier.filter(|passed| passed.was_released || !is_ordered);
        match passed.or(own) {
            Some(carrier) => self.carriers.insert((object, rank), carrier),
            None => self.carriers.remove(&(object, rank)),
        };
    }

    /// For a later access with this clock. Those that need the fewest changes come first, and no two end at
    /// the same line.
    pub fn chains(&self, clock: &VectorClock) -> Vec<Vec<Link>> {
        let mut chains = Vec::<Vec<Link>>::new();
        for last in self.within(clock) {
            let place = |link: &Link| (link.read.site, link.read.stack);
            let own = place(&self.found[last].link);
            if !chains.iter().any(|chain| chain.last().map(place) == Some(own)) {
                let indices = std::iter::successors(Some(last), |&link| self.found[link].previous);
                let mut chain = Vec::from_iter(indices.map(|index| self.found[index].link));
                chain.reverse();
                chains.push(chain);
            }
            if chains.len() == CANDIDATES {
                break;
            }
        }
        chains.sort_by_key(|chain| chain.iter().map(Link::changes).sum::<usize>());
        chains.truncate(MOST_CHAINS);
        chains
    }
}
