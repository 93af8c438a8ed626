//! When a pass is exhaustive, and that a bounded one names its cause.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use selvedge::check::{Check, Coverage};
use selvedge::sim::sync::{atomic::AtomicU32, mpsc, Condvar, Mutex};
use selvedge::sim::{self, thread};

use crate::{race, SECOND};

#[track_caller]
fn assert_bounded(cause: &str, body: fn()) {
    let report = Check::exhaustive().run(body).unwrap();
    let verdict = report.to_string().lines().next().unwrap().to_owned();
    assert!(report.coverage() == Coverage::Bounded && verdict.contains(cause), "{report}");
}

#[test]
fn a_spent_budget_is_within_the_claim() {
    let report = Check::exhaustive().run(|| {
        let (tx, rx) = mpsc::channel();
        race(
            move || tx.send(1),
            || {
                let _ = rx.recv_timeout(SECOND);
                rx.recv_timeout(SECOND)
            },
        )
        .0
        .unwrap();
    });
    let report = report.unwrap();
    assert_eq!(report.coverage(), Coverage::Exhaustive);
    assert!(report.warnings()[0].contains("Check::early_timeouts"), "{report}");
}

#[test]
fn threads_that_share_nothing_in_sight_are_not_proved() {
    assert_bounded("share nothing that the search sees", || _ = race(|| (), || ()));
    assert_bounded("share nothing that the search sees", || {
        sim::choose(2);
        race(|| thread::sleep(SECOND), || thread::park_timeout(SECOND));
    });
    assert_bounded("took no step", || ());
}

#[test]
fn a_search_that_cannot_begin_says_so() {
    let failure = Check::exhaustive().stack_size(1 << 47).run(|| ()).unwrap_err();
    assert!(failure.to_string().contains("cannot map a stack"), "{failure}");
}

#[test]
fn a_loop_that_is_cut_short_is_not_proved() {
    assert_bounded("later iterations of the loop at tests/harness/coverage.rs", || {
        let (turns, seen) = (Mutex::new(0), AtomicU32::new(0));
        let back_off = || {
            for _ in 0..20 {
                *turns.lock().unwrap() += 1;
                thread::yield_now();
            }
        };
        race(back_off, || seen.store(*turns.lock().unwrap(), SeqCst));
    });
}

#[test]
fn a_point_that_only_a_scout_reaches_shows_hidden_sharing() {
    assert_bounded("a sample reached", || {
        let (hidden, shared) = (AtomicBool::new(false), Mutex::new(()));
        let arrive = |name: &str| {
            if !hidden.swap(true, SeqCst) {
                sim::reach(name);
            }
            drop(shared.lock());
        };
        race(|| arrive("the child was first"), || arrive("main was first"));
    });
}

#[test]
fn shuttle_samples_repeatably_on_any_number_of_workers() {
    let lost_update = || {
        let count = AtomicU32::new(0);
        let add = || count.store(count.load(SeqCst) + 1, SeqCst);
        race(add, add);
        assert_eq!(count.into_inner(), 2);
    };
    let found = |check: Check| check.run(lost_update).unwrap_err().to_string();
    let first = found(Check::shuttle(1_000).seed(1));
    assert!(first.contains("(shuttle, seed 1, schedule"), "{first}");
    let heading = |text: &str| text.lines().next().unwrap().to_owned();
    assert_eq!(heading(&first), heading(&found(Check::shuttle(1_000).seed(1).workers(2))));
    let alone = Check::shuttle(250).run(|| drop(Mutex::new(()).lock())).unwrap();
    assert_eq!((alone.coverage(), alone.schedules()), (Coverage::Sampled, 250));
}

#[test]
fn shuttle_finds_what_needs_weak_memory() {
    use std::sync::atomic::Ordering::Relaxed;
    let handshake = || {
        let wants = [AtomicU32::new(0), AtomicU32::new(0)];
        let enters = |me: usize| (wants[me].store(1, Relaxed), wants[1 - me].load(Relaxed)).1;
        assert_ne!(race(|| enters(0), || enters(1)), (0, 0));
    };
    assert!(Check::shuttle(200).run(handshake).unwrap_err().to_string().contains("stale"));
}

