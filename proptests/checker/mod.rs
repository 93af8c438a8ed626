//! The checker is checked: independent searches must agree on what a generated
//! program can do. Run with `--nocapture` to see how many were compared.

mod interpreter;
mod narrowed;
mod program;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use selvedge::check::{Check, FailureKind};
use selvedge::sim;

use crate::runner::for_all;
use interpreter::{harness, real, stock_shuttle, Outcome};
use program::{programs, programs_of, Op, Program, BACK_OFF};

const LEAST_SHARE: u32 = 80;

type Outcomes = BTreeSet<Outcome>;

/// Scouts could find an outcome that the reduction had lost.
fn proof() -> Check {
    Check::exhaustive().without_scouts()
}

fn unreduced() -> Check {
    Check::unreduced().without_scouts()
}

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
    search_after(|| (), check, program)
}

fn search_after(prelude: fn(), check: Check, program: &Program) -> (Outcomes, bool) {
    let found = Arc::new(Mutex::new(Outcomes::new()));
    let (own, sink) = (program.clone(), found.clone());
    let result = within_budgets(check, program).run(move || {
        prelude();
        let outcome = run_in_harness(&own);
        sink.lock().unwrap().insert(outcome);
    });
    let is_complete = match result {
        Err(failure) if failure.kind() == FailureKind::TooManyThreads => false,
        result => {
            let report = result.unwrap();
            crate::runner::is_finished(&report)
        }
    };
    let found = found.lock().unwrap().clone();
    (found, is_complete)
}

/// A spin-wait runs thousands of turns alone in many schedules, so it gets fewer.
fn limited(check: Check, schedules: u64, program: &Program) -> Check {
    let spins = program.uses(&|op| *op == Op::SpinWait);
    check.max_schedules(if spins { schedules.min(500) } else { schedules })
}

/// `None` for the few programs that are too large.
fn reduced(program: &Program) -> Option<Outcomes> {
    let (outcomes, is_complete) = search(limited(proof(), 10_000, program), program);
    is_complete.then_some(outcomes)
}

fn never_blocks(outcomes: &Outcomes) -> bool {
    outcomes.iter().flatten().all(|log| log.last() == Some(&-1))
}

