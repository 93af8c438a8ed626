//! The oracle: it lists every candidate execution, and keeps those that the axioms allow.
//! It shares no code with the harness, and knows nothing of schedules.
//!
//! The axioms are RC11's, with C++20's release sequences and its rules for `SeqCst` fences.

use std::collections::BTreeSet;
use std::ops::{BitAnd, BitOr, Mul};
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::program::{operand, Op, Outcome, Program, ATOMICS};

const MOST_EVENTS: usize = 16;

/// `*` is composition.
#[derive(Clone, Copy, Default, PartialEq)]
struct Relation([u16; MOST_EVENTS]);

impl Relation {
    fn of(events: usize, holds: impl Fn(usize, usize) -> bool) -> Self {
        let row = |a| (0..events).filter(|&b| a < events && holds(a, b)).map(|b| 1 << b).sum();
        Self(std::array::from_fn(row))
    }

    fn has(&self, a: usize, b: usize) -> bool {
        self.0[a] >> b & 1 == 1
    }

    fn transitive(self) -> Self {
        let longer = self | (self * self);
        if longer == self {
            self
        } else {
            longer.transitive()
        }
    }

    fn is_irreflexive(self) -> bool {
        (0..MOST_EVENTS).all(|event| !self.has(event, event))
    }
}

impl BitOr for Relation {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|a| self.0[a] | other.0[a]))
    }
}

impl BitAnd for Relation {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|a| self.0[a] & other.0[a]))
    }
}

impl Mul for Relation {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(std::array::from_fn(|a| {
            (0..MOST_EVENTS).filter(|&b| self.has(a, b)).fold(0, |row, b| row | other.0[b])
        }))
    }
}

#[derive(Clone, Copy)]
struct Event {
    thread: usize,
    op: Op,
    operand: u32,
    atomic: Option<usize>,
    reads: bool,
    writes: bool,
    order: Ordering,
}

/// An exchange is two different events, by whether it succeeds.
fn events_for(thread: usize, index: usize, op: Op) -> Vec<Event> {
    let operand = operand(thread, index);
    let event =
        |atomic, reads, writes, order| Event { thread, op, operand, atomic, reads, writes, order };
    match op {
        Op::Load(at, order) => vec![event(Some(at), true, false, order)],
        Op::Store(at, order) => vec![event(Some(at), false, true, order)],
        Op::Swap(at, order) | Op::Add(at, order) => vec![event(Some(at), true, true, order)],
        Op::Exchange { atomic, success, failure, .. } => {
            vec![
                event(Some(atomic), true, true, success),
                event(Some(atomic), true, false, failure),
            ]
        }
        Op::Fence(order) => vec![event(None, false, false, order)],
        Op::Plain { .. } | Op::Sleep(_) => vec![event(None, false, false, Relaxed)],
    }
}

/// Every way to take one item from each list.
fn product<T: Clone>(lists: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    lists.fold(vec![vec![]], |starts, list| {
        let longer = |start: &Vec<T>, item: &T| [start, std::slice::from_ref(item)].concat();
        starts.iter().flat_map(|start| list.iter().map(|item| longer(start, item))).collect()
    })
}

fn permutations(items: Vec<usize>) -> Vec<Vec<usize>> {
    items.into_iter().fold(vec![vec![]], |orders, item| {
        let with = |order: &[usize], at| [&order[..at], &[item], &order[at..]].concat();
        orders.iter().flat_map(|order| (0..=order.len()).map(|at| with(order, at))).collect()
    })
}

struct Candidate<'a> {
    events: &'a [Event],
    /// For each atomic, its writes in modification order.
    orders: &'a [Vec<usize>],
    /// For each event, the write that it reads from. `None` is the initial value.
    sources: &'a [Option<usize>],
}

