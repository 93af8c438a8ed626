//! Threads that a model declares interchangeable.

use std::sync::atomic::Ordering::SeqCst;

use selvedge::check::{Check, FailureKind};
use selvedge::sim::sync::{atomic::AtomicU32, Mutex};
use selvedge::sim::{self, thread};

fn run_copies(copies: usize, is_declared: bool, work: impl Fn() + Sync) {
    thread::scope(|scope| {
        let spawn = || (0..copies).for_each(|_| _ = scope.spawn(&work));
        if is_declared {
            sim::identical_threads(spawn);
        } else {
            spawn();
        }
    });
}

/// Without the declaration, and with it.
fn schedules(body: fn(bool)) -> [u64; 2] {
    [false, true]
        .map(|is_declared| Check::exhaustive().assert(move || body(is_declared)).schedules())
}

#[test]
fn each_permutation_is_explored_once() {
    let lock_twice = |is_declared| {
        let mutex = Mutex::new(());
        run_copies(3, is_declared, || (0..2).for_each(|_| drop(mutex.lock())));
    };
    assert_eq!(schedules(lock_twice), [90, 15]);
    let look_first = |is_declared| {
        let (stop, mutex) = (AtomicU32::new(0), Mutex::new(()));
        run_copies(4, is_declared, || _ = (stop.load(SeqCst) == 0).then(|| drop(mutex.lock())));
    };
    assert_eq!(schedules(look_first), [24, 1]);
}

#[test]
fn threads_that_differ_keep_all_their_orders() {
    let differ = |is_declared| {
        let mutex = Mutex::new(());
        thread::scope(|scope| {
            let spawn = || (scope.spawn(|| drop(mutex.lock())), scope.spawn(|| drop(mutex.lock())));
            drop(if is_declared { sim::identical_threads(spawn) } else { spawn() });
        });
    };
    assert_eq!(schedules(differ), [2, 2]);
}

#[test]
fn a_race_among_them_is_found_and_replays() {
    let body = || {
        let count = AtomicU32::new(0);
        run_copies(3, true, || count.store(count.load(SeqCst) + 1, SeqCst));
        assert_eq!(count.into_inner(), 3);
    };
    for limit in [std::time::Duration::ZERO, crate::SECOND] {
        let failure =
            Check::exhaustive().without_scouts().shrink_limit(limit).run(body).unwrap_err();
        assert_eq!(
            Check::replay(&failure.token()).run(body).unwrap_err().kind(),
            FailureKind::Panic
        );
    }
}

#[test]
fn scouts_ignore_a_false_declaration() {
    let body = || {
        let order = &Mutex::new(Vec::new());
        thread::scope(|scope| {
            let spawn = |index| _ = scope.spawn(move || order.lock().unwrap().push(index));
            sim::identical_threads(|| (0..2).for_each(spawn));
        });
        assert_eq!(*order.lock().unwrap(), [0, 1]);
    };
    let report = Check::exhaustive().without_scouts().assert(body);
    assert!(report.to_string().contains("note: threads declared identical"), "{report}");
    assert!(Check::exhaustive().run(body).is_err());
}

#[test]
fn acting_between_two_joins_tells_the_threads_apart() {
    let failure = Check::exhaustive().without_scouts().run(|| {
        let (tx, rx) = selvedge::sim::sync::mpsc::channel();
        let rx = Mutex::new(rx);
        thread::scope(|scope| {
            let spawn = |()| scope.spawn(|| rx.lock().unwrap().recv().unwrap());
            for worker in sim::identical_threads(|| [(); 2].map(spawn)) {
                tx.send(()).unwrap();
                worker.join().unwrap();
            }
        });
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Deadlock);
}
