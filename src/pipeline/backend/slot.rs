//! The native one-shot slot: the only blocking code under the pipeline.
//!
//! - Locked: the value is stored and taken under the mutex, so no wake-up is
//!   lost. `filled` only lets a waiter skip going to sleep.
//!
//! In a model, `Sim` stands in for this file with its contract. So that it is
//! not taken on trust, `model_tests/native_slot.rs` compiles this same file
//! against the harness's primitives and against unwrapped loom.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::parts::{relax, AtomicBool, Condvar, Instant, Mutex, RELAXES};

#[derive(Debug)]
pub struct OneShot<T> {
    filled: AtomicBool,
    value: Mutex<Option<T>>,
    arrival: Condvar,
}

impl<T> OneShot<T> {
    pub(crate) fn empty() -> Self {
        Self { filled: AtomicBool::new(false), value: Mutex::new(None), arrival: Condvar::new() }
    }

    pub(crate) fn put(&self, value: T) {
        *self.value.lock() = Some(value);
        self.filled.store(true, Ordering::Release);
        self.arrival.notify_one();
    }

    pub(crate) fn is_filled(&self) -> bool {
        self.filled.load(Ordering::Acquire)
    }

    pub(crate) fn take(&self, timeout: Option<Duration>) -> Option<T> {
        // A deadline too far off to represent is no deadline.
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        for round in 0..RELAXES {
            if self.is_filled() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            relax(round);
        }
        let mut value = self.value.lock();
        while value.is_none() {
            match deadline {
                None => self.arrival.wait(&mut value),
                Some(at) if self.arrival.wait_until(&mut value, at).timed_out() => break,
                Some(_) => {}
            }
        }
        value.take()
    }
}
