//! What becomes of the payloads of panics that are caught. It tells whether anyone awaited a task that panicked.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{CaughtPanic, Context, Panic};

use super::regions;

/// Each free looks through those that have not been dropped, so only so many are followed at once.
const MOST_PAYLOADS: usize = 256;
/// The innermost frames are enough to tell whose code it is.
const DEEPEST: usize = 48;

static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// Those that have not been dropped, by their address.
fn live() -> MutexGuard<'static, Vec<(usize, CaughtPanic)>> {
    static LIVE: Mutex<Vec<(usize, CaughtPanic)>> = Mutex::new(Vec::new());
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(never)]
fn stack() -> Box<[usize]> {
    regions::callers().take(DEEPEST).collect()
}

pub(crate) fn note_caught(payload: usize, panic: Panic) {
    Context::pause(|| {
        let mut live = live();
        // A payload that was thrown again has been received.
        live.retain(|(address, _)| *address != payload);
        if regions::is_on_heap(payload) && live.len() < MOST_PAYLOADS {
            live.push((payload, CaughtPanic { panic, catcher: stack(), dropper: None }));
            HAS_ANY.store(true, Relaxed);
        }
    });
}

#[inline]
pub(super) fn note_free(cx: &Context, start: usize) {
    if HAS_ANY.load(Relaxed) {
        Context::pause(|| {
            if let Some((_, own)) = live().extract_if(.., |(address, _)| *address == start).next() {
                cx.note_caught_panic(CaughtPanic { dropper: Some(stack()), ..own });
            }
        });
    }
}

/// Ends a schedule. Returns those that were never dropped.
pub(crate) fn take() -> Vec<CaughtPanic> {
    match HAS_ANY.swap(false, Relaxed) {
        true => live().drain(..).map(|(_, own)| own).collect(),
        false => Vec::new(),
    }
}
