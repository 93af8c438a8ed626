//! The checker is checked: independent searches must agree on what a generated
//! program can do. Run with `--nocapture` to see how many were compared.

mod interpreter;
mod program;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim;

use crate::runner::for_all;
use interpreter::{harness, real, stock_shuttle, Outcome};
use program::{programs, Op, Program};

type Outcomes = BTreeSet<Outcome>;

/// Threads that block for ever are part of the outcome, not a failure.
fn within_budgets(check: Check, program: &Program) -> Check {
    check
        .allow_blocked_threads()
        .early_timeouts(program.early_timeouts)
        .spurious_wakeups(program.spurious_wakeups)
}

fn run_in_harness(program: &Program) -> Outcome {
    harness::run(program, |_| sim::wait_until_blocked())
}

/// The outcomes that `check` found, and whether those are all.
fn search(check: Check, program: &Program) -> (Outcomes, bool) {
    let found = Arc::new(Mutex::new(Outcomes::new()));
    let (own, sink) = (program.clone(), found.clone());
    let result = within_budgets(check, program).run(move || {
        let outcome = run_in_harness(&own);
        sink.lock().unwrap().insert(outcome);
    });
    let is_complete = match result {
        Err(failure) if failure.kind() == FailureKind::TooManyThreads => false,
        result => result.unwrap().coverage() == Coverage::Exhaustive,
    };
    let found = found.lock().unwrap().clone();
    (found, is_complete)
}

/// `None` for the few programs that are too large.
fn reduced(program: &Program) -> Option<Outcomes> {
    let (outcomes, is_complete) = search(Check::exhaustive().max_schedules(30_000), program);
    is_complete.then_some(outcomes)
}

fn never_blocks(outcomes: &Outcomes) -> bool {
    outcomes.iter().flatten().all(|log| log.last() == Some(&-1))
}

/// Compares `other` with the reduced search. It returns its outcomes and
/// whether they are all, or `None` to skip the program.
fn cross_check(
    name: &str,
    quick_cases: u32,
    other: impl Fn(&Program, &Outcomes) -> Option<(Outcomes, bool)>,
) -> u32 {
    let (generated, compared, complete) = (Cell::new(0), Cell::new(0), Cell::new(0));
    for_all(quick_cases, programs(), |program| {
        generated.set(generated.get() + 1);
        let Some(expected) = reduced(&program) else { return };
        let Some((found, is_complete)) = other(&program, &expected) else { return };
        let extra: Vec<_> = found.difference(&expected).collect();
        assert!(extra.is_empty(), "the reduced search missed {extra:?}, which {name} found");
        let missed: Vec<_> = expected.difference(&found).filter(|_| is_complete).collect();
        assert!(missed.is_empty(), "{name} missed {missed:?}");
        compared.set(compared.get() + 1);
        complete.set(complete.get() + u32::from(is_complete));
    });
    println!(
        "{name}: {} programs, {} compared, {} of them in full",
        generated.get(),
        compared.get(),
        complete.get()
    );
    assert!(
        compared.get() * 20 > generated.get(),
        "too few programs were compared to mean anything"
    );
    complete.get() * 100 / compared.get()
}

#[test]
fn reduction_loses_no_outcome() {
    let unreduced =
        |program: &Program, _: &_| Some(search(Check::unreduced().max_schedules(30_000), program));
    assert!(cross_check("the unreduced search", 400, unreduced) > 70);
}

#[test]
fn unbounded_loom_agrees() {
    let loom = |program: &Program, _: &_| Some(search(Check::loom().max_schedules(1_500), program));
    assert!(cross_check("loom", 200, loom) > 40);
}

#[test]
fn sampling_stays_inside_the_set() {
    cross_check("sampling", 200, |program, _| {
        let (mut found, _) = search(Check::pct(100), program);
        found.extend(search(Check::random(100), program).0);
        Some((found, false))
    });
}

