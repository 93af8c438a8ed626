//! Generated programs over every primitive.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

pub const BACK_OFF: u32 = 5;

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
    LockUntil,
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
    /// Waits, for one tick in all, while mutex 0's count is even.
    /// A timed wait whose result nobody reads.
    WaitBlindly,
    WaitWhile,
    LotWait,
    LotWaitUntil,
    LotNotify,
    Read(Option<Box<Op>>),
    Write,
    TryRead,
    TryWrite,
    Downgrade,
    /// On parking_lot's `RwLock`, as is the next.
    TimedRead(Option<Box<Op>>),
    TimedWrite(Option<Box<Op>>),
    Send,
    TrySend,
    Receive {
        timed: bool,
    },
    TryReceive,
    Park {
        timed: bool,
    },
    /// Aims at any thread, its own included, as does the next.
    Unpark(usize),
    IsFinished(usize),
    Sleep(u64),
    Now,
    Yield,
    /// Looks for atomic 0 to change, for at most [`BACK_OFF`] turns.
    BackOff {
        sleeps: bool,
    },
    /// Waits for atomic 1 to change.
    SpinWait,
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
    /// How many of the last threads are declared identical.
    pub identical: usize,
    pub channel_bound: Option<usize>,
    /// The unit of its timeouts: brief, or long enough to need a budget.
    pub tick: Duration,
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
                    | Op::TimedRead(Some(inner))
                    | Op::TimedWrite(Some(inner))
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
        [&[Wait { timed: false }, Wait { timed: true }, WaitWhile], &notifies[..]].concat(),
        [&[WaitBlindly, WaitBlindly, Wait { timed: false }, Locked(0, None)], &notifies[..]]
            .concat(),
        vec![LotWait, LotWaitUntil, LotNotify, LotNotify, TimedLock(None), LockUntil],
        vec![Read(None), Read(None), Write, Write, TryRead, TryWrite, Downgrade],
        vec![TimedRead(None), TimedWrite(None), Sleep(1)],
        vec![Send, Send, TrySend, Receive { timed: false }, Receive { timed: true }, TryReceive],
        vec![Park { timed: false }, Park { timed: true }, Unpark(0), Unpark(0), IsFinished(0)],
        vec![Park { timed: false }, Park { timed: true }, Unpark(0), Sleep(1), Store(0), Load(0)],
        vec![Sleep(0), Sleep(1), Sleep(1), Sleep(3), Store(0), Load(0), FetchAdd(0)],
        vec![
            BackOff { sleeps: false },
            BackOff { sleeps: true },
            SpinWait,
            Store(0),
            Store(1),
            Load(0),
        ],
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
            (Op::TimedRead(_), 0..=7) => Op::TimedRead(Some(inner)),
            (Op::TimedWrite(_), 0..=7) => Op::TimedWrite(Some(inner)),
            (Op::Unpark(_), 0..=18) => Op::Unpark(form.into()),
            (Op::IsFinished(_), 0..=18) => Op::IsFinished(form.into()),
            (outer, 19) => Op::Spawn(Box::new(outer)),
            (outer, _) => outer,
        }
    };
    (select(pool.clone()), select(pool), 0..20u8).prop_map(nest)
}

pub fn programs() -> impl Strategy<Value = Program> {
    programs_of(|_| true)
}

/// Those whose operations are all fit for a comparison.
pub fn programs_of(is_fit: fn(&Op) -> bool) -> impl Strategy<Value = Program> {
    let fit = groups().into_iter().map(|group| Vec::from_iter(group.into_iter().filter(is_fit)));
    let fit = Vec::from_iter(fit.filter(|group| group.len() > 1));
    let threads = subsequence(fit, 1..=2).prop_flat_map(|groups| {
        let ops = |most| prop::collection::vec(op(groups.concat()), 1..=most);
        prop_oneof![prop::collection::vec(ops(3), 2), prop::collection::vec(ops(2), 3)]
    });
    let tick = select(vec![50, 1_000, 1_000]).prop_map(Duration::from_micros);
    (threads, select(vec![None, Some(0), Some(1)]), tick, select(vec![0, 1, 1, 2]), 0..=1u32)
        .prop_map(|(threads, channel_bound, tick, early_timeouts, spurious_wakeups)| Program {
            threads,
            identical: 0,
            channel_bound,
            tick,
            early_timeouts,
            spurious_wakeups,
        })
}
