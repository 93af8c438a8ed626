//! The checksums in a position, from which a file that has changed can be told.
//!
//! - Frozen: they are part of a stored position of version 2.

use std::fmt;
use std::str::FromStr;

use super::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Checksums {
    /// Of each file's name, size and ends. Its parts are the files as they were listed.
    pub each: Checksum,
    /// Of how the files were dealt to hosts.
    pub shards: u32,
    /// Of the records that the run has read.
    pub read: Checksum,
}

/// Two sums of a hash of each value. In the second, each is multiplied by its part's number, so
/// if only one part changes, the ratio of the two differences is that number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    plain: u32,
    weighted: u32,
}

fn weight(part: usize) -> u32 {
    (part as u32).wrapping_add(1)
}

impl Checksum {
    /// `number` counts the part's values, so that their order matters.
    #[inline]
    pub fn add(&mut self, part: usize, number: u32, value: u32) {
        let hash = Random::hash(u64::from(number) << 32 | u64::from(value)) as u32;
        self.plain = self.plain.wrapping_add(hash);
        self.weighted = self.weighted.wrapping_add(hash.wrapping_mul(weight(part)));
    }

    /// Whether a change to this part alone could turn one checksum into the other.
    pub fn could_differ_by(self, other: Self, part: usize) -> bool {
        let (plain, weighted) =
            (self.plain.wrapping_sub(other.plain), self.weighted.wrapping_sub(other.weighted));
        plain.wrapping_mul(weight(part)) == weighted
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}{:08x}", self.plain, self.weighted)
    }
}

impl FromStr for Checksum {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let both = u64::from_str_radix(text, 16)?;
        Ok(Self { plain: (both >> 32) as u32, weighted: both as u32 })
    }
}