#[test]
fn unwrapped_shuttle_agrees_on_untimed_programs() {
    const LIMIT: usize = 5_000;
    // shuttle has no timeouts or parking_lot condvar, wakes `park` spuriously
    // without a budget, shares poisoning between threads, and refuses a
    // recursive read.
    let is_beyond_shuttle = |op: &Op| {
        use Op::*;
        matches!(
            op,
            Wait { timed: true }
                | Receive { timed: true }
                | Park { .. }
                | TimedLock(_)
                | LotWait
                | LotNotify
        ) || matches!(op, Sleep(_) | Now | Choose | IsFinished | PanicHolding(_))
            || matches!(op, Read(Some(inner)) if matches!(**inner, Read(_) | TryRead))
    };
    let share = cross_check("unwrapped shuttle", 300, |program, expected| {
        let waits = program.uses(&|op| matches!(op, Op::Wait { .. }));
        if program.uses(&is_beyond_shuttle)
            || (waits && program.spurious_wakeups > 0)
            || !never_blocks(expected)
        {
            return None;
        }
        let found = Arc::new(Mutex::new(Outcomes::new()));
        let (own, sink) = (program.clone(), found.clone());
        let mut config = shuttle::Config::new();
        config.silence_warnings = true;
        let runs =
            shuttle::Runner::new(shuttle::scheduler::DfsScheduler::new(Some(LIMIT), false), config)
                .run(move || {
                    let outcome = stock_shuttle::run(&own, |join_all| join_all());
                    sink.lock().unwrap().insert(outcome);
                });
        let found = found.lock().unwrap().clone();
        // std's `try_read` also fails behind a writer that only waits; shuttle's cannot.
        let is_known_to_miss =
            program.uses(&|op| *op == Op::TryRead) && program.uses(&|op| *op == Op::Write);
        Some((found, runs < LIMIT && !is_known_to_miss))
    });
    assert!(share > 30);
}

#[test]
fn real_threads_stay_inside_the_set() {
    cross_check("real threads", 300, |program, _| {
        // Reality has no budgets, so allow one for every wait.
        let generous = Program { early_timeouts: 6, spurious_wakeups: 6, ..program.clone() };
        let (possible, is_complete) =
            search(Check::exhaustive().yields(6).max_schedules(30_000), &generous);
        if program.uses(&|op| matches!(op, Op::Now | Op::Choose | Op::IsFinished))
            || !is_complete
            || !never_blocks(&possible)
        {
            return None;
        }
        // std's channels and scopes park, and so may use up an unpark meant for the program.
        let parks_inside_std =
            program.uses(&|op| matches!(op, Op::Spawn(_) | Op::Send | Op::Receive { .. }));
        if parks_inside_std && program.uses(&|op| matches!(op, Op::Park { timed: false })) {
            return None;
        }
        for _ in 0..20 {
            let outcome = real::run(program, |join_all| join_all());
            assert!(
                possible.contains(&outcome),
                "real threads gave {outcome:?}, outside {possible:?}"
            );
        }
        Some((Outcomes::new(), false))
    });
}

#[test]
fn every_token_replays() {
    for_all(100, (programs(), 0..1000usize), |(program, pick)| {
        let Some(outcomes) = reduced(&program).map(Vec::from_iter) else { return };
        let (own, forbidden) = (program.clone(), outcomes[pick % outcomes.len()].clone());
        let body = move || assert_ne!(run_in_harness(&own), forbidden);
        let engines = [
            Check::exhaustive(),
            Check::loom().max_schedules(300),
            Check::pct(300),
            Check::random(300),
        ];
        for (index, check) in engines.into_iter().enumerate() {
            let limit = std::time::Duration::from_millis(if pick % 2 == 0 { 0 } else { 50 });
            let result = within_budgets(check, &program).shrink_limit(limit).run(body.clone());
            assert!(index > 0 || result.is_err(), "the exhaustive search lost an outcome");
            if let Some(failure) =
                result.err().filter(|failure| failure.kind() != FailureKind::TooManyThreads)
            {
                let again = Check::replay(&failure.token()).run(body.clone()).unwrap_err();
                assert_eq!(
                    (again.kind(), again.preemptions()),
                    (FailureKind::Panic, failure.preemptions()),
                    "{again}"
                );
            }
        }
    });
}

#[test]
fn the_comparison_fails_on_an_access_hidden_from_the_reduction() {
    let program = Program {
        threads: vec![vec![Op::Hidden]; 2],
        channel_bound: None,
        early_timeouts: 1,
        spurious_wakeups: 1,
    };
    assert_eq!(search(Check::unreduced(), &program).0.len(), 2);
    assert_eq!(reduced(&program).unwrap().len(), 1);
}
