//! The panic hook. A test's own is kept here, so that it cannot replace the one that tells the search.

use std::panic::{self, PanicHookInfo};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{is_debugging, signals, thread};
use selvedge_engine::exec::Context;

type Hook = dyn Fn(&PanicHookInfo<'_>) + Send + Sync;

/// std has a reader-writer lock around the hook. These stand for its two sides, and are no memory's addresses.
const CHANGED: usize = 1;
const CALLED: usize = 2;

fn own_hook() -> MutexGuard<'static, Option<Arc<Hook>>> {
    static HOOK: Mutex<Option<Arc<Hook>>> = Mutex::new(None);
    HOOK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn order_change() {
    if let Some(cx) = Context::of_caller() {
        cx.unscheduled_access(CALLED, Acquire, false);
        cx.unscheduled_access(CHANGED, AcqRel, true);
    }
}

/// `observe` is told of each panic before the search is.
pub(crate) fn install(observe: fn(&PanicHookInfo<'_>)) {
    panic::set_hook(Box::new(move |info| {
        if is_debugging() {
            eprintln!("{info}");
            signals::breakpoint();
        }
        observe(info);
        Context::current_even_if_paused().inspect(|cx| cx.note_panic(info));
        let own = own_hook().clone();
        if let Some((cx, hook)) = Context::of_caller().zip(own) {
            cx.unscheduled_access(CHANGED, Acquire, false);
            hook(info);
            cx.unscheduled_access(CALLED, Release, true);
        }
    }));
}

pub(crate) fn set(hook: Box<Hook>) {
    if !thread::is_model_thread() {
        return panic::set_hook(hook);
    }
    assert!(
        !Context::current().is_some_and(|cx| cx.is_unwinding()),
        "cannot modify the panic hook from a panicking thread"
    );
    order_change();
    let _old = own_hook().replace(hook.into());
}

pub(crate) fn take() -> Box<Hook> {
    if !thread::is_model_thread() {
        return panic::take_hook();
    }
    order_change();
    let own = own_hook().take();
    Box::new(move |info| match &own {
        Some(hook) => hook(info),
        None => eprintln!("{info}"),
    })
}
