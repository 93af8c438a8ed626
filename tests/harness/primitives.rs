//! One program for each primitive, in a check and outside it.

use std::cell::RefCell;

use selvedge::check::FailureKind;
use selvedge::sim::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use selvedge::sim::sync::{mpsc, Arc, Barrier, Condvar, LazyLock, Mutex, Once, OnceLock, RwLock};
use selvedge::sim::{self, parking_lot, thread, time::Instant};

use crate::{assert_fails, assert_outcomes, outcomes_under, race, SECOND};

#[test]
fn try_lock_can_see_a_short_critical_section() {
    assert_outcomes(&[false, true], || {
        let mutex = Mutex::new(());
        race(|| drop(mutex.lock()), || mutex.try_lock().is_ok()).1
    });
}

/// tokio-rs/loom#376.
#[test]
fn a_failed_try_lock_does_not_block() {
    assert_outcomes(&[false, true], || {
        let mutex = Mutex::new(());
        let (has_locked, _guard) = race(|| mutex.try_lock().is_ok(), || mutex.try_lock().ok());
        has_locked
    });
}

#[test]
fn a_panic_poisons_only_the_locks_its_thread_holds() {
    struct Locks<'a>(&'a Mutex<u8>);

    impl Drop for Locks<'_> {
        fn drop(&mut self) {
            *self.0.lock().unwrap() += u8::from(thread::panicking());
        }
    }

    assert_outcomes(&[(true, false, 1)], || {
        let (held, shared) = (Mutex::new(()), Mutex::new(0));
        thread::scope(|scope| {
            let doomed = scope.spawn(|| {
                let _guards = (Locks(&shared), held.lock());
                panic!("planned");
            });
            let guard = shared.lock().unwrap();
            held.is_poisoned();
            drop((guard, Locks(&shared)));
            assert!(doomed.join().is_err());
        });
        (held.is_poisoned(), shared.is_poisoned(), shared.into_inner().unwrap())
    });
}

#[test]
fn notify_one_may_pick_any_waiter() {
    let first_to_wake = || {
        let (woken, condvar) = (Mutex::new(Vec::new()), Condvar::new());
        thread::scope(|scope| {
            for id in 0..2 {
                let (woken, condvar) = (&woken, &condvar);
                scope.spawn(move || condvar.wait(woken.lock().unwrap()).unwrap().push(id));
                sim::wait_until_blocked();
            }
            condvar.notify_one();
            sim::wait_until_blocked();
            condvar.notify_one();
        });
        woken.into_inner().unwrap()[0]
    };
    for check in crate::engines() {
        assert_eq!(outcomes_under(check.spurious_wakeups(0), first_to_wake), [0, 1]);
    }
}

#[test]
fn readers_share_but_a_recursive_read_can_deadlock() {
    assert_outcomes(&[0], || {
        let (lock, barrier) = (RwLock::new(0), Barrier::new(2));
        let read = || lock.read().map(|value| (barrier.wait(), *value).1).unwrap();
        race(read, read).0
    });
    assert_fails(FailureKind::Deadlock, "write-locks rwlock@primitives.rs", || {
        let lock = RwLock::new(0);
        race(|| *lock.write().unwrap() += 1, || drop((lock.read(), lock.read())));
    });
}

#[test]
fn a_barrier_has_one_leader() {
    assert_outcomes(&[(false, true), (true, false)], || {
        let barrier = Barrier::new(2);
        race(|| barrier.wait().is_leader(), || barrier.wait().is_leader())
    });
}

#[test]
fn one_initialiser_wins() {
    assert_outcomes(&[(1, 1), (2, 2)], || {
        let cell = OnceLock::new();
        race(|| *cell.get_or_init(|| 1), || *cell.get_or_init(|| 2))
    });
    assert_outcomes(&[(1, 1)], || {
        let (once, runs) = (Once::new(), AtomicU32::new(0));
        let call = || (once.call_once(|| _ = runs.fetch_add(1, SeqCst)), runs.load(SeqCst)).1;
        race(call, call)
    });
    assert_fails(FailureKind::Panic, "previously been poisoned", || {
        let once = Once::new();
        assert!(std::panic::catch_unwind(|| once.call_once(|| panic!())).is_err());
        once.call_once(|| {});
    });
}

