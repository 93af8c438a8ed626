//! Scoped threads.
//!
//! - Contained: `scope` neither returns nor finishes unwinding until every
//!   thread spawned in it has returned. The `unsafe` below rests on this.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::thread::Result;
use std::{fmt, io};

use parking_lot::Mutex;

use super::child::{after_spawn, Child, Joinable};
use super::handle::Thread;
use super::spawn::Builder;
use crate::engine::exec::Context;
use crate::site::Site;

/// [`std::thread::Scope`].
pub struct Scope<'scope, 'env: 'scope> {
    children: Mutex<Vec<Arc<Child>>>,
    // Invariant in both, as std's is, so that neither can be shortened.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl std::panic::RefUnwindSafe for Scope<'_, '_> {}

/// [`std::thread::ScopedJoinHandle`].
pub struct ScopedJoinHandle<'scope, T>(Joinable<T>, PhantomData<&'scope ()>);

/// Runs `f`, and waits for every thread that it spawns on the scope. As in std,
/// their thread-locals may be destroyed after it returns.
///
/// # Panics
/// If a thread panicked and was not joined by hand.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope { children: Mutex::default(), scope: PhantomData, env: PhantomData };
    let mut joiner = Joiner { children: &scope.children, joined: 0, site: Location::caller() };
    let result = f(&scope);
    joiner.join_all();
    let panicked = scope.children.lock().iter().any(|child| child.has_unseen_panic());
    assert!(!panicked, "a scoped thread panicked");
    result
}

/// Joins on drop too, so that unwinding cannot leave the scope early.
struct Joiner<'a> {
    children: &'a Mutex<Vec<Arc<Child>>>,
    joined: usize,
    site: Site,
}

impl Joiner<'_> {
    /// A child may add others, but only before it finishes.
    fn join_all(&mut self) {
        loop {
            let Some(child) = self.children.lock().get(self.joined).cloned() else { return };
            child.wait_until_returned(self.site);
            self.joined += 1;
        }
    }
}

impl Drop for Joiner<'_> {
    fn drop(&mut self) {
        self.join_all();
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a thread that may borrow from outside the scope.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        Builder::new().spawn_scoped(self, f).expect("failed to spawn thread")
    }
}

impl Builder {
    /// Starts the thread on a scope.
    #[track_caller]
    pub fn spawn_scoped<'scope, F, T>(
        self,
        scope: &'scope Scope<'scope, '_>,
        f: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        // SAFETY: a thread that has started is on the scope's list before anything
        // can unwind or switch. By Contained, its closure and its share of the
        // result are then gone before 'scope ends. The scope waits on a signal of
        // its own, which no use of the handle can take away.
        #[expect(unsafe_code, reason = "loom has no scoped threads")]
        let joinable = unsafe { self.start_borrowing(f) }?;
        // The list is no memory of the test's.
        Context::pause(|| scope.children.lock().push(joinable.child().clone()));
        after_spawn(Location::caller());
        Ok(ScopedJoinHandle(joinable, PhantomData))
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the thread, and returns its result or its panic.
    ///
    /// std leaves it to the platform what happens if a thread joins itself. Here it
    /// gets an error, and in a check it panics, as std's does on Linux.
    #[track_caller]
    pub fn join(self) -> Result<T> {
        if self.0.child().is_current_os_thread() {
            return Err(Box::new("a thread cannot join itself"));
        }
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

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}
