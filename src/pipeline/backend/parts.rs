//! What the native slot is made of. Its model test substitutes other parts.

pub use parking_lot::{Condvar, Mutex};
pub use std::sync::atomic::AtomicBool;
pub use std::time::Instant;

/// How often a waiter steps aside before it sleeps. A hand-off usually
/// comes sooner than a sleep and a wake-up would take.
pub const RELAXES: u32 = 16;

/// Spins for twice as long each round at first, then yields.
pub fn relax(round: u32) {
    if round < 4 {
        (0..4 << round).for_each(|_| std::hint::spin_loop());
    } else {
        std::thread::yield_now();
    }
}
