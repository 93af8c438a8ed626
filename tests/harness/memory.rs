//! Weak memory and data races. `proptests/litmus` has the atomics' own rules.

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::cell::{Cell, UnsafeCell};
use selvedge::sim::sync::atomic::Ordering::{self, *};
use selvedge::sim::sync::atomic::{fence, AtomicBool, AtomicU32};
use selvedge::sim::sync::{mpsc, Barrier, Condvar, LazyLock, Mutex, OnceLock, RwLock};
use selvedge::sim::{self, hint, parking_lot, thread};

use crate::{assert_fails, assert_outcomes, outcomes_under, race, SECOND};

/// A cell that threads can race on.
#[derive(Default)]
pub struct Plain(Cell<u32>);

// SAFETY: a check runs one thread at a time.
#[expect(unsafe_code, reason = "the checks are of this promise")]
unsafe impl Sync for Plain {}

impl Plain {
    #[track_caller]
    pub fn add(&self) {
        self.0.set(self.0.get() + 1);
    }
}

#[track_caller]
pub fn assert_proved(body: impl Fn() + Send + Sync + 'static) {
    let report = Check::exhaustive().deny_warnings().assert(body);
    assert_eq!(report.coverage(), Coverage::Exhaustive);
}

fn publish(put: Ordering, get: Ordering) {
    let (data, ready) = (AtomicU32::new(0), AtomicBool::new(false));
    let write = || {
        data.store(7, Relaxed);
        ready.store(true, put);
    };
    race(write, || assert!(!ready.load(get) || data.load(Relaxed) == 7, "no data"));
}

fn line_of(code: &str) -> String {
    let index = include_str!("memory.rs").lines().position(|line| line.contains(code));
    format!("tests/harness/memory.rs:{}", index.unwrap() + 1)
}

#[test]
fn a_stale_read_shows_the_store_that_it_missed() {
    assert_proved(|| publish(Release, Acquire));
    assert_fails(FailureKind::Panic, "STALE", || publish(Release, Relaxed));
    let failure = assert_fails(FailureKind::Panic, "STALE", || publish(Relaxed, Acquire));
    for phrase in [
        "main read a stale 0 from atomic".to_owned(),
        format!("(Relaxed) at {}", line_of("\"no data\"")),
        format!("missed the store of 7 by thread 1 (Relaxed) at {}", line_of("data.store(7")),
    ] {
        assert!(failure.to_string().contains(&phrase), "{failure}");
    }
    let again = Check::replay(&failure.token()).run(|| publish(Relaxed, Acquire)).unwrap_err();
    assert!(again.to_string().contains("main read a stale 0"), "{again}");
}

#[test]
fn a_stale_read_counts_as_a_preemption_only_if_one_could_explain_it() {
    let bounded = |most| Check::exhaustive().preemption_bound(most);
    assert_eq!(bounded(0).run(|| publish(Relaxed, Relaxed)).unwrap_err().preemptions(), 0);
    let reads = || {
        let value = AtomicU32::new(0);
        race(|| [1, 2].map(|n| value.store(n, Relaxed)), || race(|| value.load(Relaxed), || ()).0).1
    };
    bounded(0).assert(move || assert_ne!(reads(), 1));
    assert!(bounded(1).run(move || assert_ne!(reads(), 1)).is_err());
}

#[test]
fn sequential_consistency_can_be_restored_and_says_so() {
    let report = Check::exhaustive().sequential_consistency().assert(|| publish(Relaxed, Relaxed));
    assert!(report.warnings().is_empty() && report.to_string().contains("taken as SeqCst"));
}

/// tokio-rs/loom#180.
#[test]
fn a_handshake_needs_seq_cst_and_passes_with_it() {
    let handshake = |put, get| {
        move || {
            let wants = [AtomicBool::new(false), AtomicBool::new(false)];
            let enters = |me: usize| (wants[me].store(true, put), !wants[1 - me].load(get)).1;
            assert_ne!(race(|| enters(0), || enters(1)), (true, true), "both entered");
        }
    };
    assert_fails(FailureKind::Panic, "both entered", handshake(Release, Acquire));
    assert_proved(handshake(SeqCst, SeqCst));
}

