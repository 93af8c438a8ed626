//! Loops that yield: a back-off runs out, and a spin-wait ends.

use std::time::Duration;

use selvedge::check::{Check, FailureKind};
use selvedge::sim::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::SeqCst};
use selvedge::sim::sync::{mpsc, Mutex};
use selvedge::sim::{hint, thread, time::Instant};

use crate::{assert_fails, assert_outcomes, engines, outcomes_under, SECOND};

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
    let pauses: [fn(); 5] = [
        thread::yield_now,
        || (0..64).for_each(|_| hint::spin_loop()),
        || thread::sleep(Duration::from_micros(10)),
        || thread::sleep(Duration::from_millis(5)),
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

/// Runs `body` beside a thread that sets the flag.
fn with_flag<T>(body: impl FnOnce(&AtomicBool) -> T) -> T {
    let flag = AtomicBool::new(false);
    thread::scope(|scope| (scope.spawn(|| flag.store(true, SeqCst)), body(&flag)).1)
}

/// The turn that saw the flag.
fn poll(flag: &AtomicBool, turns: u32) -> Option<u32> {
    (0..turns).find(|_| flag.load(SeqCst) || (thread::yield_now(), false).1)
}

#[test]
fn a_back_off_may_succeed_in_its_last_turn_or_when_tried_again() {
    assert_outcomes(&[false, true], || with_flag(|flag| poll(flag, 10) == Some(9)));
    assert_outcomes(&[false, true], || {
        with_flag(|flag| poll(flag, 10).is_none() && poll(flag, 10).is_some())
    });
}

#[test]
fn a_back_off_may_succeed_half_way() {
    assert_outcomes(&[false, true], || with_flag(|flag| matches!(poll(flag, 40), Some(15..25))));
}

#[test]
fn a_back_off_that_ends_in_endless_yields_is_a_livelock() {
    let failure = Check::exhaustive().run(|| {
        with_flag(|flag| {
            if poll(flag, 10).is_none() {
                loop {
                    thread::yield_now();
                }
            }
        })
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Livelock);
}

#[test]
fn a_thread_that_polls_counts_as_blocked_in_the_end() {
    assert_outcomes(&[()], || {
        let flag = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| while !flag.load(SeqCst) && (thread::yield_now(), true).1 {});
            selvedge::sim::wait_until_blocked();
            flag.store(true, SeqCst);
        })
    });
}

#[test]
fn a_spin_that_watches_the_clock_may_run_out() {
    fn gives_up_after(limit: Duration) -> bool {
        let start = Instant::now();
        with_flag(|flag| loop {
            if flag.load(SeqCst) {
                return false;
            }
            if start.elapsed() > limit {
                return true;
            }
            hint::spin_loop();
        })
    }
    assert_outcomes(&[false, true], || gives_up_after(Duration::from_micros(50)));
    assert_outcomes(&[false, true], || gives_up_after(SECOND));
    let never_early = Check::exhaustive().early_timeouts(0);
    assert_eq!(outcomes_under(never_early, || gives_up_after(SECOND)), [false]);
}

#[test]
fn a_loops_own_change_does_not_end_its_back_off() {
    for turn in [3, 4, 10] {
        let result = Check::exhaustive().run(move || {
            let is_late = AtomicBool::new(false);
            let step = |flag: &AtomicBool, now| {
                is_late.store(now >= turn, SeqCst);
                poll(flag, 1).is_some()
            };
            assert!(with_flag(|flag| (0..20).any(|now| step(flag, now))), "ran out");
        });
        assert!(result.unwrap_err().to_string().contains("ran out"));
    }
}

#[test]
fn a_back_off_ends_before_a_distant_deadline_passes() {
    let in_time = || {
        let (tx, rx) = mpsc::channel();
        thread::spawn(move || {
            let (never, start) = (AtomicBool::new(false), Instant::now());
            poll(&never, 500);
            while start.elapsed() < SECOND {
                hint::spin_loop();
            }
            tx.send(())
        });
        rx.recv_timeout(SECOND * 3600).is_ok()
    };
    assert_eq!(outcomes_under(Check::exhaustive().early_timeouts(0), in_time), [true]);
}

#[test]
fn a_new_pointer_or_an_overwritten_store_is_a_new_turn() {
    assert_outcomes(&[0, 1, 2, 3, 4, 5, 6, 7], || {
        let pointer = AtomicPtr::<u8>::default();
        let store = |address| pointer.store(std::ptr::without_provenance_mut(address), SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| (1..8).for_each(|address| (store(address), thread::yield_now()).1));
            pointer.load(SeqCst).addr()
        })
    });
    let taken = || {
        let token = AtomicU32::new(0);
        thread::scope(|scope| {
            scope.spawn(|| (0..8).for_each(|_| (token.store(1, SeqCst), thread::yield_now()).1));
            (0..6).map(|_| token.swap(0, SeqCst)).sum::<u32>()
        })
    };
    assert_eq!(outcomes_under(Check::exhaustive(), taken), [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn ordinary_polling_and_delays_draw_no_warning() {
    let bodies: [fn(); 4] = [
        || (0..100_000).for_each(|_| hint::spin_loop()),
        || {
            let flag = Mutex::new(false);
            thread::scope(|scope| scope.spawn(|| *flag.lock().unwrap() = true).join().unwrap());
            assert!(*flag.lock().unwrap());
        },
        || {
            let flag = Mutex::new(false);
            thread::scope(|scope| {
                scope.spawn(|| *flag.lock().unwrap() = true);
                (0..10).find(|_| (thread::yield_now(), *flag.lock().unwrap()).1);
            });
        },
        || {
            let other = AtomicBool::new(false);
            with_flag(|flag| [&other, flag].into_iter().cycle().find_map(|flag| poll(flag, 1)));
        },
    ];
    for body in bodies {
        Check::exhaustive()
            .deny_warnings()
            .assert(move || (AtomicBool::new(false).load(SeqCst), body()).1);
    }
}

#[test]
fn an_endless_loop_with_effects_is_reported() {
    let report = Check::exhaustive().run(|| {
        let count = AtomicU32::new(0);
        with_flag(|flag| {
            while poll(flag, 1).is_none() {
                count.fetch_add(1, SeqCst);
            }
        });
    });
    assert!(report.unwrap().warnings()[0].contains("raise `Check::yields`"));
}

#[test]
fn a_delay_too_long_to_run_beside_others_is_reported() {
    let delay = |_: &AtomicBool| (0..20_000).for_each(|_| hint::spin_loop());
    let report =
        Check::exhaustive().run(move || with_flag(|flag| (delay(flag), flag.load(SeqCst)).0));
    assert!(report.unwrap().warnings()[0].contains("raise `Check::yields`"));
}
