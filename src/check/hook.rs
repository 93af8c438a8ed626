//! The process's panic hook: silent inside a model, untouched outside.
//!
//! Each engine installs a permanent hook the first time it runs. shuttle's adds
//! two lines to every panic in the process, so it is provoked early and then
//! discarded. loom's only hides loom's own internal panics, so it stays.

use std::cell::Cell;
use std::panic;
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;

use super::{abort, executor};
use crate::rt::Context;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Makes this OS thread's panics and aborts into failures, and keeps them from being printed.
pub(super) fn adopt_this_thread() {
    /// Dead once a later `set_hook` has dropped our hook.
    static INSTALLED: Mutex<Weak<()>> = Mutex::new(Weak::new());
    static PROVOKE: Once = Once::new();

    let mut installed = INSTALLED.lock();
    PROVOKE.call_once(provoke_engines);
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

fn provoke_engines() {
    #[cfg(feature = "loom")]
    executor::loom::provoke_hook();
    let outer: Arc<dyn Fn(&panic::PanicHookInfo<'_>) + Send + Sync> = panic::take_hook().into();
    let meanwhile = outer.clone();
    panic::set_hook(Box::new(move |info| meanwhile(info)));
    executor::provoke_hook();
    panic::set_hook(Box::new(move |info| outer(info)));
}
