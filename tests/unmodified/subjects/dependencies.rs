//! Async models and specifications over published crates, as they are.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use dashmap::DashMap;
use proptest::prelude::*;
use selvedge::check::{Check, Coverage};
use selvedge::sim::future::{block_on, cancellable, spawn, timeout};
use selvedge::sim::{self, Tracked};
use selvedge::spec::{Model, Spec};
use tokio::sync::mpsc;

#[test]
fn tokio_mpsc_loses_nothing() {
    let points = ["in time", "timed out", "cancelled"];
    let check = points.into_iter().fold(Check::exhaustive(), Check::must_reach);
    let report = check.yields(1).spurious_wakeups(0).weak_failures(0).assert(|| {
        let (tx, mut rx) = mpsc::channel(1);
        spawn(async move { tx.send(Tracked::new(7)).await.unwrap() });
        let item = block_on(async {
            match cancellable(timeout(Duration::from_secs(60), rx.recv())).await {
                Some(Ok(item)) => return (sim::reach("in time"), item).1,
                Some(Err(_)) => sim::reach("timed out"),
                None => sim::reach("cancelled"),
            }
            rx.recv().await
        });
        assert_eq!(item.map(Tracked::settle), Some(7));
    });
    assert_eq!(report.coverage(), Coverage::Exhaustive);
}

#[derive(Clone, Debug)]
enum MapOp {
    Insert(u8, u8),
    GetOrInsert(u8, u8),
    Get(u8),
    Remove(u8),
}

#[derive(Clone, Default, PartialEq)]
struct Map(BTreeMap<u8, u8>);

impl Model for Map {
    type Op = MapOp;
    type Reply = Option<u8>;

    fn call(&mut self, _: usize, op: &MapOp) -> Option<Option<u8>> {
        Some(match *op {
            MapOp::Insert(key, value) => self.0.insert(key, value),
            MapOp::GetOrInsert(key, value) => Some(*self.0.entry(key).or_insert(value)),
            MapOp::Get(key) => self.0.get(&key).copied(),
            MapOp::Remove(key) => self.0.remove(&key),
        })
    }
}

fn dashmap(looks_first: bool) -> Spec<Map> {
    let ops = (0..4, 0..2u8, 0..9u8).prop_map(|(kind, key, value)| match kind {
        0 => MapOp::Insert(key, value),
        1 => MapOp::GetOrInsert(key, value),
        2 => MapOp::Get(key),
        _ => MapOp::Remove(key),
    });
    let perform = move |map: &DashMap<u8, u8>, _, op: &MapOp| match *op {
        MapOp::Insert(key, value) => map.insert(key, value),
        MapOp::GetOrInsert(key, value) if looks_first => {
            let found = map.get(&key).map(|value| *value);
            found.or_else(|| (map.insert(key, value), Some(value)).1)
        }
        MapOp::GetOrInsert(key, value) => Some(*map.entry(key).or_insert(value)),
        MapOp::Get(key) => map.get(&key).map(|value| *value),
        MapOp::Remove(key) => map.remove(&key).map(|(_, value)| value),
    };
    Spec::new(ops, || DashMap::with_shard_amount(2), perform, Map::default())
}

#[test]
fn dashmap_is_linearizable() {
    assert!(dashmap(false).programs(20).assert().warnings().is_empty());
}

#[derive(Clone, Debug)]
enum QueueOp {
    Push(u8),
    ForcePush(u8),
    Pop,
}

#[derive(Clone, Default, PartialEq)]
struct QueueOfTwo(VecDeque<u8>);

impl Model for QueueOfTwo {
    type Op = QueueOp;
    /// The item that came out, or came back.
    type Reply = Option<u8>;

    fn call(&mut self, _: usize, op: &QueueOp) -> Option<Option<u8>> {
        Some(match *op {
            QueueOp::Push(item) if self.0.len() == 2 => Some(item),
            QueueOp::Push(item) | QueueOp::ForcePush(item) => {
                self.0.push_back(item);
                (self.0.len() > 2).then(|| self.0.pop_front().unwrap())
            }
            QueueOp::Pop => self.0.pop_front(),
        })
    }
}

#[test]
fn array_queue_is_linearizable() {
    let ops = prop_oneof![
        (0..9u8).prop_map(QueueOp::Push),
        (0..9u8).prop_map(QueueOp::ForcePush),
        Just(QueueOp::Pop)
    ];
    let perform = |queue: &ArrayQueue<u8>, _, op: &QueueOp| match *op {
        QueueOp::Push(item) => queue.push(item).err(),
        QueueOp::ForcePush(item) => queue.force_push(item),
        QueueOp::Pop => queue.pop(),
    };
    let spec = Spec::new(ops, || ArrayQueue::new(2), perform, QueueOfTwo::default());
    assert!(spec.programs(20).assert().warnings().is_empty());
}

mod failed {
    use super::*;

    /// tokio's manual says so too.
    #[test]
    fn a_cancelled_send_loses_its_item() {
        Check::exhaustive().assert(|| {
            let (tx, mut rx) = mpsc::channel(1);
            block_on(cancellable(tx.send(Tracked::new(7))));
            _ = rx.try_recv().map(Tracked::settle);
        });
    }

    #[test]
    fn a_look_and_then_an_insert() {
        dashmap(true).check(Check::pct(100).shrink_limit(Duration::from_millis(300))).assert();
    }
}
