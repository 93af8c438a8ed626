//! What the generated litmus tests run on. They are added at the end.

#![cfg(test)]

use std::cell::UnsafeCell;
use std::sync::atomic::{fence, AtomicU32, Ordering::*};

struct Plain(UnsafeCell<u32>);

unsafe impl Sync for Plain {}

impl Plain {
    /// It happens only if the thread's `last` read found this value, or there was none.
    fn touch(&self, writes: bool, last: Option<u32>, after: u32) {
        match last.is_none_or(|last| last == after) {
            true if writes => unsafe { *self.0.get() = 1 },
            true => _ = std::hint::black_box(unsafe { *self.0.get() }),
            false => {}
        }
    }
}

fn found(result: Result<u32, u32>) -> u32 {
    result.unwrap_or_else(|found| found)
}

/// The `number` picks the kind of memory.
fn run(number: usize, threads: &[fn(&[AtomicU32; 3], &Plain)]) {
    static STATIC: Plain = Plain(UnsafeCell::new(0));
    let (on_stack, on_heap) = (Plain(UnsafeCell::new(0)), Box::new(Plain(UnsafeCell::new(0))));
    let (atomics, cell) = (&Default::default(), [&STATIC, &on_stack, &on_heap][number / 3 % 3]);
    std::thread::scope(|scope| threads.iter().for_each(|thread| _ = scope.spawn(move || thread(atomics, cell))));
}