#[test]
fn orderings_that_suffice_cost_no_more_schedules() {
    let schedules = |put, get| {
        Check::exhaustive().assert(move || {
            let flag = AtomicU32::new(0);
            race(|| (1..=3).for_each(|n| flag.store(n, put)), || flag.load(get));
        })
    };
    // The search starts over after the first, which shows that orderings could matter.
    assert_eq!(schedules(Relaxed, Relaxed).schedules(), 1 + schedules(SeqCst, SeqCst).schedules());
}

#[test]
fn a_bug_that_needs_no_stale_read_is_shown_without_one() {
    let lost_update = || {
        let (noise, count) = (AtomicU32::new(0), AtomicU32::new(0));
        let add = || {
            (0..3).for_each(|_| noise.store(noise.load(Relaxed) + 1, Relaxed));
            count.store(count.load(SeqCst) + 1, SeqCst);
        };
        race(add, add);
        assert_eq!(count.into_inner(), 2);
    };
    for seed in 0..10 {
        let failure = Check::random(1_000).seed(seed).run(lost_update).unwrap_err().to_string();
        assert!(!failure.contains("STALE") && !failure.contains("OVERWRITTEN"), "{failure}");
    }
}

#[test]
fn a_store_is_missed_only_within_the_budget() {
    let misses = || {
        let (data, ready) = (AtomicBool::new(false), AtomicBool::new(false));
        let write = || [&data, &ready].map(|flag| flag.store(true, Relaxed));
        let read = || ready.load(Relaxed).then(|| (0..9).filter(|_| !data.load(Relaxed)).count());
        race(write, read).1.unwrap_or(0)
    };
    assert_eq!(outcomes_under(Check::exhaustive(), misses), [0, 1, 2, 3, 4]);
    assert_eq!(outcomes_under(Check::exhaustive().stale_reads(1), misses), [0, 1]);
    let report = Check::exhaustive().assert(move || _ = misses());
    assert!(report.to_string().contains("stale reads"), "{report}");
}

#[test]
fn a_weak_exchange_fails_within_the_budget() {
    let failures = || {
        let flag = AtomicBool::new(false);
        (0..)
            .take_while(|_| flag.compare_exchange_weak(false, true, SeqCst, SeqCst).is_err())
            .count()
    };
    assert_outcomes(&[0, 1], failures);
    assert_eq!(outcomes_under(Check::exhaustive().weak_failures(2), failures), [0, 1, 2]);
    assert_fails(FailureKind::Panic, "SPURIOUSLY", move || assert_eq!(failures(), 0));
}

/// It would stall if a stale read cost the square of the fences before it.
#[test]
fn a_stale_read_is_judged_after_very_many_fences() {
    Check::exhaustive().without_scouts().must_reach("stale").assert(|| {
        let [data, ready] = [0, 0].map(AtomicU32::new);
        let read = || {
            if ready.load(Relaxed) == 1 {
                (0..200_000).for_each(|_| fence(SeqCst));
                sim::reach(["stale", "fresh"][data.load(SeqCst) as usize]);
            }
        };
        race(|| (data.store(1, SeqCst), ready.store(1, Relaxed)), read);
    });
}

#[test]
fn a_relaxed_spin_ends_and_orders_only_with_a_fence() {
    let wait = |has_fence: bool| {
        move || {
            let (data, ready) = (Plain::default(), AtomicBool::new(false));
            let read = || {
                while !ready.load(Relaxed) {
                    hint::spin_loop();
                }
                has_fence.then(|| fence(Acquire));
                data.add();
            };
            race(|| (data.add(), ready.store(true, Release)), read);
        }
    };
    assert_proved(wait(true));
    assert_fails(FailureKind::DataRace, "happens before", wait(false));
}

