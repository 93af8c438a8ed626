//! Independent searches must agree on what a generated async program can do. Run with
//! `--nocapture` to see how many were compared.

mod interpreter;
mod program;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use selvedge::check::{Check, FailureKind};
use selvedge::sim;

use crate::runner::for_all;
use interpreter::{harness, stock_shuttle, timer_threads, Outcome, FINISHED};
use program::{programs, Op, Program, Then, Worker};

type Outcomes = BTreeSet<Outcome>;

fn proof() -> Check {
    Check::exhaustive().without_scouts().max_schedules(3_000)
}

fn unreduced() -> Check {
    Check::unreduced().without_scouts().hidden_switches(0).max_schedules(4_000)
}

fn in_harness(program: &Program) -> Outcome {
    harness::run(program, |_| sim::wait_until_blocked())
}

/// Every yield here has one line, so they would pass for the turns of a loop.
fn within_budgets(check: Check, program: &Program) -> Check {
    let check = check.allow_blocked_threads().yields(20);
    check.early_timeouts(program.early_timeouts).spurious_wakeups(program.spurious_wakeups)
}

/// The outcomes that `check` found, and whether those are all.
fn search_with(run: fn(&Program) -> Outcome, check: Check, program: &Program) -> (Outcomes, bool) {
    let found = Arc::new(Mutex::new(Outcomes::new()));
    let (own, sink) = (program.clone(), found.clone());
    let result = within_budgets(check, program).run(move || {
        let outcome = run(&own);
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

fn search(check: Check, program: &Program) -> (Outcomes, bool) {
    search_with(in_harness, check, program)
}

/// A proof may miss an outcome if a combinator has wakers of its own, but its verdict must then say so.
fn is_bounded_by_a_waker(check: Check, program: &Program) -> bool {
    let own = program.clone();
    let report = within_budgets(check, program).run(move || _ = in_harness(&own)).unwrap();
    report.coverage() == selvedge::check::Coverage::Bounded
        && report.to_string().contains("with a waker of its own")
}

/// Compares `other` with the reduced search under `setting`. It returns its outcomes and
/// whether they should be all, or `None` to skip the program. Returns how many programs with
/// several outcomes were compared, and how many of those in full.
fn cross_check(
    name: &str,
    quick_cases: u32,
    programs: impl Strategy<Value = Program>,
    setting: fn(Check, &Program) -> Check,
    other: impl Fn(&Program, &Outcomes) -> Option<(Outcomes, bool)>,
) -> (u32, u32) {
    let (compared, complete) = (Cell::new(0), Cell::new(0));
    for_all(quick_cases, programs, |program| {
        let (expected, true) = search(setting(proof(), &program), &program) else { return };
        let Some((found, is_complete)) = other(&program, &expected) else { return };
        let extra: Vec<_> = found.difference(&expected).collect();
        assert!(
            extra.is_empty() || is_bounded_by_a_waker(setting(proof(), &program), &program),
            "the reduced search missed {extra:?}, which {name} found"
        );
        let missed: Vec<_> = expected.difference(&found).filter(|_| is_complete).collect();
        assert!(missed.is_empty(), "{name} missed {missed:?}");
        let is_racy = expected.len() > 1;
        compared.set(compared.get() + u32::from(is_racy));
        complete.set(complete.get() + u32::from(is_racy && is_complete));
    });
    println!("{name}: {} racy programs compared, {} in full", compared.get(), complete.get());
    (compared.get(), complete.get())
}

fn as_usual(check: Check, _: &Program) -> Check {
    check
}

fn never_blocks(outcomes: &Outcomes) -> bool {
    let workers = outcomes.iter().flatten().filter(|(place, _)| place.len() == 1);
    workers.into_iter().all(|(_, log)| log.last() == Some(&FINISHED))
}

/// A task may outlive the worker that spawned it.
fn may_detach(program: &Program) -> bool {
    let drops = |op: &Op| {
        matches!(
            op,
            Op::Select(..) | Op::Timeout(..) | Op::Cancellable(_) | Op::Spawn(_, Then::Abort)
        )
    };
    let spawns = program.count(|op| matches!(op, Op::Spawn(..)));
    let aborts = program.count(|op| matches!(op, Op::Spawn(_, Then::Abort)));
    program.uses(|op| matches!(op, Op::Spawn(_, Then::Detach)))
        || (spawns > 0
            && program.uses(drops)
            && (spawns, aborts, program.count(drops)) != (1, 1, 1))
}

#[test]
fn reduction_loses_no_outcome() {
    let every_order = |program: &Program, _: &_| Some(search(unreduced(), program));
    assert!(cross_check("the unreduced search", 300, programs(true), as_usual, every_order).1 > 60);
}

#[test]
fn settings_that_narrow_a_search_lose_no_outcome_to_the_reduction() {
    let settings: [fn(Check, &Program) -> Check; 3] = [
        |check, program| check.max_delay(program.tick * 3 / 2),
        |check, program| check.preemption_bound(program.workers[0].ops.len()),
        |check, _| check.deny_lost_wakeups(),
    ];
    for setting in settings {
        let other = |program: &Program, _: &_| Some(search(setting(unreduced(), program), program));
        assert!(cross_check("the unreduced search", 40, programs(true), setting, other).1 > 6);
    }
}

/// Reading the clock makes each use of it a step.
fn after_reading(program: &Program) -> Outcome {
    sim::time::Instant::now();
    in_harness(program)
}

/// All timers here have one line, and the first passes just as it is polled.
#[test]
fn a_sleep_repeats_a_timer_that_passed_at_its_poll() {
    let ops = vec![
        Op::Timeout(1, vec![Op::Sleep(0)]),
        Op::Select(vec![Op::Sleep(1)], vec![Op::Sleep(0)]),
    ];
    let other = vec![Op::Spawn(vec![Op::FetchAdd], Then::Await)];
    let program = Program {
        workers: [other, ops].map(|ops| Worker { is_task: false, ops }).into(),
        tick: std::time::Duration::from_millis(1),
        early_timeouts: 1,
        spurious_wakeups: 0,
    };
    let private = search(proof(), &program);
    assert_eq!(private, search_with(after_reading, proof(), &program));
    assert!(private.0.iter().any(|outcome| outcome[&vec![1]] == [0, 21, 1, FINISHED]));
}

#[test]
fn a_private_clock_agrees_with_a_shared_one() {
    let shared = |program: &Program, _: &_| Some(search_with(after_reading, proof(), program));
    assert!(cross_check("a shared clock", 120, programs(true), as_usual, shared).1 > 36);
}

#[test]
fn other_searches_stay_inside_the_set() {
    let others = |program: &Program, _: &_| {
        let (mut found, is_complete) = search(Check::loom().max_schedules(300), program);
        let hidden = unreduced().hidden_switches(1).max_schedules(200);
        for check in [Check::pct(50), Check::random(50), hidden] {
            found.extend(search(check, program).0);
        }
        Some((found, is_complete))
    };
    assert!(cross_check("loom and sampling", 60, programs(true), as_usual, others).0 > 18);
}

#[test]
fn unwrapped_shuttle_agrees_on_untimed_programs() {
    const LIMIT: usize = 4_000;
    let programs = programs(false)
        .prop_filter("unfit", |program| !may_detach(program))
        .prop_map(|program| Program { spurious_wakeups: 0, ..program });
    let shuttle = |program: &Program, expected: &Outcomes| {
        if !never_blocks(expected) {
            return None;
        }
        let found = Arc::new(Mutex::new(Outcomes::new()));
        let (own, sink) = (program.clone(), found.clone());
        let mut config = shuttle::Config::new();
        config.silence_warnings = true;
        let scheduler = shuttle::scheduler::DfsScheduler::new(Some(LIMIT), false);
        let runs = shuttle::Runner::new(scheduler, config).run(move || {
            let outcome = stock_shuttle::run(&own, |join_all| join_all());
            sink.lock().unwrap().insert(outcome);
        });
        // shuttle does not switch threads before it looks at a handle.
        let is_known_to_miss = program.uses(|op| matches!(op, Op::Spawn(_, Then::AskIfFinished)))
            || (program.uses(|op| matches!(op, Op::Spawn(..)))
                && program.uses(|op| matches!(op, Op::Select(..) | Op::Join { .. })));
        let found = found.lock().unwrap().clone();
        Some((found, runs < LIMIT && !is_known_to_miss))
    };
    let (racy, in_full) = cross_check("unwrapped shuttle", 150, programs, as_usual, shuttle);
    assert!(racy > 25 && in_full > 10);
}

/// Each timer's thread has a budget of its own. A task's timers fire in the order of their
/// deadlines, and threads need not, so no task here has two at once. A thread's wake-up may come
/// once its task has gone on without the timer, which the checker counts as a poll without cause.
#[test]
fn a_thread_for_each_timer_adds_no_outcome() {
    let timers =
        |program: &Program| program.count(|op| matches!(op, Op::Sleep(_) | Op::Timeout(..)));
    let late_wakes = |program: &Program| program.count(|op| *op == Op::Pend) as u32;
    let programs = programs(true)
        .prop_filter("unfit", |program| {
            program.most_timers_at_once() == 1 && !program.uses(|op| *op == Op::Now)
        })
        .prop_map(move |program| Program {
            early_timeouts: timers(&program) as u32,
            spurious_wakeups: program.spurious_wakeups + late_wakes(&program),
            ..program
        });
    let on_threads = |program: &Program, _: &_| {
        let run = |program: &Program| timer_threads::run(program, |_| sim::wait_until_blocked());
        let spurious_wakeups = program.spurious_wakeups - late_wakes(program);
        let program = Program { spurious_wakeups, ..program.clone() };
        Some((search_with(run, proof().max_schedules(1_000), &program).0, false))
    };
    assert!(cross_check("a thread for each timer", 100, programs, as_usual, on_threads).0 > 30);
}

#[test]
fn real_threads_stay_inside_the_set() {
    // Reality has no budgets.
    let programs = programs(true).prop_map(|program| Program { early_timeouts: 6, ..program });
    let real = |program: &Program, possible: &Outcomes| {
        let can_run =
            never_blocks(possible) && !may_detach(program) && !program.uses(|op| *op == Op::Now);
        let runs = (0..10).map(|_| harness::run(program, |join_all| join_all()));
        can_run.then(|| (runs.collect(), false))
    };
    assert!(cross_check("real threads", 150, programs, as_usual, real).0 > 15);
}

#[test]
fn every_token_replays() {
    for_all(50, (programs(true), 0..1000usize), |(program, pick)| {
        let outcomes = Vec::from_iter(search(proof().max_schedules(300), &program).0);
        let (own, forbidden) = (program.clone(), outcomes[pick % outcomes.len()].clone());
        let body = move || assert_ne!(in_harness(&own), forbidden);
        let check = within_budgets(proof(), &program).shrink_limit(program.tick * 20);
        let failure = check.run(body.clone()).unwrap_err();
        let again = Check::replay(&failure.token()).run(body).unwrap_err();
        assert_eq!(
            (again.kind(), again.preemptions()),
            (FailureKind::Panic, failure.preemptions())
        );
    });
}
