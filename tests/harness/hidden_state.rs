//! Races on what the harness cannot see, and passes that saw nothing.

use std::sync::atomic::{AtomicU32 as Plain, Ordering::SeqCst};

use selvedge::check::{Check, FailureKind};
use selvedge::sim::sync::atomic::AtomicBool;
use selvedge::sim::sync::{mpsc, Arc, Mutex};
use selvedge::sim::thread;

use crate::{engines, outcomes_under};

#[track_caller]
fn assert_both_orders(body: fn() -> bool) {
    for check in [Check::unreduced(), Check::pct(1_000), Check::random(1_000)] {
        assert_eq!(outcomes_under(check.clone(), body), [false, true], "{check:?}");
    }
}

/// Whether main can see a plain value that another thread holds only across `pause`.
fn sees_across(pause: &(dyn Fn() + Sync)) -> bool {
    let plain = Plain::new(0);
    thread::scope(|scope| {
        scope.spawn(|| (plain.store(1, SeqCst), pause(), plain.store(0, SeqCst)));
        plain.load(SeqCst) == 1
    })
}

#[test]
fn a_thread_may_start_at_once_or_late() {
    assert_both_orders(|| {
        let plain = Plain::new(0);
        thread::scope(|scope| (scope.spawn(|| plain.store(1, SeqCst)), plain.load(SeqCst) == 1).1)
    });
}

#[test]
fn a_yield_is_a_switch() {
    assert_both_orders(|| sees_across(&thread::yield_now));
}

#[test]
fn a_switch_may_follow_a_write_a_send_or_an_unlock() {
    fn who_drops_last(signal: impl FnOnce() + Send, wait: impl FnOnce()) -> bool {
        let ours = Arc::new(());
        let theirs = ours.clone();
        thread::scope(|scope| {
            scope.spawn(move || (signal(), drop(theirs)));
            wait();
            Arc::into_inner(ours).is_some()
        })
    }
    assert_both_orders(|| {
        let flag = AtomicBool::new(false);
        let wait = || {
            while !flag.load(SeqCst) {
                thread::yield_now();
            }
        };
        who_drops_last(|| flag.store(true, SeqCst), wait)
    });
    assert_both_orders(|| {
        let (tx, rx) = mpsc::channel();
        who_drops_last(|| tx.send(()).unwrap(), || rx.recv().unwrap())
    });
    assert_both_orders(|| {
        let flag = Mutex::new(false);
        let wait = || {
            while !*flag.lock().unwrap() {
                thread::yield_now();
            }
        };
        who_drops_last(|| *flag.lock().unwrap() = true, wait)
    });
}

#[test]
fn loom_refuses_hidden_switches() {
    let failure = Check::loom().hidden_switches(1).run(|| ()).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::InvalidConfig, "{failure}");
}

#[test]
fn a_primitive_used_by_a_foreign_thread_is_reported() {
    for check in engines() {
        let failure = check.run(|| {
            let mutex = Mutex::new(());
            std::thread::scope(|scope| drop(scope.spawn(|| drop(mutex.lock()))));
            drop(mutex.lock());
        });
        assert_eq!(failure.unwrap_err().kind(), FailureKind::ForeignThread);
    }
}

#[test]
fn a_warning_can_be_made_a_failure() {
    for check in engines() {
        let body = || std::thread::spawn(|| ()).join().unwrap();
        let failure = check.deny_warnings().run(body).unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Warning);
        assert!(failure.to_string().contains("no `sim` primitive"), "{failure}");
    }
}

#[test]
fn a_hidden_switch_does_not_hide_a_resumed_panic_from_poisoning() {
    let outcomes = outcomes_under(Check::random(2_000), || {
        let mutex = Mutex::new(());
        let poison = || {
            mutex.clear_poison();
            let _ = std::panic::catch_unwind(|| {
                let _guard = mutex.lock();
                std::panic::resume_unwind(Box::new(()))
            });
        };
        thread::scope(|scope| _ = [scope.spawn(poison), scope.spawn(poison)]);
        mutex.is_poisoned()
    });
    assert_eq!(outcomes, [true]);
}
