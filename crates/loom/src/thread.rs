//! Threads that need no `Send`, and whose panics always fail the model.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, io};

pub use selvedge_engine::sim::thread::{
    current, panicking, park, yield_now, AccessError, LocalKey, Thread, ThreadId,
};

use crate::{running_model, sim};

struct OnOneThread<T>(T);

// SAFETY: it is made only inside a model, all of whose threads run on one OS thread.
#[expect(unsafe_code, reason = "loom's threads need no `Send`")]
unsafe impl<T> Send for OnOneThread<T> {}

impl<T> OnOneThread<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

pub struct JoinHandle<T>(sim::thread::JoinHandle<OnOneThread<T>>);

#[derive(Debug, Default)]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

#[track_caller]
pub fn spawn<F: FnOnce() -> T + 'static, T: 'static>(body: F) -> JoinHandle<T> {
    Builder::new().spawn(body).expect("failed to spawn thread")
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }

    /// In words, as loom takes it.
    pub fn stack_size(self, size: usize) -> Self {
        Self { stack_size: Some(size.saturating_mul(size_of::<usize>())), ..self }
    }

    #[track_caller]
    pub fn spawn<F: FnOnce() -> T + 'static, T: 'static>(
        self,
        body: F,
    ) -> io::Result<JoinHandle<T>> {
        running_model();
        let builder = sim::thread::Builder::new();
        let builder = self.name.into_iter().fold(builder, sim::thread::Builder::name);
        let builder = self.stack_size.into_iter().fold(builder, sim::thread::Builder::stack_size);
        let body = OnOneThread(body);
        builder.spawn(move || OnOneThread(body.into_inner()())).map(JoinHandle)
    }
}

impl<T> JoinHandle<T> {
    #[track_caller]
    pub fn join(self) -> std::thread::Result<T> {
        match self.0.join() {
            Ok(result) => Ok(result.into_inner()),
            Err(panic) => sim::panic::resume_unwind(panic),
        }
    }

    pub fn thread(&self) -> &Thread {
        self.0.thread()
    }
}

impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
