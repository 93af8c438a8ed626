//! Starting, awaiting and aborting tasks.

use std::any::Any;
use std::fmt;
use std::future::{Future, IntoFuture};
use std::panic::{catch_unwind, AssertUnwindSafe, Location};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::driver::Driver;
use super::task::Task;
use crate::engine::exec::sync::Completion;
use crate::engine::exec::{Child, Context, Handle, Op, OpKind};
use crate::engine::sim::private::share;
use crate::site::{panic_text, Site};

const NAME: &str = "task";

/// A future for a task's output. Dropping it leaves the task running.
pub struct JoinHandle<T> {
    task: Task,
    /// `None` outside a check.
    thread: Option<Child>,
    shared: Arc<Shared<T>>,
    /// It has left a waker for the task to wake.
    is_waiting: bool,
    has_output: bool,
}

/// Why a task gave no output.
pub struct JoinError {
    /// `None` if it was aborted. The lock only makes the error `Sync`.
    panic: Option<std::sync::Mutex<Box<dyn Any + Send>>>,
    text: String,
}

/// Whoever lets go last drops the result. In a check, the lock is taken only just after a
/// step on the completion, and no step is taken under it.
struct Shared<T> {
    completion: Handle<Completion>,
    state: Mutex<State<T>>,
}

enum State<T> {
    Running(Option<Waker>),
    Finished(Result<T, JoinError>),
    Taken,
}

/// Starts a task. Inside a check it is scheduled as a thread is, and named `task`.
///
/// Its panic goes to whoever awaits the handle. One that nobody receives fails the check.
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
{
    let (site, future, task) = (Location::caller(), future.into_future(), Task::new(true));
    let state = Mutex::new(State::Running(None));
    let shared = share(Shared { completion: Handle::new(), state });
    task.register();
    shared.completion.find();
    let body = {
        let (task, shared) = (task.clone(), shared.clone());
        move || finish(shared, catch(|| task.run(future)), site)
    };
    let cx = Context::current();
    let thread = match &cx {
        Some(cx) => cx.spawn(Some(NAME.into()), None, site, Box::new(body)).map(Some),
        None => std::thread::Builder::new().name(NAME.to_owned()).spawn(body).map(|_| None),
    };
    let thread = thread.expect("failed to spawn a task");
    let handle = JoinHandle { task, thread, shared, is_waiting: false, has_output: false };
    cx.inspect(|cx| cx.hidden_switch(site));
    handle
}

fn catch<T>(run: impl FnOnce() -> Option<T>) -> Result<T, JoinError> {
    let outcome = match Context::current() {
        Some(cx) => cx.catch(run).inspect_err(|payload| cx.die_of(&**payload)),
        None => catch_unwind(AssertUnwindSafe(run)),
    };
    match outcome {
        Ok(Some(output)) => Ok(output),
        Ok(None) => Err(JoinError { panic: None, text: "the task was aborted".to_owned() }),
        Err(payload) => Err(JoinError {
            text: format!("the task panicked: {}", panic_text(&*payload)),
            panic: Some(payload.into()),
        }),
    }
}

fn finish<T>(shared: Arc<Shared<T>>, result: Result<T, JoinError>, site: Site) {
    if let Some((cx, completion)) = shared.completion.find() {
        cx.task_finish(completion, site);
    }
    let before = std::mem::replace(&mut *shared.state.lock(), State::Finished(result));
    drop(shared);
    if let State::Running(Some(waker)) = before {
        waker.wake();
    }
}

impl<T> JoinHandle<T> {
    /// Has the task drop its future instead of polling it again. The handle then gives an error
    /// that [is cancelled](JoinError::is_cancelled), unless a poll under way finishes the task.
    #[track_caller]
    pub fn abort(&self) {
        self.task.abort(self.thread, Location::caller());
    }

    /// Whether the task has ended, and dropped its future.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.inspect(Op::here(OpKind::PollThread));
        !matches!(*self.shared.state.lock(), State::Running(_))
    }

    fn inspect(&self, op: Op) {
        let found = match op.kind {
            OpKind::DropHandle => self.shared.completion.find_if_current(),
            _ => self.shared.completion.find(),
        };
        if let Some(((cx, completion), thread)) = found.zip(self.thread) {
            cx.task_inspect(completion, thread, op);
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        assert!(!self.has_output, "a `JoinHandle` was polled after it had given its result");
        let waiting = State::Running(Some(context.waker().clone()));
        // Its caller is often a combinator, whose line would say nothing.
        let site = self.shared.completion.created();
        self.inspect(Op::at(OpKind::PollThread, site));
        let mut state = self.shared.state.lock();
        let is_running = matches!(*state, State::Running(_));
        let before = match is_running {
            true => std::mem::replace(&mut *state, waiting),
            false => std::mem::replace(&mut *state, State::Taken),
        };
        drop(state);
        (self.is_waiting, self.has_output) = (is_running, !is_running);
        let State::Finished(result) = before else {
            Driver::current()
                .zip(self.thread)
                .inspect(|(own, task)| own.note_awaited(*task, context.waker(), site));
            return Poll::Pending;
        };
        Context::current().zip(self.thread).inspect(|(cx, task)| cx.task_joined(*task));
        Poll::Ready(result)
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        // Otherwise nothing could tell whether the task had ended first.
        if self.is_waiting || (std::mem::needs_drop::<T>() && !self.has_output) {
            self.inspect(Op::at(OpKind::DropHandle, self.shared.completion.created()));
            let _waker = match &mut *self.shared.state.lock() {
                State::Running(waker) => waker.take(),
                _ => None,
            };
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}

impl JoinError {
    /// Whether the task was [aborted](JoinHandle::abort).
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// The payload of the task's panic.
    ///
    /// # Panics
    /// If the task was aborted instead.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        let payload = self.panic.expect("the task was aborted, so it has no panic");
        payload.into_inner().expect("nothing ever locks it")
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinError").field(&self.text).finish()
    }
}

impl std::error::Error for JoinError {}
