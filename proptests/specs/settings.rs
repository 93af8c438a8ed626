//! What a specification does with each setting, each kind of failure and bad input.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::*;
use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::cell::UnsafeCell;
use selvedge::sim::future::{block_on, sleep};
use selvedge::sim::sync::atomic::{AtomicBool, Ordering::Relaxed};
use selvedge::sim::sync::{Condvar, Mutex};
use selvedge::sim::{self, thread};
use selvedge::spec::Spec;

use super::objects::{Container, Op, Reply};

fn puts_and_takes() -> impl Strategy<Value = Op> {
    prop_oneof![(1..usize::MAX).prop_map(Op::Put), Just(Op::TryTake)]
}

fn on_queue(items: &mut VecDeque<usize>, op: &Op) -> Reply {
    match *op {
        Op::Put(item) => (items.push_back(item), Some(item)).1,
        _ => items.pop_front(),
    }
}

/// A correct queue, with something done before each call.
fn queue_after(before: impl Fn(&Op) + Send + Sync + 'static) -> Spec<Container> {
    let perform = move |items: &Mutex<_>, _, op: &Op| {
        (before(op), on_queue(&mut items.lock().unwrap(), op)).1
    };
    Spec::new(puts_and_takes(), Mutex::default, perform, Container::queue(usize::MAX)).programs(10)
}

/// A put stays in its thread's own list until that thread's next call. Only the order of calls
/// and returns shows that, since the two threads' steps do not conflict.
pub fn queue_that_publishes_late(bug: bool) -> Spec<Container> {
    type Queue = (Mutex<VecDeque<usize>>, [Mutex<Option<usize>>; 4]);
    let perform = move |(items, own): &Queue, thread: usize, op: &Op| {
        let earlier = own[thread].lock().unwrap().take();
        earlier.inspect(|&item| items.lock().unwrap().push_back(item));
        match *op {
            Op::Put(item) if bug => Some(*own[thread].lock().unwrap().insert(item)),
            _ => on_queue(&mut items.lock().unwrap(), op),
        }
    };
    Spec::new(puts_and_takes(), Queue::default, perform, Container::queue(usize::MAX))
}

#[test]
fn a_call_must_see_one_that_had_returned() {
    for program in [[vec![Op::Put(1)], vec![Op::TryTake]], [vec![Op::TryTake], vec![Op::Put(1)]]] {
        let spec = queue_that_publishes_late(true).check(Check::exhaustive().without_scouts());
        let failure = spec.run_program(&program).unwrap_err();
        assert!(failure
            .to_string()
            .contains("after Put(1), the model's TryTake gives Some(1), but"));
        let again = spec.check(Check::replay(&failure.token())).run_program(&program);
        assert_eq!(again.unwrap_err().kind(), FailureKind::NotLinearizable);
    }
}

#[test]
fn a_failure_shows_a_column_for_each_thread_with_the_simplest_arguments() {
    let text = queue_that_publishes_late(true).run().unwrap_err().to_string();
    let table = "  caller 0          | caller 1\n  \
                   ------------------+----------------\n  \
                   Put(1) -> Some(1) |\n                    \
                   | TryTake -> None\n";
    assert!(text.contains(table), "{text}");
}

#[test]
fn recording_orders_no_memory() {
    #[derive(Default)]
    struct Unlocked(UnsafeCell<()>, AtomicBool);
    #[expect(unsafe_code, reason = "the check finds the race")]
    unsafe impl Sync for Unlocked {}
    // In every schedule the first write has returned before the second is called.
    let program = [vec![Op::TryTake, Op::TakeInTime], vec![Op::TakeInTime, Op::TryTake]];
    let perform = |Unlocked(cell, has_returned): &Unlocked, thread: usize, op: &Op| {
        match (op, thread) {
            (Op::TryTake, _) => cell.with_mut(|_| ()),
            (_, 0) => has_returned.store(true, Relaxed),
            _ => {
                while !has_returned.load(Relaxed) {
                    thread::yield_now();
                }
            }
        }
        None
    };
    let spec = Spec::new(Just(Op::TryTake), Unlocked::default, perform, Container::queue(1));
    let failure = spec.check(Check::exhaustive()).run_program(&program);
    assert_eq!(failure.unwrap_err().kind(), FailureKind::DataRace);
}

