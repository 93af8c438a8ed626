//! The stacks of model threads, at addresses that depend only on the schedule.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use corosensei::stack::StackPointer;

use super::{map, MIDDLE, PAGE};

/// Unmapped, below each stack.
const GUARD: usize = 64 << 10;
/// What a step may use, besides the size that was asked for.
const FOR_THE_HARNESS: usize = 192 << 10;
/// The part of that which the stand-ins may use, since their frames are larger than std's.
const SLACK: usize = 48 << 10;
const LARGEST: usize = 1 << 40;

/// Frames here can be several times smaller than under `cargo test`, since the race detector's build
/// inlines. So a stack counts as deep once this part of it is used,
const DEEP_PART: usize = 4;
/// but only beyond this or its end, since the harness's frames are on it too.
const LEAST_DEEP: usize = 128 << 10;
/// What the page at that depth holds until it is used. A frame that is larger than a page writes to
/// each of its pages, so none can skip this one.
static MARK: [u8; PAGE] = [0xA5; PAGE];

static LOWEST: AtomicUsize = AtomicUsize::new(MIDDLE);

/// It is never unmapped.
pub(crate) struct Stack {
    top: usize,
    size: usize,
}

/// The addresses of all stacks, of their guards, and of the threads' control blocks.
pub(crate) fn addresses() -> Range<usize> {
    LOWEST.load(Relaxed)..MIDDLE
}

impl Stack {
    pub fn new(size: usize) -> io::Result<Self> {
        if size > LARGEST {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mapped = size.next_multiple_of(PAGE) + FOR_THE_HARNESS;
        let memory = map_below(mapped, GUARD)?;
        let mark = mark_of(usable_part(memory.start - GUARD, size));
        // SAFETY: the page lies within the new mapping.
        unsafe { (mark as *mut [u8; PAGE]).write(MARK) };
        Ok(Self { top: memory.end, size: mapped })
    }
}

/// Maps the next addresses down, and leaves `guard` bytes unmapped below them.
pub(super) fn map_below(size: usize, guard: usize) -> io::Result<Range<usize>> {
    let top = LOWEST.fetch_sub(size + guard, Relaxed);
    map(top - size, size, libc::MAP_PRIVATE).map(|_| top - size..top)
}

/// The part of a stack that its thread asked for. `limit` is the stack's lowest address.
pub(crate) fn usable_part(limit: usize, size: usize) -> Range<usize> {
    let start = limit + GUARD + FOR_THE_HARNESS;
    start..start + size.next_multiple_of(PAGE)
}

fn mark_of(usable: Range<usize>) -> usize {
    let depth = (usable.len() / DEEP_PART).next_multiple_of(PAGE).max(LEAST_DEEP);
    usable.end - depth.min(usable.len()) - PAGE
}

/// Of the stacks on which a thread has begun.
fn marks() -> MutexGuard<'static, BTreeSet<usize>> {
    static MARKS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    MARKS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn begin_thread(usable: Range<usize>) {
    marks().insert(mark_of(usable));
}

/// Whether some stack has been so deep that it might overflow in a real run.
pub(crate) fn has_been_deep() -> bool {
    // SAFETY: a stack is mapped for ever, and no other thread is running.
    marks().iter().any(|&mark| unsafe { *(mark as *const [u8; PAGE]) != MARK })
}

/// Whether a thread with this much room left has used more than was asked for.
#[inline]
pub(crate) fn is_full(room_left: usize) -> bool {
    room_left < GUARD + FOR_THE_HARNESS - SLACK
}

// SAFETY: both ends are page-aligned, all between them but the guard is mapped for
// ever, and no two values have the same addresses.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.top).expect("a stack is far above zero")
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.top - self.size - GUARD).expect("a stack is far above zero")
    }
}
