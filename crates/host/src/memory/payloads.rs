//! What becomes of the payloads of panics that are caught. It tells whether anyone awaited a task that panicked.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use selvedge_engine::exec::{CaughtPanic, Context, Panic};

use super::regions;
use crate::process::frames;

/// To take a stack is slow, so a schedule follows only its first so many.
const MOST_PAYLOADS: usize = 64;
/// The innermost frames are enough to tell whose code it is.
const DEEPEST: usize = 48;

static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// By the payload's address.
fn caught() -> MutexGuard<'static, Vec<(usize, CaughtPanic)>> {
    static CAUGHT: Mutex<Vec<(usize, CaughtPanic)>> = Mutex::new(Vec::new());
    CAUGHT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stack() -> Box<[usize]> {
    frames::capture().iter().copied().take(DEEPEST).collect()
}

pub(crate) fn note_caught(payload: usize, panic: Panic) {
    Context::pause(|| {
        let mut caught = caught();
        // A payload that was thrown again has been received.
        caught.retain(|(address, own)| *address != payload || own.dropper.is_some());
        if regions::is_on_heap(payload) && caught.len() < MOST_PAYLOADS {
            caught.push((payload, CaughtPanic { panic, catcher: stack(), dropper: None }));
            HAS_ANY.store(true, Relaxed);
        }
    });
}

#[inline]
pub(super) fn note_free(start: usize) {
    if HAS_ANY.load(Relaxed) {
        Context::pause(|| {
            if let Some((_, own)) = caught()
                .iter_mut()
                .find(|(address, own)| *address == start && own.dropper.is_none())
            {
                own.dropper = Some(stack());
            }
        });
    }
}

pub(crate) fn take() -> Vec<CaughtPanic> {
    match HAS_ANY.swap(false, Relaxed) {
        true => caught().drain(..).map(|(_, own)| own).collect(),
        false => Vec::new(),
    }
}
