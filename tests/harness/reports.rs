//! What a failure says, and its token.

use std::sync::atomic::AtomicU64;

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
use selvedge::sim::sync::{Arc, Mutex};
use selvedge::sim::{self, thread};

use crate::{assert_fails, engines};

/// A lost update, beside threads that have nothing to do with it.
fn update(is_atomic: bool, bystanders: usize) {
    let (count, noise) = (AtomicU32::new(0), AtomicU32::new(0));
    let add = || match is_atomic {
        true => _ = count.fetch_add(1, SeqCst),
        false => count.store(count.load(SeqCst) + 1, SeqCst),
    };
    thread::scope(|scope| {
        (0..bystanders)
            .for_each(|_| _ = scope.spawn(|| (0..3).for_each(|_| _ = noise.fetch_add(1, SeqCst))));
        scope.spawn(add);
        add();
    });
    sim::log("adding up");
    assert_eq!(count.into_inner(), 2);
}

#[test]
fn a_deadlock_names_each_thread_its_lock_the_holder_and_the_line() {
    let first_line = line!();
    let failure = assert_fails(FailureKind::Deadlock, "1 preemption)", || {
        let a = Arc::new(Mutex::new(()));
        let b = Arc::new(Mutex::new(()));
        let (theirs_a, theirs_b) = (a.clone(), b.clone());
        thread::Builder::new()
            .name("worker".into())
            .spawn(move || drop((theirs_b.lock(), theirs_a.lock())))
            .unwrap();
        drop((a.lock(), b.lock()));
    });
    let text = failure.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let (a, b) = (first_line + 2, first_line + 3);
    assert!(
        text.contains(&format!(
            "main locks mutex@reports.rs:{b}, held by worker tests/harness/reports.rs:"
        )),
        "{failure}"
    );
    assert!(
        text.contains(&format!(
            "worker locks mutex@reports.rs:{a}, held by main tests/harness/reports.rs:"
        )),
        "{failure}"
    );
    let replay = failure.to_string().lines().last().unwrap().to_owned();
    assert!(
        replay.starts_with(&format!("replay: SELVEDGE_REPLAY={} cargo test ", failure.token())),
        "{replay}"
    );
    assert!(replay.contains(" reports::a_deadlock_names_each_thread"), "{replay}");
}

#[test]
fn every_engine_shrinks_to_the_fewest_preemptions() {
    for check in engines() {
        let failure = check.run(|| update(false, 1)).unwrap_err();
        assert_eq!(
            (failure.preemptions(), failure.to_string().matches("log: adding up").count()),
            (1, 1),
            "{failure}"
        );
    }
}

#[test]
fn a_model_too_large_to_search_is_shrunk_by_editing() {
    let model = || update(false, 12);
    let check = Check::random(5_000);
    let found = check.clone().shrink_limit(std::time::Duration::ZERO).run(model).unwrap_err();
    let shrunk = check.shrink_limit(std::time::Duration::from_secs(8)).run(model).unwrap_err();
    assert!(found.preemptions() > 10 && shrunk.preemptions() <= 2, "{shrunk}");
    assert!(shrunk.to_string().contains("(random, seed "));
}

#[test]
fn a_token_that_no_longer_fits_never_passes() {
    let token = Check::exhaustive().run(|| update(false, 0)).unwrap_err().token();
    let replay = |model: fn()| Check::replay(&token).run(model).unwrap_err().kind();
    assert_eq!(replay(|| update(false, 0)), FailureKind::Panic);
    for changed in [|| update(true, 0), || update(false, 1), || {}] {
        assert_eq!(replay(changed), FailureKind::StaleToken);
    }
    for cut in 0..token.len() {
        assert_eq!(
            Check::replay(&token[..cut]).run(|| {}).unwrap_err().kind(),
            FailureKind::InvalidConfig
        );
    }
}

/// Stored data: this must go on replaying in every later release.
#[test]
fn a_version_1_token_still_replays() {
    let failure = Check::replay(include_str!("../data/token-v1.txt")).run(|| {
        let (tx, rx) = sim::sync::mpsc::channel();
        let (mutex, condvar) = (Mutex::new(()), sim::sync::Condvar::new());
        thread::spawn(move || tx.send(sim::choose(3)));
        drop(condvar.wait_timeout(mutex.lock().unwrap(), crate::SECOND));
        assert!(rx.recv_timeout(crate::SECOND).is_ok() || rx.recv() != Ok(2), "late, with a 2");
    });
    assert!(failure.as_ref().unwrap_err().to_string().contains("late, with a 2"), "{failure:?}");
}

