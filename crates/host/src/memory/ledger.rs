//! A crate's own `#[global_allocator]`, and the blocks that it has given out.
//!
//! It serves the model's code alone. It runs as part of the current step, with no switch inside it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use selvedge_engine::exec::Context;

pub(super) type Users = &'static (dyn GlobalAlloc + Sync);

static USERS: OnceLock<Users> = OnceLock::new();
static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { live: BTreeMap::new(), owed: Vec::new() });

struct Ledger {
    /// Each block's size, by its address.
    live: BTreeMap<usize, usize>,
    /// Freed while that allocator could not run, since it may use thread-locals.
    owed: Vec<(usize, Layout)>,
}

thread_local! {
    static IS_IN_LEDGER: Cell<bool> = const { Cell::new(false) };
}

/// Stands for `#[global_allocator]`.
pub fn set_users_allocator(allocator: Users) {
    let _ = USERS.set(allocator);
}

/// `None` too while the ledger itself allocates.
#[inline]
pub(super) fn users_allocator() -> Option<Users> {
    USERS.get().copied().filter(|_| !IS_IN_LEDGER.get())
}

fn with<R>(work: impl FnOnce(&mut Ledger) -> R) -> R {
    IS_IN_LEDGER.set(true);
    let result =
        Context::pause(|| work(&mut LEDGER.lock().unwrap_or_else(PoisonError::into_inner)));
    IS_IN_LEDGER.set(false);
    result
}

pub(super) fn add(block: *mut u8, size: usize) {
    with(|ledger| ledger.live.insert(block.addr(), size));
}

pub(super) fn remove(block: *mut u8) {
    with(|ledger| ledger.live.remove(&block.addr()));
}

#[inline]
pub(super) fn block_around(address: usize) -> Option<Range<usize>> {
    users_allocator()?;
    let before = with(|ledger| {
        ledger.live.range(..=address).next_back().map(|(&start, size)| start..start + size)
    });
    before.filter(|block| block.contains(&address))
}

/// Frees a block that has been removed, now or at a model thread's next free.
///
/// # Safety
/// It must have come from `users`, with this layout.
pub(super) unsafe fn give_back(users: Users, block: *mut u8, layout: Layout) {
    with(|ledger| ledger.owed.push((block.addr(), layout)));
    while let Some((block, layout)) =
        Context::of_caller().and_then(|_| with(|ledger| ledger.owed.pop()))
    {
        // SAFETY: each caller has made that promise.
        Context::pause(|| unsafe { users.dealloc(block as *mut u8, layout) });
    }
}
