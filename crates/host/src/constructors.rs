//! Whether the code that is running is a constructor of the test's, or of a dependency's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// It is so from the end of the harness's own set-up until `main`.
pub(crate) fn set_running(is_running: bool) {
    IS_RUNNING.store(is_running, Relaxed);
}

pub(crate) fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// Runs a constructor of the harness's own.
pub(crate) fn as_harness(work: impl FnOnce()) {
    let before = IS_RUNNING.swap(false, Relaxed);
    work();
    set_running(before);
}
