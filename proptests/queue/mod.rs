//! Every small program over the queue's operations, judged by a specification;
//! and larger ones, generated.

mod history;
mod pipelines;
mod spec;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;

use proptest::prelude::*;
use selvedge::check::{Check, Coverage, Report};

use crate::runner::{cases, for_all, seed};
use history::{is_allowed, run, Program};
use spec::Op;

fn operations() -> Vec<Op> {
    let blocking = [false, true].into_iter().flat_map(|timed| {
        let enqueues = [1, 2].map(|count| Op::Enqueue { count, timed });
        let dequeues = [(1, false), (2, false), (2, true)].map(|(count, up_to)| Op::Dequeue {
            count,
            up_to,
            timed,
        });
        enqueues.into_iter().chain(dequeues)
    });
    blocking
        .chain([
            Op::Close,
            Op::Cancel,
            Op::Finish,
            Op::DropSender,
            Op::DropReceiver,
            Op::Stop,
            Op::Fail,
        ])
        .collect()
}

/// Two threads of up to two calls, and three of one, at capacities 1 and 2.
/// Programs that differ only in the order of their threads are listed once.
fn small_programs() -> Vec<Program> {
    let ops = operations();
    let singles: Vec<_> = ops.iter().map(|&op| vec![op]).collect();
    let pairs = ops.iter().flat_map(|&first| {
        ops.iter()
            .filter(move |&&second| first.may_precede(second))
            .map(move |&second| vec![first, second])
    });
    let scripts: Vec<_> = singles.iter().cloned().chain(pairs).collect();
    let mut all = Vec::new();
    for (index, first) in scripts.iter().enumerate() {
        all.extend(scripts[index..].iter().map(|second| vec![first.clone(), second.clone()]));
    }
    for (index, first) in singles.iter().enumerate() {
        for (index, second) in singles.iter().enumerate().skip(index) {
            all.extend(
                singles[index..]
                    .iter()
                    .map(|third| vec![first.clone(), second.clone(), third.clone()]),
            );
        }
    }
    all.into_iter()
        .flat_map(|threads| [1, 2].map(|capacity| Program { capacity, threads: threads.clone() }))
        .collect()
}

fn judge(check: Check, program: &Program) -> Report {
    let (program, allowed) = (program.clone(), Mutex::new(HashSet::new()));
    let result = check.label(format!("{program:?}")).run(move || {
        let history = run(&program);
        if !allowed.lock().unwrap().contains(&history) {
            assert!(
                is_allowed(&program, &history),
                "the specification does not allow {history:#?}"
            );
            allowed.lock().unwrap().insert(history);
        }
    });
    result.unwrap()
}

fn prove_all(programs: &[Program]) {
    let next = AtomicUsize::new(0);
    let work = || {
        let reports = std::iter::from_fn(|| programs.get(next.fetch_add(1, Relaxed)))
            .map(|program| judge(Check::exhaustive().without_scouts(), program));
        reports
            .inspect(|report| assert_eq!(report.coverage(), Coverage::Exhaustive))
            .map(|report| report.schedules())
            .sum::<u64>()
    };
    let schedules: u64 = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..std::thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{} programs, {schedules} schedules", programs.len());
}

#[test]
fn a_sample_of_small_programs_obeys_the_specification() {
    let mut programs = small_programs();
    fastrand::Rng::with_seed(seed()).shuffle(&mut programs);
    programs.truncate(cases(1_000) as usize);
    prove_all(&programs);
}

#[test]
#[ignore = "deep tier"]
fn every_small_program_obeys_the_specification() {
    prove_all(&small_programs());
}

#[test]
fn larger_programs_obey_the_specification() {
    let script = prop::collection::vec(
        prop::sample::select([&operations()[..10], &operations()[..10], &operations()].concat()),
        1..5,
    );
    let script = script.prop_map(|ops| {
        let is_possible = |&(index, op): &(usize, &Op)| {
            ops[..index].iter().all(|earlier| earlier.may_precede(*op))
        };
        ops.iter().enumerate().filter(is_possible).map(|(_, op)| *op).collect()
    });
    for_all(150, (1..4usize, prop::collection::vec(script, 2..5)), |(capacity, threads)| {
        judge(Check::pct(100), &Program { capacity, threads });
    });
}

#[test]
fn the_specification_rejects_a_lost_item_and_a_needless_wait() {
    let threads = vec![
        vec![Op::Enqueue { count: 1, timed: false }, Op::Finish],
        vec![Op::Dequeue { count: 1, up_to: false, timed: false }],
    ];
    let program = Program { capacity: 1, threads };
    Check::exhaustive().assert(move || {
        let history = run(&program);
        assert!(is_allowed(&program, &history));
        assert!(!is_allowed(&program, &history.clone().with_an_item_lost().unwrap()));
        assert!(!is_allowed(&program, &history.with_a_call_stuck()));
    });
}
