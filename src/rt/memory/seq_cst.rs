//! Whether the `SeqCst` operations and fences can still be put in one total order.
//!
//! They can unless this relation has a cycle. A must precede B if:
//!
//! - Both are accesses, and A is sequenced before B; or something after A in its thread
//!   happens before something before B in its thread; or they are to one atomic, and either
//!   A happens before B, or B is a store that A is coherence-ordered before.
//! - One is a fence, and A happens before B, or an access is coherence-ordered before
//!   another, where the first is A or happens after that fence, and the second is B or
//!   happens before that fence.
//!
//! The rule for accesses is RC11's. The text of C++20 asks for more, which x86 does not give.
//! An operation that finds the latest store precedes nothing, so only a stale one can close a cycle.

use super::view::Moment;
use crate::rt::ids::ObjectId;
use crate::rt::vector_clock::VectorClock;

/// Accesses to one atomic are coherence-ordered by rank.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub object: ObjectId,
    pub rank: u64,
    pub writes: bool,
}

/// An access of any ordering, or a `SeqCst` fence.
pub(super) struct Event {
    moment: Moment,
    /// What happens before it.
    clock: VectorClock,
    /// `None` for a fence.
    place: Option<Place>,
    /// For a `SeqCst` access, what happens before the events that precede it in its thread.
    before: Option<VectorClock>,
}

impl Event {
    pub fn fence(moment: Moment, clock: VectorClock) -> Self {
        Self { moment, clock, place: None, before: None }
    }

    pub fn access(
        moment: Moment,
        clock: VectorClock,
        place: Place,
        before: Option<VectorClock>,
    ) -> Self {
        Self { moment, clock, place: Some(place), before }
    }

    pub fn moment(&self) -> Moment {
        self.moment
    }

    fn is_seq_cst(&self) -> bool {
        self.place.is_none() || self.before.is_some()
    }

    fn happens_before(&self, other: &Self) -> bool {
        self.moment != other.moment && self.moment.is_within(&other.clock)
    }
}

#[derive(Default)]
pub(super) struct SeqCstOrder {
    events: Vec<Event>,
    /// The latest fence of each thread, by its index among the events.
    fences: Vec<usize>,
}

/// The accesses that are coherence-ordered after an event, or after an access that a fence happens before.
struct Later {
    /// The lowest rank on each atomic that they follow.
    starts: Vec<Place>,
    /// The first of them in each thread.
    firsts: Vec<Moment>,
}

impl Later {
    fn contains(&self, place: Place) -> bool {
        self.starts.iter().any(|start| start.object == place.object && start.rank < place.rank)
    }
}

impl SeqCstOrder {
    pub fn clear(&mut self) {
        self.events.clear();
        self.fences.clear();
    }

    pub fn push(&mut self, event: Event) {
        if event.place.is_none() {
            self.fences.retain(|&fence| self.events[fence].moment.thread != event.moment.thread);
            self.fences.push(self.events.len());
        }
        self.events.push(event);
    }

    /// Whether there is still an order with this access added.
    pub fn admits(&mut self, event: Event) -> bool {
        self.events.push(event);
        let (index, event) = (self.events.len() - 1, &self.events[self.events.len() - 1]);
        // Every new constraint starts at the access, or at a fence that happens before it.
        let fences = self.fences.iter().filter(|&&fence| self.events[fence].happens_before(event));
        let mut starts = fences.copied().chain(event.is_seq_cst().then_some(index));
        let has_cycle = starts.any(|start| self.precedes_itself(start));
        self.events.pop();
        !has_cycle
    }

    fn precedes_itself(&self, start: usize) -> bool {
        let is_seq_cst = |&index: &usize| self.events[index].is_seq_cst();
        let mut unreached: Vec<_> = (0..self.events.len()).filter(is_seq_cst).collect();
        let mut queue = std::collections::VecDeque::from([start]);
        while let Some(index) = queue.pop_front() {
            let (first, later) = (&self.events[index], self.later_than(&self.events[index]));
            if precedes(first, &later, &self.events[start]) {
                return true;
            }
            unreached.retain(|&other| {
                let is_reached = precedes(first, &later, &self.events[other]);
                queue.extend(is_reached.then_some(other));
                !is_reached
            });
        }
        false
    }

    fn later_than(&self, event: &Event) -> Later {
        let mut later = Later { starts: Vec::from_iter(event.place), firsts: Vec::new() };
        if event.place.is_none() {
            let after = self.events.iter().filter(|other| event.happens_before(other));
            for place in after.filter_map(|other| other.place) {
                match later.starts.iter_mut().find(|start| start.object == place.object) {
                    Some(start) => start.rank = start.rank.min(place.rank),
                    None => later.starts.push(place),
                }
            }
        }
        for other in self.events.iter().filter(|_| !self.fences.is_empty()) {
            let is_first = later.firsts.iter().all(|first| first.thread != other.moment.thread);
            if is_first && other.place.is_some_and(|place| later.contains(place)) {
                later.firsts.push(other.moment);
            }
        }
        later
    }
}

/// `later` is that of `first`. Both events are `SeqCst`.
fn precedes(first: &Event, later: &Later, second: &Event) -> bool {
    let is_before = first.happens_before(second);
    match (first.place, second.place) {
        (_, None) => is_before || later.firsts.iter().any(|access| access.is_within(&second.clock)),
        (None, Some(place)) => is_before || later.contains(place),
        (Some(own), Some(place)) => {
            let Moment { thread, time } = first.moment;
            (is_before && (thread == second.moment.thread || own.object == place.object))
                || second.before.as_ref().is_some_and(|before| before.get(thread) > time)
                || (place.writes && later.contains(place))
        }
    }
}
