//! SplitMix64. A stored position depends on every number, so no library may change them.

#[derive(Clone)]
pub(super) struct Random(u64);

impl Random {
    /// Each list of keys gives a stream of its own.
    pub fn keyed(keys: &[u64]) -> Self {
        keys.iter().fold(Self(0), |mut random, key| Self(random.next() ^ key))
    }

    /// The first number of the stream with this seed.
    #[inline]
    pub fn hash(seed: u64) -> u64 {
        Self(seed).next()
    }

    #[inline]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next()) * bound as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}
