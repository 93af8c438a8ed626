//! Bugs from public reports, reduced. Each model takes whether to have the bug.

use std::collections::VecDeque;

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use selvedge::sim::sync::{Condvar, Mutex};
use selvedge::sim::time::Instant;
use selvedge::sim::{self, thread, Tracked};

use crate::support::TIMEOUT;

macro_rules! pairs {
    ($($model:ident: $kind:ident),* $(,)?) => {$(
        mod $model {
            use super::*;

            #[test]
            fn is_found() {
                for check in [Check::exhaustive(), Check::loom(), Check::pct(2_000)] {
                    let failure = check.run(|| $model(true)).unwrap_err();
                    assert_eq!(failure.kind(), FailureKind::$kind, "{failure}");
                }
            }

            #[test]
            fn is_repaired() {
                let report = Check::exhaustive().must_reach("the race").assert(|| $model(false));
                assert_eq!(report.coverage(), Coverage::Exhaustive);
            }
        }
    )*};
}

pairs! {
    stale_wake_token: Panic,
    item_handed_to_a_timed_out_getter: Unsettled,
    wake_up_leaves_with_its_waiter: Deadlock,
    shutdown_wakes_only_putters: Deadlock,
    disconnected_with_an_item_queued: Panic,
    idle_count_decremented_twice: Panic,
    join_while_holding_the_error_lock: Deadlock,
    wait_without_a_loop: Panic,
}

/// rust-lang/rust#39364: cloning a sender moves the sleeper's token, and its
/// timeout clears only the old place.
fn stale_wake_token(bug: bool) {
    #[derive(Default)]
    struct Channel {
        mode: usize,
        sleeper: [bool; 2],
    }
    let (channel, sent) = (Mutex::new(Channel::default()), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut channel = channel.lock().unwrap();
            channel.mode = 1;
            channel.sleeper[1] = std::mem::take(&mut channel.sleeper[0]);
        });
        for _ in 0..2 {
            let mut state = channel.lock().unwrap();
            let mode = state.mode;
            assert!(!std::mem::replace(&mut state.sleeper[mode], true), "the slot is taken");
            state = sent.wait_timeout(state, TIMEOUT).unwrap().0;
            if state.mode != mode {
                sim::reach("the race");
            }
            let stale = if bug { mode } else { state.mode };
            state.sleeper[stale] = false;
        }
    });
}

/// python/asyncio#256: the getter times out without looking in its slot.
fn item_handed_to_a_timed_out_getter(bug: bool) {
    #[derive(Default)]
    struct Exchange {
        getter_waits: bool,
        slot: Option<Tracked<u8>>,
    }
    let (exchange, filled) = (Mutex::new(Exchange::default()), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut exchange = exchange.lock().unwrap();
            if std::mem::take(&mut exchange.getter_waits) {
                exchange.slot = Some(Tracked::new(1));
                filled.notify_one();
            }
        });
        let mut state = exchange.lock().unwrap();
        state.getter_waits = true;
        let (mut state, wait) = filled.wait_timeout(state, TIMEOUT).unwrap();
        state.getter_waits = false;
        if wait.timed_out() && state.slot.is_some() {
            sim::reach("the race");
        }
        if !(bug && wait.timed_out()) {
            state.slot.take().map(Tracked::settle);
        }
    });
}

/// python/asyncio#269: the one wake-up goes to a producer that then gives up.
fn wake_up_leaves_with_its_waiter(bug: bool) {
    let (is_full, room) = (Mutex::new(true), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let deadline = Instant::now() + TIMEOUT;
            let mut full = is_full.lock().unwrap();
            while *full {
                full = room.wait_timeout(full, TIMEOUT).unwrap().0;
                if Instant::now() >= deadline {
                    if !*full {
                        sim::reach("the race");
                    }
                    if !bug {
                        room.notify_one();
                    }
                    return;
                }
            }
            // Its item is consumed at once, which makes room again.
            room.notify_one();
        });
        scope.spawn(|| drop(room.wait_while(is_full.lock().unwrap(), |full| *full)));
        *is_full.lock().unwrap() = false;
        room.notify_one();
    });
}

/// python/cpython#117531.
fn shutdown_wakes_only_putters(bug: bool) {
    let (is_shut_down, not_empty, not_full) = (Mutex::new(false), Condvar::new(), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut shut_down = is_shut_down.lock().unwrap();
            while !*shut_down {
                sim::reach("the race");
                shut_down = not_empty.wait(shut_down).unwrap();
            }
        });
        *is_shut_down.lock().unwrap() = true;
        not_full.notify_all();
        if !bug {
            not_empty.notify_all();
        }
    });
}

/// flume#120: "empty" and "no senders" are read at different moments.
fn disconnected_with_an_item_queued(bug: bool) {
    let (queue, senders) = (Mutex::new(VecDeque::new()), AtomicUsize::new(1));
    let pop = || queue.lock().unwrap().pop_front();
    thread::scope(|scope| {
        scope.spawn(|| {
            queue.lock().unwrap().push_back(1);
            senders.fetch_sub(1, SeqCst);
        });
        if pop().is_none() && senders.load(SeqCst) == 0 {
            sim::reach("the race");
            assert_eq!(if bug { None } else { pop() }, Some(1), "disconnected too soon");
        }
    });
}

/// tokio-rs/tokio#7922: both the submitter and the exiting worker lower the count.
fn idle_count_decremented_twice(bug: bool) {
    #[derive(Default)]
    struct Pool {
        idle: u8,
        notified: bool,
        shut_down: bool,
    }
    let (pool, work) = (Mutex::new(Pool::default()), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut state = pool.lock().unwrap();
            state.idle += 1;
            state = work.wait_while(state, |pool| !pool.notified && !pool.shut_down).unwrap();
            if state.shut_down && state.notified {
                sim::reach("the race");
            }
            if state.shut_down && (bug || !state.notified) {
                state.idle = state.idle.checked_sub(1).expect("the idle count underflowed");
            }
        });
        let mut state = pool.lock().unwrap();
        if state.idle > 0 {
            (state.idle, state.notified) = (0, true);
            work.notify_one();
        }
        drop(state);
        pool.lock().unwrap().shut_down = true;
        work.notify_all();
    });
}

/// python/cpython#125451: the feeder's error path needs the lock that its joiner holds.
fn join_while_holding_the_error_lock(bug: bool) {
    let shutdown_lock = Mutex::new(());
    thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            if sim::choose(2) == 1 {
                sim::reach("the race");
                drop(shutdown_lock.lock());
            }
        });
        let _held = Some(shutdown_lock.lock()).filter(|_| bug);
        feeder.join().unwrap();
    });
}

/// tokio-rs/loom#1: only a spurious wake-up shows it.
fn wait_without_a_loop(bug: bool) {
    let (is_ready, changed) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            *is_ready.lock().unwrap() = true;
            changed.notify_one();
        });
        let mut ready = is_ready.lock().unwrap();
        while !*ready {
            ready = changed.wait(ready).unwrap();
            if !*ready {
                sim::reach("the race");
                assert!(!bug, "woke with nothing to do");
            }
        }
    });
}
