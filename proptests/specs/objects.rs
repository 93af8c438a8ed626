//! Five classic faulty objects, each with its repair, and one model for the containers.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use selvedge::sim::sync::atomic::AtomicUsize;
use selvedge::sim::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use selvedge::sim::sync::{Condvar, Mutex};
use selvedge::spec::{Model, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Put(usize),
    TryPut(usize),
    Take,
    TryTake,
    TakeInTime,
    Count,
}

/// Each operation gives the item that it moved, or the count.
pub type Reply = Option<usize>;

#[derive(Clone, PartialEq)]
pub struct Container {
    items: VecDeque<usize>,
    capacity: usize,
    is_stack: bool,
}

impl Container {
    pub fn queue(capacity: usize) -> Self {
        Self { items: VecDeque::new(), capacity, is_stack: false }
    }
}

impl Model for Container {
    type Op = Op;
    type Reply = Reply;

    fn call(&mut self, _: usize, op: &Op) -> Option<Reply> {
        let moved = match *op {
            Op::Count => Some(self.items.len()),
            Op::Put(item) | Op::TryPut(item) => {
                (self.items.len() < self.capacity).then(|| (self.items.push_back(item), item).1)
            }
            _ if self.is_stack => self.items.pop_back(),
            _ => self.items.pop_front(),
        };
        (moved.is_some() || matches!(op, Op::TryPut(_) | Op::TryTake)).then_some(moved)
    }

    fn time_out(&mut self, _: usize, op: &Op) -> Option<Reply> {
        (*op == Op::TakeInTime).then_some(None)
    }
}

fn items(op: fn(usize) -> Op) -> impl Strategy<Value = Op> {
    (1..10usize).prop_map(op)
}

/// Treiber's stack, whose nodes are used again. Without a count of changes in its head, it has
/// the ABA fault.
pub fn stack_with_reused_nodes(bug: bool) -> Spec<Container> {
    const NODES: usize = 16;
    #[derive(Default)]
    struct Stack {
        /// The top node, or 0. Above that is the count.
        head: AtomicUsize,
        /// An item, and the node below it.
        nodes: [(AtomicUsize, AtomicUsize); NODES],
        /// How many nodes have been used, and those that are free again.
        pool: Mutex<(usize, Vec<usize>)>,
    }
    let perform = move |stack: &Stack, _, op: &Op| {
        let replace = |head: usize, top: usize| {
            let count = if bug { 0 } else { head / NODES + 1 };
            stack.head.compare_exchange(head, count * NODES + top, SeqCst, SeqCst).is_ok()
        };
        if let Op::Put(item) = *op {
            let mut pool = stack.pool.lock().unwrap();
            let node = pool.1.pop().unwrap_or_else(|| (pool.0 += 1, pool.0).1);
            drop(pool);
            stack.nodes[node].0.store(item, SeqCst);
            loop {
                let head = stack.head.load(SeqCst);
                stack.nodes[node].1.store(head % NODES, SeqCst);
                if replace(head, node) {
                    return Some(item);
                }
            }
        }
        loop {
            let head = stack.head.load(SeqCst);
            let top = Some(head % NODES).filter(|&top| top > 0)?;
            if replace(head, stack.nodes[top].1.load(SeqCst)) {
                let item = stack.nodes[top].0.load(SeqCst);
                stack.pool.lock().unwrap().1.push(top);
                return Some(item);
            }
        }
    };
    let model = Container { is_stack: true, ..Container::queue(usize::MAX) };
    let ops = prop_oneof![items(Op::Put), Just(Op::TryTake)];
    Spec::new(ops, Stack::default, perform, model).finally([Op::TryTake; 2])
}

/// A buffer of one, whose putters and takers share a condvar. One notification can go to the
/// wrong side.
pub fn buffer_with_one_condvar(bug: bool) -> Spec<Container> {
    let perform = move |(slot, changed): &(Mutex<Reply>, Condvar), _, op: &Op| {
        let new = if let Op::Put(item) = *op { Some(item) } else { None };
        let must_wait = |slot: &mut Reply| slot.is_some() == new.is_some();
        let mut slot = changed.wait_while(slot.lock().unwrap(), must_wait).unwrap();
        if bug {
            changed.notify_one()
        } else {
            changed.notify_all()
        }
        std::mem::replace(&mut *slot, new).or(new)
    };
    let ops = prop_oneof![items(Op::Put), Just(Op::Take)];
    Spec::new(ops, Default::default, perform, Container::queue(1))
}

