//! Starting and joining threads.

use std::panic::Location;
use std::thread::Result;
use std::{fmt, io};

use super::child::{after_spawn, unit, Body, Joinable, Packet};
use super::handle::Thread;

/// [`std::thread::Builder`].
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it spawns"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

/// [`std::thread::JoinHandle`].
pub struct JoinHandle<T>(Joinable<T>);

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

    /// The stack in bytes. In a model it can only raise the check's own.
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
        let (packet, body) = Packet::wrap(f);
        let handle = JoinHandle(packet.start(self.name, self.stack_size, body, unit)?);
        after_spawn(Location::caller());
        Ok(handle)
    }

    /// Starts a thread that may borrow.
    ///
    /// # Safety
    /// As for [`std::thread::Builder::spawn_unchecked`]: the thread must not outlive
    /// anything that `f` or its result borrows.
    #[expect(unsafe_code, reason = "std's is unsafe")]
    #[track_caller]
    pub unsafe fn spawn_unchecked<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // SAFETY: the caller makes the same promise.
        let handle = JoinHandle(unsafe { self.start_borrowing(f) }?);
        after_spawn(Location::caller());
        Ok(handle)
    }

    /// If this unwinds or fails, `f` has been dropped and no thread has started.
    ///
    /// # Safety
    /// Otherwise, whatever `f` and its result borrow must live until the thread has returned.
    #[expect(unsafe_code, reason = "the executors take only 'static closures")]
    #[track_caller]
    pub(super) unsafe fn start_borrowing<F, T>(self, f: F) -> io::Result<Joinable<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        let (packet, body) = Packet::wrap(f);
        // SAFETY: only the lifetime changes, and the caller keeps the borrows alive
        // for as long as the body exists.
        let body = unsafe { std::mem::transmute::<Body<'_>, Body<'static>>(body) };
        packet.start(self.name, self.stack_size, body, || None)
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
        self.0.thread()
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}

// SAFETY: as for std's. Starting a thread needs a result that is `Send`, and a shared
// handle gives no access to it.
#[expect(unsafe_code, reason = "std's handle is `Send` for every type")]
unsafe impl<T> Send for JoinHandle<T> {}

// SAFETY: as above.
#[expect(unsafe_code, reason = "std's handle is `Sync` for every type")]
unsafe impl<T> Sync for JoinHandle<T> {}