#[test]
fn atomics_interleave() {
    let lost_update = || {
        let count = AtomicU32::new(0);
        let add = || count.store(count.load(Relaxed) + 1, SeqCst);
        race(add, add);
        count.into_inner()
    };
    assert_outcomes(&[1, 2], lost_update);
}

#[test]
fn a_rendezvous_needs_both_sides() {
    assert_outcomes(&[(None, false), (Some(1), true)], || {
        let (tx, rx) = mpsc::sync_channel(0);
        race(move || rx.recv().ok(), move || tx.try_send(1).is_ok())
    });
    assert_outcomes(&[(Some(1), None), (None, Some(1))].map(|(a, b)| (b, a)), || {
        let (tx, rx) = mpsc::sync_channel(0);
        race(
            move || rx.recv_timeout(SECOND).ok(),
            move || tx.send(1).err().map(|refused| refused.0),
        )
    });
}

#[test]
fn park_may_return_spuriously() {
    assert_outcomes(&[false, true], || {
        let (flag, main) = (AtomicBool::new(false), thread::current());
        race(|| (flag.store(true, SeqCst), main.unpark()), || (thread::park(), flag.load(SeqCst)).1)
            .1
    });
}

#[test]
fn is_finished_can_lag_behind_a_threads_last_act() {
    assert_outcomes(&[false, true], || {
        let (tx, rx) = mpsc::channel();
        let worker = thread::spawn(move || std::mem::forget((tx.send(()), tx)));
        rx.recv().unwrap();
        worker.is_finished()
    });
}

#[test]
fn a_timed_lock_can_time_out() {
    assert_outcomes(&[(false, false), (false, true), (true, false), (true, true)], || {
        let (mutex, rwlock) = (parking_lot::Mutex::new(()), parking_lot::RwLock::new(()));
        match sim::choose(2) {
            0 => (false, race(|| drop(mutex.lock()), || mutex.try_lock_for(SECOND).is_some()).1),
            _ => (true, race(|| drop(rwlock.read()), || rwlock.try_write_for(SECOND).is_some()).1),
        }
    });
}

/// Uses everything once, with the same result on any schedule.
fn tour() -> Vec<u32> {
    struct Farewell(Option<mpsc::Sender<u32>>);

    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0.iter().for_each(|tx| tx.send(2).unwrap());
        }
    }

    sim::thread_local!(static FAREWELL: RefCell<Farewell> = const { RefCell::new(Farewell(None)) });
    let (tx, rx) = mpsc::channel();
    let task: Arc<dyn Fn() -> u32 + Send + Sync> = Arc::new(|| *LazyLock::new(|| 1));
    let worker =
        thread::Builder::new().name("worker".into()).stack_size(4 << 20).spawn(move || {
            assert_eq!(thread::current().name(), Some("worker"));
            tx.send(task()).unwrap();
            FAREWELL.set(Farewell(Some(tx)));
            thread::current().id()
        });
    let worker = worker.unwrap();
    assert_ne!(worker.thread().id(), thread::current().id());
    assert_eq!(worker.thread().id(), worker.join().unwrap());

    let (start, brief) = (Instant::now(), SECOND / 1000);
    let (mutex, condvar) = (Mutex::new(3), Condvar::new());
    let (value, wait) = condvar.wait_timeout_while(mutex.lock().unwrap(), brief, |_| true).unwrap();
    assert!(wait.timed_out() && start.elapsed() >= brief && mutex.try_lock().is_err());
    assert_eq!(format!("{mutex:?}"), r#"Mutex { data: "<locked>", poisoned: false, .. }"#);
    thread::sleep(brief);
    rx.iter().chain([*value]).collect()
}

#[test]
fn outside_a_check_they_are_the_real_thing() {
    assert_eq!(tour(), [1, 2, 3]);
    assert_outcomes(&[vec![1, 2, 3]], tour);
}
