//! The process's panic hook: silent inside a model, untouched outside.
//!
//! Each engine installs a permanent hook the first time it runs. shuttle's adds
//! two lines to every panic in the process, so it is provoked early and then
//! discarded. loom's only hides loom's own internal panics, so it stays.

use std::cell::Cell;
use std::panic;
use std::sync::{Arc, Once};

use super::{abort, engine};
use crate::world::{Aftermath, Model};

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Keeps this OS thread's panics from being printed.
pub(super) fn silence_this_thread() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(install);
    IS_WORKER.set(true);
}

fn install() {
    #[cfg(feature = "loom")]
    engine::loom::provoke_hook();
    let outer: Arc<dyn Fn(&panic::PanicHookInfo<'_>) + Send + Sync> = panic::take_hook().into();
    let meanwhile = outer.clone();
    panic::set_hook(Box::new(move |info| meanwhile(info)));
    engine::shuttle::provoke_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_WORKER.try_with(Cell::get).unwrap_or(false) {
            outer(info);
        } else if let Some(model) = Model::current() {
            if model.on_panic(info) == Aftermath::Abort {
                abort::park_instead();
            }
        }
    }));
}
