//! The counts of std's `Arc`, in unmodified code: what they order, and whether a test could tell in
//! which order they are used.
//!
//! Until it could, their uses are no steps. Two uses of which one happens before the other have that
//! order in every equivalent schedule, so one schedule is enough to know.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::access::Origin;
use super::links::Performed;
use super::view::{releases, Moment};
use super::Memory;
use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::semantics::Refinements;
use crate::engine::exec::vector_clock::VectorClock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountUse {
    /// It changes a count, and learns nothing.
    Blind,
    /// It adds an owner. Safe code holds one meanwhile, and a caller of `increment_strong_count` may not.
    Joins,
    /// It learns whether it was the last owner.
    Leaves,
    Inspects,
}

/// A use of a count that has been performed.
#[derive(Clone, Copy)]
pub struct CountAccess {
    pub usage: CountUse,
    pub order: Ordering,
    pub found: u64,
    pub writes: bool,
}

/// Each clock but `released` has each thread's latest use of that kind.
#[derive(Default)]
pub(super) struct Count {
    released: VectorClock,
    changed: VectorClock,
    left: VectorClock,
    inspected: VectorClock,
    /// Some clones, each with the owners that it would have found after all that is not ordered after it.
    clones: SmallVec<[(Moment, u64); 2]>,
}

/// Of one thread's clones, those that are kept found ever more owners. The later ones are the safest.
const MOST_CLONES: usize = 8;

impl Count {
    /// Returns whether a clone could have come after the last drop.
    fn follow_clones(&mut self, access: CountAccess, moment: Moment, clock: &VectorClock) -> bool {
        for (_, owners) in self.clones.iter_mut().filter(|(clone, _)| !clone.is_within(clock)) {
            *owners = match access.usage {
                CountUse::Leaves => owners.saturating_sub(1),
                // An upgrade adds one too.
                _ => *owners + u64::from(access.writes),
            };
        }
        if access.usage == CountUse::Joins {
            self.clones
                .retain(|(clone, owners)| clone.thread != moment.thread || *owners < access.found);
            if self.clones.len() < MOST_CLONES {
                self.clones.push((moment, access.found));
            }
        }
        self.clones.iter().any(|(_, owners)| *owners == 0)
    }
}

impl Memory {
    /// Adds to `needs` if the order of this use and an earlier one can be seen.
    pub fn use_count(
        &mut self,
        origin @ Origin { thread, .. }: Origin,
        address: usize,
        access @ CountAccess { usage, order, found, writes }: CountAccess,
        needs: &mut Refinements,
    ) {
        self.expire_clock();
        let (view, count) =
            (&mut self.views[thread.index()], self.counts.entry(address).or_default());
        let moment @ Moment { thread: place, time } = view.tick();
        needs.clone_steps |= count.follow_clones(access, moment, view.clock());
        let is_unordered = |uses: &VectorClock| !uses.is_within(view.clock());
        needs.count_steps |= (writes && is_unordered(&count.inspected))
            || (usage == CountUse::Inspects && is_unordered(&count.changed));
        needs.drop_steps |= usage == CountUse::Leaves && found == 1 && is_unordered(&count.left);
        match usage {
            CountUse::Blind | CountUse::Joins => {}
            CountUse::Leaves => count.left.set(place, time),
            CountUse::Inspects => count.inspected.set(place, time),
        }
        view.read(&count.released, if self.is_sequential { Ordering::Acquire } else { order });
        if writes {
            count.changed.set(place, time);
            count.released.join(view.released(releases(order) || self.is_sequential));
        }
        if let Some(links) = &mut self.links {
            // No atomic is that object, so an address can stand for the count's latest store.
            let (object, store) = (ObjectId::CLOCK, address as u64);
            let written = writes.then(|| (store, view.released(releases(order))));
            links.add(Performed {
                object,
                origin,
                read: Some(store),
                written,
                moment,
                clock: view.clock(),
            });
        }
    }

    /// Whoever frees an `Arc`'s block has acquired both the counts at its start, though perhaps in a
    /// function of std's that is not instrumented.
    pub fn free_counts(&mut self, thread: ThreadId, block: usize) {
        for address in [block, block + size_of::<usize>()] {
            if let Some(count) = self.counts.remove(&address) {
                self.view(thread).read(&count.released, Ordering::Acquire);
            }
        }
    }
}
