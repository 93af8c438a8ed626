//! The production backend: parking_lot and operating-system threads.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

pub(crate) use super::slot::OneShot as NativeSlot;
use super::{parts, sealed, Backend, Lock, Primitives, Slot, ThreadName};
use crate::site::{Describe, Op, Site};

/// The production backend: parking_lot locks and operating-system threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Native;

impl Backend for Native {}

impl sealed::Sealed for Native {
    type Raw = NativePrimitives;
}

#[derive(Debug)]
pub struct NativePrimitives;

thread_local! {
    static LOCAL: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
}

/// A thread that acts once its delay has passed, unless it is cancelled first.
#[derive(Debug)]
pub struct NativeAlarm {
    cancel: Arc<NativeSlot<()>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Drop for NativeAlarm {
    fn drop(&mut self) {
        self.cancel.put(());
        self.thread.take().into_iter().for_each(NativePrimitives::reap);
    }
}

impl Primitives for NativePrimitives {
    type Lock<T: Send + 'static> = parking_lot::Mutex<T>;
    type Slot<T: Send + 'static> = NativeSlot<T>;
    type Thread = thread::JoinHandle<()>;
    type Alarm = NativeAlarm;

    fn spawn(name: &str, _: Site, body: Box<dyn FnOnce() + Send>) -> io::Result<Self::Thread> {
        // std panics on a name that holds a NUL.
        thread::Builder::new().name(name.replace('\0', " ")).spawn(body)
    }

    fn reap(thread: Self::Thread) {
        // The body catches its own panics, so there is nothing to report.
        let _ = thread.join();
    }

    fn catch<R>(body: impl FnOnce() -> R) -> thread::Result<R> {
        catch_unwind(AssertUnwindSafe(body))
    }

    fn panicking() -> bool {
        thread::panicking()
    }

    fn print(message: String) {
        eprintln!("{message}");
    }

    fn now(_: Site) -> Duration {
        static START: OnceLock<Instant> = OnceLock::new();
        START.get_or_init(Instant::now).elapsed()
    }

    fn thread_name() -> ThreadName {
        ThreadName::Os(thread::current())
    }

    #[inline]
    fn polled_in_vain(_: Site) {}

    fn alarm(
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce() + Send>,
    ) -> io::Result<NativeAlarm> {
        let cancel = Arc::new(NativeSlot::empty());
        let cancelled = cancel.clone();
        let wait = move || cancelled.take(Some(delay)).unwrap_or_else(action);
        Ok(NativeAlarm { cancel, thread: Some(Self::spawn("alarm", site, Box::new(wait))?) })
    }

    fn local() -> Option<Rc<dyn Any>> {
        LOCAL.try_with(|local| local.borrow().clone()).ok().flatten()
    }

    fn set_local(value: Option<Rc<dyn Any>>) {
        LOCAL.replace(value);
    }
}

impl<T: Send + 'static> Lock<T> for parking_lot::Mutex<T> {
    type Guard<'a> = parking_lot::MutexGuard<'a, T>;

    fn new(value: T, _: impl FnOnce() -> String) -> Self {
        parking_lot::Mutex::new(value)
    }

    #[inline]
    fn lock(&self, _: Op) -> Self::Guard<'_> {
        self.try_lock().unwrap_or_else(|| lock_contended(self))
    }

    #[inline]
    fn read_flag(&self, flag: &AtomicBool, _: Op) -> bool {
        flag.load(Ordering::Relaxed)
    }

    fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.try_lock().map(|value| read(&value))
    }
}

/// Backs off for longer than parking_lot would, so that the holder makes many
/// calls while the lock is still in its cache.
#[cold]
fn lock_contended<T>(mutex: &parking_lot::Mutex<T>) -> parking_lot::MutexGuard<'_, T> {
    let mut attempts = (2..10).map(|round| {
        parts::relax(round);
        mutex.try_lock()
    });
    attempts.find_map(|guard| guard).unwrap_or_else(|| mutex.lock())
}

impl<T: Send + 'static> Slot<T> for NativeSlot<T> {
    fn new() -> Self {
        Self::empty()
    }

    fn fill(&self, value: T, _: Op) {
        self.put(value);
    }

    fn wait(&self, timeout: Option<Duration>, _: Op, _: impl FnOnce() -> Describe) -> Option<T> {
        self.take(timeout)
    }

    fn was_filled(&self, _: Op) -> bool {
        self.is_filled()
    }
}
