//! A reader-writer lock.
//!
//! A waiting writer shuts out new readers, as in parking_lot and in std on
//! Linux, so a recursive read can deadlock. A lock that prefers readers adds
//! no behaviour: it looks like a writer that arrived later.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::{guard_traits, lock_traits};
use crate::backend::{Op, Site};
use crate::sim::origin::Origin;
use crate::sim::time::Instant;
use crate::sim::waits::{wait_for_lock, Patience};
use crate::world::{Access, Gate, ObjectId, World};

const WRITABLE: u8 = 4;
const READABLE: u8 = 8;

/// parking_lot's `RwLock`.
pub struct RwLock<T: ?Sized> {
    claims: Claims,
    data: parking_lot::RwLock<T>,
}

/// Releases a read lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    // Dropped first: its release may switch threads, and must find the real lock held.
    _claim: Claim<'a>,
    inner: parking_lot::RwLockReadGuard<'a, T>,
}

/// Releases a write lock when dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    _claim: Claim<'a>,
    inner: parking_lot::RwLockWriteGuard<'a, T>,
}

/// The lock as a model sees it. Its object's members are the holders.
struct Claims {
    origin: Origin,
    is_written: AtomicBool,
    waiting_writers: AtomicUsize,
}

struct Claim<'a> {
    claims: &'a Claims,
    site: Site,
}

impl Claims {
    fn refresh(&self, world: &mut World, lock: ObjectId) {
        // Writers that were unwound never stopped waiting.
        let writer_waits = self.waiting_writers.load(Relaxed) > 0 && !world.ending;
        let readable = if self.is_written.load(Relaxed) || writer_waits { 0 } else { READABLE };
        let writable = if world.object(lock).members.is_empty() { WRITABLE } else { 0 };
        world.set_state(lock, readable | writable);
    }

    /// Returns how long to wait for the real lock, or `None` if the model refused.
    fn acquire(&self, op: Op, needs: u8, patience: Patience) -> Option<(Claim<'_>, Patience)> {
        let claim = || Claim { claims: self, site: op.site };
        let Some((model, lock)) = self.origin.find_or_begin_as(READABLE | WRITABLE) else {
            return Some((claim(), patience));
        };
        let mut is_granted = false;
        let queues = needs == WRITABLE && patience != Patience::Never;
        if queues {
            model.pass(Gate::on(Op { verb: "asks to write", ..op }, Access::write(lock)));
            is_granted = model.world().is(lock, WRITABLE);
        }
        if !is_granted {
            self.waiting_writers.fetch_add(queues.into(), Relaxed);
            if queues {
                self.refresh(&mut model.world(), lock);
            }
            is_granted = wait_for_lock(&model, op, lock, needs, patience);
            self.waiting_writers.fetch_sub(queues.into(), Relaxed);
        }
        let mut world = model.world();
        if is_granted {
            let me = world.current;
            world.object(lock).members.push(me);
            self.is_written.store(needs == WRITABLE, Relaxed);
        }
        self.refresh(&mut world, lock);
        is_granted.then(|| (claim(), Patience::Always))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some((model, lock)) = self.claims.origin.find_if_current() {
            model.pass_in_destructor(Gate::on(
                Op { verb: "drops the guard of", site: self.site },
                Access::write(lock),
            ));
            let mut world = model.world();
            world.leave(lock);
            self.claims.is_written.store(false, Relaxed);
            self.claims.refresh(&mut world, lock);
        }
    }
}

impl<T> RwLock<T> {
    /// An unlocked lock. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new(value: T) -> Self {
        let claims = Claims {
            origin: Origin::new("rwlock"),
            is_written: AtomicBool::new(false),
            waiting_writers: AtomicUsize::new(0),
        };
        Self { claims, data: parking_lot::RwLock::new(value) }
    }

    /// Unwraps the data.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading, waiting for as long as it takes.
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.acquire_read(Patience::Always).expect("an untimed lock succeeds")
    }

    /// Locks for reading, unless a writer holds the lock or waits for it.
    #[track_caller]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.acquire_read(Patience::Never)
    }

    /// Locks for reading, waiting at most `timeout`.
    #[track_caller]
    pub fn try_read_for(&self, timeout: Duration) -> Option<RwLockReadGuard<'_, T>> {
        self.acquire_read(Patience::For(timeout))
    }

    /// Locks for reading, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_read_until(&self, deadline: Instant) -> Option<RwLockReadGuard<'_, T>> {
        self.try_read_for(deadline.remaining())
    }

    /// Locks for writing, waiting for as long as it takes.
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.acquire_write(Patience::Always).expect("an untimed lock succeeds")
    }

    /// Locks for writing, unless the lock is held.
    #[track_caller]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.acquire_write(Patience::Never)
    }

    /// Locks for writing, waiting at most `timeout`.
    #[track_caller]
    pub fn try_write_for(&self, timeout: Duration) -> Option<RwLockWriteGuard<'_, T>> {
        self.acquire_write(Patience::For(timeout))
    }

    /// Locks for writing, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_write_until(&self, deadline: Instant) -> Option<RwLockWriteGuard<'_, T>> {
        self.try_write_for(deadline.remaining())
    }

    /// The data, which an exclusive borrow needs no lock for.
    pub fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    pub(in crate::sim) fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.data.try_read().map(|data| read(&data))
    }

    #[track_caller]
    fn acquire_read(&self, patience: Patience) -> Option<RwLockReadGuard<'_, T>> {
        let (_claim, patience) = self.claims.acquire(Op::here("read-locks"), READABLE, patience)?;
        let inner = match patience {
            Patience::Never => self.data.try_read()?,
            Patience::For(timeout) => self.data.try_read_for(timeout)?,
            Patience::Always => self.data.read(),
        };
        Some(RwLockReadGuard { _claim, inner })
    }

    #[track_caller]
    fn acquire_write(&self, patience: Patience) -> Option<RwLockWriteGuard<'_, T>> {
        let (_claim, patience) =
            self.claims.acquire(Op::here("write-locks"), WRITABLE, patience)?;
        let inner = match patience {
            Patience::Never => self.data.try_write()?,
            Patience::For(timeout) => self.data.try_write_for(timeout)?,
            Patience::Always => self.data.write(),
        };
        Some(RwLockWriteGuard { _claim, inner })
    }
}

lock_traits!(RwLock);
guard_traits!(RwLockReadGuard);
guard_traits!(RwLockWriteGuard, mut);
