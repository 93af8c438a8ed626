//! Time slices, for code that was not written as a model and may never block.
//!
//! After a slice of operations a thread waits until nothing else can run. That
//! makes every schedule fair, and it is when the slice's time passes.

use std::time::Duration;

use super::{doubled, BRIEF};
use crate::engine::exec::op::OpKind;

/// The operations in a slice.
const LENGTH: u32 = 2_000;
/// About what an operation takes in a debug build on a busy machine.
const OPERATION: Duration = Duration::from_nanos(100);
/// Slices differ in length, so that a loop cannot hold a lock at the end of every one.
const LENGTHS: u32 = 13;
/// A loop that changes nothing is taken to be waiting: its time doubles this often.
const SLICES_PER_DOUBLING: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine::exec) enum Effect {
    None,
    ReadsClock,
    /// It may change what another thread sees.
    Changes,
}

impl Effect {
    /// Of an operation on an atomic.
    pub fn of(kind: OpKind) -> Self {
        if kind == OpKind::Load {
            Self::None
        } else {
            Self::Changes
        }
    }
}

#[derive(Default)]
pub(in crate::engine::exec) struct Slice {
    operations: u32,
    ended: u32,
    /// The slices in a row, this one included, that have changed nothing.
    unchanging: u32,
    has_read_clock: bool,
}

impl Slice {
    /// Counts an operation. If the slice is over, returns the time that it took.
    #[inline]
    pub fn count(&mut self, effect: Effect) -> Option<Duration> {
        self.operations += 1;
        match effect {
            Effect::None => {}
            Effect::ReadsClock => self.has_read_clock = true,
            Effect::Changes => self.unchanging = 0,
        }
        (self.operations >= LENGTH + self.ended % LENGTHS).then(|| self.end())
    }

    #[cold]
    fn end(&mut self) -> Duration {
        let plain = OPERATION * std::mem::take(&mut self.operations);
        let time = doubled(plain, self.unchanging / SLICES_PER_DOUBLING);
        self.ended += 1;
        self.unchanging += 1;
        match std::mem::take(&mut self.has_read_clock) {
            // A loop that watches the clock must not find that it has leapt.
            true => time.min(BRIEF),
            false => time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The operations and the time of the last of so many slices.
    fn last_of(slices: u32, effect: Effect) -> (u32, Duration) {
        let mut slice = Slice::default();
        let mut next = || (1..).find_map(|count| Some((count, slice.count(effect)?))).unwrap();
        (0..slices).map(|_| next()).last().unwrap()
    }

    #[test]
    fn slices_differ_in_length() {
        assert_eq!(
            [1, 2, 14].map(|slices| last_of(slices, Effect::Changes).0),
            [2_000, 2_001, 2_000]
        );
    }

    #[test]
    fn only_a_loop_that_changes_nothing_takes_ever_longer() {
        let micros = |effect| last_of(40, effect).1.as_micros();
        assert_eq!(
            [Effect::Changes, Effect::None, Effect::ReadsClock].map(micros),
            [200, 3_200, 1_000]
        );
    }
}
