//! A bound on preemptions, and what a search says when a limit ends it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::sync::{atomic::AtomicU32, Mutex};
use selvedge::sim::thread;

use crate::large_models::elastic_pool;
use crate::scouts::nine_turns;

/// Fails only if two threads strictly alternate, which takes this many preemptions.
fn alternation(preemptions: usize) {
    let order = Mutex::new(Vec::new());
    let take_turns =
        |me| (me..preemptions + 2).step_by(2).for_each(|_| order.lock().unwrap().push(me));
    thread::scope(|scope| (0..2).for_each(|me| _ = scope.spawn(move || take_turns(me))));
    assert!(order.into_inner().unwrap().iter().enumerate().any(|(turn, me)| turn % 2 != *me));
}

#[test]
fn a_bound_finds_exactly_the_failures_within_it() {
    for needed in 1..=4 {
        for check in [Check::exhaustive(), Check::unreduced()] {
            let failure = check.clone().preemption_bound(needed).run(move || alternation(needed));
            assert_eq!(failure.unwrap_err().preemptions(), needed);
            let report = check.preemption_bound(needed - 1).assert(move || alternation(needed));
            assert_eq!(
                (report.coverage(), report.preemption_bound()),
                (Coverage::Bounded, Some(needed - 1))
            );
            assert!(report
                .to_string()
                .contains(&format!("(no failure with up to {} preemption", needed - 1)));
        }
    }
}

#[test]
fn a_bound_spends_nothing_on_steps_that_nobody_opposes() {
    let schedules = |check: Check| {
        let report = check.preemption_bound(2).run(|| {
            let own = [AtomicU32::new(0), AtomicU32::new(0)];
            thread::scope(|scope| {
                for count in &own {
                    scope.spawn(|| (0..20).for_each(|_| _ = count.fetch_add(1, SeqCst)));
                }
            });
            assert!(own.iter().all(|count| count.load(SeqCst) == 20));
        });
        report.unwrap().schedules()
    };
    assert_eq!(
        (schedules(Check::exhaustive()), schedules(Check::unreduced().hidden_switches(0))),
        (6, 762)
    );
}

#[test]
fn a_bound_needs_a_search_that_can_keep_it() {
    for check in [Check::pct(10), Check::random(10), Check::loom(), Check::shuttle(10)] {
        let failure = check.preemption_bound(2).run(nine_turns).unwrap_err();
        assert_eq!(failure.kind(), FailureKind::InvalidConfig);
        assert!(failure.to_string().contains("`preemption_bound` needs"), "{failure}");
    }
}

#[test]
fn a_limit_leaves_a_true_bound_and_an_estimate() {
    for check in [Check::exhaustive(), Check::exhaustive().workers(2)] {
        let report = check.max_schedules(400).assert(nine_turns);
        assert_eq!((report.schedules(), report.preemption_bound()), (400, Some(2)));
        assert!((1_680 / 2..1_680 * 2).contains(&report.estimate().unwrap()), "{report}");
        let text = report.to_string();
        assert!(text.contains("(schedule limit; no failure with up to 2 preemptions)"), "{text}");
    }
    let report = Check::exhaustive().preemption_bound(3).max_schedules(100).assert(nine_turns);
    assert_eq!(report.preemption_bound(), Some(1));
    assert_eq!(Check::exhaustive().max_schedules(1).assert(nine_turns).preemption_bound(), None);
}

#[test]
fn a_time_limit_is_named_first() {
    let check = Check::exhaustive().time_limit(Duration::from_millis(50));
    assert!(check.run(|| elastic_pool(false)).unwrap().to_string().contains("(time limit"));
}

#[test]
fn a_switch_where_a_thread_could_have_blocked_is_no_preemption() {
    fn looks_during(wait: fn(&dyn Fn(u32))) {
        let value = AtomicU32::new(0);
        thread::scope(|scope| {
            scope.spawn(|| assert_ne!(value.load(SeqCst), 1));
            wait(&|new| value.store(new, SeqCst));
            value.store(0, SeqCst);
        });
    }
    type Wait = fn(&dyn Fn(u32));
    let waits: [Wait; 3] = [
        |store| {
            store(1);
            thread::spawn(|| {}).join().unwrap();
        },
        |store| {
            let child = thread::spawn(|| {});
            store(1);
            child.join().unwrap();
        },
        |store| {
            let (tx, rx) = selvedge::sim::sync::mpsc::channel();
            let child = thread::spawn(move || (rx.recv(), rx));
            tx.send(()).unwrap();
            store(1);
            drop(child.join());
        },
    ];
    for wait in waits {
        for check in [Check::exhaustive(), Check::unreduced()] {
            let failure = check.preemption_bound(0).run(move || looks_during(wait)).unwrap_err();
            assert_eq!(failure.preemptions(), 0);
        }
    }
}
