//! The latest stores to one atomic, in modification order.

use std::collections::VecDeque;

use super::access::Origin;
use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::vector_clock::VectorClock;

/// Older stores are forgotten, and can no longer be read.
const MOST_STORES: usize = 32;
/// Between the ranks of stores that each came last, so that others fit in between.
const RANK_GAP: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Store {
    pub value: u64,
    /// `None` for the initial value.
    pub origin: Option<Origin>,
    /// What an acquiring read of it learns.
    pub released: VectorClock,
    /// It read the store before it, and so must stay next to that.
    pub is_update: bool,
    /// How often the schedule had idled before it.
    pub idlings: u32,
}

#[derive(Default)]
struct Entry {
    store: Store,
    /// Grows with the modification order. A read has the rank of its store, plus one.
    rank: u64,
    /// By thread, when it made or first read this store. Zero if it has not.
    seen: VectorClock,
    /// By thread, how often it has missed this store.
    misses: VectorClock,
}

/// What keeps a thread from old stores.
pub(super) struct Limits<'a> {
    pub thread: ThreadId,
    pub clock: &'a VectorClock,
    pub idlings: u32,
    pub stale_reads: u32,
}

#[derive(Default)]
pub(in crate::engine::exec) struct History {
    entries: VecDeque<Entry>,
    /// The rank and the step of the store that ran last.
    last_run: Option<(u64, Moment)>,
    has_forgotten: bool,
}

impl History {
    /// Starts afresh unless `value` is the latest, since only exclusive access can have changed it.
    pub fn expect(&mut self, value: u64) {
        match self.entries.back_mut() {
            None => self.entries.push_back(Entry {
                store: Store { value, ..Store::default() },
                ..Entry::default()
            }),
            Some(latest) if latest.store.value != value => {
                (latest.store.value, latest.store.origin) = (value, None);
                self.keep_latest();
            }
            Some(_) => {}
        }
    }

    pub fn keep_latest(&mut self) {
        self.entries.drain(..self.entries.len().saturating_sub(1));
        self.has_forgotten = false;
    }

    pub fn latest(&self) -> usize {
        self.entries.len() - 1
    }

    pub fn value_at(&self, position: usize) -> u64 {
        self.entries[position].store.value
    }

    pub fn origin_at(&self, position: usize) -> Option<Origin> {
        self.entries[position].store.origin
    }

    pub(super) fn released_at(&self, position: usize) -> &VectorClock {
        &self.entries[position].store.released
    }

    /// The position of the oldest store that is in reach, and whether a budget decided that.
    pub(super) fn oldest(&self, limits: &Limits<'_>) -> (usize, bool) {
        for (position, entry) in self.entries.iter().enumerate().rev() {
            let mut sightings = entry.seen.times().iter().zip(limits.clock.times());
            if sightings.any(|(seen, known)| (1..=*known).contains(seen))
                || entry.store.idlings < limits.idlings
            {
                return (position, false);
            }
            if position > 0 && entry.misses.get(limits.thread) >= limits.stale_reads {
                return (position, true);
            }
        }
        (0, self.has_forgotten)
    }

    /// The position of the store that ran last, unless its step is among the `causes`. Else 0.
    pub(super) fn last_run_outside(&self, causes: &VectorClock) -> usize {
        let outside = self.last_run.filter(|(_, step)| !step.is_within(causes));
        let position = |(rank, _)| self.entries.iter().rposition(|entry| entry.rank == rank);
        outside.and_then(position).unwrap_or(0)
    }

    pub(super) fn has_room_after(&self, position: usize) -> bool {
        self.entries.get(position + 1).is_none_or(|next| {
            !next.store.is_update && next.rank - self.entries[position].rank >= 4
        })
    }

    /// The rank of a read of the store at `position`, or of a write just after it.
    pub fn rank_after(&self, position: usize, writes: bool) -> u64 {
        let rank = self.entries[position].rank;
        match self.entries.get(position + 1) {
            _ if !writes => rank + 1,
            Some(next) => rank.midpoint(next.rank),
            None => rank + RANK_GAP,
        }
    }

    /// Records an operation that finds the store at `position`, and misses those after it.
    pub(super) fn visit(&mut self, position: usize, moment: Moment, reads: bool) {
        let seen = &mut self.entries[position].seen;
        if reads && seen.get(moment.thread) == 0 {
            seen.set(moment.thread, moment.time);
        }
        for Entry { misses, .. } in self.entries.range_mut(position + 1..) {
            misses.set(moment.thread, misses.get(moment.thread) + 1);
        }
    }

    pub(super) fn insert_after(
        &mut self,
        position: usize,
        store: Store,
        moment: Moment,
        step: Moment,
    ) {
        let mut entry = Entry { store, rank: self.rank_after(position, true), ..Entry::default() };
        entry.seen.set(moment.thread, moment.time);
        self.last_run = Some((entry.rank, step));
        self.entries.insert(position + 1, entry);
        if self.entries.len() > MOST_STORES {
            self.entries.pop_front();
            self.has_forgotten = true;
        }
    }
}
