//! The record of a schedule that is enough to run it again.

use std::sync::Arc;

use crate::backend::Op;

/// Folds `value` into a running hash. Replay tokens store the result, so this
/// must never change.
pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// A schedule, as its departures from always taking the first option.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trail {
    /// Which decision, and the option it took.
    pub departures: Vec<(u32, u32)>,
    /// Points so far that had more than one option.
    pub decisions: u32,
    pub steps: u32,
    /// Of each step's thread and accesses. Source lines are left out, so that
    /// an edit that changes no operation keeps a token valid.
    pub hash: u64,
}

impl Trail {
    pub fn decide(&mut self, option: usize, options: usize) {
        if options > 1 {
            if option > 0 {
                self.departures.push((self.decisions, option as u32));
            }
            self.decisions += 1;
        }
    }

    pub fn clear(&mut self) {
        self.departures.clear();
        (self.decisions, self.steps, self.hash) = (0, 0, 0);
    }
}

/// The part of a running schedule that another OS thread can read, so that a
/// model stuck outside the harness can still be reported.
#[derive(Debug, Default)]
pub(crate) struct Pulse {
    /// Grows with every step of every schedule.
    pub beats: u64,
    /// False while the worker waits for work.
    pub busy: bool,
    pub rules: super::Rules,
    pub trail: Trail,
    pub last: Option<(usize, Op)>,
    /// The threads that were given names.
    pub names: Vec<(usize, Arc<str>)>,
}
