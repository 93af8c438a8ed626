//! Loops that yield: a back-off runs out, and a spin-wait ends.

use std::time::Duration;

use selvedge::check::{Check, FailureKind};
use selvedge::sim::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use selvedge::sim::sync::Mutex;
use selvedge::sim::{hint, thread};

use crate::{assert_fails, assert_outcomes, engines};

/// Waits for a flag, and then parks without looking again.
fn lost_wake_up(turns: u32, pause: fn()) {
    let (is_ready, is_parked) = (AtomicBool::new(false), AtomicBool::new(false));
    let waiter = thread::current();
    thread::scope(|scope| {
        scope.spawn(|| {
            is_ready.store(true, SeqCst);
            if is_parked.load(SeqCst) {
                waiter.unpark();
            }
        });
        for _ in 0..turns {
            if is_ready.load(SeqCst) {
                return;
            }
            pause();
        }
        is_parked.store(true, SeqCst);
        thread::park();
    });
}

#[test]
fn a_back_off_hides_nothing_that_follows_it() {
    let pauses: [fn(); 4] = [
        thread::yield_now,
        || (0..3).for_each(|_| hint::spin_loop()),
        || thread::sleep(Duration::from_micros(10)),
        || thread::sleep(Duration::ZERO),
    ];
    for (turns, pause) in [3, 40, 3_000].into_iter().flat_map(|n| pauses.map(|pause| (n, pause))) {
        assert_fails(FailureKind::Deadlock, "main", move || lost_wake_up(turns, pause));
    }
}

#[test]
fn a_back_off_that_takes_a_lock_may_run_out() {
    assert_outcomes(&[false, true], || {
        let flag = Mutex::new(false);
        thread::scope(|scope| {
            scope.spawn(|| *flag.lock().unwrap() = true);
            (0..500).any(|_| {
                thread::yield_now();
                *flag.lock().unwrap()
            })
        })
    });
}

#[test]
fn another_thread_may_run_just_as_a_back_off_ends() {
    assert_outcomes(&[(false, false), (false, true), (true, true)], || {
        let flag = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| flag.store(true, SeqCst));
            let in_time = (0..100).any(|_| (flag.load(SeqCst), thread::yield_now()).0);
            (in_time, flag.load(SeqCst))
        })
    });
}

#[test]
fn a_spin_lock_passes_without_a_warning() {
    for check in engines() {
        check.deny_warnings().assert(|| {
            let (is_locked, count) = (AtomicBool::new(false), AtomicU32::new(0));
            let add = || {
                while is_locked.swap(true, SeqCst) {
                    hint::spin_loop();
                }
                count.store(count.load(SeqCst) + 1, SeqCst);
                is_locked.store(false, SeqCst);
            };
            thread::scope(|scope| (scope.spawn(add), add()).1);
            assert_eq!(count.into_inner(), 2);
        });
    }
}

#[test]
fn a_loop_that_gets_somewhere_is_interleaved_to_its_end() {
    assert_outcomes(&[0, 1, 2, 3, 4, 5, 6], || {
        let count = AtomicU32::new(0);
        thread::scope(|scope| {
            scope
                .spawn(|| (0..6).for_each(|_| (count.fetch_add(1, SeqCst), thread::yield_now()).1));
            count.load(SeqCst)
        })
    });
}

#[test]
fn a_loop_that_outruns_its_budget_is_reported() {
    let report = Check::exhaustive().run(|| {
        let count = AtomicU32::new(0);
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..50).for_each(|_| (count.fetch_add(1, SeqCst), thread::yield_now()).1)
            });
            count.load(SeqCst);
        });
    });
    assert!(report.unwrap().warnings()[0].contains("raise `Check::yields`"));
}
