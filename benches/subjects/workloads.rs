//! The tests that `selvedge test` is timed on.

#![cfg(test)]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// Two threads of `n` atomic additions.
fn additions(n: u64) {
    let total = Arc::new(AtomicU64::new(0));
    let threads = [(); 2].map(|()| {
        let total = total.clone();
        thread::spawn(move || {
            for _ in 0..n {
                total.fetch_add(1, SeqCst);
            }
        })
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(total.load(SeqCst), 2 * n);
}

/// Two senders of two items each, through crossbeam's `bounded(1)`.
fn channel() {
    let (tx, rx) = crossbeam_channel::bounded(1);
    let senders = [tx.clone(), tx].map(|tx| thread::spawn(move || (1..=2).for_each(|i| tx.send(i).unwrap())));
    assert_eq!(rx.iter().sum::<u32>(), 6);
    senders.into_iter().for_each(|thread| thread.join().unwrap());
}

/// Two tokio workers, and three tasks that each send two items through an mpsc of capacity 2.
fn runtime() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    runtime.block_on(async {
        let (tx, mut rx) = tokio::sync::mpsc::channel(2);
        let tasks = [tx.clone(), tx.clone(), tx].map(|tx| {
            tokio::spawn(async move {
                for i in 1..=2u32 {
                    tx.send(i).await.unwrap();
                }
            })
        });
        let mut sum = 0;
        while let Some(i) = rx.recv().await {
            sum += i;
        }
        assert_eq!(sum, 9);
        for task in tasks {
            task.await.unwrap();
        }
    });
}

/// `threads` threads that each lock one mutex `n` times.
fn locks(threads: u64, n: u64) {
    let total = Arc::new(Mutex::new(0));
    let spawn = |_| {
        let total = total.clone();
        thread::spawn(move || {
            for _ in 0..n {
                *total.lock().unwrap() += 1;
            }
        })
    };
    (0..threads).map(spawn).collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(*total.lock().unwrap(), threads * n);
}

/// Single-threaded set-up: about 50 ms in a debug build, and a table of 2 MB.
fn set_up() -> std::collections::HashMap<u64, u64> {
    let mut table = std::collections::HashMap::new();
    for i in 0..100_000u64 {
        table.insert(i.wrapping_mul(0x9e37_79b9_7f4a_7c15), i);
    }
    table
}

#[test]
fn nothing() {}

#[test]
fn atomics() {
    additions(10);
}

#[test]
fn crossbeam() {
    channel();
}

#[test]
fn tokio_mpsc() {
    runtime();
}

#[test]
fn long() {
    locks(4, 10_000);
}

#[test]
fn prefix() {
    let table = set_up();
    additions(10);
    assert_eq!(table[&77_777u64.wrapping_mul(0x9e37_79b9_7f4a_7c15)], 77_777);
}

/// Mostly accesses to plain memory.
#[test]
fn memory() {
    let map = Mutex::new(std::collections::BTreeMap::new());
    let fill = |thread: u64| (0..300u64).for_each(|i| _ = map.lock().unwrap().insert(i * 7919 % 1000 + thread, i.to_string()));
    thread::scope(|scope| (0..2).for_each(|thread| _ = scope.spawn(move || fill(thread))));
}

/// It only computes: it hashes, formats, sorts and allocates.
#[test]
fn one_thread() {
    for _ in 0..3 {
        let mut keys = Vec::from_iter(set_up().keys().map(u64::to_string));
        keys.sort();
        assert_eq!(std::collections::BTreeSet::from_iter(keys).len(), 100_000);
    }
}

/// A schedule can tell the benchmark something only by failing. The figure is in KiB.
#[test]
fn tells_its_peak_memory() {
    let megabytes: usize = std::env::var("MEGABYTES").unwrap().parse().unwrap();
    let mut bytes = vec![0u8; megabytes * 1_000_000];
    let (first, second) = bytes.split_at_mut(megabytes * 500_000);
    thread::scope(|scope| (scope.spawn(|| first.fill(1)), second.fill(2)).1);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    panic!("{}", status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap());
}
