//! The engine's lookup table. It compiles and runs quicker than a `BTreeMap`, and draws no randomness.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::decision_log::mix;

/// No result may depend on the order of its entries, since a key may be an address.
pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<Mixer>>;

#[derive(Default)]
pub struct Mixer(u64);

impl Hasher for Mixer {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    #[inline]
    fn write_u32(&mut self, value: u32) {
        self.write_u64(value.into());
    }

    #[inline]
    fn write_u64(&mut self, value: u64) {
        self.0 = mix(self.0, value);
    }

    /// The table's index is the low bits, and a product mixes its high ones best.
    #[inline]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}
