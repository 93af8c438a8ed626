//! What each address is part of.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{Region, ThreadId};

use super::{heap, ledger};
use crate::process::stack;

struct Thread {
    id: ThreadId,
    stack: Range<usize>,
    locals: Range<usize>,
}

// The linker defines these around the executable, which has the statics.
unsafe extern "C" {
    static __executable_start: u8;
    static _end: u8;
}

/// In the order in which they started.
fn threads() -> MutexGuard<'static, Vec<Thread>> {
    static THREADS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
    THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn forget_threads() {
    threads().clear();
}

pub(super) fn add_thread(id: ThreadId, stack: Range<usize>, locals: Range<usize>) {
    threads().push(Thread { id, stack, locals });
}

pub(super) fn first_stack() -> Range<usize> {
    threads()[0].stack.clone()
}

/// The thread whose stack has this address, and the end of that stack.
fn stack_around(address: usize) -> Option<(ThreadId, usize)> {
    let threads = threads();
    let thread = threads.iter().rev().find(|thread| thread.stack.contains(&address))?;
    Some((thread.id, thread.stack.end))
}

/// The one that calls it. It may be asked while the engine is in use.
pub(super) fn running_thread() -> Option<ThreadId> {
    let here = 0u8;
    Some(stack_around((&raw const here).addr())?.0)
}

/// The return addresses of a model thread, from that of the calling function outwards. It is far quicker than
/// the unwinder. Every crate is built with frame pointers. C code may have none, and then the walk ends early.
#[inline(always)]
pub(crate) fn callers() -> impl Iterator<Item = usize> {
    let own: usize;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rbp", out(reg) own, options(nomem, nostack)) };
    let top = stack_around(own).map(|(_, top)| top);
    // SAFETY: each frame is aligned, and lies between the caller's and the top of its stack.
    let words = |frame: usize| unsafe { (frame as *const [usize; 2]).read() };
    let frames = std::iter::successors(top.map(|_| own), move |&inner| {
        let outer = words(inner)[0];
        (inner < outer && outer <= top? - 16 && outer.is_multiple_of(8)).then_some(outer)
    });
    frames.map(move |frame| words(frame)[1])
}

fn statics() -> Range<usize> {
    (&raw const __executable_start).addr()..(&raw const _end).addr()
}

/// Whether the address is watched, whatever is allocated or freed.
pub(super) fn is_always_watched(address: usize) -> bool {
    heap::contains(address) || stack::addresses().contains(&address) || statics().contains(&address)
}

/// Whether it is in a block that the test's own code has allocated.
#[inline]
pub(crate) fn is_on_heap(address: usize) -> bool {
    heap::contains(address) || ledger::block_around(address).is_some()
}

/// Whether a count at this address may be the first of an `Arc`'s two. The model's heap aligns each
/// block to two words.
pub(crate) fn is_strong_count(address: usize) -> bool {
    !heap::contains(address) || address.is_multiple_of(2 * size_of::<usize>())
}

pub(super) fn block_around(address: usize) -> Option<Range<usize>> {
    ledger::block_around(address).or_else(|| heap::block_around(address))
}

pub(super) fn region_of(address: usize) -> Region {
    let of_thread = |thread: &Thread| {
        let stack = thread.stack.contains(&address).then_some(Region::Stack(thread.id));
        stack.or(thread.locals.contains(&address).then_some(Region::ThreadLocals(thread.id)))
    };
    match block_around(address) {
        Some(block) => Region::Heap { size: block.len(), offset: address - block.start },
        None => threads().iter().rev().find_map(of_thread).unwrap_or(Region::Statics),
    }
}
