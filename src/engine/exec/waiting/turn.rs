//! What a thread did and saw between two yields at one line.

use crate::engine::exec::decision_log::{fingerprint, mix};
use crate::engine::exec::ids::ObjectId;
use crate::engine::exec::op::{Access, Footprint};
use crate::site::Site;

/// A turn with more distinct operations than this always counts as new.
const MOST_OPERATIONS: usize = 128;

#[derive(Clone, PartialEq)]
pub(super) struct Operation {
    /// Of its line and accesses.
    key: u64,
    /// Of what it saw.
    seen: u64,
    footprint: Footprint,
}

#[derive(Clone, Default)]
pub(super) struct Turn {
    operations: Vec<Operation>,
    /// It borrowed a lock's data mutably, and so may have changed anything.
    has_hidden_effects: bool,
}

fn key(site: Site, footprint: &Footprint) -> u64 {
    mix(std::ptr::from_ref(site) as u64, fingerprint(footprint.accesses()))
}

impl Operation {
    pub fn new(site: Site, footprint: &Footprint) -> Self {
        Self { key: key(site, footprint), seen: 0, footprint: footprint.clone() }
    }

    pub fn observe(&mut self, value: u64) {
        self.seen = mix(self.seen, value) ^ 1;
    }

    pub fn only_reads(&self) -> bool {
        self.footprint.accesses().iter().all(|access| !access.writes)
    }
}

impl Turn {
    pub fn add(&mut self, operation: &Operation) {
        if self.operations.len() < MOST_OPERATIONS && !self.contains(operation) {
            self.operations.push(operation.clone());
        }
    }

    pub fn note_hidden_effects(&mut self) {
        self.has_hidden_effects = true;
    }

    pub fn has_hidden_effects(&self) -> bool {
        self.has_hidden_effects
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.operations.iter().flat_map(|operation| operation.footprint.accesses())
    }

    pub fn contains(&self, operation: &Operation) -> bool {
        self.operations.contains(operation)
    }

    /// Whether it has this operation, whatever that saw.
    pub fn does(&self, site: Site, footprint: &Footprint) -> bool {
        self.has_key(key(site, footprint))
    }

    pub fn does_more_than(&self, other: &Self) -> bool {
        self.operations.iter().any(|operation| !other.has_key(operation.key))
    }

    fn has_key(&self, key: u64) -> bool {
        self.operations.iter().any(|operation| operation.key == key)
    }

    /// Takes over the reads of `earlier` that this turn did not repeat.
    pub fn keep_reads_of(&mut self, earlier: Self) {
        let is_kept =
            |operation: &Operation| operation.only_reads() && !self.has_key(operation.key);
        let kept: Vec<_> = earlier.operations.into_iter().filter(is_kept).collect();
        if self.operations.len() + kept.len() < MOST_OPERATIONS {
            self.operations.extend(kept);
        }
    }

    /// Whether it reads the clock, and has no timed wait that would move it.
    pub fn watches_clock(&self) -> bool {
        let is_on_clock = |access: &&Access| access.object == ObjectId::CLOCK;
        let operations = self.operations.iter().map(|operation| operation.footprint.accesses());
        let mut on_clock =
            operations.filter_map(|accesses| accesses.iter().find(is_on_clock)).peekable();
        on_clock.peek().is_some() && on_clock.all(|first| !first.writes)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.operations.len() < MOST_OPERATIONS
            && self.operations.iter().all(|operation| other.contains(operation))
    }
}
