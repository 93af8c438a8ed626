//! Read-write locks, spin locks, semaphores, barriers and `pthread_once`. Each call is a step on the
//! lock's first word, and the C library's own function says whether it succeeds.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};
use std::{io, time::Duration};

use selvedge_engine::exec::{Context, WaitLimit};

use super::{field, Limit, WALL};
use crate::process::thread;
use crate::system::symbols::{call_original, in_model};
use crate::system::{Name, ANY};

/// Of a `pthread_rwlock_t`.
const WRITER: usize = 6;
const FLAGS: usize = 12;
const PREFERS_WRITERS: c_int = 2;
/// Of a `pthread_once_t`.
const DONE: c_int = 2;

thread_local! {
    static IS_IN_MODELLED_CALL: Cell<bool> = const { Cell::new(false) };
    /// The arguments of this thread's latest `pthread_once`.
    static ONCE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Whether the C library's futex calls follow a step on their lock.
pub(in crate::system) fn is_in_modelled_call() -> bool {
    IS_IN_MODELLED_CALL.get()
}

/// Repeats `attempt` while it gives `EBUSY`, for as long as the limit allows.
fn take(
    cx: &Context,
    name: Name,
    lock: usize,
    limit: Option<Limit>,
    attempt: impl Fn() -> c_int,
) -> c_int {
    let Some(limit) = limit else { return libc::EINVAL };
    loop {
        let (timeout, is_last) = match limit.time_left(cx) {
            WaitLimit::Never | WaitLimit::For(Duration::ZERO) => (None, true),
            WaitLimit::For(timeout) => (Some(timeout), false),
            WaitLimit::Unlimited => (None, false),
        };
        let step = cx.call_on_word(name, lock, timeout, Location::caller());
        let number = attempt();
        cx.system_result(number.into());
        match number {
            libc::EBUSY if is_last => return limit.refusal(),
            libc::EBUSY => _ = cx.system_wait(&step, ANY),
            _ => {
                cx.unscheduled_access(lock, Acquire, false);
                return number;
            }
        }
    }
}

fn give(cx: &Context, name: Name, lock: usize, release: impl FnOnce() -> c_int) -> c_int {
    let step = cx.call_on_word(name, lock, None, Location::caller());
    cx.unscheduled_access(lock, Release, true);
    let number = release();
    cx.system_wake(&step, usize::MAX, ANY);
    number
}

/// Runs a function of the C library's that does its own waiting, with futex calls that trap.
fn around(cx: &Context, name: Name, lock: usize, call: impl FnOnce() -> c_int) -> c_int {
    cx.call_on_word(name, lock, None, Location::caller());
    cx.unscheduled_access(lock, Release, true);
    let outer = IS_IN_MODELLED_CALL.replace(true);
    let number = Context::unpause(call);
    IS_IN_MODELLED_CALL.set(outer);
    cx.unscheduled_access(lock, Acquire, false);
    number
}

/// # Safety
/// A read-write lock must be at the address.
unsafe fn lock_rw(cx: &Context, lock: usize, writes: bool, limit: Option<Limit>) -> c_int {
    // SAFETY: the caller makes the same promise.
    unsafe {
        if field(lock, FLAGS) == PREFERS_WRITERS {
            cx.unsupported("a pthread read-write lock that prefers writers");
        }
        if field(lock, WRITER) == thread::id_of(cx.current_thread())
            && !matches!(limit, Some(Limit::Never))
        {
            return libc::EDEADLK;
        }
        match writes {
            true => take(cx, &"pthread_rwlock_wrlock", lock, limit, || {
                libc::pthread_rwlock_trywrlock(lock as _)
            }),
            false => take(cx, &"pthread_rwlock_rdlock", lock, limit, || {
                libc::pthread_rwlock_tryrdlock(lock as _)
            }),
        }
    }
}

/// # Safety
/// A semaphore must be at the address.
unsafe fn wait_for_semaphore(cx: &Context, semaphore: usize, limit: Option<Limit>) -> c_int {
    // SAFETY: the caller makes the same promise, and `errno` is this thread's own.
    unsafe {
        let attempt = || match libc::sem_trywait(semaphore as _) {
            0 => 0,
            _ => io::Error::last_os_error()
                .raw_os_error()
                .filter(|&own| own != libc::EAGAIN)
                .unwrap_or(libc::EBUSY),
        };
        *libc::__errno_location() = match take(cx, &"sem_wait", semaphore, limit, attempt) {
            0 => return 0,
            libc::EBUSY => libc::EAGAIN,
            number => number,
        };
    }
    -1
}

/// # Safety
/// As for `pthread_once`.
unsafe fn once(cx: &Context, control: usize, routine: usize) -> c_int {
    /// Those that have been used in this schedule. One that was done before it began races with nothing.
    static USED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let mut used = USED.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the caller makes the same promise.
    let is_done = || unsafe { field(control, 0) } & DONE != 0;
    if !used.contains(&control) {
        if is_done() {
            return 0;
        }
        used.push(control);
    }
    drop(used);
    around(cx, &"pthread_once", control, || {
        ONCE.set((control, routine));
        // SAFETY: the routine in its place has the same signature.
        unsafe { call_original!(pthread_once, control, run_routine as *const () as usize) }
    })
}

/// The C library lets other threads go on as soon as this returns.
unsafe extern "C-unwind" fn run_routine() {
    let (control, routine) = ONCE.get();
    // SAFETY: it is the routine that was passed to `pthread_once`.
    unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn()>(routine)() };
    Context::of_caller().inspect(|cx| cx.unscheduled_access(control, Release, true));
}

