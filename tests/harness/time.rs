//! Virtual time, and the budgets.

use selvedge::check::{Check, FailureKind};
use selvedge::sim::sync::atomic::{AtomicBool, Ordering::SeqCst};
use selvedge::sim::sync::{mpsc, Condvar, Mutex, WaitTimeoutResult};
use selvedge::sim::time::{Duration, Instant};
use selvedge::sim::{hint, thread};

use crate::{assert_fails, assert_outcomes, engines, outcomes_under, SECOND};

/// Whether the wait timed out, whether the flag was set, and whether it was late.
fn one_timed_wait() -> (bool, bool, bool) {
    let (flag, condvar, start) = (Mutex::new(false), Condvar::new(), Instant::now());
    let guard = flag.lock().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            *flag.lock().unwrap() = true;
            condvar.notify_one();
        });
        let (flag, wait) = condvar.wait_timeout(guard, SECOND).unwrap();
        (wait.timed_out(), *flag, start.elapsed() >= SECOND)
    })
}

#[test]
fn any_look_at_a_result_shows_a_timeout_that_came_with_the_change() {
    fn wait(look: impl Fn(WaitTimeoutResult) -> bool) -> (bool, bool) {
        let (flag, condvar) = (Mutex::new(false), Condvar::new());
        let guard = flag.lock().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut flag = flag.lock().unwrap();
                *flag = true;
                condvar.notify_one();
            });
            let (flag, result) = condvar.wait_timeout(guard, SECOND).unwrap();
            (look(result), *flag)
        })
    }
    static IN_TIME: std::sync::LazyLock<WaitTimeoutResult> = std::sync::LazyLock::new(|| {
        let mutex = Mutex::new(());
        let waited = Condvar::new().wait_timeout_while(mutex.lock().unwrap(), SECOND, |_| false);
        let (_guard, result) = waited.unwrap();
        result
    });
    std::sync::LazyLock::force(&IN_TIME);
    let all = [(false, false), (false, true), (true, false), (true, true)];
    assert_outcomes(&all, || wait(|result| result.timed_out()));
    assert_outcomes(&all, || wait(|result| result != *IN_TIME));
    assert_outcomes(&all, || wait(|result| format!("{result:?}") == "WaitTimeoutResult(true)"));
}

#[test]
fn a_timed_wait_ends_in_every_way() {
    let (spurious, notified, late) =
        ((false, false, false), (false, true, false), (false, true, true));
    let (timed_out, changed_meanwhile) = ((true, false, true), (true, true, true));
    assert_outcomes(&[spurious, notified, late, timed_out, changed_meanwhile], one_timed_wait);
    for check in engines() {
        assert_eq!(
            outcomes_under(check.early_timeouts(0).spurious_wakeups(0), one_timed_wait),
            [notified]
        );
    }
}

#[test]
fn a_budget_can_be_spent_on_any_wait_and_both_kinds_in_one_schedule() {
    assert_fails(FailureKind::Panic, "SPURIOUS", || {
        let (flag, condvar) = (Mutex::new(false), Condvar::new());
        let guard = condvar.wait_timeout_while(flag.lock().unwrap(), SECOND, |_| true).unwrap().0;
        thread::scope(|scope| {
            scope.spawn(|| {
                *flag.lock().unwrap() = true;
                condvar.notify_all();
            });
            let (guard, first) = condvar.wait_timeout(guard, SECOND).unwrap();
            let (guard, second) = condvar.wait_timeout(guard, SECOND).unwrap();
            assert!(*guard || !first.timed_out() || second.timed_out());
        });
    });
}

#[test]
fn without_early_timeouts_deadlines_pass_in_order() {
    let order = || {
        let (tx, rx) = mpsc::channel();
        for (hours, tx) in [(2, tx.clone()), (1, tx)] {
            thread::spawn(move || (thread::sleep(SECOND * 3600 * hours), tx.send(hours)));
        }
        Vec::from_iter(rx)
    };
    assert_eq!(outcomes_under(Check::exhaustive().early_timeouts(0), order), [[1, 2]]);
    assert_eq!(outcomes_under(Check::exhaustive(), order), [[1, 2], [2, 1]]);
}