impl Candidate<'_> {
    /// An event's place in its atomic's modification order, in which the initial value is 0.
    fn place(&self, write: Option<usize>) -> usize {
        let find = |order: &Vec<usize>| order.iter().position(|&other| Some(other) == write);
        self.orders.iter().find_map(find).map_or(0, |index| index + 1)
    }

    /// Happens-before, if the execution is consistent.
    fn judge(&self) -> Option<Relation> {
        let (events, n) = (self.events, self.events.len());
        let only = |test: &dyn Fn(Event) -> bool| Relation::of(n, |a, b| a == b && test(events[a]));
        let same = Relation::of(n, |a, b| {
            a != b && events[a].atomic.is_some() && events[a].atomic == events[b].atomic
        });
        let sb = Relation::of(n, |a, b| a < b && events[a].thread == events[b].thread);
        let rf = Relation::of(n, |a, b| self.sources[b] == Some(a));
        if !(sb | rf).transitive().is_irreflexive() {
            return None;
        }
        let (id, writes, reads) = (only(&|_| true), only(&|e| e.writes), only(&|e| e.reads));
        let before = |place: &dyn Fn(usize) -> usize| {
            (same & Relation::of(n, |a, b| place(a) < self.place(Some(b)))) * writes
        };
        let mo = writes * before(&|write| self.place(Some(write)));
        let rb = reads * before(&|read| self.place(self.sources[read]));
        let eco = (rf | mo | rb).transitive();

        let fences = only(&|e| matches!(e.op, Op::Fence(_)));
        let releases = only(&|e| [Release, AcqRel, SeqCst].contains(&e.order));
        let acquires = only(&|e| [Acquire, AcqRel, SeqCst].contains(&e.order));
        let sequence = writes * (id | (rf * writes).transitive());
        let sw = releases * (id | (fences * sb)) * sequence * rf * (id | (sb * fences)) * acquires;
        let hb = (sb | sw).transitive();
        let is_coherent = (hb * (id | eco)).is_irreflexive();

        let all = only(&|e| e.order == SeqCst);
        let (accesses, fences) = (all * (reads | writes), all * fences);
        let precedes = (accesses * (sb | (sb * hb * sb) | (hb & same) | mo | rb) * accesses)
            | (fences * (hb | (hb * eco)) * all)
            | (all * (hb | (eco * hb)) * fences)
            | (fences * hb * eco * hb * fences);
        (is_coherent && precedes.transitive().is_irreflexive()).then_some(hb)
    }

    fn value(&self, write: Option<usize>) -> u32 {
        write.map_or(0, |write| match self.events[write] {
            Event { op: Op::Add(..), operand, .. } => self.value(self.sources[write]) + operand,
            Event { operand, .. } => operand,
        })
    }

    /// Whether each exchange went as the value that it found allows.
    fn exchanges_fit(&self, weak_failures: usize) -> bool {
        let mut failed = Vec::new();
        for (event, &source) in self.events.iter().zip(self.sources) {
            let Op::Exchange { expected, is_weak, .. } = event.op else { continue };
            match (self.value(source) == expected, event.writes) {
                (true, false) if is_weak => failed.push(event.thread),
                (is_equal, writes) if is_equal != writes => return false,
                _ => {}
            }
        }
        failed
            .iter()
            .all(|own| failed.iter().filter(|&other| other == own).count() <= weak_failures)
    }

    /// Also returns whether it has a data race.
    fn outcome(&self, threads: usize, hb: Relation) -> (Outcome, bool) {
        let (mut outcome, mut plain) = (vec![Vec::new(); threads], Vec::new());
        for (index, event) in self.events.iter().enumerate() {
            let (log, value) = (&mut outcome[event.thread], self.value(self.sources[index]));
            log.extend(event.reads.then_some(if event.writes { Ok(value) } else { Err(value) }));
            if let Op::Plain { writes, after } = event.op {
                let happens = log.last().is_none_or(|&(Ok(read) | Err(read))| read == after);
                plain.extend(happens.then_some((index, writes)));
            }
        }
        let races = |&(a, writes): &(usize, bool)| {
            plain.iter().any(|&(b, _)| writes && a != b && !hb.has(a, b) && !hb.has(b, a))
        };
        let last = |order: &Vec<usize>| Err(self.value(order.last().copied()));
        outcome.push(self.orders.iter().map(last).collect());
        (outcome, plain.iter().any(races))
    }
}

#[derive(Default)]
pub struct Allowed {
    pub outcomes: BTreeSet<Outcome>,
    pub has_race: bool,
}

/// Each thread's weak exchanges may fail spuriously this many times.
pub fn allowed(program: &Program, weak_failures: usize) -> Allowed {
    let mut allowed = Allowed::default();
    let kinds = program.0.iter().enumerate().flat_map(|(thread, ops)| {
        ops.iter().enumerate().map(move |(index, &op)| events_for(thread, index, op))
    });
    for events in &product(kinds) {
        let writes_to = |atomic| -> Vec<_> {
            (0..events.len()).filter(|&e| events[e].writes && events[e].atomic == atomic).collect()
        };
        for orders in &product((0..ATOMICS).map(|atomic| permutations(writes_to(Some(atomic))))) {
            let sources_of = |(index, event): (usize, &Event)| {
                let Some(atomic) = event.atomic.filter(|_| event.reads) else { return vec![None] };
                let all = [None].into_iter().chain(orders[atomic].iter().copied().map(Some));
                match orders[atomic].iter().position(|&write| write == index) {
                    // Atomicity: an update reads the write just before its own.
                    Some(own) => all.skip(own).take(1).collect(),
                    None => all.collect(),
                }
            };
            for sources in &product(events.iter().enumerate().map(sources_of)) {
                let candidate = Candidate { events, orders, sources };
                if let Some(hb) =
                    candidate.exchanges_fit(weak_failures).then(|| candidate.judge()).flatten()
                {
                    let (outcome, has_race) = candidate.outcome(program.0.len(), hb);
                    allowed.outcomes.insert(outcome);
                    allowed.has_race |= has_race;
                }
            }
        }
    }
    allowed
}
