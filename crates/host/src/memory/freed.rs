//! Which parts of the model's heap are free: a bit for each, so that every access can afford to look.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::process::MIDDLE;

/// Every block is made of whole ones.
pub(super) const GRANULE: usize = 16;
const GRANULES_PER_WORD: usize = u64::BITS as usize;

/// Those of the one [`Freed`] that has been published, and how many bytes of the heap they cover.
static WORDS: AtomicPtr<u64> = AtomicPtr::new(ptr::null_mut());
static COVERED: AtomicUsize = AtomicUsize::new(0);

/// It must never be dropped.
pub(super) struct Freed(Vec<u64>);

#[inline(always)]
pub(super) fn contains(address: usize) -> bool {
    let offset = address.wrapping_sub(MIDDLE);
    let granule = offset / GRANULE;
    // SAFETY: the words cover this offset. Only a model thread changes them, and no other thread of
    // its process is running then.
    offset < COVERED.load(Relaxed)
        && unsafe { *WORDS.load(Relaxed).add(granule / GRANULES_PER_WORD) }
            >> (granule % GRANULES_PER_WORD)
            & 1
            == 1
}

impl Freed {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn set(&mut self, block: Range<usize>, is_freed: bool) {
        let granules = (block.start - MIDDLE) / GRANULE..(block.end - MIDDLE) / GRANULE;
        let words = granules.start / GRANULES_PER_WORD..granules.end.div_ceil(GRANULES_PER_WORD);
        // Growing copies memory, and a copy looks at the words.
        COVERED.store(0, Relaxed);
        self.0.resize(self.0.len().max(words.end), 0);
        let inner = words.start + 1..words.end.saturating_sub(1);
        self.0
            .get_mut(inner)
            .into_iter()
            .for_each(|inner| inner.fill(if is_freed { u64::MAX } else { 0 }));
        for index in words.clone().take(1).chain(words.last()) {
            let below = |end: usize| {
                let bits = end.saturating_sub(index * GRANULES_PER_WORD).min(GRANULES_PER_WORD);
                !u64::MAX.unbounded_shl(bits as u32)
            };
            let bits = below(granules.end) & !below(granules.start);
            self.0[index] = self.0[index] & !bits | if is_freed { bits } else { 0 };
        }
        WORDS.store(self.0.as_mut_ptr(), Relaxed);
        COVERED.store(self.0.len() * GRANULES_PER_WORD * GRANULE, Relaxed);
    }
}
