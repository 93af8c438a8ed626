//! Ending a schedule at a race or a use after free, and what a repeat of it learns by watching that byte.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{Context, Crash, Misuse, Stamp, Use, UseKind, Watch};

use super::heap::BadFree;
use super::{freed, regions};

/// Zero if nothing is watched.
static WATCHED: AtomicUsize = AtomicUsize::new(0);

/// The latest of each, of the watched byte.
struct Uses {
    allocation: Option<Use>,
    free: Option<Use>,
    /// Those at the moment of a race's earlier access: the first of each kind.
    accesses: Vec<Use>,
}

fn uses() -> MutexGuard<'static, Uses> {
    static USES: Mutex<Uses> =
        Mutex::new(Uses { allocation: None, free: None, accesses: Vec::new() });
    USES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn set_watch(cx: &Context, watch: Option<Watch>) {
    WATCHED.store(watch.map_or(0, |watch| watch.address), Relaxed);
    watch.inspect(|&watch| cx.watch(watch));
}

#[inline]
pub(super) fn note_if_watched(cx: &Context, addresses: &Range<usize>, kind: UseKind) {
    // A second free is the misuse itself.
    if addresses.start != 0
        && addresses.contains(&WATCHED.load(Relaxed))
        && !freed::contains(addresses.start)
    {
        Context::pause(|| note(cx, kind));
    }
}

#[cold]
fn note(cx: &Context, kind: UseKind) {
    let mut uses = uses();
    match kind {
        UseKind::Allocation => uses.allocation = Some(cx.note_memory_use(kind)),
        UseKind::Free => uses.free = Some(cx.note_memory_use(kind)),
        _ if uses.accesses.iter().any(|known| known.kind == kind) => {}
        _ => uses.accesses.push(cx.note_memory_use(kind)),
    }
}

/// What is known with no earlier use. The `address` is the one that is misused.
fn describe(cx: &Context, watch: Watch, kind: UseKind) -> Misuse {
    let allocation = uses().allocation.filter(|_| watch.address == WATCHED.load(Relaxed));
    let (region, later) = (regions::region_of(watch.address), cx.note_memory_use(kind));
    Misuse { watch, region, allocation, earlier: None, later, chains: Vec::new() }
}

#[cold]
pub(super) fn fail_race(
    cx: &Context,
    address: usize,
    (stamp, kind): (Stamp, UseKind),
    later: UseKind,
) -> ! {
    Context::pause(|| {
        let thread = cx.thread_at(stamp);
        let noted = uses()
            .accesses
            .iter()
            .copied()
            .find(|known| (known.thread, known.kind) == (thread, kind));
        let earlier = noted.or(Some(Use { thread, kind, stack: None }));
        let race = describe(cx, Watch { address, earlier: Some(stamp) }, later);
        cx.fail_with_race(Misuse { earlier, ..race })
    })
}

fn fail_use_after_free(cx: &Context, address: usize, kind: UseKind) -> ! {
    Context::pause(|| {
        let misuse = describe(cx, Watch { address, earlier: None }, kind);
        let earlier = uses().free.filter(|_| address == WATCHED.load(Relaxed));
        cx.fail_with_use_after_free(Misuse { earlier, ..misuse })
    })
}

/// Fails the schedule if a model thread's own code is using freed memory.
#[inline(always)]
pub fn expect_live(address: usize, kind: UseKind) {
    /// It cannot unwind, so that a hook can jump to it.
    #[cold]
    #[inline(never)]
    #[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn fail(address: usize, kind: UseKind) {
        if let Some(cx) = Context::of_caller() {
            fail_use_after_free(&cx, address, kind);
        }
    }
    if freed::contains(address) {
        fail(address, kind);
    }
}

/// A crate's own allocator runs in a pause, and may be the caller.
#[cold]
pub(super) fn fail_free(address: usize, why: BadFree) {
    match (Context::current_even_if_paused().filter(|cx| cx.is_free()), why) {
        (Some(cx), BadFree::Repeated) => fail_use_after_free(&cx, address, UseKind::Free),
        (Some(cx), BadFree::Invalid) => cx.crash(Crash::InvalidFree),
        (None, _) => {}
    }
}
