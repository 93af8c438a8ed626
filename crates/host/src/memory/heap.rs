//! The heap of the model's own code.
//!
//! Freed memory is poisoned and, until much has been freed, not used again. So an
//! address means one object, and a second free or a later use can be seen. Some samples
//! do the opposite, as a real allocator does: the block that was freed last is the next to be used.
//!
//! No real thread touches the heap, so no fork finds it locked.

use std::alloc::Layout;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;

use super::freed::{self, Freed, GRANULE};
use crate::process::{map, MIDDLE, PAGE};

pub(crate) const ADDRESSES: Range<usize> = MIDDLE..MIDDLE + (1 << 40);
const POISON: u8 = 0xdf;
/// Of a larger block, the rest may be given back to the system.
const MOST_POISONED: usize = 64 << 10;
const FREED_BEFORE_REUSE: usize = 64 << 20;
/// Even then a block waits for this many of its size to be freed after it.
const LEAST_QUEUED: usize = 64;

struct Block {
    start: usize,
    size: usize,
    /// The size that was asked for.
    used: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum BadFree {
    Repeated,
    /// No block starts there.
    Invalid,
}

struct Heap {
    /// In order of address.
    blocks: Vec<Block>,
    freed: Freed,
    bytes_freed: usize,
    reuses_promptly: bool,
    /// Indices of blocks, by size.
    reusable: BTreeMap<usize, VecDeque<usize>>,
}

static END: AtomicUsize = AtomicUsize::new(ADDRESSES.start);
static HEAP: Mutex<Heap> = Mutex::new(Heap::new());

pub(super) fn reserve() -> io::Result<()> {
    map(ADDRESSES.start, ADDRESSES.len(), libc::MAP_PRIVATE).map(drop)
}

/// No address from here on has been given out.
pub(crate) fn end() -> usize {
    END.load(Relaxed)
}

pub(super) fn set_prompt_reuse(is_prompt: bool) {
    with(|heap| heap.reuses_promptly = is_prompt);
}

#[inline]
pub(super) fn contains(address: usize) -> bool {
    ADDRESSES.contains(&address)
}

/// The heap's own tables come from the harness's allocator.
fn with<R>(work: impl FnOnce(&mut Heap) -> R) -> R {
    Context::pause(|| work(&mut HEAP.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Zeroed memory, or null.
pub(super) fn allocate(layout: Layout) -> *mut u8 {
    // Few sizes, so that blocks can be used again.
    let size = layout
        .size()
        .max(1)
        .next_multiple_of((layout.size().next_power_of_two() / 16).max(GRANULE));
    with(|heap| heap.reuse(size, layout).or_else(|| heap.extend(size, layout))).unwrap_or(0)
        as *mut u8
}

pub(super) fn free(address: usize) -> Result<(), BadFree> {
    with(|heap| heap.free(address))
}

/// The bytes that were asked for, of a block that may since have been freed.
pub(super) fn block_around(address: usize) -> Option<Range<usize>> {
    let block = |heap: &mut Heap| {
        let Block { start, used, .. } = heap.blocks[heap.block_around(address)?];
        Some(start..start + used)
    };
    contains(address).then(|| with(block))?
}

impl Heap {
    const fn new() -> Self {
        Self {
            blocks: Vec::new(),
            freed: Freed::new(),
            bytes_freed: 0,
            reuses_promptly: false,
            reusable: BTreeMap::new(),
        }
    }

    fn extend(&mut self, size: usize, layout: Layout) -> Option<usize> {
        let start = self
            .blocks
            .last()
            .map_or(ADDRESSES.start, |last| last.start + last.size)
            .next_multiple_of(layout.align());
        start.checked_add(size).filter(|&end| end <= ADDRESSES.end)?;
        END.store(start + size, Relaxed);
        self.blocks.push(Block { start, size, used: layout.size() });
        Some(start)
    }

    fn reuse(&mut self, size: usize, layout: Layout) -> Option<usize> {
        let queue = self.reusable.get_mut(&size)?;
        let index = match self.reuses_promptly {
            true => queue.pop_back(),
            false => (queue.len() > LEAST_QUEUED).then(|| queue.pop_front()).flatten(),
        };
        let block = &mut self.blocks[index?];
        block.start.is_multiple_of(layout.align()).then(|| {
            self.freed.set(block.addresses(), false);
            block.used = layout.size();
            block.fill_ends(0);
            block.clear_middle();
            block.start
        })
    }

    fn block_around(&self, address: usize) -> Option<usize> {
        self.blocks.partition_point(|block| block.start <= address).checked_sub(1)
    }

    fn free(&mut self, address: usize) -> Result<(), BadFree> {
        let index = self.block_around(address).filter(|&index| self.blocks[index].start == address);
        let index = index.ok_or(BadFree::Invalid)?;
        if freed::contains(address) {
            return Err(BadFree::Repeated);
        }
        let block = &self.blocks[index];
        self.freed.set(block.addresses(), true);
        self.bytes_freed += block.size;
        block.fill_ends(POISON);
        // Few schedules free so much, and the others are spared the work.
        if self.bytes_freed > FREED_BEFORE_REUSE {
            block.clear_middle();
        }
        if self.reuses_promptly || self.bytes_freed > FREED_BEFORE_REUSE {
            self.reusable.entry(block.size).or_default().push_back(index);
        }
        Ok(())
    }
}

impl Block {
    fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    /// The whole pages past the first part.
    fn middle(&self) -> Range<usize> {
        let end = self.start + self.size;
        let start = (self.start + MOST_POISONED).next_multiple_of(PAGE).min(end);
        start..(end / PAGE * PAGE).max(start)
    }

    fn fill_ends(&self, byte: u8) {
        let (whole, middle) = (self.addresses(), self.middle());
        for end in [whole.start..middle.start, middle.end..whole.end] {
            // SAFETY: it is within this block, which nothing may be using.
            unsafe { (end.start as *mut u8).write_bytes(byte, end.len()) };
        }
    }

    fn clear_middle(&self) {
        let pages = self.middle();
        let give_back =
            Call::new(libc::SYS_madvise, [pages.start, pages.len(), libc::MADV_DONTNEED as usize]);
        // SAFETY: they are within this block, which nothing may be using.
        unsafe {
            if !pages.is_empty() && give_back.make() != 0 {
                (pages.start as *mut u8).write_bytes(0, pages.len());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every heap has the same addresses, so only one may exist at a time.
    fn with_fresh_heap(test: impl FnOnce(&mut Heap)) {
        static IS_MAPPED: Mutex<bool> = Mutex::new(false);
        let mut is_mapped = IS_MAPPED.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut *is_mapped, true) {
            reserve().unwrap();
        }
        let heap = Box::leak(Box::new(Heap::new()));
        heap.freed.set(MIDDLE..MIDDLE, false);
        test(heap);
    }

    fn aligned(align: usize) -> Layout {
        Layout::from_size_align(1, align).unwrap()
    }

    fn byte_at(address: usize) -> u8 {
        // SAFETY: all of the heap's addresses are mapped.
        unsafe { (address as *const u8).read() }
    }

    #[test]
    fn blocks_are_aligned_and_apart_and_the_heap_has_an_end() {
        with_fresh_heap(|heap| {
            let starts = [(16, 8), (32, 4096), (16, 8)]
                .map(|(size, align)| heap.extend(size, aligned(align)));
            assert_eq!(starts, [0, 4096, 4128].map(|offset| Some(MIDDLE + offset)));
            assert_eq!(heap.extend(ADDRESSES.len(), aligned(8)), None);
        });
    }

    #[test]
    fn a_block_is_freed_only_once_and_only_by_its_start() {
        with_fresh_heap(|heap| {
            let block = heap.extend(32, aligned(8)).unwrap();
            let results = [block + 8, block, block].map(|address| heap.free(address));
            assert_eq!(results, [Err(BadFree::Invalid), Ok(()), Err(BadFree::Repeated)]);
        });
    }

    #[test]
    fn a_freed_block_is_poisoned_at_both_ends_and_its_neighbour_is_not() {
        with_fresh_heap(|heap| {
            let size = MOST_POISONED * 2 + 16;
            let [block, next] = [size, 16].map(|size| heap.extend(size, aligned(8)).unwrap());
            heap.blocks[1].fill_ends(0);
            heap.free(block).unwrap();
            let bytes = [block, block + MOST_POISONED + PAGE, block + size - 1, next].map(byte_at);
            assert_eq!(bytes, [POISON, 0, POISON, 0]);
            let ends = [block, block + MOST_POISONED + PAGE, block + size - 1, next];
            assert_eq!(ends.map(freed::contains), [true, true, true, false]);
        });
    }

    #[test]
    fn under_prompt_reuse_the_latest_address_comes_back_first() {
        with_fresh_heap(|heap| {
            heap.reuses_promptly = true;
            let blocks = [0; 2].map(|_| heap.extend(16, aligned(8)).unwrap());
            blocks.iter().for_each(|&block| heap.free(block).unwrap());
            assert_eq!(heap.reuse(16, aligned(8)), Some(blocks[1]));
            assert_eq!(blocks.map(freed::contains), [true, false]);
        });
    }

    #[test]
    fn an_address_comes_back_only_after_much_has_been_freed_and_then_zeroed() {
        with_fresh_heap(|heap| {
            let free_one = |heap: &mut Heap, size| {
                let block = heap.extend(size, aligned(8)).unwrap();
                heap.free(block).map(|()| block).unwrap()
            };
            (0..2 * LEAST_QUEUED).for_each(|_| _ = free_one(heap, 16));
            assert_eq!(heap.reuse(16, aligned(8)), None);
            free_one(heap, FREED_BEFORE_REUSE);
            let blocks = [0; LEAST_QUEUED + 1].map(|_| free_one(heap, 16));
            assert_eq!(
                [heap.reuse(16, aligned(8)), heap.reuse(16, aligned(8))],
                [Some(blocks[0]), None]
            );
            assert_eq!((byte_at(blocks[0]), heap.free(blocks[0])), (0, Ok(())));
        });
    }
}
