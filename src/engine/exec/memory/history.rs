//! The latest stores to one atomic, in modification order.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::access::Origin;
use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::vector_clock::VectorClock;
use crate::site::Site;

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
    /// Each store from an earlier round than this is visible.
    pub round: u32,
    pub stale_reads: u32,
}

/// Why there are older stores, which the axioms would let a thread find and the search does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hidden {
    ByBudget,
    ByWaiting,
    Forgotten,
}

/// A thread's latest read.
struct Look {
    thread: ThreadId,
    site: Site,
    round: u32,
    rank: u64,
}

#[derive(Default)]
pub(in crate::engine::exec) struct History {
    entries: VecDeque<Entry>,
    /// The rank, the step and the round of the store that ran last.
    last_run: Option<(u64, Moment, u32)>,
    looks: SmallVec<[Look; 2]>,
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

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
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

    /// The position of the oldest store that is in reach.
    pub(super) fn oldest(&self, limits: &Limits<'_>) -> (usize, Option<Hidden>) {
        for (position, entry) in self.entries.iter().enumerate().rev() {
            let mut sightings = entry.seen.times().iter().zip(limits.clock.times());
            if sightings.any(|(seen, known)| (1..=*known).contains(seen)) {
                return (position, None);
            }
            let has_older = position > 0 || self.has_forgotten;
            if entry.store.idlings < limits.round {
                return (position, has_older.then_some(Hidden::ByWaiting));
            }
            if has_older && entry.misses.get(limits.thread) >= limits.stale_reads {
                return (position, Some(Hidden::ByBudget));
            }
        }
        (0, self.has_forgotten.then_some(Hidden::Forgotten))
    }

    /// The position of the store that ran last, if that was in this round and its step is not among
    /// the `causes`. Else 0.
    pub(super) fn last_run_outside(&self, causes: &VectorClock, round: u32) -> usize {
        let outside =
            self.last_run.filter(|(_, step, own)| *own == round && !step.is_within(causes));
        let position = |(rank, _, _)| self.entries.iter().rposition(|entry| entry.rank == rank);
        outside.and_then(position).unwrap_or(0)
    }

    /// Whether this read repeats its thread's latest, as the next turn of a loop.
    pub(super) fn is_polled_by(&self, read: &Origin) -> bool {
        self.looks.iter().any(|look| look.thread == read.thread && look.site == read.site)
    }

    /// Records a read. Returns whether it repeats one of an earlier round, and finds a newer store.
    pub(super) fn look(&mut self, read: &Origin, position: usize, round: u32) -> bool {
        let new =
            Look { thread: read.thread, site: read.site, round, rank: self.entries[position].rank };
        let Some(old) = self.looks.iter_mut().find(|look| look.thread == read.thread) else {
            self.looks.push(new);
            return false;
        };
        let has_news = old.round < round && old.rank != new.rank && old.site == new.site;
        *old = new;
        has_news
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
        self.last_run = Some((entry.rank, step, entry.store.idlings));
        self.entries.insert(position + 1, entry);
        if self.entries.len() > MOST_STORES {
            self.entries.pop_front();
            self.has_forgotten = true;
        }
    }
}
