//! A crate with a feature, a flag and an allocator of its own.

#![cfg(test)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

struct Counting(AtomicUsize);

thread_local!(static OWN: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static LIVE: Counting = Counting(AtomicUsize::new(0));

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), SeqCst);
        OWN.set(OWN.get() + 1);
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), SeqCst);
        System.dealloc(block, layout)
    }
}

#[test]
fn counts_allocations() {
    std::thread::spawn(|| vec![1]).join().unwrap();
    let (live, own) = (LIVE.0.load(SeqCst), OWN.get());
    let block = std::hint::black_box(vec![0u8; 1000]);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!((LIVE.0.load(SeqCst), OWN.get()), (live + 1000, own + 1));
    drop(block);
    assert_eq!(LIVE.0.load(SeqCst), live);
}

#[test]
fn races_in_no_std() {
    let count = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| counter::add(&count));
        counter::add(&count);
    });
    assert_eq!(count.into_inner(), 2);
}

#[test]
fn sees_its_flags() {
    assert!(cfg!(all(feature = "extra", flagged)));
}
