//! A mutex. The world decides who holds it; a real one guards the data.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::{guard_traits, lock_traits};
use crate::backend::Op;
use crate::sim::origin::Origin;
use crate::sim::time::Instant;
use crate::sim::waits::{wait_for_lock, Patience};
use crate::world::{Model, ObjectId, World, OPEN, SHUT};

/// parking_lot's `Mutex`.
pub struct Mutex<T: ?Sized> {
    origin: Origin,
    data: parking_lot::Mutex<T>,
}

/// Unlocks its [`Mutex`] when dropped.
#[must_use = "the mutex unlocks at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    pub(super) inner: Lent<'a, T>,
    /// The lock's object in a model.
    pub(super) object: Option<ObjectId>,
    unlock: Op,
}

/// The real guard, which is given up for the length of a modelled condvar wait.
pub(super) struct Lent<'a, T: ?Sized>(pub Option<parking_lot::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    /// An unlocked mutex. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self { origin: Origin::new("mutex"), data: parking_lot::Mutex::new(value) }
    }

    /// Unwraps the data.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks, waiting for as long as it takes.
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.acquire(Op::here("locks"), Patience::Always).expect("an untimed lock succeeds")
    }

    /// Locks, unless the mutex is held.
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.acquire(Op::here("tries"), Patience::Never)
    }

    /// Locks, waiting at most `timeout`.
    #[track_caller]
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.acquire(Op::here("locks"), Patience::For(timeout))
    }

    /// Locks, waiting until `deadline` at most.
    #[track_caller]
    pub fn try_lock_until(&self, deadline: Instant) -> Option<MutexGuard<'_, T>> {
        self.try_lock_for(deadline.remaining())
    }

    /// The data, which an exclusive borrow needs no lock for.
    pub fn get_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }

    pub(in crate::sim) fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(in crate::sim) fn peek<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.data.try_lock().map(|data| read(&data))
    }

    pub(in crate::sim) fn acquire(&self, op: Op, patience: Patience) -> Option<MutexGuard<'_, T>> {
        let (inner, object) = match (self.origin.find(), patience) {
            (Some((model, object)), _) => {
                wait_for_lock(&model, op, object, OPEN, patience)
                    .then(|| hold(&mut model.world(), object))?;
                (self.data.lock(), Some(object))
            }
            (None, Patience::Never) => (self.data.try_lock()?, None),
            (None, Patience::For(timeout)) => (self.data.try_lock_for(timeout)?, None),
            (None, Patience::Always) => (self.data.lock(), None),
        };
        Some(MutexGuard {
            mutex: self,
            inner: Lent(Some(inner)),
            object,
            unlock: Op { verb: "drops the guard of", ..op },
        })
    }
}

fn hold(world: &mut World, lock: ObjectId) {
    let me = world.current;
    world.object(lock).members.push(me);
    world.set_state(lock, SHUT);
}

fn free(world: &mut World, lock: ObjectId) {
    world.object(lock).members.clear();
    world.set_state(lock, OPEN);
}

impl<T: ?Sized> MutexGuard<'_, T> {
    /// Keeps the unlock out of timelines.
    pub(in crate::sim) fn without_unlock_line(mut self) -> Self {
        self.unlock.verb = "";
        self
    }

    /// Unlocks, as part of the current step.
    pub(super) fn give_up(&mut self, world: &mut World, lock: ObjectId) {
        self.inner.0 = None;
        free(world, lock);
    }

    /// Locks again, after a step that found the mutex free.
    pub(super) fn take_back(&mut self, model: &Model, lock: ObjectId) {
        hold(&mut model.world(), lock);
        self.inner.0 = Some(self.mutex.data.lock());
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        let held = self.object.filter(|_| self.inner.0.is_some());
        if let Some((lock, model)) = held.zip(Model::current()) {
            model.release(self.unlock, lock);
            self.give_up(&mut model.world(), lock);
        }
    }
}

impl<T: ?Sized> Deref for Lent<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().expect("a guard holds its lock except during a wait")
    }
}

impl<T: ?Sized> DerefMut for Lent<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_deref_mut().expect("a guard holds its lock except during a wait")
    }
}

lock_traits!(Mutex);
guard_traits!(MutexGuard, mut);
