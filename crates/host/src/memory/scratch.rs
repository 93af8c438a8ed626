//! The harness's small allocations in a runner.
//!
//! The C library's would be spread over many pages, and each page that is written has to be put back.

use std::alloc::Layout;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 1 << 20;
const ALIGN: usize = 16;
const LARGEST: usize = 4_096;

/// All three are zero until it is opened. After that only one thread uses any of these.
static START: AtomicUsize = AtomicUsize::new(0);
static NEXT: AtomicUsize = AtomicUsize::new(0);
static END: AtomicUsize = AtomicUsize::new(0);
/// By size. Each free block begins with a pointer to the next.
static FREE: [AtomicPtr<u8>; LARGEST / ALIGN + 1] =
    [const { AtomicPtr::new(ptr::null_mut()) }; LARGEST / ALIGN + 1];

/// # Safety
/// The process must have one thread, and start no other.
pub(crate) unsafe fn open() {
    let start = Vec::<u128>::with_capacity(SIZE / ALIGN).leak().as_mut_ptr().expose_provenance();
    START.store(start, Relaxed);
    NEXT.store(start, Relaxed);
    END.store(start + SIZE, Relaxed);
}

#[inline]
pub(super) fn allocate(layout: Layout) -> Option<*mut u8> {
    let class = layout.size().div_ceil(ALIGN);
    let free = FREE.get(class).filter(|_| layout.align() <= ALIGN)?;
    let (block, next) = (free.load(Relaxed), NEXT.load(Relaxed));
    if !block.is_null() {
        // SAFETY: `free` has written this pointer.
        free.store(unsafe { block.cast::<*mut u8>().read() }, Relaxed);
        return Some(block);
    }
    let end = Some(next + class * ALIGN).filter(|&end| end <= END.load(Relaxed))?;
    NEXT.store(end, Relaxed);
    Some(ptr::with_exposed_provenance_mut(next))
}

/// Returns whether the block was from here.
///
/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline]
pub(super) unsafe fn free(block: *mut u8, layout: Layout) -> bool {
    let is_own = (START.load(Relaxed)..END.load(Relaxed)).contains(&block.addr());
    if is_own {
        let free = &FREE[layout.size().div_ceil(ALIGN)];
        // SAFETY: every block has room for a pointer, and nothing uses this one.
        unsafe { block.cast::<*mut u8>().write(free.load(Relaxed)) };
        free.store(block, Relaxed);
    }
    is_own
}
