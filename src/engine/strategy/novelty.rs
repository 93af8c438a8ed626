//! Which conflicts samples have shown, and in which order. A search that has long shown no new one may end.
//!
//! A conflict here is two steps of different threads that follow each other on one object, of which at
//! least one writes. Each step is known by its thread and its line.

use super::priorities::hash_of;
use crate::engine::exec::{mix, Execution, ThreadId, Transition};
use crate::engine::wire::wire;
use crate::site::Site;

const WORDS: usize = 512;
const BITS: u64 = WORDS as u64 * 64;

#[derive(Clone, Copy)]
struct Use {
    thread: ThreadId,
    site: Site,
    writes: bool,
}

pub(super) struct Orders {
    /// A bit for the hash of each.
    seen: Vec<u64>,
    /// By object, in this schedule.
    latest: Vec<Option<Use>>,
}

wire!(struct Orders { seen; default latest });

impl Orders {
    pub fn new() -> Self {
        Self { seen: vec![0; WORDS], latest: Vec::new() }
    }

    pub fn begin_schedule(&mut self) {
        self.latest.clear();
    }

    /// Precedes each step.
    pub fn note(&mut self, execution: &Execution, by: Transition) {
        let (Some(footprint), Some(op)) =
            (execution.footprint_of(by), execution.next_op(by.thread))
        else {
            return;
        };
        self.latest.resize(self.latest.len().max(execution.object_count()), None);
        let hash = |step: Use| mix(execution.key(step.thread), hash_of(step.site));
        for access in footprint.accesses() {
            let own = Use { thread: by.thread, site: op.site, writes: access.writes };
            let conflicts =
                |other: &Use| other.thread != own.thread && (other.writes || own.writes);
            if let Some(other) = self.latest[access.object.index()].replace(own).filter(conflicts) {
                let bit = (mix(hash(other).rotate_left(17), hash(own)) >> 32) % BITS;
                self.seen[bit as usize / 64] |= 1 << (bit % 64);
            }
        }
    }

    /// Returns whether any of the `others` may be new. With half of the bits set, a new one could hide.
    pub fn include(&mut self, others: &Self) -> bool {
        let count =
            |seen: &[u64]| seen.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
        let before = count(&self.seen);
        self.seen.iter_mut().zip(&others.seen).for_each(|(own, other)| *own |= other);
        before > BITS / 2 || count(&self.seen) > before
    }
}

/// How long ago a search's samples last showed a new conflict.
pub(super) struct Novelty {
    orders: Orders,
    samples: u64,
    /// The samples up to the end of the last job that showed one.
    until_last_new: u64,
}

impl Novelty {
    /// A search goes on for at least so many samples after the last new conflict,
    const LEAST_PATIENCE: u64 = 30_000;
    /// and for so many times the samples that led up to it.
    const PATIENCE_RATIO: u64 = 3;

    pub fn new() -> Self {
        Self { orders: Orders::new(), samples: 0, until_last_new: 0 }
    }

    pub fn absorb(&mut self, orders: &Orders, samples: u64) {
        self.samples += samples;
        if self.orders.include(orders) {
            self.until_last_new = self.samples;
        }
    }

    /// Whether the latter half of the samples showed a new conflict.
    pub fn is_recent(&self) -> bool {
        self.until_last_new * 2 > self.samples
    }

    /// The samples since the last new conflict, once they are enough.
    pub fn long_wait(&self) -> Option<u64> {
        let patience = Self::LEAST_PATIENCE.max(self.until_last_new * Self::PATIENCE_RATIO);
        Some(self.samples - self.until_last_new).filter(|&since| since >= patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orders(words: usize) -> Orders {
        let mut orders = Orders::new();
        orders.seen[..words].fill(u64::MAX);
        orders
    }

    #[test]
    fn a_late_conflict_lengthens_the_wait() {
        let mut novelty = Novelty::new();
        let waits = [(1, 400), (1, 29_999), (1, 1), (2, 600), (2, 92_999), (1, 1)].map(
            |(words, samples)| {
                novelty.absorb(&orders(words), samples);
                novelty.long_wait()
            },
        );
        assert_eq!(waits, [None, None, Some(30_000), None, None, Some(93_000)]);
    }

    #[test]
    fn too_many_conflicts_to_tell_apart_never_end_a_search() {
        let mut novelty = Novelty::new();
        novelty.absorb(&orders(WORDS / 2 + 1), 400);
        novelty.absorb(&orders(0), 1_000_000);
        assert_eq!(novelty.long_wait(), None);
    }
}
