//! The global allocator, which keeps the model's memory apart from the harness's.

use std::alloc::{self, GlobalAlloc, Layout};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use selvedge_engine::exec::{Context, UseKind};

use super::{heap, ledger, misuse, payloads, races, scratch, tasks};
use crate::process::{reserve, thread};

/// Only this much of a zeroed block counts as written, since most of a larger one may never be touched.
const MOST_ZEROES: usize = 64 << 10;

fn bytes(block: *mut u8, size: usize) -> Range<usize> {
    block.addr()..block.addr() + size
}

/// Follows an allocation that gives so many bytes their values.
fn filled(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        races::access_range(block.addr(), size, UseKind::Write);
    }
    block
}

fn after_allocation(block: Range<usize>) {
    let Some(cx) = Context::of_caller() else { return };
    misuse::note_if_watched(&cx, &block, UseKind::Allocation);
    if tasks::is_on() {
        tasks::note_allocation(block.start);
    }
    // A free happens before the next allocation of the same memory.
    if cx.reuses_addresses() {
        cx.unscheduled_access(block.start, Acquire, false);
    }
}

/// A free is a write of the whole block.
fn before_free(block: Range<usize>) {
    let cx = Context::of_caller().inspect(|cx| cx.forget_atomics(block.clone()));
    races::free(block.clone());
    let Some(cx) = cx else { return };
    misuse::note_if_watched(&cx, &block, UseKind::Free);
    payloads::note_free(&cx, block.start);
    if tasks::is_on() {
        tasks::note_free(block.start);
    }
    if cx.reuses_addresses() {
        cx.unscheduled_access(block.start, Release, true);
    }
}

/// [`std::alloc::System`]: in a schedule, the model's heap.
#[derive(Clone, Copy, Debug, Default)]
pub struct System;

// SAFETY: a block is freed by whichever of the two allocators has its address.
unsafe impl GlobalAlloc for System {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !thread::is_model_thread() {
            // SAFETY: the caller makes the same promise.
            return unsafe { alloc::System.alloc(layout) };
        }
        let block = heap::allocate(layout);
        after_allocation(bytes(block, layout.size()));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !heap::contains(block.addr()) {
            // SAFETY: the caller makes the same promise.
            unsafe { alloc::System.dealloc(block, layout) }
        } else if thread::is_model_thread() {
            before_free(bytes(block, layout.size()));
            heap::free(block.addr()).unwrap_or_else(|why| misuse::fail_free(block.addr(), why));
        }
    }
}

struct Router;

#[global_allocator]
static ROUTER: Router = Router;

/// # Safety
/// As for [`GlobalAlloc::alloc`].
unsafe fn allocate_for_model(layout: Layout, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the caller makes the same promise. The model's heap is always zeroed.
    unsafe {
        let Some(users) = ledger::users_allocator() else { return System.alloc(layout) };
        let block = Context::pause(|| {
            if is_zeroed {
                users.alloc_zeroed(layout)
            } else {
                users.alloc(layout)
            }
        });
        ledger::add(block, layout.size());
        after_allocation(bytes(block, layout.size()));
        block
    }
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
                None => scratch::allocate(layout).unwrap_or_else(|| alloc::System.alloc(layout)),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the same promise, and the block has that size.
        unsafe {
            if !reserve::is_open() && Context::of_caller().is_some() {
                return filled(allocate_for_model(layout, true), layout.size().min(MOST_ZEROES));
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let is_models = || !reserve::is_open() && Context::of_caller().is_some();
        // SAFETY: the caller makes the same promise, and the ledger says whose block it is.
        unsafe {
            if let Some(users) = ledger::users_allocator()
                .filter(|_| is_models() && ledger::block_around(block.addr()).is_some())
            {
                before_free(bytes(block, layout.size()));
                ledger::remove(block);
                let new = Context::pause(|| users.realloc(block, layout, size));
                let (kept, size) = if new.is_null() { (block, layout.size()) } else { (new, size) };
                ledger::add(kept, size);
                after_allocation(bytes(kept, size));
                return filled(new, layout.size().min(size));
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
                filled(new, layout.size().min(size));
                self.dealloc(block, layout);
            }
            new
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller makes the same promise.
        if reserve::is_open() || unsafe { scratch::free(block, layout) } {
            return;
        }
        let is_users =
            |_: &_| ledger::block_around(block.addr()).is_some_and(|own| own.start == block.addr());
        // SAFETY: the caller makes the same promise, and the ledger says whose block it is.
        unsafe {
            let Some(users) = ledger::users_allocator().filter(is_users) else {
                return System.dealloc(block, layout);
            };
            before_free(bytes(block, layout.size()));
            ledger::remove(block);
            ledger::give_back(users, block, layout);
        }
    }
}
