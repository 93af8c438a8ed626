//! The memory model is checked: a generated program has just the outcomes that the
//! axioms allow. Run with `--nocapture` to see the counts.

mod axioms;
mod interpreter;
mod program;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex};

use selvedge::check::{Check, FailureKind};

use crate::runner::for_all;
use axioms::allowed;
use interpreter::{run_in_harness, run_on_loom};
use program::{programs, programs_that_poll, programs_with_a_cell, Op, Outcome, Program};

type Outcomes = BTreeSet<Outcome>;

/// Scouts could find an outcome that the reduction had lost.
fn proof() -> Check {
    Check::exhaustive().without_scouts()
}

/// The outcomes that `check` found, and whether it claims that those are all.
fn search(check: Check, program: &Program) -> (Outcomes, bool) {
    let found = Arc::new(Mutex::new(Outcomes::new()));
    let (own, sink) = (program.clone(), found.clone());
    let report = check.run(move || {
        let outcome = run_in_harness(&own);
        sink.lock().unwrap().insert(outcome);
    });
    let report = report.unwrap();
    let found = found.lock().unwrap().clone();
    (found, crate::runner::is_finished(&report))
}

#[track_caller]
fn compare(name: &str, (found, is_complete): (Outcomes, bool), expected: &Outcomes) -> bool {
    let extra: Vec<_> = found.difference(expected).collect();
    assert!(extra.is_empty(), "{name} found {extra:?}, which the axioms forbid");
    let missed: Vec<_> = expected.difference(&found).filter(|_| is_complete).collect();
    assert!(missed.is_empty(), "{name} missed {missed:?}");
    is_complete
}

fn with_orderings(program: &Program, change: impl Fn(Ordering, Ordering) -> Ordering) -> Program {
    let changed = |op: &Op| match *op {
        Op::Load(at, order) => Op::Load(at, change(order, Acquire)),
        Op::Store(at, order) => Op::Store(at, change(order, Release)),
        Op::Swap(at, order) => Op::Swap(at, change(order, AcqRel)),
        Op::Add(at, order) => Op::Add(at, change(order, AcqRel)),
        Op::Exchange { atomic, expected, success, failure, is_weak } => {
            let (success, failure) = (change(success, AcqRel), change(failure, Acquire));
            Op::Exchange { atomic, expected, success, failure, is_weak }
        }
        other => other,
    };
    Program(program.0.iter().map(|ops| ops.iter().map(changed).collect()).collect())
}

#[test]
fn a_proof_finds_exactly_what_the_axioms_allow() {
    let (compared, weak) = (Cell::new(0), Cell::new(0));
    for_all(600, programs(), |program| {
        let expected = allowed(&program, 1).outcomes;
        assert!(compare("the proof", search(proof(), &program), &expected));
        let sequential = allowed(&with_orderings(&program, |_, _| SeqCst), 0).outcomes;
        let found = search(proof().sequential_consistency(), &program);
        assert!(compare("sequential consistency", found, &sequential));
        compared.set(compared.get() + 1);
        weak.set(weak.get() + u32::from(allowed(&program, 0).outcomes != sequential));
    });
    println!("litmus: {} programs, {} with a weak outcome", compared.get(), weak.get());
    assert!(weak.get() * 10 >= compared.get());
}

#[test]
fn so_do_the_other_searches() {
    let (compared, complete) = (Cell::new(0), Cell::new(0));
    for_all(40, programs(), |program| {
        let expected = allowed(&program, 1).outcomes;
        let trees = [
            ("the unreduced search", Check::unreduced().hidden_switches(0)),
            ("a bound on preemptions", proof().preemption_bound(20)),
            ("loom", Check::loom()),
        ];
        for (name, check) in trees {
            let found = search(check.without_scouts().max_schedules(1_500), &program);
            compared.set(compared.get() + 1);
            complete.set(complete.get() + u32::from(compare(name, found, &expected)));
        }
        for sample in [Check::pct(100), Check::random(100)] {
            compare("a sample", search(sample, &program), &expected);
        }
    });
    println!("other searches: {} comparisons, {} of them in full", compared.get(), complete.get());
    assert!(complete.get() * 3 >= compared.get());
}

#[test]
fn a_bound_loses_no_outcome_to_the_reduction() {
    let narrowed = Cell::new(0);
    for_all(200, (programs(), 0..=2usize), |(program, bound)| {
        let under = |check: Check| search(check.preemption_bound(bound), &program).0;
        let found = under(proof());
        assert_eq!(found, under(Check::unreduced().hidden_switches(0).without_scouts()));
        narrowed.set(narrowed.get() + u32::from(found != allowed(&program, 1).outcomes));
    });
    assert!(narrowed.get() > 0);
}