#[test]
fn a_token_that_stds_own_wait_could_take_leaves_no_proof() {
    assert_bounded("std's can use that unpark up", || {
        let (main, (tx, rx)) = (thread::current(), mpsc::channel());
        let other = thread::spawn(move || (tx.send(()).unwrap(), main.unpark()));
        rx.recv().unwrap();
        thread::park();
        other.join().unwrap();
    });
    let asks_afterwards = Check::exhaustive().assert(|| {
        let (main, (tx, rx)) = (thread::current(), mpsc::channel());
        tx.send(()).unwrap();
        rx.recv().unwrap();
        let other = thread::spawn(move || main.unpark());
        thread::park();
        other.join().unwrap();
    });
    assert_eq!(asks_afterwards.coverage(), Coverage::Exhaustive);
}

#[test]
fn a_proof_says_where_load_buffering_could_matter() {
    for (load, store, has_note) in
        [(Relaxed, Relaxed, true), (Acquire, Relaxed, false), (Relaxed, Release, false)]
    {
        let report = Check::exhaustive().assert(move || {
            let (x, y) = (AtomicU32::new(0), AtomicU32::new(0));
            let pass = |from: &AtomicU32, to: &AtomicU32| (from.load(load), to.store(1, store)).0;
            thread::scope(|scope| (scope.spawn(|| pass(&x, &y)), pass(&y, &x)).1);
        });
        assert_eq!(report.to_string().contains("load buffering is left out"), has_note, "{report}");
    }
}

#[test]
fn a_proof_says_that_only_a_timeout_ended_a_wait() {
    let has_note =
        |body: fn()| Check::exhaustive().assert(body).to_string().contains("only its timeout");
    assert!(has_note(|| {
        let (_tx, rx) = mpsc::channel::<()>();
        rx.recv_timeout(SECOND).unwrap_err();
    }));
    assert!(!has_note(|| thread::sleep(SECOND)));
    assert!(!has_note(|| {
        let (tx, rx) = mpsc::channel();
        _ = race(move || tx.send(()), || rx.recv_timeout(SECOND));
    }));
}

#[test]
fn a_proof_names_a_sleep_that_ordered_threads_and_a_loop_taken_as_endless() {
    let report = Check::exhaustive().max_delay(SECOND / 2).assert(|| {
        let ready = AtomicU32::new(0);
        thread::scope(|scope| {
            scope.spawn(|| (thread::sleep(SECOND), ready.store(1, SeqCst)));
            while ready.load(SeqCst) == 0 {
                thread::yield_now();
            }
        });
    });
    let text = report.to_string();
    assert!(
        text.contains("during the sleep at") && text.contains("taken to wait for ever"),
        "{text}"
    );
}

#[test]
fn a_proof_says_that_it_has_not_seen_stds_types() {
    let note = "a model sees only `sim`'s types";
    let report = Check::exhaustive().assert(|| {
        let (seen, unseen) = (AtomicU32::new(0), AtomicBool::new(false));
        let work = || (seen.fetch_add(1, SeqCst), unseen.swap(true, SeqCst));
        race(work, work);
    });
    assert!(report.coverage() == Coverage::Exhaustive && report.to_string().contains(note));
    assert!(!Check::exhaustive().assert(|| thread::sleep(SECOND)).to_string().contains(note));
}

#[test]
fn a_proof_says_that_a_real_clock_could_have_read_otherwise() {
    let has_note = |compares: bool| {
        let report = Check::exhaustive().assert(move || {
            let (count, start) = (AtomicU32::new(0), selvedge::sim::time::Instant::now());
            let work = || count.fetch_add(1, SeqCst);
            race(work, || assert!(work() < 2 && !(compares && start.elapsed() > SECOND)));
        });
        report.to_string().contains("read the clock more than once")
    };
    assert_eq!([false, true].map(has_note), [false, true]);
}

#[test]
fn a_proof_names_a_wait_whose_result_it_never_read() {
    let has_note = |reads: bool| {
        let report = Check::exhaustive().assert(move || {
            let (mutex, condvar) = (Mutex::new(()), Condvar::new());
            let wait = || condvar.wait_timeout(mutex.lock().unwrap(), SECOND).unwrap().1;
            race(
                || condvar.notify_one(),
                || Some(wait()).is_some_and(|own| reads && own.timed_out()),
            );
        });
        report.to_string().contains("never read the result of the wait at")
    };
    assert_eq!([false, true].map(has_note), [true, false]);
}
