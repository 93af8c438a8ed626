//! The heap of the model's own code.
//!
//! Freed memory is poisoned and, until much has been freed, not used again. So an
//! address means one object, and a second free or a later use can be seen.

use std::alloc::Layout;
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::{map, MIDDLE, PAGE};
use selvedge_engine::exec::{Context, Crash};

const ADDRESSES: Range<usize> = MIDDLE..MIDDLE + (1 << 40);
const POISON: u8 = 0xdf;
/// Of a larger block, the rest is given back to the system.
const MOST_POISONED: usize = 64 << 10;
const FREED_BEFORE_REUSE: usize = 64 << 20;
/// Even then a block waits for this many of its size to be freed after it.
const LEAST_QUEUED: usize = 64;

struct Block {
    start: usize,
    size: usize,
    is_freed: bool,
}

struct Heap {
    /// In order of address.
    blocks: Vec<Block>,
    freed: usize,
    /// Indices of blocks, by size.
    reusable: BTreeMap<usize, VecDeque<usize>>,
}

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { blocks: Vec::new(), freed: 0, reusable: BTreeMap::new() });

thread_local! {
    static IS_OWNER: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn reserve() -> io::Result<()> {
    map(ADDRESSES.start, ADDRESSES.len(), libc::MAP_PRIVATE).map(drop)
}

/// Says that this is a model thread. No real one touches the heap, so no fork finds it locked.
pub(crate) fn adopt() {
    IS_OWNER.set(true);
}

pub(super) fn is_owner() -> bool {
    IS_OWNER.get()
}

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
    let size =
        layout.size().max(1).next_multiple_of((layout.size().next_power_of_two() / 16).max(16));
    with(|heap| heap.reuse(size, layout.align()).or_else(|| heap.extend(size, layout.align())))
        .unwrap_or(0) as *mut u8
}

pub(super) fn free(address: usize) {
    let Some(Err(crash)) = is_owner().then(|| with(|heap| heap.free(address))) else { return };
    if let Some(cx) = Context::current_even_if_paused().filter(|cx| cx.is_free()) {
        cx.crash(crash);
    }
}

/// Fails the schedule if the atomic at `address` has been freed.
#[inline]
pub fn expect_live(cx: &Context, address: usize) {
    // SAFETY: all of the heap's addresses are mapped, and no other OS thread uses them.
    let is_suspect =
        contains(address) && unsafe { (address as *const u8).read_volatile() } == POISON;
    if is_suspect
        && with(|heap| heap.block_around(address).is_some_and(|index| heap.blocks[index].is_freed))
    {
        cx.crash(Crash::UseAfterFree);
    }
}

impl Heap {
    fn extend(&mut self, size: usize, align: usize) -> Option<usize> {
        let start = self
            .blocks
            .last()
            .map_or(ADDRESSES.start, |last| last.start + last.size)
            .next_multiple_of(align);
        start.checked_add(size).filter(|&end| end <= ADDRESSES.end)?;
        self.blocks.push(Block { start, size, is_freed: false });
        Some(start)
    }

    fn reuse(&mut self, size: usize, align: usize) -> Option<usize> {
        let queue = self.reusable.get_mut(&size).filter(|queue| queue.len() > LEAST_QUEUED)?;
        let block = &mut self.blocks[queue.pop_front()?];
        block.start.is_multiple_of(align).then(|| {
            block.is_freed = false;
            block.fill(0);
            block.start
        })
    }

    fn block_around(&self, address: usize) -> Option<usize> {
        self.blocks.partition_point(|block| block.start <= address).checked_sub(1)
    }

    fn free(&mut self, address: usize) -> Result<(), Crash> {
        let index = self.block_around(address).filter(|&index| self.blocks[index].start == address);
        let index = index.ok_or(Crash::InvalidFree)?;
        let block = &mut self.blocks[index];
        if std::mem::replace(&mut block.is_freed, true) {
            return Err(Crash::DoubleFree);
        }
        block.fill(POISON);
        self.freed += block.size;
        if self.freed > FREED_BEFORE_REUSE {
            self.reusable.entry(block.size).or_default().push_back(index);
        }
        Ok(())
    }
}

impl Block {
    /// Whole pages past the first part become zero, whatever `byte` is.
    fn fill(&self, byte: u8) {
        let end = self.start + self.size;
        let pages = (self.start + MOST_POISONED).next_multiple_of(PAGE).min(end)..end / PAGE * PAGE;
        let tail = pages.end.max(pages.start);
        // SAFETY: every range is within this block, which nothing may be using.
        unsafe {
            (self.start as *mut u8).write_bytes(byte, pages.start - self.start);
            (tail as *mut u8).write_bytes(byte, end - tail);
            if !pages.is_empty() {
                libc::madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED);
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
        test(&mut Heap { blocks: Vec::new(), freed: 0, reusable: BTreeMap::new() });
    }

    fn byte_at(address: usize) -> u8 {
        // SAFETY: all of the heap's addresses are mapped.
        unsafe { (address as *const u8).read() }
    }

    #[test]
    fn blocks_are_aligned_and_apart_and_the_heap_has_an_end() {
        with_fresh_heap(|heap| {
            let starts =
                [(16, 8), (32, 4096), (16, 8)].map(|(size, align)| heap.extend(size, align));
            assert_eq!(starts, [0, 4096, 4128].map(|offset| Some(MIDDLE + offset)));
            assert_eq!(heap.extend(ADDRESSES.len(), 8), None);
        });
    }

    #[test]
    fn a_block_is_freed_only_once_and_only_by_its_start() {
        with_fresh_heap(|heap| {
            let block = heap.extend(32, 8).unwrap();
            let results = [block + 8, block, block].map(|address| heap.free(address));
            assert_eq!(results, [Err(Crash::InvalidFree), Ok(()), Err(Crash::DoubleFree)]);
        });
    }

    #[test]
    fn a_freed_block_is_poisoned_at_both_ends_and_its_neighbour_is_not() {
        with_fresh_heap(|heap| {
            let size = MOST_POISONED * 2 + 16;
            let [block, next] = [size, 16].map(|size| heap.extend(size, 8).unwrap());
            heap.blocks[1].fill(0);
            heap.free(block).unwrap();
            let bytes = [block, block + MOST_POISONED + PAGE, block + size - 1, next].map(byte_at);
            assert_eq!(bytes, [POISON, 0, POISON, 0]);
        });
    }

    #[test]
    fn an_address_comes_back_only_after_much_has_been_freed_and_then_zeroed() {
        with_fresh_heap(|heap| {
            let free_one = |heap: &mut Heap, size| {
                let block = heap.extend(size, 8).unwrap();
                heap.free(block).map(|()| block).unwrap()
            };
            (0..2 * LEAST_QUEUED).for_each(|_| _ = free_one(heap, 16));
            assert_eq!(heap.reuse(16, 8), None);
            free_one(heap, FREED_BEFORE_REUSE);
            let blocks = [0; LEAST_QUEUED + 1].map(|_| free_one(heap, 16));
            assert_eq!([heap.reuse(16, 8), heap.reuse(16, 8)], [Some(blocks[0]), None]);
            assert_eq!((byte_at(blocks[0]), heap.free(blocks[0])), (0, Ok(())));
        });
    }
}
