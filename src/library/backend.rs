//! The pipeline's backend inside a check.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::engine::exec::{sync, Context, Handle, OpKind, WaitLimit};
use crate::engine::sim;
use crate::engine::sim::parking_lot::{Mutex, MutexGuard};
use crate::pipeline::backend::{
    sealed, Backend, Lock, NativePrimitives, NativeSlot, Primitives, Slot, ThreadName,
};
use crate::site::{Describe, Op, Site};

/// The [`Backend`] on which a check can schedule a pipeline. Outside a check it
/// behaves as [`Native`](crate::Native).
///
/// ```
/// use selvedge::{check::Check, sim::Sim, Coordinator, QueueConfig};
///
/// Check::exhaustive().assert(|| {
///     Coordinator::run_in(Sim, |c| {
///         let (tx, rx) = c.queue(QueueConfig::fifo("rows", 1))?;
///         c.feed("parser", tx, ["1", "2"].into_iter().map(str::parse::<u8>));
///         assert_eq!(rx.dequeue_many(2)?, Some(vec![1, 2]));
///         Ok(())
///     })
///     .unwrap();
/// });
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Sim;

impl Backend for Sim {}

impl sealed::Sealed for Sim {
    type Raw = SimPrimitives;
}

#[derive(Debug)]
pub struct SimPrimitives;

sim::thread_local! {
    static LOCAL: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
}

impl Primitives for SimPrimitives {
    type Lock<T: Send + 'static> = SimLock<T>;
    type Slot<T: Send + 'static> = SimSlot<T>;
    /// A model thread has nothing to give back.
    type Thread = Option<std::thread::JoinHandle<()>>;
    type Alarm = Box<dyn Any>;

    fn spawn(name: &str, site: Site, body: Box<dyn FnOnce() + Send>) -> io::Result<Self::Thread> {
        let Some(cx) = Context::current() else {
            return NativePrimitives::spawn(name, site, body).map(Some);
        };
        cx.spawn(Some(name.into()), None, site, body)?;
        cx.hidden_switch(site);
        Ok(None)
    }

    fn reap(thread: Self::Thread) {
        thread.into_iter().for_each(NativePrimitives::reap);
    }

    fn catch<R>(body: impl FnOnce() -> R) -> std::thread::Result<R> {
        sim::panic::catch_unwind(sim::panic::AssertUnwindSafe(body))
    }

    fn panicking() -> bool {
        sim::thread::panicking()
    }

    fn print(message: String) {
        match Context::current() {
            Some(cx) => cx.print(message),
            None => NativePrimitives::print(message),
        }
    }

    fn now(site: Site) -> Duration {
        Context::current().map_or_else(|| NativePrimitives::now(site), |cx| cx.own_elapsed(site))
    }

    fn thread_name() -> ThreadName {
        let Some(cx) = Context::current() else {
            return NativePrimitives::thread_name();
        };
        let me = cx.current_thread();
        ThreadName::Model(cx.identity_of(me).1.unwrap_or_else(|| me.to_string().into()))
    }

    fn polled_in_vain(site: Site) {
        if let Some(cx) = Context::current() {
            cx.yield_now(site);
        }
    }

    fn alarm(
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Self::Alarm> {
        Ok(match Context::current() {
            Some(cx) => Box::new(cx.set_alarm(delay, site, action)),
            None => Box::new(NativePrimitives::alarm(delay, site, action)?),
        })
    }

    fn local() -> Option<Rc<dyn Any>> {
        LOCAL.try_with(|local| local.borrow().clone()).ok().flatten()
    }

    fn set_local(value: Option<Rc<dyn Any>>) {
        LOCAL.replace(value);
    }
}

#[derive(Debug)]
pub struct SimLock<T>(Mutex<T>);

impl<T: Send + 'static> Lock<T> for SimLock<T> {
    type Guard<'a> = MutexGuard<'a, T>;

    fn new(value: T, name: impl FnOnce() -> String) -> Self {
        Self(Mutex::named(value, name))
    }

    fn lock(&self, op: Op) -> MutexGuard<'_, T> {
        self.0
            .acquire(op.into(), OpKind::Silent, WaitLimit::Unlimited)
            .expect("an untimed lock succeeds")
    }

    fn read_flag(&self, flag: &AtomicBool, op: Op) -> bool {
        // Taking the lock shows the search that the read races with the writers.
        let _guard = Lock::lock(self, op);
        flag.load(Ordering::Relaxed)
    }

    fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.peek(read)
    }
}

#[derive(Debug)]
pub struct SimSlot<T> {
    handle: Handle<sync::Slot>,
    storage: NativeSlot<T>,
}

impl<T: Send + 'static> Slot<T> for SimSlot<T> {
    fn new() -> Self {
        Self { handle: Handle::new(), storage: NativeSlot::empty() }
    }

    fn fill(&self, value: T, op: Op) {
        let Some((cx, slot)) = self.handle.find() else { return self.storage.put(value) };
        cx.slot_fill(slot, op.into());
        self.storage.put(value);
        cx.hidden_switch(op.site);
    }

    fn wait(&self, timeout: Option<Duration>, op: Op, why: impl FnOnce() -> Describe) -> Option<T> {
        if self
            .handle
            .find()
            .is_some_and(|(cx, slot)| !cx.slot_wait(slot, timeout, op.into(), why()))
        {
            return None;
        }
        self.storage.take(timeout.filter(|_| !self.storage.is_filled()))
    }

    fn was_filled(&self, op: Op) -> bool {
        if let Some((cx, slot)) = self.handle.find() {
            cx.slot_inspect(slot, op.site);
        }
        self.storage.is_filled()
    }
}
