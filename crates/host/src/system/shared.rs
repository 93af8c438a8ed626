//! What the threads of a process share besides memory and descriptors, such as its limits. A call on
//! it is a step, which never waits.

use std::panic::{Location, PanicHookInfo};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;

use super::object::SETTINGS;
use super::{Name, ANY};
use crate::process::hook;

/// A loop that polls sees something new whenever this has changed.
static CHANGES: AtomicI64 = AtomicI64::new(0);

pub(super) fn step<R>(cx: &Context, name: Name, resource: Resource, work: impl FnOnce() -> R) -> R {
    let call = Context::pause(|| cx.call_on_kernel(name, &[resource], None, Location::caller()));
    let changes = !matches!(resource, Resource::Read(_));
    cx.system_result(CHANGES.fetch_add(changes.into(), Relaxed));
    let result = work();
    if changes {
        Context::pause(|| cx.system_wake(&call, 0, ANY));
    }
    result
}

/// Changes a setting that other threads may use with no step, as each panic uses the hook.
pub(super) fn change_setting<R>(cx: &Context, name: Name, work: impl FnOnce() -> R) -> R {
    cx.note_forced_order();
    step(cx, name, Resource::Changed(SETTINGS), work)
}

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

/// [`std::panic::set_hook`].
pub fn set_hook(new: Hook) {
    match Context::of_caller() {
        Some(cx) => change_setting(&cx, &"panic::set_hook", || hook::set(new)),
        None => hook::set(new),
    }
}

/// [`std::panic::take_hook`].
#[must_use]
pub fn take_hook() -> Hook {
    Context::of_caller()
        .map_or_else(hook::take, |cx| change_setting(&cx, &"panic::take_hook", hook::take))
}
