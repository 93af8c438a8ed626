//! Starting and joining threads.

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::{Result, Thread};
use crate::backend::{Op, Site};
use crate::world::{self, Access, Gate, Model, ObjectId, OPEN};

/// [`std::thread::Builder`].
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it spawns"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

/// [`std::thread::JoinHandle`].
pub struct JoinHandle<T>(pub(super) Joinable<T>);

/// A thread, and the place where it leaves its result.
pub(super) struct Joinable<T> {
    pub child: Arc<Child>,
    pub result: Arc<Mutex<Option<Result<T>>>>,
    /// A result for a destructor that joins a thread which was torn down.
    pub stand_in: fn() -> Option<T>,
}

pub(super) struct Child {
    pub thread: Thread,
    pub spawned: Site,
    runs_on: RunsOn,
    /// Set by the thread, and cleared by whoever receives the panic.
    pub has_unseen_panic: Arc<AtomicBool>,
}

enum RunsOn {
    Os(Mutex<Option<std::thread::JoinHandle<()>>>),
    Model { epoch: u64, thread: world::ThreadId, exit: ObjectId },
}

/// Starts a thread.
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    Builder::new().spawn(f).expect("failed to spawn thread")
}

impl Builder {
    /// A builder with no name and the default stack.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the thread, in reports too.
    pub fn name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }

    /// The stack in bytes. Inside a check it can only raise the check's own.
    pub fn stack_size(self, size: usize) -> Self {
        Self { stack_size: Some(size), ..self }
    }

    /// Starts the thread.
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (result, panicked) = Default::default();
        let child =
            self.start(Box::new(entry(f, Arc::clone(&result), Arc::clone(&panicked))), panicked)?;
        let stand_in = || (Box::new(()) as Box<dyn Any>).downcast().ok().map(|unit| *unit);
        Ok(JoinHandle(Joinable { child, result, stand_in }))
    }

    #[track_caller]
    pub(super) fn start(
        self,
        body: Box<dyn FnOnce() + Send>,
        has_unseen_panic: Arc<AtomicBool>,
    ) -> io::Result<Arc<Child>> {
        let spawned = Location::caller();
        let (thread, runs_on) = if let Some(model) = Model::current() {
            let thread = model.spawn(self.name.map(Arc::from), self.stack_size, spawned, body);
            let handle = Thread::in_model(&model, thread);
            let world = model.world();
            (handle, RunsOn::Model { epoch: world.epoch, thread, exit: world.threads[thread].exit })
        } else {
            let builder =
                self.name.into_iter().fold(std::thread::Builder::new(), std::thread::Builder::name);
            let handle = self
                .stack_size
                .into_iter()
                .fold(builder, std::thread::Builder::stack_size)
                .spawn(body)?;
            (Thread::real(handle.thread().clone()), RunsOn::Os(Mutex::new(Some(handle))))
        };
        Ok(Arc::new(Child { thread, spawned, runs_on, has_unseen_panic }))
    }
}

/// The body of a thread: runs `f`, and stores how it ended.
pub(super) fn entry<T>(
    f: impl FnOnce() -> T,
    result: Arc<Mutex<Option<Result<T>>>>,
    panicked: Arc<AtomicBool>,
) -> impl FnOnce() {
    move || {
        let outcome = match Model::current() {
            Some(model) => model.catch(f).inspect_err(|payload| model.died(&**payload)),
            None => catch_unwind(AssertUnwindSafe(f)),
        };
        panicked.store(outcome.is_err(), SeqCst);
        *result.lock() = Some(outcome);
    }
}

impl Child {
    /// The model, if this thread is one of its current schedule.
    fn in_model(&self) -> Option<(std::rc::Rc<Model>, world::ThreadId, ObjectId)> {
        let &RunsOn::Model { epoch, thread, exit } = &self.runs_on else { return None };
        let model = Model::current()?;
        if model.world().epoch != epoch {
            model.world().fail_carried_over("thread", self.spawned);
            model.unwind_if_ended();
            return None;
        }
        Some((model, thread, exit))
    }

    /// Returns only once the thread has finished, though it may unwind instead.
    pub fn wait(&self, site: Site) {
        if let RunsOn::Os(handle) = &self.runs_on {
            // The lock makes a second waiter wait too. The body catches its panic.
            let _ = handle.lock().take().map(std::thread::JoinHandle::join);
        } else if let Some((model, thread, exit)) = self.in_model() {
            model.pass(Gate::signal(Op { verb: "joins", site }, exit));
            let mut world = model.world();
            assert!(world.is(exit, OPEN), "a join passed its gate early");
            world.threads[thread].joined = true;
        }
    }
}

impl<T> Joinable<T> {
    #[track_caller]
    pub fn join(self) -> Result<T> {
        self.child.wait(Location::caller());
        self.child.has_unseen_panic.store(false, SeqCst);
        let result = self.result.lock().take();
        match (result, Model::current().filter(|model| model.world().ending)) {
            (Some(Ok(value)), _) => Ok(value),
            // A destructor would unwrap an error, and so abort the process.
            (_, Some(model)) => Ok((self.stand_in)().unwrap_or_else(|| model.abandon())),
            (Some(panic), None) => panic,
            (None, None) => Err(Box::new("the thread was unwound when its schedule ended")),
        }
    }

    #[track_caller]
    pub fn is_finished(&self) -> bool {
        let Some((model, _, exit)) = self.child.in_model() else {
            return self.result.lock().is_some();
        };
        model.world().seen.needs.gated_releases = true;
        model.pass(Gate::on(Op::here("polls"), Access::read(exit)));
        let is_finished = model.world().is(exit, OPEN);
        model.note_result(world::Value::Word(if is_finished { "finished" } else { "running" }));
        is_finished
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the thread, and returns its result or its panic.
    #[track_caller]
    pub fn join(self) -> Result<T> {
        self.0.join()
    }

    /// Whether [`join`](Self::join) would return without waiting.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The thread's handle.
    pub fn thread(&self) -> &Thread {
        &self.0.child.thread
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
