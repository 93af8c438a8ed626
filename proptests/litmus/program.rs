//! Small programs on two or three atomics and one cell.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use proptest::prelude::*;
use proptest::sample::select;

pub const ATOMICS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Load(usize, Ordering),
    Store(usize, Ordering),
    Swap(usize, Ordering),
    Add(usize, Ordering),
    Exchange {
        atomic: usize,
        expected: u32,
        success: Ordering,
        failure: Ordering,
        is_weak: bool,
    },
    Fence(Ordering),
    /// For so many seconds. It orders nothing.
    Sleep(u64),
    /// It happens only if the thread's latest read found this value, or there was none.
    Plain {
        writes: bool,
        after: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Program(pub Vec<Vec<Op>>);

/// What each thread's reads returned, and then the last value of each atomic.
pub type Outcome = Vec<Vec<Result<u32, u32>>>;

/// What the operation at this place writes, or adds.
pub fn operand(thread: usize, index: usize) -> u32 {
    (1 + thread * 4 + index) as u32
}

impl Op {
    pub fn written_atomic(self) -> Option<usize> {
        match self {
            Self::Store(at, _) | Self::Swap(at, _) | Self::Add(at, _) => Some(at),
            Self::Exchange { atomic, .. } => Some(atomic),
            Self::Load(..) | Self::Fence(_) | Self::Sleep(_) | Self::Plain { .. } => None,
        }
    }
}

/// An ordering is `SeqCst` in `strength` cases of 8, and otherwise any other that is allowed.
fn ordering(others: &'static [Ordering], strength: u32) -> impl Strategy<Value = Ordering> {
    (0..8u32, select(others)).prop_map(move |(n, other)| if n < strength { SeqCst } else { other })
}

fn access(atomic: usize, strength: u32) -> impl Strategy<Value = Op> {
    let (reading, writing) = (&[Relaxed, Acquire], &[Relaxed, Release]);
    let any = move || ordering(&[Relaxed, Acquire, Release, AcqRel], strength);
    let exchange = (select(&[0, 0, 1, 2, 5, 6]), any(), ordering(reading, strength), 0..3);
    prop_oneof![
        6 => ordering(reading, strength).prop_map(move |order| Op::Load(atomic, order)),
        6 => ordering(writing, strength).prop_map(move |order| Op::Store(atomic, order)),
        1 => any().prop_map(move |order| Op::Swap(atomic, order)),
        1 => any().prop_map(move |order| Op::Add(atomic, order)),
        2 => exchange.prop_map(move |(expected, success, failure, kind)| {
            Op::Exchange { atomic, expected, success, failure, is_weak: kind == 0 }
        }),
    ]
}

fn fence(strength: u32) -> impl Strategy<Value = Option<Op>> {
    let fence = ordering(&[Acquire, Release, AcqRel], strength.max(3)).prop_map(Op::Fence);
    proptest::option::weighted(0.3, fence)
}

/// Each thread ends on the atomic that the next begins on, as in the classic tests.
fn cycles(strength: u32) -> impl Strategy<Value = Vec<Vec<Op>>> {
    let thread = move |from: usize, to: usize| {
        (access(from, strength), fence(strength), access(to, strength))
            .prop_map(|(first, fence, last)| [Some(first), fence, Some(last)])
            .prop_map(|ops| ops.into_iter().flatten().collect::<Vec<_>>())
            .boxed()
    };
    let lone = move |atomic| access(atomic, strength).prop_map(|op| vec![op]).boxed();
    prop_oneof![
        3 => vec![thread(0, 1), thread(1, 0)],
        2 => vec![thread(0, 1), thread(1, 2), thread(2, 0)],
        2 => vec![thread(0, 1), thread(1, 0), lone(0)],
        1 => vec![thread(0, 1), thread(1, 1), thread(1, 0)],
        1 => vec![thread(0, 1), thread(1, 0), lone(0), lone(1)],
    ]
}

fn anything(strength: u32) -> impl Strategy<Value = Vec<Vec<Op>>> {
    let op = prop_oneof![
        3 => access(0, strength),
        3 => access(1, strength),
        1 => ordering(&[Acquire, Release, AcqRel], 4).prop_map(Op::Fence),
    ];
    proptest::collection::vec(proptest::collection::vec(op, 1..=4), 2..=3)
        .prop_filter("too large", |threads| threads.iter().flatten().count() <= 7)
}

pub fn programs() -> impl Strategy<Value = Program> {
    select(&[0, 2, 5, 7, 8])
        .prop_flat_map(|strength| prop_oneof![2 => cycles(strength), 1 => anything(strength)])
        .prop_map(Program)
}

/// The first thread begins with an access to the cell, and the last may end with one.
pub fn programs_with_a_cell() -> impl Strategy<Value = Program> {
    (programs(), any::<(bool, bool, prop::sample::Index)>()).prop_map(
        |(Program(mut threads), (first_writes, last_writes, pick))| {
            threads[0].insert(0, Op::Plain { writes: first_writes, after: 0 });
            let (reader, earlier) = threads.split_last_mut().unwrap();
            let values: Vec<_> = (earlier.iter().enumerate())
                .flat_map(|(thread, ops)| (0..ops.len()).map(move |index| operand(thread, index)))
                .collect();
            reader.push(Op::Plain { writes: last_writes, after: *pick.get(&values) });
            Program(threads)
        },
    )
}

/// The last thread polls an atomic, before and after the others run, and then goes on.
pub fn programs_that_poll() -> impl Strategy<Value = Program> {
    (programs(), 0..2usize, select(&[Relaxed, Acquire])).prop_map(
        |(Program(mut threads), atomic, order)| {
            threads.truncate(3);
            let (poller, others) = threads.split_last_mut().unwrap();
            others.iter_mut().for_each(|ops| ops.insert(0, Op::Sleep(1)));
            poller.splice(0..0, [Op::Load(atomic, order), Op::Sleep(2), Op::Load(atomic, order)]);
            Program(threads)
        },
    )
}
