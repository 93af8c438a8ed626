//! How many decisions to expect of a schedule, or of one thread in it.

use fastrand::Rng;

use crate::engine::wire::wire;

/// Both are 0 until a count has been noted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Length {
    /// It follows the latest few counts, and leans to the larger ones.
    typical: u64,
    longest: u64,
}

wire!(plain Length, [Length; 3]);

impl Length {
    pub fn note(&mut self, latest: u64) {
        let typical = self.typical;
        self.typical = match typical < latest {
            _ if typical == 0 => latest,
            true => typical + (latest - typical).div_ceil(3),
            false => typical - (typical - latest) / 6,
        };
        self.longest = self.longest.max(latest);
    }

    pub fn longest(self) -> u64 {
        self.longest
    }

    /// A rare path, such as one to a timeout, may be much longer than the usual one. Either may have the bug.
    pub fn guess(self, rng: &mut Rng) -> u64 {
        if rng.bool() {
            self.longest
        } else {
            self.typical
        }
    }
}
