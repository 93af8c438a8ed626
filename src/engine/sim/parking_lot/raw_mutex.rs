//! A mutex without its data. None of this is generic, so it is not compiled again, unoptimised, in each
//! crate that uses a mutex.

use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::engine::exec::sync::{self, Contract};
use crate::engine::exec::{Handle, Op, OpKind, Ref, WaitLimit};
use crate::site::Site;

/// The runtime decides who holds it, and the real one is held along with that.
pub(super) struct RawMutex {
    handle: Handle<sync::Mutex>,
    real: Mutex<()>,
}

pub(super) struct RawGuard<'a> {
    mutex: &'a RawMutex,
    /// `None` while a condvar wait or [`release`](Self::release) has let go of the mutex.
    held: Option<MutexGuard<'a, ()>>,
    /// The mutex in a model.
    object: Option<Ref<sync::Mutex>>,
    unlock: Op,
    was_borrowed_mutably: bool,
}

impl RawMutex {
    #[track_caller]
    pub const fn new() -> Self {
        Self { handle: Handle::new(), real: Mutex::new(()) }
    }

    pub fn name(&self, name: impl FnOnce() -> String) {
        if let Some((cx, object)) = self.handle.find() {
            cx.mutex_name(object, name().into());
        }
    }

    pub fn is_locked(&self, op: Op) -> bool {
        match self.handle.find() {
            Some((cx, object)) => cx.mutex_is_locked(object, op),
            None => self.real.is_locked(),
        }
    }

    /// Takes the real lock alone, if it is free. It is no step.
    pub fn peek(&self) -> Option<MutexGuard<'_, ()>> {
        self.real.try_lock()
    }

    pub fn acquire(&self, op: Op, unlock: OpKind, limit: WaitLimit) -> Option<RawGuard<'_>> {
        let (held, object) = match (self.handle.find(), limit) {
            (Some((cx, object)), _) if cx.mutex_lock(object, limit, op) => {
                (self.real.lock(), Some(object))
            }
            (Some(_), _) => return None,
            (None, WaitLimit::Never) => (self.real.try_lock()?, None),
            (None, WaitLimit::For(timeout)) => (self.real.try_lock_for(timeout)?, None),
            (None, WaitLimit::Unlimited) => (self.real.lock(), None),
        };
        let unlock = Op::at(unlock, op.site);
        Some(RawGuard {
            mutex: self,
            held: Some(held),
            object,
            unlock,
            was_borrowed_mutably: false,
        })
    }
}

impl RawGuard<'_> {
    /// Precedes each use of the data.
    pub fn expect_held(&self) {
        assert!(self.held.is_some(), "a guard holds its lock except during a wait");
    }

    pub fn note_mutable_borrow(&mut self) {
        self.expect_held();
        self.was_borrowed_mutably = true;
    }

    /// Follows [`release`](Self::release).
    pub fn acquire_again(&mut self, op: Op) {
        *self = self
            .mutex
            .acquire(op, OpKind::Unlock, WaitLimit::Unlimited)
            .expect("an untimed lock succeeds");
    }

    /// A model has no need of this, since any thread may go next.
    pub fn release_fairly_if_real(&mut self) {
        if let Some(real) = self.held.take_if(|_| self.object.is_none()) {
            MutexGuard::unlock_fair(real);
        }
    }

    /// Returns whether it is outside a model, and so has done that.
    pub fn bump_if_real(&mut self) -> bool {
        self.held.as_mut().filter(|_| self.object.is_none()).map(MutexGuard::bump).is_some()
    }

    /// Returns whether the wait timed out.
    pub fn wait_on(
        &mut self,
        condvar: &Handle<sync::Condvar>,
        real: &Condvar,
        contract: Contract,
        timeout: Option<Duration>,
        site: Site,
    ) -> bool {
        let Some(((cx, condvar), mutex)) = condvar.find().zip(self.object) else {
            let guard = self.held.as_mut().expect("a guard holds its lock");
            return match timeout {
                Some(timeout) => real.wait_for(guard, timeout).timed_out(),
                None => {
                    real.wait(guard);
                    false
                }
            };
        };
        let has_timed_out =
            cx.condvar_wait(condvar, mutex, contract, timeout, site, &mut || self.held = None);
        self.held = Some(self.mutex.real.lock());
        has_timed_out
    }

    pub fn release(&mut self) {
        let Some(real) = self.held.take() else { return };
        if let Some((cx, object)) = self.object.and_then(|_| self.mutex.handle.find_if_current()) {
            if self.was_borrowed_mutably {
                cx.note_hidden_effects();
            }
            cx.mutex_unlock(object, self.unlock);
            drop(real);
            cx.hidden_switch(self.unlock.site);
        }
    }
}