/// RUSTSEC-2019-0013.
#[test]
fn a_relaxed_unlock_is_a_race_that_shows_both_accesses() {
    let spin_lock = |unlock| {
        move || {
            let (is_held, count) = (AtomicBool::new(false), Plain::default());
            let try_add = || {
                if !is_held.swap(true, Acquire) {
                    count.add(); // Guarded.
                    is_held.store(false, unlock);
                }
            };
            race(try_add, try_add);
        }
    };
    assert_proved(spin_lock(Release));
    let failure = assert_fails(FailureKind::DataRace, "happens before", spin_lock(Relaxed));
    for access in ["writes", "reads"] {
        let phrase = format!("{access} it at {}", line_of("// Guarded."));
        assert!(failure.to_string().contains(&phrase), "{failure}");
    }
}

/// RUSTSEC-2021-0124, which needs no weak ordering.
#[test]
fn a_refused_send_that_looks_sent_is_a_race() {
    const CLOSED: u32 = 1;
    const SENT: u32 = 2;
    let oneshot = |marks_anyway: bool| {
        move || {
            let (state, value) = (AtomicU32::new(CLOSED), Plain::default());
            let send = || {
                value.add();
                let before = match marks_anyway {
                    true => state.fetch_or(SENT, SeqCst),
                    false => state.compare_exchange(0, SENT, SeqCst, SeqCst).unwrap_err(),
                };
                (before == CLOSED).then(|| value.add())
            };
            race(send, || (state.load(SeqCst) & SENT != 0).then(|| value.add()));
        }
    };
    assert_proved(oneshot(false));
    assert_fails(FailureKind::DataRace, "cell@", oneshot(true));
}

#[test]
fn an_access_lasts_as_long_as_its_closure() {
    struct Shared(UnsafeCell<()>, AtomicBool);
    // SAFETY: the cell has no bytes.
    #[expect(unsafe_code, reason = "the check is of this promise")]
    unsafe impl Sync for Shared {}
    assert_fails(FailureKind::DataRace, "happens before", || {
        let shared = &Shared(UnsafeCell::new(()), AtomicBool::new(false));
        race(
            move || shared.0.with_mut(|_| shared.1.store(true, SeqCst)),
            || shared.1.load(SeqCst).then(|| shared.0.with(drop)),
        );
    });
}

#[test]
fn unwrapping_a_cell_is_an_access() {
    assert_fails(FailureKind::DataRace, "creates it", || {
        let (hidden, is_set) = (std::sync::Mutex::new(None), AtomicBool::new(false));
        race(
            || (*hidden.lock().unwrap() = Some(Cell::new(0)), is_set.store(true, Relaxed)),
            || is_set.load(Relaxed).then(|| hidden.lock().unwrap().take().map(Cell::into_inner)),
        );
    });
}

/// Each is given an access for before its edge, and one for after.
type Edge = fn(&(dyn Fn() + Sync), &(dyn Fn() + Sync));

/// Runs `second` only in the schedules in which `first` has finished, with no edge of its own.
fn in_turn<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) {
    let is_done = AtomicBool::new(false);
    race(|| (first(), is_done.store(true, Relaxed)), || is_done.load(Relaxed).then(second));
}

fn verdict(edge: Edge) -> Result<(), FailureKind> {
    let result = Check::exhaustive().must_reach("after").run(move || {
        let data = Plain::default();
        edge(&|| data.add(), &|| _ = (sim::reach("after"), data.add()));
    });
    result.map(drop).map_err(|failure| failure.kind())
}

