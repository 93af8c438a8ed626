//! Bad models fail clearly: no hang, no crash, no false pass.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::sync::atomic::AtomicBool;
use selvedge::sim::sync::{Arc, Condvar, Mutex};
use selvedge::sim::{self, thread, Tracked};

use crate::{assert_fails, engines, SECOND};

fn contend(threads: usize) {
    let count = Mutex::new(0);
    thread::scope(|scope| {
        (0..threads).for_each(|_| _ = scope.spawn(|| *count.lock().unwrap() += 1))
    });
    assert_eq!(count.into_inner().unwrap(), threads);
}

#[test]
fn a_loop_that_never_ends_is_a_livelock_with_a_short_token() {
    let pauses: [(fn(), _); 3] = [
        (|| {}, "never blocks or yields"),
        (thread::yield_now, "never happens"),
        (|| thread::sleep(SECOND), "never happens"),
    ];
    for (pause, phrase) in pauses {
        let model = move || {
            let flag = AtomicBool::new(false);
            while !flag.load(SeqCst) {
                pause();
            }
        };
        assert_fails(FailureKind::Livelock, phrase, model);
        let failure = Check::exhaustive().run(model).unwrap_err();
        assert!(
            failure.token().len() < 40 && failure.to_string().lines().count() < 60,
            "{failure}"
        );
        assert_eq!(
            Check::replay(&failure.token()).run(model).unwrap_err().kind(),
            FailureKind::Livelock
        );
    }
}

#[test]
fn a_body_that_is_not_deterministic_is_told_so() {
    let runs = Arc::new(AtomicUsize::new(0));
    assert_fails(FailureKind::Nondeterministic, "not deterministic", move || {
        contend(2 + runs.fetch_add(1, SeqCst) % 2)
    });
}

#[test]
fn a_primitive_from_an_earlier_schedule_is_named() {
    static SHARED: Mutex<u8> = Mutex::new(0);
    assert_fails(
        FailureKind::CarriedOver,
        "the mutex created at tests/harness/bad_models.rs",
        || {
            drop(SHARED.lock());
            contend(2);
        },
    );
}

#[test]
fn loom_runs_five_threads_and_refuses_six() {
    Check::loom().max_schedules(200).assert(|| contend(4));
    assert_eq!(Check::loom().run(|| contend(5)).unwrap_err().kind(), FailureKind::TooManyThreads);
    assert_eq!(Check::exhaustive().assert(|| contend(5)).schedules(), 120);
    assert_eq!(Check::pct(200).assert(|| contend(100)).coverage(), Coverage::Sampled);
}

#[test]
fn a_block_on_a_real_lock_is_a_stall() {
    for check in engines() {
        let failure = check.stall_limit(SECOND).run(|| {
            let real = std::sync::Mutex::new(());
            let _held = real.lock();
            thread::scope(|scope| {
                _ = thread::Builder::new()
                    .name("stuck".into())
                    .spawn_scoped(scope, || drop(real.lock()))
            });
        });
        let failure = failure.unwrap_err();
        assert!(
            failure.kind() == FailureKind::Stalled
                && failure.to_string().contains("stuck has taken no step"),
            "{failure}"
        );
    }
}

#[test]
fn nonsense_settings_are_refused() {
    let checks = [
        (Check::pct(0), "zero schedules"),
        (Check::exhaustive().max_schedules(0), "zero schedules"),
        (Check::exhaustive().workers(0), "`workers` is 0"),
        (Check::exhaustive().stack_size(8), "in bytes"),
        (Check::replay("banana"), "malformed"),
        (Check::replay("s1-123"), "missing or mistyped"),
        (Check::replay("s4-123"), "has version 4"),
    ];
    for (check, phrase) in checks {
        let failure = check.run(|| unreachable!()).unwrap_err();
        assert!(
            failure.kind() == FailureKind::InvalidConfig && failure.to_string().contains(phrase),
            "{failure}"
        );
    }
    assert_fails(FailureKind::Panic, "inside another check", || {
        _ = Check::exhaustive().assert(|| {})
    });
}

#[test]
fn limits_end_a_search_as_bounded() {
    for check in [Check::exhaustive(), Check::loom()] {
        let report = check.clone().max_schedules(5).assert(|| contend(3));
        assert_eq!((report.coverage(), report.schedules()), (Coverage::Bounded, 5));
        let report = check.time_limit(std::time::Duration::ZERO).assert(|| contend(3));
        assert_eq!((report.coverage(), report.schedules()), (Coverage::Bounded, 1));
    }
    assert_eq!(
        Check::exhaustive().max_schedules(6).assert(|| contend(3)).coverage(),
        Coverage::Exhaustive
    );
    assert_eq!(
        Check::random(u64::MAX).time_limit(SECOND / 50).assert(|| contend(3)).coverage(),
        Coverage::Bounded
    );
}

#[test]
fn a_large_stack_can_be_asked_for() {
    for check in engines() {
        check.max_schedules(2).stack_size(64 << 20).assert(|| {
            _ = std::hint::black_box(&[1u8; 8 << 20].map(std::hint::black_box)[..]).len()
        });
    }
}

/// Runs its closure when dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[test]
fn failures_are_values_whatever_the_destructors_do() {
    assert_fails(FailureKind::Deadlock, "held by", || {
        let locks = [Mutex::new(()), Mutex::new(())];
        let both = |first: usize| {
            let _relocks = OnDrop(|| locks.iter().for_each(|lock| drop(lock.lock().unwrap())));
            drop((locks[first].lock(), locks[1 - first].lock()));
        };
        thread::scope(|scope| (scope.spawn(|| both(0)), both(1)).1);
    });
    assert_fails(FailureKind::Panic, "the real cause", || {
        let _waits =
            OnDrop(|| drop(Condvar::new().wait_while(Mutex::new(()).lock().unwrap(), |()| true)));
        panic!("the real cause");
    });
    assert_fails(FailureKind::Panic, "the real cause", || {
        let _panics = OnDrop(|| panic!("a second panic"));
        panic!("the real cause");
    });
    assert_fails(FailureKind::Deadlock, "waits for an unpark", || {
        let forever = || loop {
            thread::park();
        };
        let mut worker = Some(thread::spawn(move || -> u8 { forever() }));
        let _joins = OnDrop(|| _ = worker.take().unwrap().join().unwrap());
        forever();
    });
    assert_fails(FailureKind::Deadlock, "waits for an unpark", || loop {
        let _ = std::panic::catch_unwind(thread::park);
    });
}

#[test]
fn a_panic_that_nobody_joins_fails_the_check() {
    assert_fails(FailureKind::Panic, "thread 1 panicked at tests/harness/bad_models.rs", || {
        drop(thread::spawn(|| panic!()))
    });
    assert_fails(FailureKind::Panic, "the real cause", || {
        thread::spawn(|| panic!("the real cause")).join().unwrap()
    });
}

#[test]
fn a_vacuous_pass_fails_or_warns() {
    let failure = Check::exhaustive().must_reach("rare").run(|| sim::reach("common")).unwrap_err();
    assert_eq!((failure.kind(), failure.token()), (FailureKind::Unreached, String::new()));
    assert_fails(FailureKind::Unsettled, "neither settled nor dropped", || {
        std::mem::forget(Tracked::new(1))
    });
    for check in engines() {
        let unmodelled =
            || thread::spawn(|| drop(std::sync::Mutex::new(()).lock())).join().unwrap();
        assert!(
            check.clone().assert(unmodelled).warnings()[0].contains("single schedule"),
            "{check:?}"
        );
        assert!(check.assert(|| contend(2)).warnings().is_empty());
    }
}
