//! Memory for a schedule that a signal has ended.
//!
//! The signal may have interrupted an allocator. So from then on, all that the process allocates
//! comes from here, and nothing is freed.

use std::alloc::Layout;
use std::cell::Cell;
use std::io;

use super::map;

const SIZE: usize = 1 << 30;

thread_local! {
    static FREE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

/// For this thread and its forks.
pub(super) fn set_aside() -> io::Result<()> {
    let start = map(0, SIZE, libc::MAP_PRIVATE)?.addr();
    FREE.set((start, start + SIZE));
    Ok(())
}

pub(super) fn open() {
    IS_OPEN.set(true);
}

#[inline]
pub(super) fn is_open() -> bool {
    IS_OPEN.get()
}

pub(super) fn allocate(layout: Layout) -> *mut u8 {
    let (next, end) = FREE.get();
    let start = next.next_multiple_of(layout.align());
    if start.saturating_add(layout.size()) > end {
        return std::ptr::null_mut();
    }
    FREE.set((start + layout.size(), end));
    start as *mut u8
}
