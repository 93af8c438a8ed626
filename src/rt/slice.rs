//! Time slices, for code that was not written as a model and may never block.
//!
//! After a slice of operations a thread waits until nothing else can run. That
//! makes every schedule fair, and it is when the slice's time passes.

use std::time::Duration;

/// About what an operation takes in a debug build on a busy machine.
const OPERATION: Duration = Duration::from_nanos(100);
/// Slices differ in length, so that a loop cannot hold a lock at the end of every one.
const LENGTHS: u32 = 13;
/// A loop that changes nothing is taken to be waiting: its time doubles this often.
const SLICES_PER_DOUBLING: u32 = 8;
/// A loop that watches the clock must not find that it has leapt.
const LONGEST_WATCHED: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    ReadsClock,
    /// It may change what another thread sees.
    Changes,
}

#[derive(Default)]
pub(super) struct Slice {
    operations: u32,
    ended: u32,
    /// The slices in a row, this one included, that have changed nothing.
    unchanging: u32,
    has_read_clock: bool,
}

impl Slice {
    /// Counts an operation. If a slice of `length` is over, returns the time that it took.
    #[inline]
    pub fn count(&mut self, effect: Effect, length: u32) -> Option<Duration> {
        self.operations += 1;
        match effect {
            Effect::None => {}
            Effect::ReadsClock => self.has_read_clock = true,
            Effect::Changes => self.unchanging = 0,
        }
        (self.operations >= length.saturating_add(self.ended % LENGTHS)).then(|| self.end())
    }

    #[cold]
    fn end(&mut self) -> Duration {
        let plain = OPERATION * std::mem::take(&mut self.operations);
        let time = plain * (1 << (self.unchanging / SLICES_PER_DOUBLING).min(24));
        self.ended += 1;
        self.unchanging += 1;
        match std::mem::take(&mut self.has_read_clock) {
            true => time.min(LONGEST_WATCHED.max(plain)),
            false => time,
        }
    }
}
