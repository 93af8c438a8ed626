//! The one doorway from the pipeline to locks, threads and the clock.
//!
//! The pipeline needs only a lock and a one-shot slot to block on. Keeping the
//! set this small keeps both the unchecked code and the state space small.

mod native;
mod parts;
mod slot;

use std::any::Any;
use std::io;
use std::ops::DerefMut;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::Arc;
use std::time::Duration;

use crate::site::{Describe, Op, Site};

pub use native::Native;
#[cfg(feature = "shuttle")]
pub(crate) use native::{NativePrimitives, NativeSlot};

/// Where a pipeline gets its locks and threads: [`Native`] in production,
/// `sim::Sim` inside a check. It cannot be implemented outside this crate.
pub trait Backend: sealed::Sealed + Copy + Default + Send + Sync + 'static {}

pub(crate) mod sealed {
    pub trait Sealed {
        type Raw: super::Primitives;
    }
}

pub(crate) type Raw<B> = <B as sealed::Sealed>::Raw;
pub(crate) type LockOf<B, T> = <Raw<B> as Primitives>::Lock<T>;
pub(crate) type SlotOf<B, T> = <Raw<B> as Primitives>::Slot<T>;

pub trait Primitives: 'static {
    type Lock<T: Send + 'static>: Lock<T>;
    type Slot<T: Send + 'static>: Slot<T>;
    type Thread: Send + 'static;
    /// Dropping it cancels the alarm.
    type Alarm: 'static;

    fn spawn(name: &str, site: Site, body: Box<dyn FnOnce() + Send>) -> io::Result<Self::Thread>;
    /// Releases a thread whose body is known to have returned.
    fn reap(thread: Self::Thread);
    /// Catches a panic of `body`, but never the checker's teardown.
    fn catch<R>(body: impl FnOnce() -> R) -> std::thread::Result<R>;
    fn panicking() -> bool;
    /// Makes known an error that there is no caller to return to.
    fn print(message: String);
    /// Time since an arbitrary fixed moment.
    fn now(site: Site) -> Duration;
    fn thread_name() -> ThreadName;
    /// A call with a zero timeout found nothing, so its caller may be spinning.
    fn polled_in_vain(site: Site);
    /// Runs `action` on another thread after `delay`. In a check, that time
    /// passes only while no thread can run.
    fn alarm(
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Self::Alarm>;
    /// The one value that each thread keeps for the pipeline.
    fn local() -> Option<Rc<dyn Any>>;
    fn set_local(value: Option<Rc<dyn Any>>);
}

/// A thread's name, cheap to take on every blocking call.
#[derive(Clone, Debug)]
pub enum ThreadName {
    Os(std::thread::Thread),
    Model(Arc<str>),
}

impl ThreadName {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Os(thread) => thread.name().unwrap_or("unnamed thread"),
            Self::Model(name) => name,
        }
    }
}

/// A mutex that is never poisoned.
pub trait Lock<T>: Send + Sync + 'static {
    type Guard<'a>: DerefMut<Target = T>;

    fn new(value: T, name: impl FnOnce() -> String) -> Self;
    fn lock(&self, op: Op) -> Self::Guard<'_>;
    /// Reads a flag that is written only under this lock, without waiting for it.
    fn read_flag(&self, flag: &AtomicBool, op: Op) -> bool;
    /// Reads without a scheduling point, if nobody holds the lock. Only for
    /// [`Describe`].
    fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R>;
}

/// Carries one value to one waiting thread.
pub trait Slot<T>: Send + Sync + 'static {
    fn new() -> Self;
    /// Called at most once.
    fn fill(&self, value: T, op: Op);
    /// Takes the value. `None` means that the timeout passed, and that the
    /// slot may still be filled and waited on again.
    fn wait(&self, timeout: Option<Duration>, op: Op, why: impl FnOnce() -> Describe) -> Option<T>;
    fn was_filled(&self, op: Op) -> bool;
}
