//! What is known of a thread's panics.

use crate::engine::exec::fault::Panic;

#[derive(Default)]
pub(in crate::engine::exec) struct Panics {
    is_unwinding: bool,
    /// Those that the hook saw since the thread last began to unwind.
    begun: Vec<Panic>,
    /// The one that ended the thread.
    fatal: Option<Panic>,
    is_joined: bool,
}

impl Panics {
    pub fn is_unwinding(&self) -> bool {
        self.is_unwinding
    }

    pub fn set_unwinding(&mut self, is_unwinding: bool) {
        self.is_unwinding = is_unwinding;
    }

    pub fn begin(&mut self, panic: Panic) {
        if !std::mem::replace(&mut self.is_unwinding, true) {
            self.begun.clear();
        }
        self.begun.push(panic);
    }

    /// A payload passed to `resume_unwind` never meets the hook, so `caught` may
    /// be all that is known.
    pub fn end_thread_with(&mut self, caught: Panic) {
        self.fatal =
            self.begun.pop().filter(|panic| panic.message == caught.message).or(Some(caught));
    }

    /// The last that the hook saw.
    pub fn latest(&self) -> Option<&Panic> {
        self.begun.last()
    }

    pub fn mark_joined(&mut self) {
        self.is_joined = true;
    }

    /// Whether it died of a panic that nobody has received.
    pub fn is_unreceived(&self) -> bool {
        self.fatal.is_some() && !self.is_joined
    }

    /// The panic that ended the thread, and those that are ending it.
    pub fn all(&self) -> impl Iterator<Item = &Panic> {
        self.fatal.iter().chain(self.begun.iter().filter(|_| self.is_unwinding))
    }
}
