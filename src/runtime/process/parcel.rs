//! Memory that a child shares with its parent, into which it copies its result.
//!
//! Once the parcel is open, all that the child allocates goes there. That also keeps
//! a signal handler away from an allocator that the signal may have interrupted.

use std::alloc::Layout;
use std::cell::Cell;
use std::ops::Range;

thread_local! {
    static FREE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn assign(addresses: Range<usize>) {
    FREE.set((addresses.start, addresses.end));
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
