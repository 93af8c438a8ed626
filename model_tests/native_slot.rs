//! The native slot is the one piece of blocking code that `Sim` replaces. Here
//! its source file is compiled twice more: on the harness's primitives, and on
//! unwrapped loom, for a second opinion on its memory ordering.

#![expect(clippy::duplicate_mod, reason = "one file, on two sets of primitives")]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use selvedge::sim;

use crate::support::*;

/// parking_lot's signatures on std-shaped primitives.
macro_rules! parts {
    ($($root:ident)::+) => {
        pub mod parts {
            use std::ops::{Deref, DerefMut};

            pub use selvedge::sim::time::Instant;
            pub use $($root)::+::sync::atomic::AtomicBool;
            use $($root)::+::sync;

            pub const RELAXES: u32 = 1;

            pub fn relax(_round: u32) {}

            #[derive(Debug)]
            pub struct Mutex<T>(sync::Mutex<T>);
            pub struct Guard<'a, T>(Option<sync::MutexGuard<'a, T>>);
            #[derive(Debug)]
            pub struct Condvar(sync::Condvar);

            impl<T> Mutex<T> {
                pub fn new(value: T) -> Self {
                    Self(sync::Mutex::new(value))
                }

                pub fn lock(&self) -> Guard<'_, T> {
                    Guard(Some(self.0.lock().unwrap()))
                }
            }

            impl<T> Deref for Guard<'_, T> {
                type Target = T;

                fn deref(&self) -> &T {
                    self.0.as_ref().unwrap()
                }
            }

            impl<T> DerefMut for Guard<'_, T> {
                fn deref_mut(&mut self) -> &mut T {
                    self.0.as_mut().unwrap()
                }
            }

            impl Condvar {
                pub fn new() -> Self {
                    Self(sync::Condvar::new())
                }

                pub fn notify_one(&self) {
                    self.0.notify_one();
                }

                pub fn wait<T>(&self, guard: &mut Guard<'_, T>) {
                    guard.0 = Some(self.0.wait(guard.0.take().unwrap()).unwrap());
                }

                pub fn wait_until<T>(&self, guard: &mut Guard<'_, T>, deadline: Instant) -> sync::WaitTimeoutResult {
                    let (inner, result) = self.0.wait_timeout(guard.0.take().unwrap(), deadline - Instant::now()).unwrap();
                    guard.0 = Some(inner);
                    result
                }
            }
        }
    };
}

#[path = "../src/pipeline/backend"]
mod on_harness {
    parts!(selvedge::sim);
    pub mod slot;
}

#[path = "../src/pipeline/backend"]
mod on_loom {
    parts!(loom);
    pub mod slot;
}

#[test]
fn a_wait_ends_with_the_value_or_after_its_deadline() {
    prove(&["untimed", "in time", "timed out"], || {
        let slot = Arc::new(on_harness::slot::OneShot::empty());
        let filler = slot.clone();
        sim::thread::spawn(move || filler.put(7));
        let (start, timeout) =
            (sim::time::Instant::now(), (sim::choose(2) == 1).then_some(TIMEOUT));
        match slot.take(timeout) {
            Some(value) => {
                assert_eq!(value, 7);
                reach_either(timeout.is_some(), "in time", "untimed");
            }
            None => {
                assert!(start.elapsed() >= timeout.expect("an untimed wait gave up"));
                assert_eq!(slot.take(None), Some(7));
                sim::reach("timed out");
            }
        }
    });
}

#[test]
fn a_filled_slot_publishes_what_came_before() {
    prove(&["seen filled", "waited"], || {
        let (slot, data) =
            (on_harness::slot::OneShot::empty(), sim::sync::atomic::AtomicU8::new(0));
        sim::thread::scope(|scope| {
            scope.spawn(|| {
                data.store(1, Relaxed);
                slot.put(7);
            });
            let is_filled = slot.is_filled();
            reach_either(is_filled, "seen filled", "waited");
            assert!(!is_filled || data.load(Relaxed) == 1);
            assert_eq!((slot.take(None), data.load(Relaxed)), (Some(7), 1));
        });
    });
}

#[test]
fn on_unwrapped_loom_a_filled_slot_publishes_what_came_before() {
    loom::model(|| {
        let shared = loom::sync::Arc::new((
            on_loom::slot::OneShot::empty(),
            loom::sync::atomic::AtomicU8::new(0),
        ));
        let filler = shared.clone();
        let thread = loom::thread::spawn(move || {
            filler.1.store(1, Relaxed);
            filler.0.put(7);
        });
        if shared.0.is_filled() {
            assert_eq!(shared.1.load(Relaxed), 1);
        }
        assert_eq!(shared.0.take(None), Some(7));
        thread.join().unwrap();
    });
}
