//! Allocations whose leaks fail a model.

#![expect(unsafe_code, reason = "std's functions are unsafe")]

use std::panic::Location;
use std::{alloc as real, fmt};

pub use std::alloc::Layout;

use crate::running_model;
use selvedge_engine::exec::sync::Allocation;
use selvedge_engine::exec::{Context, Handle};

#[track_caller]
fn watched(block: *mut u8) -> *mut u8 {
    running_model().allocate_at(block.addr(), Location::caller());
    block
}

/// # Safety
/// As for [`std::alloc::alloc`].
#[track_caller]
pub unsafe fn alloc(layout: Layout) -> *mut u8 {
    // SAFETY: the caller makes the same promise.
    watched(unsafe { real::alloc(layout) })
}

/// # Safety
/// As for [`std::alloc::alloc_zeroed`].
#[track_caller]
pub unsafe fn alloc_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: the caller makes the same promise.
    watched(unsafe { real::alloc_zeroed(layout) })
}

/// # Safety
/// As for [`std::alloc::dealloc`].
#[track_caller]
pub unsafe fn dealloc(block: *mut u8, layout: Layout) {
    let is_live = Context::current().is_none_or(|cx| cx.free_at(block.addr()));
    assert!(is_live, "pointer not tracked: it is already free, or is not from `loom::alloc`");
    // SAFETY: the caller makes the same promise.
    unsafe { real::dealloc(block, layout) }
}

/// Fails the model unless it is dropped.
pub(crate) struct Owned(Handle<Allocation>);

impl Owned {
    #[track_caller]
    pub fn new() -> Self {
        let handle = Handle::new();
        handle.find().inspect(|(cx, allocation)| cx.allocate(*allocation));
        Self(handle)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.find_if_current().inspect(|(cx, allocation)| cx.free(*allocation));
    }
}

/// A value that must not be leaked.
pub struct Track<T> {
    value: T,
    _owned: Owned,
}

impl<T> Track<T> {
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self { value, _owned: Owned::new() }
    }

    pub fn get_ref(&self) -> &T {
        &self.value
    }

    pub fn get_mut(&mut self) -> &mut T {
        &mut self.value
    }

    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Track<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Track").field(&self.value).finish()
    }
}