#[test]
fn primitives_order_what_std_promises() {
    let edges: &[(&str, Edge)] = &[
        ("spawn", |a, b| (a(), _ = race(b, || ())).0),
        ("join", |a, b| (race(a, || ()), b()).1),
        ("a scope's end", |a, b| (thread::scope(|scope| _ = scope.spawn(a)), b()).1),
        ("a mutex", |a, b| {
            let lock = Mutex::new(());
            in_turn(|| (a(), drop(lock.lock())), || (drop(lock.try_lock()), b()));
        }),
        ("a write lock, then a read lock", |a, b| {
            let lock = RwLock::new(());
            in_turn(|| (a(), drop(lock.write())), || (drop(lock.read()), b()));
        }),
        ("a read lock, then a write lock", |a, b| {
            let lock = parking_lot::RwLock::new(());
            in_turn(|| (a(), drop(lock.read())), || (drop(lock.write()), b()));
        }),
        ("a condvar's mutex", |a, b| {
            let (is_set, changed) = (Mutex::new(false), Condvar::new());
            race(
                || (a(), *is_set.lock().unwrap() = true, changed.notify_one()),
                || (drop(changed.wait_while(is_set.lock().unwrap(), |is_set| !*is_set)), b()),
            );
        }),
        ("a message", |a, b| {
            let (tx, rx) = mpsc::channel();
            _ = race(|| (a(), tx.send(())), || rx.recv_timeout(SECOND).map(|()| b()));
        }),
        ("a disconnection", |a, b| {
            let (tx, rx) = mpsc::channel::<()>();
            _ = race(|| (a(), drop(tx)), || (rx.recv(), b()));
        }),
        ("a rendezvous, backwards", |a, b| {
            let (tx, rx) = mpsc::sync_channel(0);
            _ = race(move || (a(), rx.recv()), || (tx.send(()), b()));
        }),
        ("a barrier", |a, b| {
            let barrier = Barrier::new(2);
            race(|| (a(), barrier.wait()), || (barrier.wait(), b()));
        }),
        ("unpark", |a, b| {
            let main = thread::current();
            in_turn(|| (a(), main.unpark()), || (thread::park(), b()));
        }),
        ("a OnceLock", |a, b| {
            let once = OnceLock::new();
            _ = race(|| (a(), once.set(())), || once.get().map(|()| b()));
        }),
        ("a LazyLock", |a, b| {
            let lazy = LazyLock::new(a);
            race(|| *lazy, || (*lazy, b()));
        }),
    ];
    edges.iter().for_each(|&(name, edge)| assert_eq!(verdict(edge), Ok(()), "{name}"));
}

#[test]
fn and_nothing_else() {
    let edges: &[(&str, Edge)] = &[
        ("a sleep", |a, b| _ = race(a, || (thread::sleep(SECOND), b()))),
        ("two read locks", |a, b| {
            let lock = RwLock::new(());
            in_turn(|| (a(), drop(lock.read())), || (drop(lock.read()), b()));
        }),
        ("two sends", |a, b| {
            let (tx, _rx) = mpsc::channel();
            in_turn(|| (a(), tx.send(())), || (tx.send(()), b()));
        }),
        ("an earlier message", |a, b| {
            let (tx, rx) = mpsc::channel();
            in_turn(|| (tx.send(()), a(), tx.send(())), || (rx.recv(), b()));
        }),
        ("a receive, then a send", |a, b| {
            let (tx, rx) = mpsc::channel();
            tx.send(()).unwrap();
            in_turn(move || (a(), rx.recv(), rx), || (tx.send(()), b()));
        }),
        ("a failed try_lock", |a, b| {
            let lock = Mutex::new(());
            let held = || (a(), drop(lock.lock()), std::mem::forget(lock.lock()));
            in_turn(held, || (lock.try_lock().is_err(), b()));
        }),
        ("a notification", |a, b| {
            let (lock, changed) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
            let wait = || !changed.wait_for(&mut lock.lock(), SECOND).timed_out();
            race(|| (a(), changed.notify_one()), || wait().then(b));
        }),
        ("is_finished", |a, b| thread::scope(|scope| _ = scope.spawn(a).is_finished().then(b))),
    ];
    for &(name, edge) in edges {
        assert_eq!(verdict(edge), Err(FailureKind::DataRace), "{name}");
    }
}
