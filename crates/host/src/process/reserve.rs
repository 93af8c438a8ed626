//! Memory for a schedule that a signal has ended.
//!
//! The signal may have interrupted an allocator. So from then on, all that the process allocates
//! comes from here, and nothing is freed.

use std::alloc::Layout;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::map;

const SIZE: usize = 1 << 30;

static NEXT: AtomicUsize = AtomicUsize::new(0);
static END: AtomicUsize = AtomicUsize::new(0);
static IS_OPEN: AtomicBool = AtomicBool::new(false);

/// For a job's process and its forks.
pub(crate) fn set_aside() -> io::Result<()> {
    let start = map(0, SIZE, libc::MAP_PRIVATE)?.addr();
    NEXT.store(start, Relaxed);
    END.store(start + SIZE, Relaxed);
    Ok(())
}

pub(crate) fn addresses() -> std::ops::Range<usize> {
    END.load(Relaxed) - SIZE..END.load(Relaxed)
}

pub(crate) fn open() {
    IS_OPEN.store(true, Relaxed);
}

#[inline]
pub(crate) fn is_open() -> bool {
    IS_OPEN.load(Relaxed)
}

pub(crate) fn allocate(layout: Layout) -> *mut u8 {
    let room = layout.size() + layout.align();
    let next = NEXT.fetch_add(room, Relaxed);
    if next.saturating_add(room) > END.load(Relaxed) {
        return std::ptr::null_mut();
    }
    next.next_multiple_of(layout.align()) as *mut u8
}