#[test]
fn a_report_counts_every_run_of_the_body() {
    for (check, coverage) in engines().into_iter().zip([
        Coverage::Exhaustive,
        Coverage::Exhaustive,
        Coverage::Sampled,
        Coverage::Sampled,
    ]) {
        let runs = Arc::new(AtomicU64::new(0));
        let counter = runs.clone();
        let report = check.spurious_wakeups(3).assert(move || {
            counter.fetch_add(1, SeqCst);
            update(true, 0);
        });
        assert_eq!((report.coverage(), report.schedules()), (coverage, runs.load(SeqCst)));
        assert!(report.to_string().contains("1 early timeout, 3 spurious wake-ups"), "{report}");
    }
}

#[test]
fn workers_change_neither_the_count_nor_the_failure() {
    // 34,650 orders, so the search is split into many jobs.
    fn orders(forbidden: &str) {
        let log = Mutex::new(String::new());
        let write = |letter| (0..4).for_each(|_| log.lock().unwrap().push(letter));
        thread::scope(|scope| {
            (scope.spawn(|| write('a')), scope.spawn(|| write('b')), write('c')).2
        });
        assert!(!log.into_inner().unwrap().starts_with(forbidden));
    }
    for check in [Check::exhaustive(), Check::random(60_000)] {
        let [one, two] = [1, 2]
            .map(|workers| check.clone().workers(workers).shrink_limit(std::time::Duration::ZERO));
        let counts = [&one, &two].map(|check| check.assert(|| orders("none")).schedules());
        assert!(counts == [34_650; 2] || counts == [60_000; 2], "{counts:?}");
        let [one, two] =
            [one, two].map(|check| check.run(|| orders("bacbacb")).unwrap_err().to_string());
        assert_eq!(one.split("replay:").next(), two.split("replay:").next());
    }
}

#[test]
fn a_report_escapes_what_a_terminal_would_act_on_and_lines_up_wide_names() {
    let failure = Check::exhaustive().label("\u{1b}[2J").run(|| {
        let worker = thread::Builder::new().name("名前".into());
        worker.spawn(|| sim::log("\u{202e}")).unwrap().join().unwrap();
        panic!("\u{1b}[31m");
    });
    let text = failure.unwrap_err().to_string();
    assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text}");
    assert!(text.contains("  main        | 名前          | source\n"), "{text}");
}

#[test]
fn a_wide_timeline_fits_a_terminal_and_keeps_the_race() {
    use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
    for threads in [3, 100] {
        let failure = Check::pct(1_000).shrink_limit(crate::SECOND / 5).run(move || {
            let shared_count = AtomicU32::new(0);
            let add = || shared_count.store(shared_count.load(SeqCst) + 1, SeqCst);
            thread::scope(|scope| {
                for _ in 0..threads {
                    thread::Builder::new()
                        .name("long".repeat(20))
                        .spawn_scoped(scope, add)
                        .unwrap();
                }
            });
            assert!(shared_count.into_inner() == threads);
        });
        let text = failure.unwrap_err().to_string();
        let mut rows = text.lines().filter(|line| line.contains(" | "));
        assert!(rows.all(|row| row.chars().count() <= 100), "{text}");
        assert!(text.matches("stores").count() >= threads as usize, "{text}");
        assert!(text.contains("  let shared_count = AtomicU32::new(0);"), "{text}");
    }
}

#[test]
fn a_report_claims_nothing_that_did_not_happen() {
    let parked = Check::exhaustive().run(thread::park).unwrap_err().to_string();
    assert!(!parked.contains("was woken"), "{parked}");
    let refined = Check::exhaustive().run(|| {
        drop(selvedge::sim::sync::Mutex::new(()).lock());
        assert!(!thread::spawn(|| ()).is_finished());
    });
    assert!(!refined.unwrap_err().to_string().contains("deterministic"));
}

#[test]
fn a_spurious_wakeup_that_the_failure_does_not_need_is_left_out() {
    use selvedge::sim::sync::{atomic::AtomicBool, atomic::Ordering::SeqCst, Condvar, Mutex};

    let failure = Check::exhaustive().run(|| {
        let (mutex, wake, stopping) = (Mutex::new(()), Condvar::new(), AtomicBool::new(false));
        selvedge::sim::thread::scope(|scope| {
            scope.spawn(|| {
                drop(wake.wait_while(mutex.lock().unwrap(), |()| !stopping.load(SeqCst)))
            });
            drop(mutex.lock());
            wake.notify_one();
            stopping.store(true, SeqCst);
            wake.notify_one();
        });
    });
    let report = failure.unwrap_err().to_string();
    assert!(report.contains("deadlock") && !report.contains("SPURIOUS"), "{report}");
    assert!(report.contains("1 spurious wake-up"), "{report}");
}
