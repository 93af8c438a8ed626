//! The record of a schedule that is enough to run it again.
//!
//! Tokens store the hash, so a change to any number here needs a new version of them. They also
//! use [`mix`] for their checksums, so that can never change.

use super::op::{Access, Transition, WakeReason};
use crate::engine::wire::wire;

/// Folds `value` into a running hash.
#[inline]
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[inline]
pub(super) fn fingerprint(accesses: &[Access]) -> u64 {
    accesses.iter().fold(0, |hash, access| {
        let kind = u64::from(access.needs.0) << 1 | u64::from(access.writes);
        mix(hash, (access.object.index() as u64) << 9 | kind)
    })
}

/// A schedule, as its departures from always taking the first option.
#[derive(Clone, Debug, Default)]
pub struct DecisionLog {
    /// Which decision, and the option that it took.
    departures: Vec<(u32, u32)>,
    /// Points so far that had more than one option.
    decisions: u32,
    steps: u32,
    /// Of each step's thread and accesses. Source lines are left out, so that an
    /// edit that changes no operation keeps a token valid.
    hash: u64,
}

wire!(struct DecisionLog { departures, decisions, steps, hash });

impl DecisionLog {
    pub fn from_parts(departures: Vec<(u32, u32)>, steps: u32, short_hash: u32) -> Self {
        Self { departures, decisions: 0, steps, hash: u64::from(short_hash) << 40 }
    }

    pub fn departures(&self) -> &[(u32, u32)] {
        &self.departures
    }

    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// The part of the hash that a token keeps.
    pub fn short_hash(&self) -> u32 {
        (self.hash >> 40) as u32
    }

    /// Whether two logs are of the same schedule, as far as a token can tell.
    pub fn matches(&self, other: &Self) -> bool {
        self.steps == other.steps
            && self.short_hash() == other.short_hash()
            && self.departures == other.departures
    }

    pub(super) fn decide(&mut self, option: usize) {
        if option > 0 {
            self.departures.push((self.decisions, option as u32));
        }
        self.decisions += 1;
    }

    #[inline]
    pub(super) fn step(&mut self, by: Transition, accesses: &[Access]) {
        let reason = match by.reason {
            WakeReason::Ready => 0,
            WakeReason::Timeout(timer) => 1 | u64::from(timer) << 40,
            WakeReason::Spurious => 2,
            WakeReason::Idle => 3,
        };
        self.steps += 1;
        self.hash =
            mix(mix(self.hash, (by.thread.index() as u64) << 2 | reason), fingerprint(accesses));
    }

    pub(super) fn clear(&mut self) {
        self.departures.clear();
        self.decisions = 0;
        self.steps = 0;
        self.hash = 0;
    }
}
