//! The global allocator, which keeps the model's memory apart from the harness's.
//!
//! A crate's own `#[global_allocator]` serves the model's code alone. It runs as
//! part of the current step, with no switch inside it.

use std::alloc::{self, GlobalAlloc, Layout};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{heap, reserve};
use selvedge_engine::exec::Context;

type Users = &'static (dyn GlobalAlloc + Sync);

static USERS: OnceLock<Users> = OnceLock::new();
static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { live: BTreeSet::new(), owed: Vec::new() });

/// What the user's allocator has handed out.
struct Ledger {
    live: BTreeSet<usize>,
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

fn with_ledger<R>(work: impl FnOnce(&mut Ledger) -> R) -> R {
    IS_IN_LEDGER.set(true);
    let result =
        Context::pause(|| work(&mut LEDGER.lock().unwrap_or_else(PoisonError::into_inner)));
    IS_IN_LEDGER.set(false);
    result
}

/// [`std::alloc::System`]: in a schedule, the model's heap.
#[derive(Clone, Copy, Debug, Default)]
pub struct System;

// SAFETY: a block is freed by whichever of the two allocators has its address.
unsafe impl GlobalAlloc for System {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the same promise.
        if heap::is_owner() {
            heap::allocate(layout)
        } else {
            unsafe { alloc::System.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        if heap::contains(block.addr()) {
            heap::free(block.addr())
        } else {
            unsafe { alloc::System.dealloc(block, layout) }
        }
    }
}

struct Router;

#[global_allocator]
static ROUTER: Router = Router;

/// # Safety
/// As for [`GlobalAlloc::alloc`].
unsafe fn allocate_for_model(layout: Layout, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the caller makes the same promise.
    let block = USERS.get().map_or_else(
        || heap::allocate(layout),
        |&users| unsafe { allocate_from(users, layout, is_zeroed) },
    );
    if let Some(cx) = Context::of_caller() {
        cx.forget_atomics(block.addr()..block.addr() + layout.size());
    }
    block
}

/// # Safety
/// As for [`GlobalAlloc::alloc`].
unsafe fn allocate_from(users: Users, layout: Layout, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the caller makes the same promise.
    let block = Context::pause(|| unsafe {
        if is_zeroed {
            users.alloc_zeroed(layout)
        } else {
            users.alloc(layout)
        }
    });
    with_ledger(|ledger| ledger.live.insert(block.addr()));
    block
}

// SAFETY: the ledger and the address tell which allocator a block came from, and only
// that one frees it. The reserve's memory is never freed.
unsafe impl GlobalAlloc for Router {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the same promise.
        unsafe {
            match Context::of_caller() {
                _ if reserve::is_open() => reserve::allocate(layout),
                Some(_) => allocate_for_model(layout, false),
                None => alloc::System.alloc(layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the same promise, and the block has that size.
        unsafe {
            if !reserve::is_open() && Context::of_caller().is_some() {
                return allocate_for_model(layout, true);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let caller = USERS
            .get()
            .filter(|_| !reserve::is_open())
            .and_then(|users| Some((users, Context::of_caller()?)));
        // SAFETY: the caller makes the same promise, and the ledger says whose block it is.
        unsafe {
            if let Some((users, cx)) =
                caller.filter(|_| with_ledger(|ledger| ledger.live.remove(&block.addr())))
            {
                let new = Context::pause(|| users.realloc(block, layout, size));
                with_ledger(|ledger| {
                    ledger.live.insert(if new.is_null() { block } else { new }.addr())
                });
                let kept = if new == block { layout.size().min(size) } else { 0 };
                cx.forget_atomics(new.addr() + kept..new.addr() + size);
                return new;
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            new
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if reserve::is_open() {
            return;
        }
        let users = USERS.get().filter(|_| !IS_IN_LEDGER.get());
        let Some(users) = users.filter(|_| with_ledger(|ledger| ledger.live.remove(&block.addr())))
        else {
            // SAFETY: the caller makes the same promise.
            return unsafe { System.dealloc(block, layout) };
        };
        with_ledger(|ledger| ledger.owed.push((block.addr(), layout)));
        while let Some((block, layout)) =
            Context::of_caller().and_then(|_| with_ledger(|ledger| ledger.owed.pop()))
        {
            // SAFETY: it came from this allocator, with this layout.
            Context::pause(|| unsafe { users.dealloc(block as *mut u8, layout) });
        }
    }
}
