//! Mutexes of every type, and condition variables. They are the engine's own, as std's are.

use std::ffi::c_int;
use std::mem;
use std::panic::Location;

use selvedge_engine::exec::sync::{Condvar, Contract, Mutex};
use selvedge_engine::exec::{Context, Op, OpKind, Ref, WaitLimit};
use selvedge_engine::site::Site;

use super::{field, Limit, WALL};
use crate::process::thread;
use crate::system::symbols::in_model;

const LOCK: usize = 0;
const COUNT: usize = 1;
const OWNER: usize = 2;
const KIND: usize = 4;
const TYPE_BITS: c_int = 3;
const ROBUST: c_int = 16;

/// A `pthread_mutex_t`, as the current thread finds it.
struct Found {
    address: usize,
    object: Ref<Mutex>,
    kind: c_int,
    is_own: bool,
    /// How often a recursive one is held.
    count: c_int,
}

impl Found {
    /// # Safety
    /// A mutex must be at `address` for as long as the result lasts.
    unsafe fn at(cx: &Context, address: usize) -> Self {
        // SAFETY: the caller makes the same promise.
        let field = |index| unsafe { field(address, index) };
        if field(KIND) > 0 && field(KIND) & ROBUST != 0 {
            cx.unsupported("a robust pthread mutex");
        }
        let object = cx.mutex_at(address, || field(LOCK) == 0, Location::caller());
        let is_own = field(OWNER) == thread::id_of(cx.current_thread());
        Self { address, object, kind: field(KIND) & TYPE_BITS, is_own, count: field(COUNT) }
    }

    fn try_really(&self, cx: &Context) -> c_int {
        // SAFETY: the mutex is there.
        match unsafe { libc::pthread_mutex_trylock(self.address as _) } {
            libc::EBUSY => {
                cx.unsupported("a pthread mutex that was locked outside the test's threads")
            }
            number => number,
        }
    }

    fn unlock_really(&self) -> c_int {
        // SAFETY: the mutex is there.
        unsafe { libc::pthread_mutex_unlock(self.address as _) }
    }

    fn lock(&self, cx: &Context, limit: Option<Limit>) -> c_int {
        let Some(limit) = limit else { return libc::EINVAL };
        let kind = if matches!(limit, Limit::Never) { OpKind::TryLock } else { OpKind::Lock };
        match self.kind {
            libc::PTHREAD_MUTEX_RECURSIVE if self.is_own => self.try_really(cx),
            libc::PTHREAD_MUTEX_ERRORCHECK if self.is_own && kind == OpKind::Lock => libc::EDEADLK,
            _ if cx.mutex_lock(self.object, limit.time_left(cx), Op::here(kind)) => {
                self.try_really(cx)
            }
            _ => limit.refusal(),
        }
    }

    fn is_anothers(&self) -> bool {
        matches!(self.kind, libc::PTHREAD_MUTEX_RECURSIVE | libc::PTHREAD_MUTEX_ERRORCHECK)
            && !self.is_own
    }

    fn is_nested(&self) -> bool {
        self.kind == libc::PTHREAD_MUTEX_RECURSIVE && self.count > 1
    }

    fn unlock(&self, cx: &Context) -> c_int {
        if self.is_anothers() || self.is_nested() {
            return self.unlock_really();
        }
        // Whatever it guards may have changed.
        cx.note_hidden_effects();
        cx.mutex_unlock(self.object, Op::here(OpKind::Unlock));
        let number = self.unlock_really();
        cx.hidden_switch(Location::caller());
        number
    }

