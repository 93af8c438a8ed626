//! `std::panic`, with a `catch_unwind` that lets a failed schedule unwind.

use std::any::Any;

#[expect(deprecated, reason = "std still has it")]
pub use std::panic::PanicInfo;
pub use std::panic::{
    panic_any, set_hook, take_hook, AssertUnwindSafe, Location, PanicHookInfo, RefUnwindSafe,
    UnwindSafe,
};

use crate::engine::exec::Context;

/// [`std::panic::catch_unwind`]. std's also works in a model, but this one keeps
/// poisoning exact when two threads unwind at once.
pub fn catch_unwind<F: FnOnce() -> R + UnwindSafe, R>(f: F) -> std::thread::Result<R> {
    match Context::current() {
        Some(cx) => cx.catch(f),
        None => std::panic::catch_unwind(f),
    }
}

/// [`std::panic::resume_unwind`], with the same advantage as [`catch_unwind`].
pub fn resume_unwind(payload: Box<dyn Any + Send>) -> ! {
    if let Some(cx) = Context::current() {
        cx.note_resumed_panic(&*payload);
    }
    std::panic::resume_unwind(payload)
}
