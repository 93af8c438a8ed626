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

/// What the page below the usable part of a stack holds, until it is used. A frame that is larger than a
/// page writes to each of its pages, so none can skip this one.
static UNUSED: [u8; PAGE] = [0xA5; PAGE];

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
        let size = size.next_multiple_of(PAGE) + FOR_THE_HARNESS;
        let memory = map_below(size, GUARD)?;
        // SAFETY: the page lies within the new mapping.
        unsafe { first_spare_page(memory.start - GUARD).write(UNUSED) };
        Ok(Self { top: memory.end, size })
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

fn first_spare_page(limit: usize) -> *mut [u8; PAGE] {
    (usable_part(limit, 0).start - PAGE) as *mut _
}

/// The limits of the stacks on which a thread has begun.
fn begun() -> MutexGuard<'static, BTreeSet<usize>> {
    static BEGUN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    BEGUN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn begin_thread(limit: usize) {
    begun().insert(limit);
}

/// Whether some stack has held more than its usable part. The harness's own frames count too.
pub(crate) fn is_spare_room_used() -> bool {
    // SAFETY: a stack is mapped for ever, and no other thread is running.
    begun().iter().any(|&limit| unsafe { *first_spare_page(limit) != UNUSED })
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
