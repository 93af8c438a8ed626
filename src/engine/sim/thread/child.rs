//! A spawned thread, real or modelled, and the result that it leaves.

use std::any::Any;
use std::io;
use std::panic::{catch_unwind, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::thread::Result;

use parking_lot::{Condvar, Mutex};

use super::handle::Thread;
use crate::engine::exec::{self, Context};
use crate::engine::sim::private::share;
use crate::site::Site;

/// The closure of a thread, which may still borrow.
pub(super) type Body<'a> = Box<dyn FnOnce() + Send + 'a>;

pub(super) struct Child {
    thread: Thread,
    runs_on: RunsOn,
    /// Set by the thread, and cleared by whoever receives the panic.
    has_unseen_panic: Arc<AtomicBool>,
}

enum RunsOn {
    Os { handle: Mutex<Option<std::thread::JoinHandle<()>>>, returned: Arc<Latch> },
    Model(exec::Child),
}

#[derive(Default)]
struct Latch(Mutex<bool>, Condvar);

/// Opens its latch when dropped.
struct Opener(Arc<Latch>);

impl Drop for Opener {
    fn drop(&mut self) {
        *self.0 .0.lock() = true;
        self.0 .1.notify_all();
    }
}

/// Where a thread is to leave its result. Whoever lets go last drops it.
pub(super) struct Packet<T> {
    result: Arc<Mutex<Option<Result<T>>>>,
    has_unseen_panic: Arc<AtomicBool>,
}

/// What a join handle holds.
pub(super) struct Joinable<T> {
    /// Dropped before the result, since its step decides who drops that.
    detach: Detach,
    result: Arc<Mutex<Option<Result<T>>>>,
    /// A result for a destructor that joins a thread which was torn down.
    stand_in: fn() -> Option<T>,
}

struct Detach {
    child: Arc<Child>,
    /// The result has a destructor, and has not been taken.
    races_for_result: bool,
}

impl<T> Packet<T> {
    /// The packet, and a body that runs `f` and leaves its result there.
    #[track_caller]
    pub fn wrap<'a>(f: impl FnOnce() -> T + Send + 'a) -> (Self, Body<'a>)
    where
        T: Send + 'a,
    {
        let packet = Self {
            result: share(Mutex::default()),
            has_unseen_panic: share(AtomicBool::new(false)),
        };
        let (result, has_panicked, site) =
            (packet.result.clone(), packet.has_unseen_panic.clone(), Location::caller());
        let body = move || {
            let cx = Context::current();
            let outcome = match &cx {
                Some(cx) => cx.catch(f).inspect_err(|payload| cx.die_of(&**payload)),
                None => catch_unwind(AssertUnwindSafe(f)),
            };
            has_panicked.store(outcome.is_err(), SeqCst);
            *result.lock() = Some(outcome);
            cx.inspect(|cx| cx.publish_result(site));
            drop(result);
        };
        (packet, Box::new(body))
    }

    /// Starts the thread. After an error, `body` has been dropped; otherwise
    /// nothing can unwind or switch threads before this returns.
    #[track_caller]
    pub fn start(
        self,
        name: Option<String>,
        stack_size: Option<usize>,
        body: Body<'static>,
        stand_in: fn() -> Option<T>,
    ) -> io::Result<Joinable<T>> {
        let (thread, runs_on) = match Context::current() {
            Some(cx) => {
                let has_nul = name.as_ref().is_some_and(|name| name.contains('\0'));
                assert!(!has_nul, "thread name may not contain interior null bytes");
                let child = cx.spawn(
                    Context::pause(|| name.as_deref().map(Arc::from)),
                    stack_size,
                    Location::caller(),
                    body,
                )?;
                (Thread::in_model(&cx, child.thread()), RunsOn::Model(child))
            }
            None => start_real(name, stack_size, body)?,
        };
        let child = share(Child { thread, runs_on, has_unseen_panic: self.has_unseen_panic });
        Ok(Joinable {
            detach: Detach { child, races_for_result: std::mem::needs_drop::<T>() },
            result: self.result,
            stand_in,
        })
    }
}

fn start_real(
    name: Option<String>,
    stack_size: Option<usize>,
    body: Body<'static>,
) -> io::Result<(Thread, RunsOn)> {
    let mut builder = std::thread::Builder::new();
    if let Some(name) = name {
        builder = builder.name(name);
    }
    if let Some(size) = stack_size {
        builder = builder.stack_size(size);
    }
    let returned = Arc::<Latch>::default();
    let opener = Opener(returned.clone());
    let handle = builder.spawn(move || {
        let _opens_last = opener;
        body();
    })?;
    Ok((
        Thread::real(handle.thread().clone()),
        RunsOn::Os { handle: Mutex::new(Some(handle)), returned },
    ))
}

impl Child {
    pub fn is_current_os_thread(&self) -> bool {
        let RunsOn::Os { handle, .. } = &self.runs_on else { return false };
        let handle = handle.lock();
        handle.as_ref().is_some_and(|handle| handle.thread().id() == std::thread::current().id())
    }

    pub fn has_unseen_panic(&self) -> bool {
        self.has_unseen_panic.load(SeqCst)
    }

    /// Returns only once the thread's closure is gone, with its share of the
    /// result, though it may unwind instead.
    pub fn wait_until_returned(&self, site: Site) {
        match &self.runs_on {
            RunsOn::Os { returned, .. } => {
                returned.1.wait_while(&mut returned.0.lock(), |is_open| !*is_open)
            }
            RunsOn::Model(child) => Context::current()
                .expect("a model's scope ends in the model")
                .join_scoped(*child, site),
        }
    }

    fn wait_until_exited(&self, site: Site) {
        match (&self.runs_on, Context::current()) {
            (RunsOn::Os { handle, .. }, _) => {
                let handle = handle.lock().take();
                // The body catches its own panic.
                let _ = handle.map(std::thread::JoinHandle::join);
            }
            (RunsOn::Model(child), Some(cx)) => cx.join(*child, site),
            (RunsOn::Model(_), None) => {}
        }
    }
}

impl<T> Joinable<T> {
    pub fn child(&self) -> &Arc<Child> {
        &self.detach.child
    }

    pub fn thread(&self) -> &Thread {
        &self.child().thread
    }

    #[track_caller]
    pub fn join(mut self) -> Result<T> {
        self.child().wait_until_exited(Location::caller());
        self.child().has_unseen_panic.store(false, SeqCst);
        self.detach.races_for_result = false;
        let result = self.result.lock().take();
        match (result, Context::current().filter(|cx| cx.has_ended())) {
            (Some(Ok(value)), _) => Ok(value),
            // A destructor would unwrap an error, and so abort the process.
            (_, Some(cx)) => Ok((self.stand_in)().unwrap_or_else(|| cx.abandon())),
            (Some(panic), None) => panic,
            (None, None) => Err(Box::new("the thread was unwound when its schedule ended")),
        }
    }

    #[track_caller]
    pub fn is_finished(&self) -> bool {
        match (&self.child().runs_on, Context::current()) {
            (RunsOn::Model(child), Some(cx)) => cx.is_finished(*child, Location::caller()),
            _ => Arc::strong_count(&self.result) == 1,
        }
    }
}

impl Drop for Detach {
    fn drop(&mut self) {
        let (RunsOn::Model(child), Some(cx)) = (&self.child.runs_on, Context::current()) else {
            return;
        };
        if self.races_for_result {
            cx.drop_handle(*child);
        } else if self.child.has_unseen_panic() && Context::sees_std() {
            // This thread may be the one to free the panic's payload.
            cx.acquire_result(*child);
        }
    }
}

/// A `()` if that is what `T` is.
pub(super) fn unit<T: 'static>() -> Option<T> {
    (Box::new(()) as Box<dyn Any>).downcast().ok().map(|unit| *unit)
}

/// Lets the new thread run before its spawner goes on.
pub(super) fn after_spawn(site: Site) {
    Context::current().inspect(|cx| cx.hidden_switch(site));
}