#[test]
fn a_panic_is_shrunk_and_shown_with_its_history() {
    let spec = queue_after(|op| assert!(!matches!(op, Op::Put(1_000..)), "too large"));
    let text = spec.run().unwrap_err().to_string();
    assert!(text.starts_with("panic") && text.contains("Put(1000) ..."), "{text}");
    assert!(!text.contains("TryTake") && !text.contains("caller 1 |"), "{text}");
}

#[test]
fn a_timed_call_must_return_and_a_lost_wake_up_can_be_denied() {
    let forgets_to_notify = |limit| {
        let perform = move |(items, filled): &(Mutex<VecDeque<_>>, Condvar), _, op: &Op| {
            let must_wait = |items: &mut VecDeque<_>| *op == Op::TakeInTime && items.is_empty();
            let waited = filled.wait_timeout_while(items.lock().unwrap(), limit, must_wait);
            on_queue(&mut waited.unwrap().0, op)
        };
        Spec::new(Just(Op::TakeInTime), Default::default, perform, Container::queue(9))
    };
    let (second, takes) = (Duration::from_secs(1), vec![Op::TakeInTime]);
    let stuck = forgets_to_notify(Duration::MAX).run().unwrap_err();
    assert!(stuck.to_string().contains("gives None, but caller 0's never returned"), "{stuck}");

    let denying = || forgets_to_notify(second).check(Check::exhaustive().deny_lost_wakeups());
    let program = [takes.clone(), vec![Op::Put(1)]];
    forgets_to_notify(second).run_program(&program).unwrap();
    assert_eq!(denying().run_program(&program).unwrap_err().kind(), FailureKind::NotLinearizable);
    denying().run_program(&[takes.clone(), takes]).unwrap();
}

#[test]
fn a_call_may_poll_for_long_or_be_async() {
    let polls = |_: &Op| (0..500).for_each(|_| thread::sleep(Duration::from_secs(2)));
    let never_early = Check::exhaustive().early_timeouts(0).max_schedules(5);
    queue_after(polls)
        .check(never_early)
        .run_program(&[vec![Op::Put(1)], vec![Op::TryTake]])
        .unwrap();
    queue_after(|_| block_on(sleep(Duration::from_secs(1)))).programs(3).operations(1).assert();
}

#[test]
fn a_call_that_polls_is_awaited_until_it_gives_up() {
    let gives_up = |turns: u32, pause: Duration, reply: Reply| {
        let perform =
            move |_: &(), _, _: &Op| ((0..turns).for_each(|_| thread::sleep(pause)), reply).1;
        let spec = Spec::new(Just(Op::TakeInTime), || (), perform, Container::queue(1));
        let never_early = Check::exhaustive().early_timeouts(0).spurious_wakeups(0);
        let op = if reply.is_some() { Op::Take } else { Op::TakeInTime };
        spec.check(never_early).run_program(&[vec![op]])
    };
    let (second, brief) = (Duration::from_secs(1), Duration::from_millis(1));
    let wrong = gives_up(1_000, second, Some(7)).unwrap_err();
    assert!(wrong.to_string().contains("gave Some(7)"), "{wrong}");
    gives_up(20_000, brief, None).unwrap();

    let unfinished = gives_up(u32::MAX, second, Some(7)).unwrap();
    assert!(unfinished.to_string().contains("was taken as blocked"), "{unfinished}");
    let overdue = gives_up(u32::MAX, second, None).unwrap_err();
    assert!(overdue.to_string().contains("raise `Check::max_steps`"), "{overdue}");
}

#[test]
fn a_panic_of_the_model_is_a_failure() {
    #[derive(Clone, PartialEq)]
    struct Broken;
    impl selvedge::spec::Model for Broken {
        type Op = Op;
        type Reply = ();

        fn call(&mut self, _: usize, _: &Op) -> Option<()> {
            panic!("not written yet")
        }
    }
    let failure = Spec::new(puts_and_takes(), || (), |_, _, _| (), Broken).run().unwrap_err();
    assert!(
        failure.kind() == FailureKind::Panic && failure.token().starts_with("p1-"),
        "{failure}"
    );
}