in_model! {
    pthread_rwlock_rdlock(cx, lock) => lock_rw(&cx, lock, false, Some(Limit::Unlimited));
    pthread_rwlock_tryrdlock(cx, lock) => lock_rw(&cx, lock, false, Some(Limit::Never));
    pthread_rwlock_timedrdlock(cx, lock, time) => lock_rw(&cx, lock, false, Limit::until(WALL, time));
    pthread_rwlock_clockrdlock(cx, lock, clock, time) => lock_rw(&cx, lock, false, Limit::until(clock, time));
    pthread_rwlock_wrlock(cx, lock) => lock_rw(&cx, lock, true, Some(Limit::Unlimited));
    pthread_rwlock_trywrlock(cx, lock) => lock_rw(&cx, lock, true, Some(Limit::Never));
    pthread_rwlock_timedwrlock(cx, lock, time) => lock_rw(&cx, lock, true, Limit::until(WALL, time));
    pthread_rwlock_clockwrlock(cx, lock, clock, time) => lock_rw(&cx, lock, true, Limit::until(clock, time));
    pthread_rwlock_unlock(cx, lock) =>
        give(&cx, &"pthread_rwlock_unlock", lock, || libc::pthread_rwlock_unlock(lock as _));
    pthread_spin_lock(cx, lock) =>
        take(&cx, &"pthread_spin_lock", lock, Some(Limit::Unlimited), || libc::pthread_spin_trylock(lock as _));
    pthread_spin_trylock(cx, lock) =>
        take(&cx, &"pthread_spin_trylock", lock, Some(Limit::Never), || libc::pthread_spin_trylock(lock as _));
    pthread_spin_unlock(cx, lock) => give(&cx, &"pthread_spin_unlock", lock, || libc::pthread_spin_unlock(lock as _));
    sem_wait(cx, semaphore) => wait_for_semaphore(&cx, semaphore, Some(Limit::Unlimited));
    sem_trywait(cx, semaphore) => wait_for_semaphore(&cx, semaphore, Some(Limit::Never));
    sem_timedwait(cx, semaphore, time) => wait_for_semaphore(&cx, semaphore, Limit::until(WALL, time));
    sem_clockwait(cx, semaphore, clock, time) => wait_for_semaphore(&cx, semaphore, Limit::until(clock, time));
    sem_post(cx, semaphore) => give(&cx, &"sem_post", semaphore, || libc::sem_post(semaphore as _));
    sem_getvalue(cx, semaphore, value) =>
        take(&cx, &"sem_getvalue", semaphore, Some(Limit::Never), || libc::sem_getvalue(semaphore as _, value as _));
    pthread_barrier_wait(cx, barrier) =>
        around(&cx, &"pthread_barrier_wait", barrier, || call_original!(pthread_barrier_wait, barrier));
    pthread_once(cx, control, routine) => once(&cx, control, routine);
}
