//! Generated programs over every primitive.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Load(usize),
    Store(usize),
    FetchAdd(usize),
    Exchange(usize),
    /// Takes a mutex, counts the visit, and runs the operation while holding it.
    Locked(usize, Option<Box<Op>>),
    TryLocked(usize),
    TimedLock(Option<Box<Op>>),
    PanicHolding(usize),
    ClearPoison(usize),
    /// One wait, with no loop, unless mutex 0's count is odd.
    Wait {
        timed: bool,
    },
    Notify {
        all: bool,
        locked: bool,
    },
    LotWait,
    LotNotify,
    Read(Option<Box<Op>>),
    Write,
    TryRead,
    TryWrite,
    Send,
    TrySend,
    Receive {
        timed: bool,
    },
    TryReceive,
    Park {
        timed: bool,
    },
    /// Aims at the thread spawned just before.
    Unpark,
    IsFinished,
    Sleep(u64),
    Now,
    Yield,
    Once,
    Barrier,
    Choose,
    Local,
    Spawn(Box<Op>),
    /// An access that the harness cannot see: the negative control.
    Hidden,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// Thread 0 owns the channel's receiver.
    pub threads: Vec<Vec<Op>>,
    pub channel_bound: Option<usize>,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
}

impl Program {
    pub fn uses(&self, wanted: &dyn Fn(&Op) -> bool) -> bool {
        fn visit(op: &Op, wanted: &dyn Fn(&Op) -> bool) -> bool {
            wanted(op)
                || match op {
                    Op::Locked(_, Some(inner))
                    | Op::TimedLock(Some(inner))
                    | Op::Read(Some(inner))
                    | Op::Spawn(inner) => visit(inner, wanted),
                    _ => false,
                }
        }
        self.threads.iter().flatten().any(|op| visit(op, wanted))
    }
}

/// Operations that interact. A program draws on a few groups, since one spread
/// over all of them would rarely touch anything twice.
fn groups() -> Vec<Vec<Op>> {
    use Op::*;
    let notifies = [(false, false), (false, true), (true, false), (true, true)]
        .map(|(all, locked)| Notify { all, locked });
    vec![
        vec![Load(0), Load(1), Store(0), Store(1), FetchAdd(0), Exchange(0), Yield],
        vec![Locked(0, None), Locked(0, None), Locked(1, None), TryLocked(0)],
        vec![Locked(0, None), PanicHolding(0), ClearPoison(0), TimedLock(None), TimedLock(None)],
        [&[Wait { timed: false }, Wait { timed: false }, Locked(0, None)], &notifies[..]].concat(),
        [&[Wait { timed: false }, Wait { timed: true }, Wait { timed: true }], &notifies[..]]
            .concat(),
        vec![LotWait, LotNotify, TimedLock(None)],
        vec![Read(None), Read(None), Write, Write, TryRead, TryWrite],
        vec![Send, Send, TrySend, Receive { timed: false }, Receive { timed: true }, TryReceive],
        vec![Park { timed: false }, Park { timed: true }, Unpark, Unpark, IsFinished],
        vec![Sleep(1), Sleep(2), Now, Store(0), Load(0)],
        vec![Once, Barrier, Barrier, Choose, Local],
    ]
}

fn op(pool: Vec<Op>) -> impl Strategy<Value = Op> {
    let nest = |(outer, inner, form): (Op, Op, u8)| {
        let inner = Box::new(inner);
        match (outer, form) {
            (Op::Locked(mutex, _), 0..=7) => Op::Locked(mutex, Some(inner)),
            (Op::TimedLock(_), 0..=7) => Op::TimedLock(Some(inner)),
            (Op::Read(_), 0..=7) => Op::Read(Some(inner)),
            (outer, 19) => Op::Spawn(Box::new(outer)),
            (outer, _) => outer,
        }
    };
    (select(pool.clone()), select(pool), 0..20u8).prop_map(nest)
}

pub fn programs() -> impl Strategy<Value = Program> {
    let threads = subsequence(groups(), 1..=2).prop_flat_map(|groups| {
        let ops = |most| prop::collection::vec(op(groups.concat()), 1..=most);
        prop_oneof![prop::collection::vec(ops(3), 2), prop::collection::vec(ops(2), 3)]
    });
    (threads, select(vec![None, Some(0), Some(1)]), select(vec![0, 1, 1, 2]), 0..=1u32).prop_map(
        |(threads, channel_bound, early_timeouts, spurious_wakeups)| Program {
            threads,
            channel_bound,
            early_timeouts,
            spurious_wakeups,
        },
    )
}
