//! A `no_std` crate of the 2015 edition.

#![no_std]

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub fn add(count: &AtomicUsize) {
    count.store(count.load(SeqCst) + 1, SeqCst);
}

#[test]
fn in_no_std() {
    let count = AtomicUsize::new(0);
    add(&count);
    assert_eq!(count.into_inner(), 1);
}

#[test]
fn try() {}
