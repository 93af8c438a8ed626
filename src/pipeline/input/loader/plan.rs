//! In which order this host reads its files, and in which lane. No I/O, locks or threads.
//!
//! - Frozen: all but the choice of lane is part of the stored position's meaning.

use std::collections::VecDeque;
use std::sync::Arc;

use super::checksum::Checksums;
use super::random::Random;
use super::shards::Part;

/// All that decides the order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    pub epochs: Option<u64>,
    pub seed: Option<u64>,
    pub interleave: usize,
    pub shuffle_buffer: usize,
    pub shard: usize,
    pub shards: usize,
}

pub(super) struct Plan {
    pub parts: Vec<Part>,
    /// Those of a position before anything is read.
    pub checksums: Checksums,
    pub order: Order,
    pub lanes: usize,
}

/// One part, in one epoch.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub part: usize,
    pub lane: usize,
    /// How many records it has given, less multiples of 2³².
    pub records: u32,
}

/// The groups of parts that are read side by side, epoch after epoch.
#[derive(Clone)]
pub(super) struct Groups {
    plan: Arc<Plan>,
    epoch: u64,
    next: usize,
    /// The epoch's order of parts. It is empty until it is needed.
    parts: Vec<usize>,
    next_lane: usize,
}

impl Plan {
    /// There must be a part.
    pub fn new(parts: Vec<Part>, checksums: Checksums, order: Order, readers: usize) -> Self {
        let widest_group = parts.len().div_ceil(parts.len().div_ceil(order.interleave));
        Self { parts, checksums, order, lanes: readers.min(widest_group) }
    }

    pub fn groups_per_epoch(&self) -> usize {
        self.parts.len().div_ceil(self.order.interleave)
    }

    /// `None` if nothing is shuffled.
    pub fn random(&self, epoch: u64, purpose: u64) -> Option<Random> {
        Some(Random::keyed(&[self.order.seed?, self.order.shard as u64, epoch, purpose]))
    }
}

impl Groups {
    pub fn at(plan: Arc<Plan>, epoch: u64, group: usize) -> Self {
        Self { plan, epoch, next: group, parts: Vec::new(), next_lane: 0 }
    }

    /// The epoch of the next group, and its number in that.
    pub fn upcoming(&self) -> (u64, usize) {
        (self.epoch, self.next)
    }
}

impl Iterator for Groups {
    type Item = VecDeque<Visit>;

    fn next(&mut self) -> Option<VecDeque<Visit>> {
        let plan = &*self.plan;
        if plan.order.epochs.is_some_and(|epochs| self.epoch >= epochs) {
            return None;
        }
        if self.parts.is_empty() {
            self.parts.extend(0..plan.parts.len());
            plan.random(self.epoch, 0).into_iter().for_each(|mut own| own.shuffle(&mut self.parts));
        }
        // Groups are of even size, so that no file is left to be read alone.
        let start = |group: usize| {
            (group as u128 * plan.parts.len() as u128 / plan.groups_per_epoch() as u128) as usize
        };
        let parts = &self.parts[start(self.next)..start(self.next + 1)];
        let mut visits: VecDeque<_> =
            parts.iter().map(|&part| Visit { part, lane: 0, records: 0 }).collect();
        // The largest are dealt first, so the lanes stay evenly loaded as the others end.
        let mut by_size = Vec::from_iter(&mut visits);
        by_size.sort_by_key(|visit| std::cmp::Reverse(plan.parts[visit.part].entry.size));
        for visit in by_size {
            visit.lane = self.next_lane;
            self.next_lane = (self.next_lane + 1) % plan.lanes;
        }
        self.next += 1;
        if self.next == plan.groups_per_epoch() {
            (self.epoch, self.next) = (self.epoch.saturating_add(1), 0);
            self.parts.clear();
        }
        Some(visits)
    }
}
