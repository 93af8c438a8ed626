//! The panic hook. A test's own is kept here, so that it cannot replace the one that tells the search.

use std::panic::{self, PanicHookInfo};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{heap, is_debugging, signals};
use selvedge_engine::exec::Context;

type Hook = dyn Fn(&PanicHookInfo<'_>) + Send + Sync;

fn own_hook() -> MutexGuard<'static, Option<Arc<Hook>>> {
    static HOOK: Mutex<Option<Arc<Hook>>> = Mutex::new(None);
    HOOK.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn install() {
    panic::set_hook(Box::new(|info| {
        if is_debugging() {
            eprintln!("{info}");
            signals::breakpoint();
        }
        Context::current_even_if_paused().inspect(|cx| cx.note_panic(info));
        let own = own_hook().clone();
        if let Some((_, hook)) = Context::of_caller().zip(own) {
            hook(info);
        }
    }));
}

pub(crate) fn set(hook: Box<Hook>) {
    if !heap::is_owner() {
        return panic::set_hook(hook);
    }
    assert!(
        !Context::current().is_some_and(|cx| cx.is_unwinding()),
        "cannot modify the panic hook from a panicking thread"
    );
    let _old = own_hook().replace(hook.into());
}

pub(crate) fn take() -> Box<Hook> {
    if !heap::is_owner() {
        return panic::take_hook();
    }
    let own = own_hook().take();
    Box::new(move |info| match &own {
        Some(hook) => hook(info),
        None => eprintln!("{info}"),
    })
}
