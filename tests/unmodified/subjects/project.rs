//! Tests whose verdicts depend on the project's settings.

#![cfg(test)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

fn additions(turns: u32, add: fn(&AtomicU32)) {
    let total = AtomicU32::new(0);
    thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| (0..turns).for_each(|_| add(&total)))));
    assert_eq!(total.into_inner(), 2 * turns);
}

fn add(total: &AtomicU32) {
    total.fetch_add(1, SeqCst);
}

#[test]
fn small() {
    additions(2, add)
}

#[test]
fn large() {
    additions(40, add)
}

#[test]
fn larger() {
    additions(60, add)
}

#[test]
fn lost_update() {
    additions(1, |total| total.store(total.load(SeqCst) + 1, SeqCst))
}

#[test]
fn racy() {
    static mut COUNT: u32 = 0;
    additions(1, |total| (unsafe { COUNT += 1 }, add(total)).1)
}

#[test]
fn alone() {}

#[test]
fn endless() {
    loop {
        std::hint::black_box(());
    }
}
