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
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::map::Map;
use crate::engine::exec::vector_clock::VectorClock;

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

/// Of some events, the earliest in each thread.
#[derive(Default)]
struct Earliest(Vec<Moment>);

impl Earliest {
    /// Returns whether anything changed.
    fn add(&mut self, moment: Moment) -> bool {
        let Some(own) = self.0.iter_mut().find(|own| own.thread == moment.thread) else {
            self.0.push(moment);
            return true;
        };
        let is_earlier = moment.time < own.time;
        own.time = own.time.min(moment.time);
        is_earlier
    }

    fn happens_before(&self, event: &Event) -> bool {
        self.0.iter().any(|&moment| moment != event.moment && moment.is_within(&event.clock))
    }
}

/// Of some accesses, the lowest rank on each atomic.
#[derive(Default)]
struct Lowest(Map<ObjectId, u64>);

impl Lowest {
    /// Returns whether anything changed.
    fn add(&mut self, place: Place) -> bool {
        let rank = self.0.entry(place.object).or_insert(u64::MAX);
        let is_lower = place.rank < *rank;
        *rank = place.rank.min(*rank);
        is_lower
    }

    fn is_before(&self, place: Place) -> bool {
        self.0.get(&place.object).is_some_and(|&rank| rank < place.rank)
    }
}

/// A set of `SeqCst` events, summed up so that one look tells whether any must precede another.
#[derive(Default)]
struct Reached {
    events: Earliest,
    fences: Earliest,
    by_atomic: Map<ObjectId, Earliest>,
    accesses: Lowest,
    /// The accesses that one of its fences happens before.
    after_fences: Lowest,
    /// The accesses that are coherence-ordered after one of those two kinds.
    later: Earliest,
}

impl Reached {
    /// Returns whether anything changed.
    fn add(&mut self, event: &Event) -> bool {
        self.events.add(event.moment)
            | match event.place {
                None => self.fences.add(event.moment),
                Some(place) => {
                    self.accesses.add(place)
                        | self.by_atomic.entry(place.object).or_default().add(event.moment)
                }
            }
    }

    /// Takes in an event of any ordering. Returns whether anything changed.
    fn visit(&mut self, event: &Event) -> bool {
        let mut has_changed = event.is_seq_cst() && self.precedes(event) && self.add(event);
        if let Some(place) = event.place {
            has_changed |= self.fences.happens_before(event) && self.after_fences.add(place);
            let is_later = self.accesses.is_before(place) || self.after_fences.is_before(place);
            has_changed |= is_later && self.later.add(event.moment);
        }
        has_changed
    }

    fn precedes(&self, event: &Event) -> bool {
        let (Some(place), Some(before)) = (event.place, &event.before) else {
            return self.events.happens_before(event) || self.later.happens_before(event);
        };
        let is_strongly_before = |&Moment { thread, time }: &Moment| {
            before.get(thread) + u32::from(thread == event.moment.thread) > time
        };
        self.fences.happens_before(event)
            || self.after_fences.is_before(place)
            || self.events.0.iter().any(is_strongly_before)
            || self.by_atomic.get(&place.object).is_some_and(|own| own.happens_before(event))
            || (place.writes && self.accesses.is_before(place))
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
        // Every new constraint starts at the access, or at a fence that happens before it.
        let event = &self.events[self.events.len() - 1];
        let has_cycle =
            self.has_cycle_at_a_fence(event) || (event.is_seq_cst() && self.precedes_itself(event));
        self.events.pop();
        !has_cycle
    }

    /// The access makes every fence that happens before it precede the same events, so one search does for all.
    fn has_cycle_at_a_fence(&self, access: &Event) -> bool {
        let fences = self.fences.iter().map(|&fence| &self.events[fence]);
        let fences = Vec::from_iter(fences.filter(|fence| fence.happens_before(access)));
        let mut reached = Reached::default();
        reached.after_fences.add(access.place.expect("an access has a place"));
        !fences.is_empty() && self.leads_to_any(reached, &fences)
    }

    fn precedes_itself(&self, event: &Event) -> bool {
        let mut reached = Reached::default();
        reached.add(event);
        self.leads_to_any(reached, &[event])
    }

    /// One pass follows every constraint but those that a stale access turns backwards.
    fn leads_to_any(&self, mut reached: Reached, ends: &[&Event]) -> bool {
        while self
            .events
            .iter()
            .fold(false, |has_changed, event| reached.visit(event) | has_changed)
        {
            if ends.iter().any(|end| reached.precedes(end)) {
                return true;
            }
        }
        false
    }
}
