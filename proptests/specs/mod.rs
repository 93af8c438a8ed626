//! Specifications, as their users meet them.

mod objects;
mod settings;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::select;
use selvedge::check::{Check, Coverage, Failure, FailureKind};
use selvedge::sim::sync::atomic::Ordering::Release;
use selvedge::spec::Spec;

use crate::runner::for_all;
use objects::{Container, Op};

type Object = fn(bool) -> Spec<Container>;

fn calls_in(failure: &Failure) -> usize {
    let text = failure.to_string();
    let (_, count) = text.split_once("this history of ").unwrap_or_else(|| panic!("{text}"));
    count.split(' ').next().unwrap().parse().unwrap()
}

/// The default settings find it, shrink it to this many calls or fewer, and replay it; its repair passes.
#[track_caller]
fn assert_found_and_repaired(object: Object, calls: usize) -> String {
    let failure = object(true).run().unwrap_err();
    assert!(
        failure.kind() == FailureKind::NotLinearizable && calls_in(&failure) <= calls,
        "{failure}"
    );

    let replay = |bug| object(bug).check(Check::replay(&failure.token())).run();
    let again = replay(true).unwrap_err();
    let history = |failure: &Failure| failure.to_string().split("\n\n").nth(2).unwrap().to_owned();
    assert_eq!(history(&again), history(&failure));
    assert!(!replay(false).is_err_and(|other| other.kind() != FailureKind::StaleToken));

    let report = object(false).programs(15).assert();
    assert!(report.coverage() == Coverage::Sampled && report.warnings().is_empty(), "{report}");
    failure.to_string()
}

#[test]
fn aba_in_a_stack() {
    assert_found_and_repaired(objects::stack_with_reused_nodes, 8);
}

#[test]
fn a_notification_for_the_wrong_side() {
    let text = assert_found_and_repaired(objects::buffer_with_one_condvar, 5);
    assert!(text.contains("never returned") && text.contains("... no return"), "{text}");
}

#[test]
fn an_item_handed_to_a_take_that_timed_out() {
    let text = assert_found_and_repaired(objects::handoff_to_a_timed_take, 3);
    assert!(text.contains("TIMEOUT"), "{text}");
    let never_early = Check::exhaustive().early_timeouts(0);
    objects::handoff_to_a_timed_take(true).operations(2).check(never_early).assert();
}

#[test]
fn a_relaxed_publication() {
    let text = assert_found_and_repaired(objects::ring_with_a_relaxed_tail, 2);
    assert!(text.contains("TryPut(1)") && text.contains("read a stale 0"), "{text}");
    let sequential = Check::exhaustive().sequential_consistency();
    objects::ring_with_a_relaxed_tail(true).operations(2).check(sequential).assert();
}

/// Store buffering, which real processors have: neither side has seen the other's last store.
#[test]
fn a_ring_without_seq_cst_can_be_full_and_empty_at_once() {
    let program = [vec![Op::TryPut(1); 3], vec![Op::TryTake; 2]];
    let ring = || objects::ring::<2>(Release).check(Check::exhaustive());
    assert_eq!(ring().run_program(&program).unwrap_err().kind(), FailureKind::NotLinearizable);
    ring().check(Check::exhaustive().sequential_consistency()).run_program(&program).unwrap();
}

#[test]
fn a_count_that_was_never_true() {
    assert_found_and_repaired(objects::count_from_two_counters, 4);
}

/// The order of calls and returns is explored by reversing races, like any other.
#[test]
fn the_reduction_loses_no_history_that_is_wrong() {
    use Op::*;
    let objects: [(Object, [&[Op]; 2]); 4] = [
        (objects::handoff_to_a_timed_take, [&[Put(1), Put(2)], &[TakeInTime, TryTake]]),
        (objects::ring_with_a_relaxed_tail, [&[TryPut(1), TryPut(2)], &[TryTake]]),
        (objects::count_from_two_counters, [&[Put(1), TryTake], &[Count]]),
        (settings::queue_that_publishes_late, [&[Put(1), Put(2), TryTake], &[TryTake, Put(3)]]),
    ];
    let cases = select(objects.to_vec()).prop_flat_map(|(object, [first, second])| {
        let calls = |ops, most| prop::collection::vec(select(ops), 1..=most);
        (Just(object), prop::bool::weighted(0.7), calls(first, 3), calls(second, 1))
    });
    let (wrong, right) = (Cell::new(0), Cell::new(0));
    for_all(80, cases, |(object, bug, first, second)| {
        let program = [first, second];
        let run = |check: Check| {
            let check = check.without_scouts().shrink_limit(Default::default());
            object(bug).check(check).run_program(&program).map(|report| report.coverage())
        };
        let every_order = run(Check::unreduced().hidden_switches(0).max_schedules(3_000));
        let count = match (run(Check::exhaustive()), every_order) {
            (Err(_), Err(_)) if bug => &wrong,
            (Ok(Coverage::Exhaustive), Ok(Coverage::Exhaustive)) => &right,
            (Ok(_), Ok(Coverage::Bounded)) => return,
            (Err(_), Ok(Coverage::Bounded)) if bug => return,
            verdicts => panic!("{verdicts:?}"),
        };
        count.set(count.get() + 1);
    });
    assert!(wrong.get() >= 15 && right.get() >= 15, "{wrong:?} and {right:?}");
}
