//! The ends of a thread's life, and the `unsafe` code that rests on them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use selvedge::check::{Check, FailureKind};
use selvedge::sim::panic::{catch_unwind, AssertUnwindSafe};
use selvedge::sim::sync::{mpsc, Mutex};
use selvedge::sim::{self, thread};

use crate::{assert_fails, engines};

/// Reads what it borrows as it is dropped, so valgrind sees a scope that ended too soon.
struct Borrower<'a>(&'a [u8], &'a AtomicBool);

impl Drop for Borrower<'_> {
    fn drop(&mut self) {
        thread::yield_now();
        self.1.store(self.0 == [7; 64], SeqCst);
    }
}

fn with_borrower(body: impl FnOnce(Borrower<'_>)) {
    let (data, has_read) = (Box::new([7; 64]), Box::new(AtomicBool::new(false)));
    body(Borrower(&*data, &has_read));
    assert!(has_read.load(SeqCst), "the scope ended before its thread");
}

fn in_and_outside_a_check(body: fn()) {
    body();
    for check in engines() {
        check.max_schedules(50).run(body).unwrap();
    }
}

#[test]
fn a_scope_outlasts_a_thread_that_joins_itself() {
    in_and_outside_a_check(|| {
        with_borrower(|borrower| {
            thread::scope(|scope| {
                let (tx, rx) = mpsc::channel::<thread::ScopedJoinHandle<()>>();
                let (tried, has_tried) = mpsc::channel();
                let handle = scope.spawn(move || {
                    let (_borrower, own) = (borrower, rx.recv().unwrap());
                    tried
                        .send(catch_unwind(AssertUnwindSafe(|| own.join().unwrap())).is_err())
                        .unwrap();
                });
                tx.send(handle).unwrap();
                assert!(has_tried.recv().unwrap());
            });
        });
    });
}

#[test]
fn a_scope_outlasts_its_threads_after_a_spawn_has_failed() {
    in_and_outside_a_check(|| {
        assert!(thread::Builder::new().stack_size(1 << 50).spawn(|| ()).is_err());
        with_borrower(|borrower| thread::scope(|scope| drop(scope.spawn(|| drop(borrower)))));
    });
}

#[test]
fn a_scope_outlasts_a_forgotten_handle_and_a_panic() {
    in_and_outside_a_check(|| {
        with_borrower(|borrower| {
            let scope = AssertUnwindSafe(|| {
                thread::scope(|scope| {
                    std::mem::forget(scope.spawn(|| drop(borrower)));
                    sim::panic::resume_unwind(Box::new(()))
                })
            });
            assert!(catch_unwind::<_, ()>(scope).is_err());
        });
    });
}

#[test]
fn a_scope_outlasts_its_threads_when_the_schedule_fails() {
    assert_fails(FailureKind::Deadlock, "main", || {
        with_borrower(|borrower| {
            let (_tx, rx) = mpsc::channel::<()>();
            thread::scope(|scope| drop(scope.spawn(move || (borrower, rx.recv()))));
        });
    });
}

#[test]
fn a_thread_local_whose_destructor_panics_fails_though_joined() {
    struct Panics;
    impl Drop for Panics {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    sim::thread_local!(static LOCAL: Cell<Option<Panics>> = const { Cell::new(None) });
    assert_fails(FailureKind::Panic, "aborts a real program", || {
        let _ = thread::spawn(|| LOCAL.set(Some(Panics))).join();
    });
}

#[test]
fn a_detached_thread_may_be_allowed_to_panic() {
    let body = || drop(thread::spawn(|| panic!("detached")));
    assert_fails(FailureKind::Panic, "detached", body);
    for check in engines().map(Check::allow_detached_panics) {
        check.run(body).unwrap();
        assert_eq!(check.run(|| panic!("main")).unwrap_err().kind(), FailureKind::Panic);
    }
}

#[test]
fn a_blocked_threads_destructor_cannot_fail_the_check() {
    struct Waits(mpsc::Sender<()>, mpsc::Receiver<()>);
    impl Drop for Waits {
        fn drop(&mut self) {
            self.0.clone().send(()).unwrap();
            self.1.iter().for_each(drop);
        }
    }
    let report = Check::exhaustive().spurious_wakeups(0).allow_blocked_threads().run(|| {
        let (tx, rx) = mpsc::channel();
        thread::spawn(|| (Waits(tx, rx), thread::park()));
    });
    assert!(report.is_ok(), "{}", report.unwrap_err());
}

#[test]
fn panics_are_listed_in_the_order_that_they_began() {
    let failure = assert_fails(FailureKind::Panic, "the cause", || {
        let mutex = Mutex::new(());
        thread::scope(|scope| {
            let victim = scope.spawn(|| drop(mutex.lock().unwrap()));
            let _ =
                scope.spawn(|| (mutex.lock(), assert!(thread::panicking(), "the cause")).1).join();
            victim.join().unwrap();
        });
    });
    let text = failure.to_string();
    assert!(text.find("the cause").unwrap() < text.find("PoisonError").unwrap(), "{text}");
}
