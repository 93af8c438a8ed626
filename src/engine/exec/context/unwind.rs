//! Panics, and the unwinding of a schedule that has ended.

use std::any::Any;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe, PanicHookInfo};

use super::Context;
use crate::engine::exec::event::EventKind;
use crate::engine::exec::fault::Sequel;
use crate::site::panic_text;

/// The panic payload that unwinds a thread whose schedule has ended.
struct Teardown;

impl Context {
    #[inline]
    pub(in crate::engine::exec) fn unwind_if_ended(&self) {
        let mut execution = self.execution();
        if execution.has_ended() && !execution.is_unwinding() {
            execution.me().panics_mut().set_unwinding(true);
            drop(execution);
            resume_unwind(Box::new(Teardown));
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.execution().has_ended()
    }

    pub fn is_unwinding(&self) -> bool {
        self.execution().is_unwinding()
    }

    /// `catch_unwind` that lets the teardown through.
    pub fn catch<R>(&self, body: impl FnOnce() -> R) -> std::thread::Result<R> {
        let was_unwinding = self.is_unwinding();
        match catch_unwind(AssertUnwindSafe(body)) {
            Err(payload) if payload.is::<Teardown>() => resume_unwind(payload),
            result => {
                self.end_catch(was_unwinding, result.as_ref().err().map(|payload| &**payload));
                result
            }
        }
    }

    fn end_catch(&self, was_unwinding: bool, payload: Option<&(dyn Any + Send)>) {
        let mut execution = self.execution();
        let caught = payload.and_then(|payload| {
            let panic = execution
                .me()
                .panics()
                .latest()
                .filter(|panic| panic.message == panic_text(payload))?;
            Some((std::ptr::from_ref(payload).addr(), panic.clone()))
        });
        execution.me().panics_mut().set_unwinding(was_unwinding);
        drop(execution);
        if let Some((address, panic)) = caught {
            self.executor.note_caught(address, panic);
        }
    }

    /// Runs a part of a thread's life. Nothing unwinds out of here, into the
    /// executor. Returns whether it panicked.
    pub(super) fn survive(&self, body: impl FnOnce()) -> bool {
        let result = catch_unwind(AssertUnwindSafe(body));
        self.execution().me().panics_mut().set_unwinding(false);
        match result {
            Err(payload) if !payload.is::<Teardown>() => {
                self.die_of(&*payload);
                true
            }
            _ => false,
        }
    }

    /// Records the panic that ended the current thread.
    pub fn die_of(&self, payload: &(dyn Any + Send)) {
        let mut execution = self.execution();
        let panic = execution.new_panic(panic_text(payload), None);
        execution.me().panics_mut().end_thread_with(panic);
    }

    /// Says that the current thread is about to unwind without calling the hook.
    pub(crate) fn note_resumed_panic(&self, payload: &(dyn Any + Send)) {
        if !payload.is::<Teardown>() {
            self.execution().me().panics_mut().set_unwinding(true);
        }
    }

    /// Called by the panic hook, in place of printing.
    pub fn note_panic(&self, info: &PanicHookInfo<'_>) {
        let Ok(mut execution) = self.execution.try_borrow_mut() else { return };
        if execution.thread_count() == 0 {
            return;
        }
        let message = panic_text(info.payload());
        execution.note(EventKind::Panic(message.lines().next().unwrap_or_default().into()), None);
        let panic = execution.new_panic(message, info.location().map(ToString::to_string));
        execution.me().panics_mut().begin(panic);
    }

    /// Called when the runtime aborts because it cannot unwind. It returns only if
    /// that did not happen in the model's own code.
    pub(crate) fn survive_abort(&self) {
        let Ok(mut execution) = self.execution.try_borrow_mut() else { return };
        execution.fail_panic(Some(Sequel::DoublePanic));
        drop(execution);
        self.abandon();
    }

    /// Gives up on a schedule that cannot be unwound, and parks this OS thread for good.
    pub fn abandon(&self) -> ! {
        self.executor.give_up(self);
        loop {
            std::thread::park();
        }
    }
}
