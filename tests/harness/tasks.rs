//! Async tasks: wakers, timers, aborts and cancellation.

use std::future::{pending, poll_fn, Future};
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Wake, Waker};

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::cell::UnsafeCell;
use selvedge::sim::future::{block_on, cancellable, sleep, spawn, timeout, yield_now};
use selvedge::sim::sync::atomic::Ordering::{Relaxed, SeqCst};
use selvedge::sim::sync::atomic::{AtomicBool, AtomicU32};
use selvedge::sim::sync::{Arc, Mutex};
use selvedge::sim::time::{Duration, Instant};
use selvedge::sim::{self, thread, Tracked};

use crate::{assert_fails, assert_outcomes, outcomes_under, race, SECOND};

#[derive(Default)]
struct Flag(Mutex<(bool, Option<Waker>)>);

impl Flag {
    fn raise(&self) {
        let (_, waker) = std::mem::replace(&mut *self.0.lock().unwrap(), (true, None));
        waker.into_iter().for_each(Waker::wake);
    }

    async fn raised(&self) {
        poll_fn(|context| {
            let mut state = self.0.lock().unwrap();
            state.1 = Some(context.waker().clone());
            if state.0 {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// The index of the first to be ready.
async fn select(mut all: Vec<Pin<Box<dyn Future<Output = ()> + '_>>>) -> usize {
    poll_fn(|context| {
        let ready = all.iter_mut().position(|one| one.as_mut().poll(context).is_ready());
        ready.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

async fn own_waker() -> Waker {
    poll_fn(|context| Poll::Ready(context.waker().clone())).await
}

fn poll_once<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

#[test]
fn tasks_and_threads_mix() {
    assert_outcomes(&[12, 21], || {
        let digits = Arc::new(Mutex::new(0));
        let append = |digit| {
            let digits = digits.clone();
            move || {
                let mut digits = digits.lock().unwrap();
                *digits = *digits * 10 + digit;
            }
        };
        let one = append(1);
        let (task, thread) = (spawn(async move { one() }), thread::spawn(append(2)));
        block_on(task).unwrap();
        thread.join().unwrap();
        let digits = *digits.lock().unwrap();
        digits
    });
}

#[test]
fn a_waker_stored_after_the_look_is_a_lost_wake_up() {
    let failure = assert_fails(FailureKind::Deadlock, "its waker is still held", || {
        let (is_set, slot) = (AtomicBool::new(false), Mutex::new(None::<Waker>));
        let set = || {
            is_set.store(true, SeqCst);
            slot.lock().unwrap().take().into_iter().for_each(Waker::wake);
        };
        let wait = poll_fn(|context| {
            if is_set.load(SeqCst) {
                return Poll::Ready(());
            }
            *slot.lock().unwrap() = Some(context.waker().clone());
            Poll::Pending
        });
        race(set, || block_on(wait));
    });
    assert!(failure.to_string().contains("nothing will wake main, in `block_on` at "), "{failure}");
}

#[test]
fn a_deadlock_names_the_task_its_line_and_what_became_of_its_waker() {
    let line = line!() + 2;
    let failure = assert_fails(FailureKind::Deadlock, "its waker was dropped", || {
        _ = block_on(spawn(async { (drop(own_waker().await), pending::<()>().await) }));
    });
    let text = failure.to_string();
    let named =
        format!("nothing will wake task, spawned at {}:{line}: its waker was dropped", file!());
    assert!(text.contains(&named) && text.contains("awaits task"), "{text}");
}

#[test]
fn a_task_is_polled_spuriously_within_the_budget() {
    fn polls() -> u32 {
        let (flag, mut polls) = (Flag::default(), 0);
        let mut raised = pin!(flag.raised());
        let counted = poll_fn(|context| (polls += 1, raised.as_mut().poll(context)).1);
        race(|| flag.raise(), || block_on(counted));
        polls
    }
    for budget in 0..3 {
        let found = outcomes_under(Check::exhaustive().spurious_wakeups(budget), polls);
        assert_eq!(found, Vec::from_iter(1..=2 + budget));
    }
}

#[test]
fn any_of_several_timers_may_win_a_select_and_none_has_a_thread() {
    assert_outcomes(&[0, 1, 2, 3, 4, 5, 6], || {
        let flag = Flag::default();
        let winner = || {
            let timers = [3, 1, 2, 6, 5, 4].map(|n| Box::pin(sleep(SECOND * n)));
            let mut all: Vec<Pin<Box<dyn Future<Output = ()>>>> = vec![Box::pin(flag.raised())];
            all.extend(timers.map(|timer| timer as _));
            block_on(select(all))
        };
        race(|| flag.raise(), winner).1
    });
}

#[test]
fn with_no_early_timeouts_the_earliest_timer_wins_on_time() {
    let found = outcomes_under(Check::exhaustive().early_timeouts(0), || {
        let start = Instant::now();
        let winner = block_on(select(vec![Box::pin(sleep(SECOND * 9)), Box::pin(sleep(SECOND))]));
        (winner, start.elapsed().as_secs())
    });
    assert_eq!(found, [(1, 1)]);
}

#[test]
fn a_timer_of_no_length_may_win_or_lose() {
    assert_outcomes(&[0, 1], || {
        block_on(select(vec![Box::pin(sleep(Duration::ZERO)), Box::pin(async {})]))
    });
}

#[test]
fn a_timer_runs_from_its_creation_and_never_ends_too_soon() {
    assert_outcomes(&[3], || {
        let start = Instant::now();
        let (long, passed) = (sleep(SECOND * 3), sleep(SECOND));
        thread::sleep(SECOND * 2);
        block_on(async { (passed.await, long.await) });
        start.elapsed().as_secs()
    });
}

#[test]
fn a_timer_follows_its_future_to_another_task() {
    assert_outcomes(&[1], || {
        let (start, mut timer) = (Instant::now(), sleep(SECOND));
        block_on(async {
            _ = poll_once(&mut timer, &own_waker().await);
            spawn(timer).await.unwrap();
        });
        start.elapsed().as_secs()
    });
}

#[test]
fn a_timer_wakes_another_executor() {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    assert_outcomes(&[1], || {
        let (start, mut timer) = (Instant::now(), sleep(SECOND));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while poll_once(&mut timer, &waker).is_pending() {
            thread::park();
        }
        start.elapsed().as_secs()
    });
}

#[test]
fn a_timeout_ends_a_task_that_only_yields() {
    assert_outcomes(&[true], || {
        let spin = async {
            loop {
                yield_now().await;
            }
        };
        block_on(timeout(SECOND, spin)).is_err()
    });
}

#[test]
fn a_task_that_yields_for_ever_is_a_livelock() {
    assert_fails(FailureKind::Livelock, file!(), || {
        block_on(async {
            loop {
                yield_now().await;
            }
        })
    });
}

#[test]
fn a_timeout_can_be_denied_the_rescue_of_a_lost_wake_up() {
    let rescued = || _ = block_on(timeout(SECOND, pending::<()>()));
    Check::exhaustive().assert(rescued);
    let failure = Check::exhaustive().deny_lost_wakeups().run(rescued).unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Deadlock);
    assert!(failure.to_string().contains("its waker was dropped"), "{failure}");
    Check::exhaustive().deny_lost_wakeups().assert(|| block_on(sleep(SECOND)));
}

#[test]
fn a_timer_that_lacked_the_budget_is_a_warning() {
    let report = Check::exhaustive().assert(|| {
        let flag = Flag::default();
        let wait = async {
            sleep(SECOND).await;
            _ = timeout(SECOND, flag.raised()).await;
        };
        race(|| flag.raise(), || block_on(wait));
    });
    assert!(report.warnings()[0].contains("raise `Check::early_timeouts`"), "{report}");
}

#[test]
fn a_combinator_with_its_own_wakers_is_a_warning() {
    struct Forward(Waker);
    impl Wake for Forward {
        fn wake(self: Arc<Self>) {
            self.0.wake_by_ref();
        }
    }
    let report = Check::exhaustive().assert(|| {
        let mut timer = sleep(SECOND);
        block_on(poll_fn(|context| {
            poll_once(&mut timer, &Arc::new(Forward(context.waker().clone())).into())
        }));
    });
    assert!(report.warnings().iter().any(|own| own.contains("`FuturesUnordered`")), "{report}");
}

#[test]
fn a_loop_of_ticks_under_a_timeout_has_few_schedules() {
    let check = Check::exhaustive().spurious_wakeups(0).max_schedules(3_000);
    let report = check.run(|| {
        let tick = Duration::from_millis(10);
        let poll = async {
            loop {
                sleep(tick).await;
            }
        };
        assert!(block_on(timeout(tick * 10, poll)).is_err());
    });
    assert_eq!(report.unwrap().coverage(), Coverage::Exhaustive);
}

#[test]
fn an_abort_takes_effect_at_any_await_point_or_comes_too_late() {
    assert_outcomes(&[(0, true), (1, true), (2, false)], || {
        let progress = Arc::new(AtomicU32::new(0));
        let theirs = progress.clone();
        let task = spawn(async move {
            theirs.store(1, SeqCst);
            yield_now().await;
            theirs.store(2, SeqCst);
        });
        task.abort();
        let was_cancelled = block_on(task).is_err_and(|error| error.is_cancelled());
        assert_eq!(Arc::strong_count(&progress), 1, "the future outlived its task");
        (progress.load(SeqCst), was_cancelled)
    });
}

#[test]
fn a_tasks_panic_goes_to_its_handle_or_else_fails_the_check() {
    assert_outcomes(&["on fire"], || {
        let ending: Result<(), _> = block_on(spawn(async { panic!("on fire") }));
        let error = ending.unwrap_err();
        assert!(error.is_panic() && error.to_string().contains("on fire"));
        *error.into_panic().downcast::<&str>().unwrap()
    });
    assert_fails(FailureKind::Panic, "on fire", || drop(spawn(async { panic!("on fire") })));
}

#[test]
fn the_output_of_a_detached_task_is_dropped() {
    assert_fails(FailureKind::Unsettled, "7", || drop(spawn(async { Tracked::new(7) })));
}

#[test]
fn a_wake_up_and_a_join_order_memory_and_a_spurious_poll_does_not() {
    fn read_after_one_wait() {
        block_on(async {
            let (own, mut has_waited) = (own_waker().await, false);
            let wait = poll_fn(|_| match std::mem::replace(&mut has_waited, true) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            });
            let data = Arc::new(AtomicU32::new(0));
            let theirs = data.clone();
            thread::spawn(move || (theirs.store(1, Relaxed), own.wake()));
            wait.await;
            assert_eq!(data.load(Relaxed), 1);
        });
    }
    Check::exhaustive().spurious_wakeups(0).assert(read_after_one_wait);
    assert!(Check::exhaustive().run(read_after_one_wait).is_err());

    struct Shared(UnsafeCell<u32>);
    #[expect(unsafe_code, reason = "the check finds any race")]
    unsafe impl Sync for Shared {}
    assert_outcomes(&[()], || {
        let cell = Arc::new(Shared(UnsafeCell::new(0)));
        let theirs = cell.clone();
        block_on(spawn(async move { theirs.0.with_mut(|_| ()) })).unwrap();
        cell.0.with(|_| ());
    });
}

#[test]
fn a_future_is_cancelled_before_its_first_poll_and_at_each_await_point() {
    assert_outcomes(&[(0, false), (1, false), (2, false), (3, true)], || {
        let mut progress = 0;
        let work = async {
            progress = 1;
            yield_now().await;
            progress = 2;
            sleep(SECOND).await;
            progress = 3;
        };
        let is_finished = block_on(cancellable(work)).is_some();
        (progress, is_finished)
    });
}

#[test]
fn a_future_is_cancelled_after_it_was_woken() {
    // Only then does it hold the item.
    assert_fails(FailureKind::Unsettled, "CANCELS the future after 1 poll", || {
        let (slot, flag) = (Mutex::new(None), Flag::default());
        let receive = async {
            flag.raised().await;
            slot.lock().unwrap().take().map(Tracked::settle)
        };
        let send = || {
            if flag.0.lock().unwrap().1.is_some() {
                *slot.lock().unwrap() = Some(Tracked::new(1));
            }
            flag.raise();
        };
        race(send, || block_on(cancellable(receive)));
    });
}

#[test]
fn a_loop_that_retries_a_cancelled_future_ends_and_says_so() {
    let report = Check::exhaustive().must_reach("twice").assert(|| {
        let mut cancellations = 0;
        while block_on(cancellable(yield_now())).is_none() {
            cancellations += 1;
        }
        if cancellations == 2 {
            sim::reach("twice");
        }
    });
    assert_eq!(report.coverage(), Coverage::Exhaustive);
    assert!(report.to_string().contains("limits cancellations"), "{report}");
}

#[test]
fn outside_a_check_they_run_on_real_threads_and_time() {
    let (start, brief) = (std::time::Instant::now(), Duration::from_millis(5));
    let here = std::thread::current().id();
    let task =
        spawn(
            async move { (sleep(brief).await, yield_now().await, std::thread::current().id()).2 },
        );
    assert_ne!(block_on(cancellable(task)).unwrap().unwrap(), here);
    assert!(start.elapsed() >= brief);
    assert!(block_on(timeout(brief, sleep(Duration::MAX))).is_err());
    assert_eq!(block_on(timeout(SECOND * 3600, spawn(async { 1 }))).unwrap().unwrap(), 1);

    let stuck = spawn(pending::<()>());
    assert!(!stuck.is_finished());
    stuck.abort();
    assert!(block_on(stuck).unwrap_err().is_cancelled());
}
