//! The process's panic hook: silent inside a model, untouched outside.

use std::cell::Cell;
use std::panic;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::abort;
use crate::engine::exec::Context;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Makes this OS thread's panics and aborts into failures, and keeps them from being printed.
pub fn adopt_this_thread() {
    /// Dead once a later `set_hook` has dropped our hook.
    static INSTALLED: Mutex<Weak<()>> = Mutex::new(Weak::new());

    let mut installed = INSTALLED.lock();
    if installed.strong_count() == 0 {
        let (outer, alive) = (panic::take_hook(), Arc::new(()));
        *installed = Arc::downgrade(&alive);
        panic::set_hook(Box::new(move |info| {
            let _ = &alive;
            if !IS_WORKER.try_with(Cell::get).unwrap_or(false) {
                outer(info);
            } else if let Some(cx) = Context::current() {
                cx.note_panic(info);
            }
        }));
    }
    abort::install_handler();
    IS_WORKER.set(true);
}
