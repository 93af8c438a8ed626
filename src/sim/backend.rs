//! The pipeline's backend inside a check.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::Duration;

use super::origin::Origin;
use super::parking_lot::{Mutex, MutexGuard};
use super::waits::Patience;
use crate::backend::{
    sealed, Backend, Describe, Lock, NativePrimitives, NativeSlot, Op, Primitives, Site, Slot,
    ThreadName,
};
use crate::world::{Access, Gate, Model, Version, Way, OPEN, SHUT};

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

super::thread_local! {
    static LOCAL: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
}

/// Version 1 tokens were recorded on a pipeline that asked none of what this guards.
fn replays_version_1() -> bool {
    Model::current().is_some_and(|model| model.world().rules.version == Version::V1)
}

impl Primitives for SimPrimitives {
    type Lock<T: Send + 'static> = SimLock<T>;
    type Slot<T: Send + 'static> = SimSlot<T>;
    /// A model thread has nothing to give back.
    type Thread = Option<std::thread::JoinHandle<()>>;
    type Alarm = Box<dyn Any>;

    fn spawn(name: &str, site: Site, body: Box<dyn FnOnce() + Send>) -> io::Result<Self::Thread> {
        let Some(model) = Model::current() else {
            return NativePrimitives::spawn(name, site, body).map(Some);
        };
        model.spawn(Some(name.into()), None, site, body);
        Ok(None)
    }

    fn reap(thread: Self::Thread) {
        thread.into_iter().for_each(NativePrimitives::reap);
    }

    fn catch<R>(body: impl FnOnce() -> R) -> std::thread::Result<R> {
        super::panic::catch_unwind(super::panic::AssertUnwindSafe(body))
    }

    fn panicking() -> bool {
        super::thread::panicking()
    }

    fn print(message: String) {
        match Model::current() {
            Some(model) => model.world().note_text(message, None),
            None => NativePrimitives::print(message),
        }
    }

    fn now(site: Site) -> Duration {
        Model::current()
            .map_or_else(|| NativePrimitives::now(site), |model| model.now(Op { verb: "", site }))
    }

    fn thread_name() -> ThreadName {
        let Some(model) = Model::current() else {
            return NativePrimitives::thread_name();
        };
        let world = model.world();
        let given = world.threads[world.current].name.clone();
        ThreadName::Model(given.unwrap_or_else(|| world.thread_name(world.current).into()))
    }

    fn polled_in_vain(site: Site) {
        if let Some(model) = Model::current().filter(|_| !replays_version_1()) {
            super::thread::yield_at(&model, site);
        }
    }

    fn alarm(
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Self::Alarm> {
        Ok(match Model::current() {
            Some(model) => Box::new(model.set_alarm(delay, site, action)),
            None => Box::new(NativePrimitives::alarm(delay, site, action)?),
        })
    }

    fn local() -> Option<Rc<dyn Any>> {
        let local = LOCAL.try_with(|local| local.borrow().clone()).ok().flatten();
        local.filter(|_| !replays_version_1())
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
        let mutex = Mutex::new(value);
        if let Some((model, object)) = mutex.origin().find() {
            model.world().object(object).name = Some(Arc::from(name()));
        }
        Self(mutex)
    }

    fn lock(&self, op: Op) -> MutexGuard<'_, T> {
        self.0
            .acquire(op, Patience::Always)
            .expect("an untimed lock succeeds")
            .without_unlock_line()
    }

    fn read_flag(&self, flag: &AtomicBool, op: Op) -> bool {
        if replays_version_1() {
            return false;
        }
        // Taking the lock shows the search that the read races with the writers.
        let _guard = Lock::lock(self, op);
        flag.load(Ordering::Relaxed)
    }

    fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.peek(read)
    }
}

/// The contract of the native slot: a wait ends with the value or, while the
/// slot is still empty, with a timeout.
#[derive(Debug)]
pub struct SimSlot<T> {
    origin: Origin,
    storage: NativeSlot<T>,
}

impl<T: Send + 'static> Slot<T> for SimSlot<T> {
    fn new() -> Self {
        Self { origin: Origin::new("slot"), storage: NativeSlot::empty() }
    }

    fn fill(&self, value: T, op: Op) {
        if let Some((model, slot)) = self.origin.find_or_begin_as(SHUT) {
            model.pass_in_destructor(Gate::on(op, Access::write(slot)).about(None));
            model.world().set_state(slot, OPEN);
        }
        self.storage.put(value);
    }

    fn wait(&self, timeout: Option<Duration>, op: Op, why: impl FnOnce() -> Describe) -> Option<T> {
        if let Some((model, slot)) = self.origin.find_or_begin_as(SHUT) {
            let mut timer = model.timer(timeout, op.site);
            if let Some(timer) = &mut timer {
                timer.footprint = timer.footprint.and(Access::read(slot).when(SHUT));
            }
            let gate = Gate { timer, describe: Some(why()), ..Gate::signal(op, slot).about(None) };
            if model.pass(gate) == Way::Timeout {
                return None;
            }
        }
        self.storage.take(timeout.filter(|_| !self.storage.is_filled()))
    }

    fn was_filled(&self, op: Op) -> bool {
        if let Some((model, slot)) = self.origin.find_or_begin_as(SHUT) {
            model.pass(Gate::on(Op { verb: "", ..op }, Access::read(slot)));
        }
        self.storage.is_filled()
    }
}