#[test]
fn a_possible_spurious_wake_up_is_not_progress() {
    assert_fails(FailureKind::Deadlock, "main  waits on condvar", || {
        drop(Condvar::new().wait(Mutex::new(()).lock().unwrap()))
    });
}

#[test]
fn correct_waiting_loops_pass() {
    let pauses: [fn(); 5] = [
        thread::yield_now,
        hint::spin_loop,
        || thread::sleep(SECOND),
        || thread::park_timeout(SECOND),
        || thread::sleep(std::time::Duration::ZERO),
    ];
    for (check, pause) in
        engines().into_iter().flat_map(|check| pauses.map(|pause| (check.clone(), pause)))
    {
        check.max_schedules(100).assert(move || {
            let flag = AtomicBool::new(false);
            thread::scope(|scope| {
                scope.spawn(|| (thread::sleep(SECOND * 3), flag.store(true, SeqCst)));
                while !flag.load(SeqCst) {
                    pause();
                }
            });
        });
    }
}

#[test]
fn a_spinner_that_watches_the_clock_gets_there() {
    assert_outcomes(&[true], || {
        let deadline = Instant::now() + SECOND * 60;
        while Instant::now() < deadline {
            thread::yield_now();
        }
        true
    });
}

#[test]
fn brief_waits_need_no_budget() {
    assert_outcomes(&[false, true], || {
        let flag = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..2).for_each(|_| thread::sleep(SECOND / 100_000));
                thread::sleep(SECOND);
                flag.store(true, SeqCst);
            });
            flag.load(SeqCst)
        })
    });
}

#[test]
fn one_threads_early_timeout_moves_the_clock_for_all() {
    assert_outcomes(&[false, true], || {
        let (is_cancelled, is_closed) = (AtomicBool::new(false), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(SECOND * 60);
                is_cancelled.store(true, SeqCst);
                thread::sleep(SECOND * 10);
                is_closed.store(true, SeqCst);
            });
            let is_cleaning_up = is_cancelled.load(SeqCst) && !is_closed.load(SeqCst);
            thread::sleep(SECOND * 50);
            is_cleaning_up && is_closed.load(SeqCst)
        })
    });
}

#[test]
fn a_wait_that_the_budget_cut_off_is_reported() {
    let report = Check::exhaustive().run(|| {
        let flag = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(SECOND);
                thread::sleep(SECOND);
                flag.store(true, SeqCst);
            });
            flag.load(SeqCst);
        });
    });
    assert!(report.unwrap().warnings()[0].contains("raise `Check::early_timeouts`"));
}

#[test]
fn a_time_limit_ends_a_schedule_that_waits_in_real_time() {
    let check = Check::exhaustive().time_limit(SECOND / 100).stall_limit(SECOND / 2);
    let failure = check.run(|| loop {
        AtomicBool::new(false).load(SeqCst);
        std::thread::park_timeout(SECOND / 100);
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Stalled);
}

#[test]
fn a_thread_may_read_the_clock_before_or_after_anothers_timeout() {
    assert_outcomes(&[false, true], || {
        let start = Instant::now();
        thread::scope(|scope| (scope.spawn(|| thread::sleep(SECOND)), start.elapsed() > SECOND).1)
    });
}

#[test]
fn max_delay_keeps_distant_sleeps_in_order_and_lets_close_ones_race() {
    let wakes_first = |own: u64, others: u64| {
        move || {
            let other = thread::spawn(move || thread::sleep(Duration::from_millis(others)));
            thread::sleep(Duration::from_millis(own));
            assert!(!other.is_finished());
        }
    };
    let bounded = |check: Check| check.max_delay(Duration::from_millis(3));
    for check in [Check::exhaustive(), Check::loom(), Check::random(300)] {
        assert!(check.run(wakes_first(100, 104)).is_err());
        bounded(check.clone()).assert(wakes_first(100, 104));
        let failure = bounded(check).run(wakes_first(100, 102)).unwrap_err();
        assert!(failure.to_string().contains("delays of up to 3ms"), "{failure}");
        assert_eq!(
            Check::replay(&failure.token()).run(wakes_first(100, 102)).unwrap_err().kind(),
            failure.kind()
        );
    }
}