    fn wait(&self, cx: &Context, condvar: usize, limit: Option<Limit>) -> c_int {
        let timeout = match limit.map(|limit| limit.time_left(cx)) {
            None => return libc::EINVAL,
            _ if self.is_anothers() => return libc::EPERM,
            _ if self.is_nested() => {
                cx.unsupported("pthread_cond_wait, with a mutex that is held twice")
            }
            Some(WaitLimit::For(timeout)) => Some(timeout),
            Some(_) => None,
        };
        let site = Location::caller();
        let (condvar, release) = (cx.condvar_at(condvar, site), &mut || _ = self.unlock_really());
        let has_timed_out =
            cx.condvar_wait(condvar, self.object, Contract::Std, timeout, site, release);
        self.try_really(cx);
        if timeout.is_some() {
            cx.read_timeout_result();
        }
        if has_timed_out {
            libc::ETIMEDOUT
        } else {
            0
        }
    }
}

/// The clock that a condition variable was made with. Where that is kept varies between releases, but
/// it is the only bit that making one for the monotonic clock sets.
///
/// # Safety
/// A condition variable must be at the address.
unsafe fn clock_of(condvar: usize) -> usize {
    type Bytes = [u8; size_of::<libc::pthread_cond_t>()];
    // SAFETY: the caller makes the same promise, and the rest are locals.
    let (own, monotonic) = unsafe {
        let (mut attributes, mut monotonic) = mem::zeroed();
        libc::pthread_condattr_setclock(&mut attributes, libc::CLOCK_MONOTONIC);
        libc::pthread_cond_init(&mut monotonic, &attributes);
        (*(condvar as *const Bytes), mem::transmute::<libc::pthread_cond_t, Bytes>(monotonic))
    };
    let is_monotonic = own.iter().zip(monotonic).any(|(own, bit)| own & bit != 0);
    if is_monotonic {
        libc::CLOCK_MONOTONIC as usize
    } else {
        WALL
    }
}

/// # Safety
/// A mutex must be at the address.
unsafe fn destroy(cx: &Context, mutex: usize) -> c_int {
    // SAFETY: the caller makes the same promise.
    unsafe {
        cx.mutex_is_locked(
            Found::at(cx, mutex).object,
            Op::here(OpKind::System(&"pthread_mutex_destroy")),
        );
        libc::pthread_mutex_destroy(mutex as _)
    }
}

fn notify<R>(cx: &Context, condvar: usize, how: fn(&Context, Ref<Condvar>, Site) -> R) -> c_int {
    how(cx, cx.condvar_at(condvar, Location::caller()), Location::caller());
    0
}

in_model! {
    pthread_mutex_lock(cx, mutex) => Found::at(&cx, mutex).lock(&cx, Some(Limit::Unlimited));
    pthread_mutex_trylock(cx, mutex) => Found::at(&cx, mutex).lock(&cx, Some(Limit::Never));
    pthread_mutex_timedlock(cx, mutex, time) => Found::at(&cx, mutex).lock(&cx, Limit::until(WALL, time));
    pthread_mutex_clocklock(cx, mutex, clock, time) => Found::at(&cx, mutex).lock(&cx, Limit::until(clock, time));
    pthread_mutex_unlock(cx, mutex) => Found::at(&cx, mutex).unlock(&cx);
    pthread_mutex_destroy(cx, mutex) => destroy(&cx, mutex);
    pthread_cond_wait(cx, condvar, mutex) => Found::at(&cx, mutex).wait(&cx, condvar, Some(Limit::Unlimited));
    pthread_cond_timedwait(cx, condvar, mutex, time) =>
        Found::at(&cx, mutex).wait(&cx, condvar, Limit::until(clock_of(condvar), time));
    pthread_cond_clockwait(cx, condvar, mutex, clock, time) =>
        Found::at(&cx, mutex).wait(&cx, condvar, Limit::until(clock, time));
    pthread_cond_signal(cx, condvar) => notify(&cx, condvar, Context::condvar_notify_one);
    pthread_cond_broadcast(cx, condvar) => notify(&cx, condvar, Context::condvar_notify_all);
    // C11's call the C library's own functions directly.
    mtx_lock(cx, mutex) => cx.unsupported("mtx_lock");
    mtx_trylock(cx, mutex) => cx.unsupported("mtx_trylock");
    mtx_timedlock(cx, mutex, time) => cx.unsupported("mtx_timedlock");
}
