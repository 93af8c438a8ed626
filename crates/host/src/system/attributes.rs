//! What Linux keeps for each thread. All model threads are one thread to the real kernel.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::ThreadId;

/// Every machine gives the same schedules, and pools stay small.
pub(super) const CPUS: u8 = 0b11;

/// `None` is for what has never been set, and is as in the real thread.
#[derive(Clone, Copy)]
pub(super) struct Attributes {
    /// Signals, as the kernel's set of one word.
    pub blocked: u64,
    pub pending: u64,
    /// A `stack_t`, as words.
    pub signal_stack: Option<[usize; 3]>,
    pub name: Option<[u8; 16]>,
    pub cpus: u8,
    pub nice: Option<c_int>,
    pub policy: Option<c_int>,
    pub priority: Option<c_int>,
    pub io_priority: Option<c_int>,
}

const UNCHANGED: Attributes = Attributes {
    blocked: 0,
    pending: 0,
    signal_stack: None,
    name: None,
    cpus: CPUS,
    nice: None,
    policy: None,
    priority: None,
    io_priority: None,
};

fn changed() -> MutexGuard<'static, BTreeMap<ThreadId, Attributes>> {
    static CHANGED: Mutex<BTreeMap<ThreadId, Attributes>> = Mutex::new(BTreeMap::new());
    CHANGED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn of(thread: ThreadId) -> Attributes {
    changed().get(&thread).copied().unwrap_or(UNCHANGED)
}

pub(super) fn change(thread: ThreadId, change: impl FnOnce(&mut Attributes)) {
    change(changed().entry(thread).or_insert(UNCHANGED));
}

pub(crate) fn inherit(parent: ThreadId, child: ThreadId) {
    let mut changed = changed();
    if let Some(&parents) = changed.get(&parent) {
        changed.insert(child, Attributes { pending: 0, signal_stack: None, name: None, ..parents });
    }
}
