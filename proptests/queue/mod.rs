//! Every small program over the queue's operations, judged by a specification;
//! and larger ones, generated.

mod object;
mod pipelines;
mod spec;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::sample::select;
use selvedge::check::{Check, Coverage, FailureKind, Report};
use selvedge::sim::thread;
use selvedge::spec::Spec;

use crate::runner::{cases, seed};
use object::Queue;
use spec::{Holders, Op, Reply, Rules};

/// They look at what was left. The stop must free whoever is still blocked.
const LAST_CALLS: [Op; 3] = [Op::Size, Op::Drain, Op::Stop];

#[derive(Debug)]
struct Program {
    capacity: usize,
    threads: Vec<Vec<Op>>,
}

fn operations() -> Vec<Op> {
    let blocking = [false, true].into_iter().flat_map(|timed| {
        let enqueues = [1, 2].map(|count| Op::Enqueue { item: 0, count, timed });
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

/// Whether ownership allows `next` later in the same thread.
fn may_precede(op: Op, next: Op) -> bool {
    match op {
        Op::Finish | Op::DropSender => !next.uses_sender(),
        Op::DropReceiver => !next.uses_receiver(),
        _ => true,
    }
}

fn with_item(op: Op, item: u8) -> Op {
    match op {
        Op::Enqueue { count, timed, .. } => Op::Enqueue { item, count, timed },
        op => op,
    }
}

/// Two threads of up to two calls, and three of one, at capacities 1 and 2.
/// Programs that differ only in the order of their threads are listed once.
fn small_programs() -> Vec<Program> {
    let ops = operations();
    let singles: Vec<_> = ops.iter().map(|&op| vec![op]).collect();
    let pairs = ops.iter().flat_map(|&first| {
        ops.iter()
            .filter(move |&&second| may_precede(first, second))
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
    for threads in &mut all {
        let ops = threads.iter_mut().flatten().zip((0..).step_by(2));
        ops.for_each(|(op, item)| *op = with_item(*op, item));
    }
    all.into_iter()
        .flat_map(|threads| [1, 2].map(|capacity| Program { capacity, threads: threads.clone() }))
        .collect()
}

/// `alter` can change what the queue replied.
fn specification(capacity: usize, threads: &[Vec<Op>], alter: fn(Reply) -> Reply) -> Spec<Rules> {
    let holders = Holders::of(threads);
    let rules = Rules::new(capacity, holders.clone());
    let perform = move |queue: &Queue, thread, op: &Op| alter(queue.perform(thread, *op));
    let role = |ops: &Vec<Op>| {
        (select(ops.clone()), 0..250u8).prop_map(|(op, item)| with_item(op, item)).boxed()
    };
    let spec = Spec::new(Just(Op::Stop), move || Queue::new(capacity, &holders), perform, rules);
    spec.roles(threads.iter().map(role)).finally(LAST_CALLS)
}

fn prove(program: &Program) -> Report {
    let check = Check::exhaustive().without_scouts().label(format!("{program:?}"));
    let spec = specification(program.capacity, &program.threads, |reply| reply);
    spec.check(check).run_program(&program.threads).unwrap()
}

fn prove_all(programs: &[Program]) {
    let next = AtomicUsize::new(0);
    let work = || {
        let reports = std::iter::from_fn(|| programs.get(next.fetch_add(1, Relaxed))).map(prove);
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
    // Enqueues and dequeues are three times as likely as the others.
    let any = [&operations()[..10], &operations()[..10], &operations()].concat();
    let without =
        |unfit: fn(Op) -> bool| Vec::from_iter(any.iter().copied().filter(|&op| !unfit(op)));
    let (sends, receives) = (without(Op::uses_receiver), without(Op::uses_sender));
    let teams = [
        vec![any.clone(), any.clone()],
        vec![sends.clone(), receives.clone(), any.clone()],
        vec![sends.clone(), sends, receives.clone(), receives],
    ];
    for (capacity, roles) in
        (1..=3).flat_map(|capacity| teams.iter().map(move |own| (capacity, own)))
    {
        let check = Check::pct(100).seed(seed() + capacity as u64).early_timeouts(4);
        let spec = specification(capacity, roles, |reply| reply).check(check);
        spec.operations(4).programs(cases(150).div_ceil(9) as usize).assert();
    }
}

#[test]
fn the_specification_rejects_a_lost_item_and_a_needless_wait() {
    let threads = [
        vec![Op::Enqueue { item: 7, count: 1, timed: false }, Op::Finish],
        vec![Op::Dequeue { count: 1, up_to: false, timed: false }],
    ];
    let loses = |reply| if reply == Reply::Items(vec![7]) { Reply::End } else { reply };
    let sticks = |reply| {
        if reply == Reply::Items(vec![7]) {
            thread::sleep(std::time::Duration::MAX);
        }
        reply
    };
    specification(1, &threads, |reply| reply).run_program(&threads).unwrap();
    for flaw in [loses as fn(Reply) -> Reply, sticks] {
        let failure = specification(1, &threads, flaw).run_program(&threads).unwrap_err();
        assert_eq!(failure.kind(), FailureKind::NotLinearizable, "{failure}");
    }
}
