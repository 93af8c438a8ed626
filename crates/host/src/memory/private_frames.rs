//! The part of each stack that only its own thread uses. Most accesses are to that, and need no record.
//!
//! It is a guess, from all the schedules of the test so far: everything below the deepest address that
//! another thread has used. A schedule in which the guess fails corrects it, and is then run again. So
//! the guess changes no result, and it does not matter which worker made it.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::shadow::CHUNK;
use crate::process::{map, MIDDLE, PAGE};

/// Stacks that share an entry only record more than they need.
const ENTRIES: usize = 509;

/// How far down from its top each stack is shared. All the test's processes have the same memory for it.
static DEPTHS: OnceLock<&[AtomicUsize; ENTRIES]> = OnceLock::new();
/// The running thread's private addresses.
static START: AtomicUsize = AtomicUsize::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);
static IS_GUESSING: AtomicBool = AtomicBool::new(false);
static WAS_WRONG: AtomicBool = AtomicBool::new(false);

struct Stack {
    addresses: Range<usize>,
    /// Where the private part ends, at the start of a chunk.
    shared_from: usize,
}

/// Highest first, as they are made.
fn stacks() -> MutexGuard<'static, Vec<Stack>> {
    static STACKS: Mutex<Vec<Stack>> = Mutex::new(Vec::new());
    STACKS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn depth_of(stack: &Range<usize>) -> &'static AtomicUsize {
    &DEPTHS.get().expect("the process has been prepared")[stack.end / PAGE % ENTRIES]
}

pub(super) fn prepare() -> io::Result<()> {
    let depths = map(0, size_of::<[AtomicUsize; ENTRIES]>(), libc::MAP_SHARED)?;
    // SAFETY: the mapping is zeroed, aligned and large enough, and is never unmapped.
    DEPTHS.get_or_init(|| unsafe { &*depths.cast() });
    Ok(())
}

/// Without `may_guess`, nothing is private once there are two threads.
pub(super) fn begin_schedule(may_guess: bool) {
    IS_GUESSING.store(may_guess, Relaxed);
    WAS_WRONG.store(false, Relaxed);
    // What the first thread does before there is another needs no record at all.
    START.store(0, Relaxed);
    LENGTH.store(MIDDLE, Relaxed);
    stacks().clear();
}

/// For a thread that starts beside another, and for the first thread when it starts the second. A stack
/// keeps its guess for the whole schedule, whichever threads have it.
pub(super) fn begin_sharing(addresses: Range<usize>) {
    LENGTH.store(0, Relaxed);
    if !IS_GUESSING.load(Relaxed) {
        return;
    }
    let mut stacks = stacks();
    let place = stacks.partition_point(|stack| stack.addresses.start > addresses.start);
    if stacks.get(place).is_none_or(|stack| stack.addresses != addresses) {
        let shared_from =
            addresses.end.saturating_sub(depth_of(&addresses).load(Relaxed)).max(addresses.start);
        stacks.insert(place, Stack { addresses: addresses.clone(), shared_from });
    }
    START.store(addresses.start, Relaxed);
    LENGTH.store(stacks[place].shared_from - addresses.start, Relaxed);
}

/// Runs `switch`, in which other threads run, and then gives this one its private addresses back.
#[inline]
pub(crate) fn keeping_own(switch: impl FnOnce()) {
    let (start, length) = (START.load(Relaxed), LENGTH.load(Relaxed));
    switch();
    START.store(start, Relaxed);
    LENGTH.store(length, Relaxed);
}

/// Whether the bytes are private to the running thread.
#[inline(always)]
pub(super) fn has(address: usize, size: usize) -> bool {
    address.wrapping_add(size).wrapping_sub(1).wrapping_sub(START.load(Relaxed))
        < LENGTH.load(Relaxed)
}

/// Says that an access to this address of some stack is being recorded. Returns whether it is the running
/// thread's private one, as the start of a long access may be.
pub(super) fn note_recorded(address: usize) -> bool {
    let is_own = has(address, 1);
    let stacks = stacks();
    let stack = stacks.get(stacks.partition_point(|stack| stack.addresses.start > address));
    if let Some(stack) = stack.filter(|stack| !is_own && address < stack.shared_from) {
        // Other schedules may share a little more.
        let depth = (stack.addresses.end - address + CHUNK).next_multiple_of(CHUNK);
        depth_of(&stack.addresses).fetch_max(depth, Relaxed);
        WAS_WRONG.store(true, Relaxed);
    }
    is_own
}

/// Whether this schedule may have missed a race, and has to be run again.
pub(crate) fn was_guess_wrong() -> bool {
    WAS_WRONG.load(Relaxed)
}