#[test]
fn a_thread_that_has_polled_misses_only_what_the_axioms_let_it() {
    let late = Cell::new(0);
    for_all(150, programs_that_poll(), |program| {
        let timely = |check: Check| search(check.early_timeouts(0), &program);
        let (found, _) = timely(proof());
        compare("the proof", (found.clone(), false), &allowed(&program, 1).outcomes);
        let unreduced = Check::unreduced().hidden_switches(0).without_scouts().max_schedules(1_500);
        compare("the unreduced search", timely(unreduced), &found);
        // The poller runs last and alone, so it reads two values from one atomic only by missing a store.
        let ends = |outcome: &Outcome| outcome[outcome.len() - 2..].to_vec();
        let endings = BTreeSet::from_iter(found.iter().map(ends));
        let last_values = BTreeSet::from_iter(found.iter().map(|outcome| outcome.last()));
        late.set(late.get() + u32::from(endings.len() > last_values.len()));
    });
    println!("polls: {} programs missed a store from before a sleep", late.get());
    assert!(late.get() >= 5);
}

#[test]
fn a_data_race_is_reported_exactly_if_the_axioms_allow_one() {
    let (racy, ordered) = (Cell::new(0), Cell::new(0));
    for_all(1_000, programs_with_a_cell(), |program| {
        let own = program.clone();
        let result = proof().shrink_limit(Default::default()).run(move || _ = run_in_harness(&own));
        let has_race = allowed(&program, 1).has_race;
        assert_eq!(result.err().map(|it| it.kind()), has_race.then_some(FailureKind::DataRace));
        racy.set(racy.get() + u32::from(has_race));
        let needs_orderings = allowed(&with_orderings(&program, |_, _| Relaxed), 1).has_race;
        ordered.set(ordered.get() + u32::from(needs_orderings && !has_race));
    });
    println!(
        "cells: {} programs race, and {} need their orderings not to",
        racy.get(),
        ordered.get()
    );
    assert!(racy.get() >= 100 && ordered.get() >= 10);
}

/// `None` if it takes too many schedules.
fn on_unwrapped_loom(program: &Program) -> Option<Outcomes> {
    const MOST: usize = 5_000;
    let found = Arc::new(Mutex::new(Vec::new()));
    let (own, sink) = (program.clone(), found.clone());
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = None;
    (builder.max_permutations, builder.checkpoint_interval) = (Some(MOST + 1), 1);
    builder.check(move || {
        let outcome = run_on_loom(&own);
        sink.lock().unwrap().push(outcome);
    });
    let found = found.lock().unwrap().clone();
    (found.len() < MOST).then(|| found.into_iter().collect())
}

#[test]
#[ignore = "it measures loom"]
fn unwrapped_loom_differs_in_known_ways() {
    let kinds = RefCell::new(BTreeMap::<&str, (u32, Program)>::new());
    for_all(300, programs(), |program| {
        let Some(found) = on_unwrapped_loom(&program) else { return };
        let expected = allowed(&program, 0).outcomes;
        let note = |kind| {
            let mut kinds = kinds.borrow_mut();
            let (count, smallest) = kinds.entry(kind).or_insert((0, program.clone()));
            *count += 1;
            if program.0.concat().len() < smallest.0.concat().len() {
                *smallest = program.clone();
            }
        };
        let weakened = |order, weaker| if order == SeqCst { weaker } else { order };
        let without_seq_cst = allowed(&with_orderings(&program, weakened), 0).outcomes;
        let sequential = allowed(&with_orderings(&program, |_, _| SeqCst), 0).outcomes;
        let missed: Outcomes = expected.difference(&found).cloned().collect();
        let differences = [
            ("none", found == expected),
            (
                "extra, for want of SeqCst",
                found.difference(&expected).any(|it| without_seq_cst.contains(it)),
            ),
            ("extra, even so", !found.is_subset(&without_seq_cst)),
            ("missed an interleaving", !missed.is_disjoint(&sequential)),
            ("missed a weak outcome", !missed.is_subset(&sequential)),
        ];
        differences.into_iter().filter(|(_, applies)| *applies).for_each(|(kind, _)| note(kind));
        let writers = |atomic| {
            let writes = |op: &Op| op.written_atomic() == Some(atomic);
            program.0.iter().filter(|ops| ops.iter().any(writes)).count()
        };
        let has_rival_writers = (0..program::ATOMICS).any(|atomic| writers(atomic) > 1);
        assert!(has_rival_writers || found.is_subset(&without_seq_cst), "{found:?}");
    });
    kinds
        .borrow()
        .iter()
        .for_each(|(kind, (count, smallest))| println!("{kind}: {count}, as {smallest:?}"));
}