/// A put hands its item straight to a waiting take. One that has timed out leaves without it.
pub fn handoff_to_a_timed_take(bug: bool) -> Spec<Container> {
    #[derive(Default)]
    struct State {
        items: VecDeque<usize>,
        is_waiting: bool,
        handed: Reply,
    }
    let perform = move |(state, handed): &(Mutex<State>, Condvar), _, op: &Op| {
        let mut state = state.lock().unwrap();
        if let Op::Put(item) = *op {
            match std::mem::take(&mut state.is_waiting) {
                true => (state.handed = Some(item), handed.notify_one()).1,
                false => state.items.push_back(item),
            }
            return Some(item);
        }
        if *op == Op::TryTake || !state.items.is_empty() {
            return state.items.pop_front();
        }
        state.is_waiting = true;
        loop {
            let wait;
            (state, wait) = handed.wait_timeout(state, Duration::from_secs(1)).unwrap();
            if wait.timed_out() || state.handed.is_some() {
                state.is_waiting = false;
                return state.handed.take().filter(|_| !(bug && wait.timed_out()));
            }
        }
    };
    let roles = [items(Op::Put).boxed(), select(&[Op::TakeInTime, Op::TryTake][..]).boxed()];
    let spec =
        Spec::new(Just(Op::TryTake), Default::default, perform, Container::queue(usize::MAX));
    spec.roles(roles).finally([Op::TryTake])
}

/// Lamport's ring for one producer and one consumer, which publishes a slot with `Relaxed`. It
/// never gets full.
pub fn ring_with_a_relaxed_tail(bug: bool) -> Spec<Container> {
    ring::<8>(if bug { Relaxed } else { Release })
}

pub fn ring<const SLOTS: usize>(publishes: Ordering) -> Spec<Container> {
    type Ring<const SLOTS: usize> = ([AtomicUsize; SLOTS], AtomicUsize, AtomicUsize);
    let make = || (std::array::from_fn(|_| AtomicUsize::new(0)), 0.into(), 0.into());
    let perform = move |(slots, head, tail): &Ring<SLOTS>, _, op: &Op| match *op {
        Op::TryPut(item) => {
            let at = tail.load(Relaxed);
            (at - head.load(Acquire) < SLOTS).then(|| {
                slots[at % SLOTS].store(item, Relaxed);
                tail.store(at + 1, publishes);
                item
            })
        }
        _ => {
            let at = head.load(Relaxed);
            let item = (at < tail.load(Acquire)).then(|| slots[at % SLOTS].load(Relaxed));
            item.inspect(|_| head.store(at + 1, Release))
        }
    };
    let spec = Spec::new(Just(Op::TryTake), make, perform, Container::queue(SLOTS));
    spec.roles([items(Op::TryPut).boxed(), Just(Op::TryTake).boxed()])
}

/// A queue whose count is the difference of two counters, read one after the other.
pub fn count_from_two_counters(bug: bool) -> Spec<Container> {
    type Queue = (Mutex<VecDeque<usize>>, AtomicUsize, AtomicUsize);
    let perform = move |(items, put, taken): &Queue, _, op: &Op| match *op {
        Op::Put(item) => {
            let mut items = items.lock().unwrap();
            put.fetch_add(1, SeqCst);
            (items.push_back(item), Some(item)).1
        }
        Op::Count => loop {
            let (before, all) = (taken.load(SeqCst), put.load(SeqCst));
            if bug || taken.load(SeqCst) == before {
                return Some(all - before);
            }
        },
        _ => items.lock().unwrap().pop_front().inspect(|_| _ = taken.fetch_add(1, SeqCst)),
    };
    let ops = prop_oneof![items(Op::Put), Just(Op::TryTake), Just(Op::Count)];
    Spec::new(ops, Queue::default, perform, Container::queue(usize::MAX))
}
