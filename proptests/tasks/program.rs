//! Generated programs in which tasks and threads mix.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Load,
    FetchAdd,
    /// Waits until the event is set.
    Wait(usize),
    Set(usize),
    /// Is ready at its second poll, so it shows any wake-up of its task, spurious ones too.
    Pend,
    /// Wakes whoever waits for event 0, and leaves it unset.
    Wake,
    Yield,
    Sleep(u32),
    Now,
    Timeout(u32, Vec<Op>),
    Cancellable(Vec<Op>),
    /// Polls in order, and drops the loser.
    Select(Vec<Op>, Vec<Op>),
    /// With `has_own_wakers` it polls only the side that was woken, as `FuturesUnordered` does.
    Join {
        sides: [Vec<Op>; 2],
        has_own_wakers: bool,
    },
    Spawn(Vec<Op>, Then),
}

/// What is done with a task's handle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Await,
    Abort,
    AskIfFinished,
    Detach,
}

#[derive(Clone, Debug)]
pub struct Worker {
    /// Otherwise it is a thread, with a `block_on` for each operation.
    pub is_task: bool,
    pub ops: Vec<Op>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub workers: Vec<Worker>,
    pub tick: Duration,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
}

impl Program {
    pub fn count(&self, wanted: fn(&Op) -> bool) -> usize {
        self.workers.iter().map(|worker| count(&worker.ops, wanted)).sum()
    }

    pub fn uses(&self, wanted: fn(&Op) -> bool) -> bool {
        self.count(wanted) > 0
    }

    /// Those of a spawned task count as its parent's.
    pub fn most_timers_at_once(&self) -> usize {
        self.workers.iter().map(|worker| timers_at_once(&worker.ops)).max().unwrap_or(0)
    }
}

fn timers_at_once(ops: &[Op]) -> usize {
    let within = |op: &Op| match op {
        Op::Sleep(_) => 1,
        Op::Timeout(_, ops) => 1 + timers_at_once(ops),
        Op::Cancellable(ops) | Op::Spawn(ops, _) => timers_at_once(ops),
        Op::Select(a, b) | Op::Join { sides: [a, b], .. } => timers_at_once(a) + timers_at_once(b),
        _ => 0,
    };
    ops.iter().map(within).max().unwrap_or(0)
}

fn count(ops: &[Op], wanted: fn(&Op) -> bool) -> usize {
    let within = |op: &Op| match op {
        Op::Timeout(_, ops) | Op::Cancellable(ops) | Op::Spawn(ops, _) => count(ops, wanted),
        Op::Select(a, b) | Op::Join { sides: [a, b], .. } => count(a, wanted) + count(b, wanted),
        _ => 0,
    };
    ops.iter().map(|op| usize::from(wanted(op)) + within(op)).sum()
}

fn op(pool: Vec<Op>, is_timed: bool) -> impl Strategy<Value = Op> {
    select(pool).prop_recursive(2, 4, 2, move |inner| {
        let ops = || prop_oneof![3 => Just(1), 1 => Just(2)];
        let ops = || {
            let inner = inner.clone();
            ops().prop_flat_map(move |length| prop::collection::vec(inner.clone(), length))
        };
        let then = select(vec![Then::Await, Then::Abort, Then::AskIfFinished, Then::Detach]);
        (0..if is_timed { 9u32 } else { 6 }, ops(), ops(), then).prop_map(|(form, a, b, then)| {
            match form {
                0 | 1 => Op::Spawn(a, then),
                2 | 3 => Op::Select(a, b),
                4 | 5 => Op::Join { sides: [a, b], has_own_wakers: form == 4 },
                6 => Op::Cancellable(a),
                _ => Op::Timeout(form - 6, a),
            }
        })
    })
}

/// Unless `is_timed`, they use only what shuttle has too.
pub fn programs(is_timed: bool) -> impl Strategy<Value = Program> {
    use Op::*;
    let mut groups = vec![
        vec![Load, FetchAdd, Yield],
        vec![Wait(0), Set(0), Set(0), Wait(1), Set(1)],
        vec![Pend, Wake, Wake, Set(0), FetchAdd],
    ];
    if is_timed {
        groups.push(vec![Sleep(0), Sleep(1), Sleep(2), FetchAdd]);
        groups.push(vec![Sleep(1), Sleep(3), Wait(0), Set(0)]);
        groups.push(vec![Sleep(1), Sleep(2), Now]);
    }
    let workers = subsequence(groups, 1..=2).prop_flat_map(move |groups| {
        let worker = |most| {
            let leaf = select(groups.concat());
            let op = prop_oneof![leaf, op(groups.concat(), is_timed)];
            (any::<bool>(), prop::collection::vec(op, 1..=most))
                .prop_map(|(is_task, ops)| Worker { is_task, ops })
        };
        prop_oneof![
            3 => prop::collection::vec(worker(2), 2),
            1 => prop::collection::vec(worker(1), 3),
            1 => prop::collection::vec(worker(3), 1),
        ]
    });
    let tick = select(vec![50, 1_000, 1_000]).prop_map(Duration::from_micros);
    (workers, tick, select(vec![0, 1, 1, 2]), 0..=1u32).prop_map(
        |(workers, tick, early_timeouts, spurious_wakeups)| Program {
            workers,
            tick,
            early_timeouts,
            spurious_wakeups,
        },
    )
}
