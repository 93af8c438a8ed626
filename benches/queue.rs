//! The queue against crossbeam-channel and kanal.

use std::thread;

use selvedge::{OwnedCoordinator, QueueConfig};

use crate::table::{medians, row, Target};

const SHAPES: [(usize, usize); 3] = [(1, 1), (4, 1), (4, 4)];
const BATCH: u64 = 64;
const ROUNDS: usize = 7;

/// Sends `0..items` in equal shares, and checks the sum that comes out.
fn transfer<S: Clone + Send, R: Clone + Send>(
    (producers, consumers): (usize, usize),
    items: u64,
    (sender, receiver): (S, R),
    produce: impl Fn(S, std::ops::Range<u64>) + Sync,
    consume: impl Fn(R) -> u64 + Sync,
) {
    let (produce, consume, share) = (&produce, &consume, items / producers as u64);
    let total: u64 = thread::scope(|scope| {
        for (index, sender) in (0..).zip(vec![sender; producers]) {
            scope.spawn(move || produce(sender, index * share..(index + 1) * share));
        }
        let consumers: Vec<_> = vec![receiver; consumers]
            .into_iter()
            .map(|receiver| scope.spawn(move || consume(receiver)))
            .collect();
        consumers.into_iter().map(|consumer| consumer.join().unwrap()).sum()
    });
    assert_eq!(total, items * (items - 1) / 2);
}

fn batches(items: std::ops::Range<u64>) -> impl Iterator<Item = Vec<u64>> {
    items.step_by(BATCH as usize).map(|first| (first..first + BATCH).collect())
}

fn ours(shape: (usize, usize), capacity: usize, items: u64, is_batched: bool) {
    let pipeline = OwnedCoordinator::new();
    let ends = pipeline.queue(QueueConfig::fifo("bench", capacity)).unwrap();
    transfer(
        shape,
        items,
        ends,
        |tx, items| {
            if is_batched {
                batches(items).for_each(|batch| tx.enqueue_many(batch).unwrap());
            } else {
                items.for_each(|item| tx.enqueue(item).unwrap());
            }
            tx.finish();
        },
        |rx| {
            if is_batched {
                std::iter::from_fn(|| rx.dequeue_many(BATCH as usize).unwrap())
                    .map(|batch| batch.iter().sum::<u64>())
                    .sum()
            } else {
                std::iter::from_fn(|| rx.dequeue().unwrap()).sum()
            }
        },
    );
}

fn crossbeam(shape: (usize, usize), capacity: usize, items: u64) {
    transfer(
        shape,
        items,
        crossbeam_channel::bounded(capacity),
        |tx, items| items.for_each(|item| tx.send(item).unwrap()),
        |rx| rx.iter().sum(),
    );
}

fn crossbeam_vecs(shape: (usize, usize), capacity: usize, items: u64) {
    transfer(
        shape,
        items,
        crossbeam_channel::bounded(capacity / BATCH as usize),
        |tx, items| batches(items).for_each(|batch| tx.send(batch).unwrap()),
        |rx| rx.iter().map(|batch: Vec<u64>| batch.iter().sum::<u64>()).sum(),
    );
}

fn kanal(shape: (usize, usize), capacity: usize, items: u64) {
    transfer(
        shape,
        items,
        kanal::bounded(capacity),
        |tx, items| items.for_each(|item| tx.send(item).unwrap()),
        |rx| rx.sum(),
    );
}

fn compare(
    work: &str,
    (producers, consumers): (usize, usize),
    items: u64,
    [ours, peer]: [f64; 2],
    target: f64,
) {
    let rate = |time: f64| items as f64 / time / 1e6;
    let figures = format!("{:.1} M items/s; peer {:.1}", rate(ours), rate(peer));
    row(
        &format!("Queue, {producers}P{consumers}C, {work}"),
        peer / ours,
        Target::AtLeast(target),
        &figures,
    );
}

pub fn batch_rows() {
    for shape in SHAPES {
        let items = 1 << 24;
        let times = medians(
            ROUNDS,
            [&|| ours(shape, 1024, items, true), &|| crossbeam_vecs(shape, 1024, items)],
        );
        compare("batches of 64: over crossbeam's Vecs", shape, items, times, 1.0);
    }
}

pub fn run() {
    for shape in SHAPES {
        let items = 1 << 21;
        let [own, first, second] = medians(
            ROUNDS,
            [&|| ours(shape, 1024, items, false), &|| crossbeam(shape, 1024, items), &|| {
                kanal(shape, 1024, items)
            }],
        );
        compare("capacity 1024: over crossbeam-channel", shape, items, [own, first], 2.0);
        compare("capacity 1024: over kanal", shape, items, [own, second], 1.0);
    }
    batch_rows();
    for shape in SHAPES {
        let items = 1 << 17;
        let times = medians(ROUNDS, [&|| ours(shape, 1, items, false), &|| kanal(shape, 1, items)]);
        compare("capacity 1: over kanal", shape, items, times, 0.7);
    }
}
