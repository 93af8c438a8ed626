//! A wait that only its timeout can end.

use std::time::Duration;

use selvedge::check::{Check, Failure, FailureKind};
use selvedge::sim::sync::{mpsc, Condvar, Mutex};
use selvedge::sim::{parking_lot, thread};

use crate::{engines, SECOND};

/// With `lets_go`, the borrower unlocks between its look and its wait.
fn borrow_a_connection(lets_go: bool) {
    let (spare, returned) = (Mutex::new(0), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            *spare.lock().unwrap() += 1;
            returned.notify_one();
        });
        let mut guard = spare.lock().unwrap();
        while *guard == 0 {
            if lets_go {
                drop(guard);
                guard = spare.lock().unwrap();
            }
            guard = returned.wait_timeout(guard, 30 * SECOND).unwrap().0;
        }
    });
}

#[track_caller]
fn assert_lost(failure: &Failure) {
    assert_eq!(failure.kind(), FailureKind::Deadlock, "{failure}");
    assert!(failure.to_string().contains("only a timeout can end the wait of main"), "{failure}");
}

#[test]
fn every_search_finds_it_and_passes_the_repair() {
    for check in engines() {
        check.run(|| borrow_a_connection(true)).unwrap();
        let check = check.deny_lost_wakeups();
        check.run(|| borrow_a_connection(false)).unwrap();
        let failure = check.run(|| borrow_a_connection(true)).unwrap_err();
        assert_lost(&failure);
        assert_lost(
            &Check::replay(&failure.token()).run(|| borrow_a_connection(true)).unwrap_err(),
        );
    }
}

#[test]
fn each_kind_of_timed_wait_counts_but_a_sleep_or_a_poll_does_not() {
    let waits: [fn(Duration); 4] = [
        thread::park_timeout,
        |timeout| {
            let (_tx, rx) = mpsc::channel::<()>();
            assert!(rx.recv_timeout(timeout).is_err());
        },
        |timeout| drop(Condvar::new().wait_timeout(Mutex::new(()).lock().unwrap(), timeout)),
        |timeout| {
            let mutex = parking_lot::Mutex::new(());
            let _held = mutex.lock();
            assert!(mutex.try_lock_for(timeout).is_none());
        },
    ];
    let check = Check::exhaustive().deny_lost_wakeups();
    for wait in waits {
        assert_lost(&check.run(move || wait(SECOND)).unwrap_err());
        assert_lost(&check.run(move || wait(Duration::from_micros(5))).unwrap_err());
        check.run(move || (0..5).for_each(|_| wait(Duration::ZERO))).unwrap();
    }
    check.run(|| thread::sleep(SECOND)).unwrap();
}

#[test]
fn a_wait_for_a_sleeper_may_time_out_or_be_served() {
    let check = Check::exhaustive().deny_lost_wakeups().early_timeouts(0);
    let served = crate::outcomes_under(check, || {
        let (tx, rx) = mpsc::channel();
        thread::spawn(move || {
            thread::sleep(5 * SECOND);
            let _ = tx.send(());
        });
        rx.recv_timeout(SECOND).is_ok()
    });
    assert_eq!(served, [false, true]);
}

#[test]
fn it_is_found_on_a_path_that_only_an_earlier_timeout_takes() {
    let failure = Check::exhaustive().deny_lost_wakeups().early_timeouts(0).run(|| {
        let (tx, rx) = mpsc::channel();
        thread::spawn(move || {
            thread::sleep(5 * SECOND);
            let _ = tx.send(());
        });
        if rx.recv_timeout(SECOND).is_err() {
            borrow_a_connection(true);
        }
    });
    assert_lost(&failure.unwrap_err());
}

#[test]
fn a_thread_that_keeps_ticking_does_not_hide_it() {
    let check = Check::exhaustive().deny_lost_wakeups().allow_blocked_threads().max_steps(500);
    let failure = check.run(|| {
        thread::spawn(|| loop {
            thread::sleep(SECOND);
        });
        borrow_a_connection(true);
    });
    assert_lost(&failure.unwrap_err());
}

#[test]
fn the_setting_hides_no_failure_of_the_usual_timing() {
    let gives_up = || {
        let (tx, rx) = mpsc::channel();
        thread::spawn(move || {
            thread::sleep(100 * SECOND);
            tx.send(())
        });
        assert!((0..5).any(|_| rx.recv_timeout(SECOND).is_ok()), "gave up");
    };
    for check in engines() {
        let failure = check.deny_lost_wakeups().run(gives_up).unwrap_err();
        assert!(failure.to_string().contains("gave up"), "{failure}");
        assert_eq!(
            Check::replay(&failure.token()).run(gives_up).unwrap_err().kind(),
            failure.kind()
        );
    }
}