#[test]
fn a_stored_token_replays() {
    let replay = queue_that_publishes_late(true)
        .check(Check::replay("p1-jyy10skvxd1z33wxvm9211hyt4.s2-jjmt55312810cgmzrj9rgvc"));
    assert_eq!(replay.run().unwrap_err().kind(), FailureKind::NotLinearizable);
}

#[test]
fn an_object_that_the_search_cannot_see_is_a_warning() {
    let perform =
        |items: &std::sync::Mutex<_>, _, op: &Op| on_queue(&mut items.lock().unwrap(), op);
    let spec =
        || Spec::new(puts_and_takes(), Default::default, perform, Container::queue(99)).programs(5);
    let explicit = spec().run_program(&[vec![Op::Put(1)], vec![Op::TryTake]]);
    for report in [spec().run().unwrap(), explicit.unwrap()] {
        assert!(
            matches!(report.warnings(), [only] if only.contains("build it on `sim`")),
            "{report}"
        );
    }
    let denied = spec().check(Check::pct(10).deny_warnings()).run().unwrap_err();
    assert_eq!(denied.kind(), FailureKind::Warning);
}

#[test]
fn required_points_and_the_time_limit_are_for_all_the_programs() {
    let spec = |check| queue_after(|op| sim::reach(&format!("{op:?}")[..3])).check(check);
    let report = spec(Check::pct(10).must_reach("Put").must_reach("Try")).assert();
    assert_eq!(report.schedules(), 100);
    assert!(report.to_string().contains("10 programs, with every schedule of 0"), "{report}");
    assert_eq!(
        spec(Check::pct(10).must_reach("Get")).run().unwrap_err().kind(),
        FailureKind::Unreached
    );

    let limited = spec(Check::pct(10).time_limit(Duration::from_millis(50))).programs(usize::MAX);
    assert_eq!(limited.assert().coverage(), Coverage::Bounded);
}

#[test]
fn it_stops_when_it_finds_no_more_programs() {
    let perform = |items: &Mutex<_>, _, op: &Op| on_queue(&mut items.lock().unwrap(), op);
    let spec = Spec::new(Just(Op::TryTake), Mutex::default, perform, Container::queue(1));
    // With a call before the others start, or without.
    let report = spec.threads(2).operations(1).assert();
    assert!(report.to_string().contains("2 programs, with every schedule of 2"), "{report}");
}

#[test]
fn bad_settings_and_tokens_are_refused_with_the_cause() {
    let spec = || queue_that_publishes_late(true);
    let token = spec().run().unwrap_err().token();
    let (program, schedule) = token.split_once('.').unwrap();
    let replay = |token: &str| spec().check(Check::replay(token)).run();
    let never = Just(Op::Take).prop_filter("nothing fits", |_| false).boxed();
    for (result, cause) in [
        (spec().threads(0).run(), "`threads`"),
        (spec().roles([]).run(), "`roles`"),
        (spec().operations(0).run(), "`operations` is 0"),
        (spec().programs(0).run(), "`programs` is 0"),
        (spec().check(Check::pct(0)).run(), "zero schedules"),
        (spec().roles([never]).run(), "the strategy gave no operation"),
        (spec().run_program(&[vec![], vec![]]), "no calls"),
        (replay(schedule), "names no program"),
        (replay(&token.replace("p1-", "p2-")), "another version"),
        (replay(&token.replacen("p1-", "p1-0", 1)), "mistyped"),
        (replay(&format!("{program}.s2-0")), "mistyped"),
        (Check::replay(&token).run(|| ()), "`Spec::check`"),
    ] {
        let failure = result.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::InvalidConfig, "{failure}");
        assert!(failure.to_string().contains(cause), "{failure}");
    }
    let others = spec().roles([Just(Op::Put(7)).boxed(), Just(Op::Put(8)).boxed()]);
    let stale = others.check(Check::replay(&token)).run().unwrap_err();
    assert_eq!(stale.kind(), FailureKind::StaleToken);
}