/// Compares `other` with the reduced search. It returns its outcomes and
/// whether they are all, or `None` to skip the program. At least [`LEAST_SHARE`]
/// percent must be compared. Returns the percentage of those compared in full.
fn cross_check(
    name: &str,
    quick_cases: u32,
    programs: impl Strategy<Value = Program>,
    other: impl Fn(&Program, &Outcomes) -> Option<(Outcomes, bool)>,
) -> u32 {
    let (generated, compared, complete) = (Cell::new(0), Cell::new(0), Cell::new(0));
    for_all(quick_cases, programs, |program| {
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
        compared.get() * 100 >= generated.get() * LEAST_SHARE,
        "too few programs were compared to mean anything"
    );
    complete.get() * 100 / compared.get()
}

#[test]
fn reduction_loses_no_outcome() {
    let check = unreduced().hidden_switches(0);
    let every_order =
        |program: &Program, _: &_| Some(search(limited(check.clone(), 10_000, program), program));
    assert!(cross_check("the unreduced search", 400, programs(), every_order) > 70);
}

#[test]
fn hidden_switches_add_no_outcome() {
    let check = unreduced().hidden_switches(1);
    let switching =
        |program: &Program, _: &_| Some(search(limited(check.clone(), 2_000, program), program));
    assert!(cross_check("hidden switches", 100, programs(), switching) > 15);
}

/// Only the switch after an unlock lies between these two sleeps, which have one line.
#[test]
fn a_hidden_switch_does_not_make_two_sleeps_a_back_off() {
    let sleeper = vec![Op::Locked(0, Some(Box::new(Op::Sleep(1)))), Op::Sleep(1)];
    let program = Program {
        threads: vec![vec![Op::Locked(0, None), Op::Now], sleeper.clone(), sleeper],
        identical: 0,
        channel_bound: None,
        tick: std::time::Duration::from_millis(1),
        early_timeouts: 1,
        spurious_wakeups: 1,
    };
    assert_eq!(Some(search(Check::random(5_000), &program).0), reduced(&program));
}

/// Until a model could tell, the order in which threads use the clock is not explored.
#[test]
fn a_private_clock_agrees_with_a_shared_one() {
    let shared = |program: &Program, _: &_| {
        let read_clock = || _ = sim::time::Instant::now();
        Some(search_after(read_clock, limited(proof(), 10_000, program), program))
    };
    assert!(cross_check("a shared clock", 200, programs(), shared) > 90);
}

/// Every operation has one line, so a load between two back-offs makes one loop with them. It then matters
/// in exactly which iteration a store comes, and that is beyond a proof's budget of yields.
fn counts_iterations(program: &Program) -> bool {
    let is_back_off = |op: &Op| matches!(op, Op::BackOff { .. });
    let is_one_loop =
        |ops: &[Op]| matches!(ops, [a, Op::Load(0), b] if is_back_off(a) && is_back_off(b));
    program.threads.iter().any(|ops| is_one_loop(ops))
}

#[test]
fn running_a_back_off_alone_loses_no_outcome() {
    // A back-off that sleeps is compared too, but time is not part of the outcome.
    let programs =
        (programs_of(|op| *op != Op::Now), any::<bool>()).prop_map(|(mut program, sleeps)| {
            program.threads[0][0] = Op::BackOff { sleeps };
            program.threads[1].push(Op::Store(0));
            program
        });
    let share = cross_check("interleaved back-offs", 60, programs, |program, _| {
        let check = limited(proof().yields(BACK_OFF * 3), 10_000, program);
        (!counts_iterations(program)).then(|| search(check, program))
    });
    assert!(share > 40);
}

#[test]
fn unbounded_loom_agrees() {
    let loom =
        |program: &Program, _: &_| Some(search(limited(Check::loom(), 1_500, program), program));
    assert!(cross_check("loom", 80, programs(), loom) > 40);
}

/// A schedule can end while the last thread is in its timed park, and its unlock is then a step.
#[test]
fn loom_unwinds_a_thread_that_holds_a_lock_in_a_timed_wait() {
    let parks = |timed| Op::Park { timed };
    let program = Program {
        threads: vec![
            vec![Op::Sleep(1), Op::Load(0)],
            vec![Op::LockUntil],
            vec![parks(false), Op::TimedLock(Some(Box::new(parks(true))))],
        ],
        identical: 0,
        channel_bound: None,
        tick: std::time::Duration::from_millis(1),
        early_timeouts: 1,
        spurious_wakeups: 1,
    };
    assert_eq!(Some(search(Check::loom(), &program).0), reduced(&program));
}

#[test]
fn sampling_stays_inside_the_set() {
    cross_check("sampling", 80, programs(), |program, _| {
        let (mut found, _) = search(Check::pct(100), program);
        found.extend(search(Check::random(100), program).0);
        found.extend(search(Check::shuttle(100), program).0);
        found.extend(search(limited(Check::exhaustive(), 150, program), program).0);
        (!counts_iterations(program)).then_some((found, false))
    });
}

#[test]
fn unwrapped_shuttle_agrees_on_untimed_programs() {
    const LIMIT: usize = 5_000;
    // shuttle has no timeouts or parking_lot condvar, wakes `park` spuriously
    // without a budget, shares poisoning between threads, and refuses a
    // recursive read.
    fn is_beyond_shuttle(op: &Op) -> bool {
        use Op::*;
        matches!(
            op,
            Wait { timed: true }
                | Receive { timed: true }
                | Park { .. }
                | TimedLock(_)
                | LotWait
                | LotNotify
                | LotWaitUntil
                | LockUntil
                | WaitBlindly
                | WaitWhile
                | TimedRead(_)
                | TimedWrite(_)
        ) || matches!(op, Sleep(_) | Now | Choose | IsFinished(_) | PanicHolding(_))
            || matches!(op, Unpark(_) | Downgrade | BackOff { .. } | SpinWait)
            || matches!(op, Read(Some(inner)) if matches!(**inner, Read(_) | TryRead))
    }
    let programs = programs_of(|op| !is_beyond_shuttle(op))
        .prop_map(|program| Program { spurious_wakeups: 0, ..program });
    let programs = programs
        .prop_filter("it blocks", |program| reduced(program).is_none_or(|all| never_blocks(&all)));
    let share = cross_check("unwrapped shuttle", 60, programs, |program, _| {
        if program.uses(&is_beyond_shuttle) {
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
    let programs = programs_of(|op| !matches!(op, Op::Now | Op::Choose | Op::IsFinished(_)));
    let programs = programs
        .prop_filter("it blocks", |program| reduced(program).is_some_and(|all| never_blocks(&all)));
    cross_check("real threads", 60, programs, |program, _| {
        // Reality has no budgets, so allow one for every wait.
        let generous = Program { early_timeouts: 6, spurious_wakeups: 6, ..program.clone() };
        let (possible, is_complete) =
            search(limited(proof().yields(6), 10_000, program), &generous);
        if !is_complete || !never_blocks(&possible) {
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
    for_all(60, (programs(), 0..1000usize), |(program, pick)| {
        let Some(outcomes) = reduced(&program).map(Vec::from_iter) else { return };
        let (own, forbidden) = (program.clone(), outcomes[pick % outcomes.len()].clone());
        let body = move || assert_ne!(run_in_harness(&own), forbidden);
        let engines = [
            proof(),
            Check::loom().max_schedules(300),
            Check::pct(300),
            Check::random(300),
            Check::shuttle(300),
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

fn with_threads(threads: Vec<Vec<Op>>) -> Program {
    let tick = std::time::Duration::ZERO;
    Program {
        threads,
        identical: 0,
        channel_bound: None,
        tick,
        early_timeouts: 1,
        spurious_wakeups: 1,
    }
}

#[test]
fn the_comparison_fails_on_an_access_hidden_from_the_reduction() {
    let program = with_threads(vec![vec![Op::Hidden]; 2]);
    assert_eq!(search(unreduced(), &program).0.len(), 2);
    assert_eq!(reduced(&program).unwrap().len(), 1);
}

#[test]
fn a_park_may_wake_spuriously_before_a_later_threads_unpark() {
    let park = Op::Park { timed: false };
    for threads in [
        vec![vec![park.clone(), Op::Load(0)], vec![Op::Store(0), Op::Unpark(0)]],
        vec![vec![Op::Store(0), Op::Unpark(1)], vec![Op::Load(1), park, Op::Load(0)]],
    ] {
        assert_eq!(reduced(&with_threads(threads)).unwrap().len(), 2);
    }
}
