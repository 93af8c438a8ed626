//! The harness, as its users meet it.

#![cfg(feature = "loom")]

mod bad_models;
mod counted;
mod coverage;
mod hidden_state;
mod identical_threads;
mod large_models;
mod limits;
mod lost_wakeups;
mod memory;
mod neighbour;
mod primitives;
mod reports;
mod scouts;
mod spins;
mod tasks;
mod threads;
mod time;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use selvedge::check::{Check, Failure, FailureKind};
use selvedge::sim::thread;

const SECOND: std::time::Duration = std::time::Duration::from_secs(1);

fn engines() -> [Check; 4] {
    let skips_loom = std::env::var_os("SELVEDGE_UNDER_VALGRIND").is_some();
    let second = if skips_loom { Check::unreduced() } else { Check::loom() };
    // Scouts could find an outcome that the proof had lost.
    [Check::exhaustive().without_scouts(), second, Check::pct(1_000), Check::random(1_000)]
}

/// Runs both at once.
fn race<A: Send, B>(other: impl FnOnce() -> A + Send, own: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (other, own) = (scope.spawn(other), own());
        (other.join().unwrap(), own)
    })
}

/// Every value that `body` can return.
fn outcomes_under<T: Ord + Send + 'static>(check: Check, body: fn() -> T) -> Vec<T> {
    let found = Arc::new(Mutex::new(BTreeSet::new()));
    let sink = found.clone();
    let report = check.run(move || {
        let outcome = body();
        sink.lock().unwrap().insert(outcome);
    });
    let report = report.unwrap();
    assert!(!report.to_string().contains("schedule limit"), "{report}");
    let found = std::mem::take(&mut *found.lock().unwrap());
    found.into_iter().collect()
}

/// All four searches find exactly these outcomes.
#[track_caller]
fn assert_outcomes<T: Ord + Send + std::fmt::Debug + 'static>(expected: &[T], body: fn() -> T) {
    for check in engines() {
        assert_eq!(outcomes_under(check.clone(), body), expected, "{check:?}");
    }
}

/// All four searches fail this way. Returns the exhaustive search's failure.
#[track_caller]
fn assert_fails(
    kind: FailureKind,
    phrase: &str,
    body: impl Fn() + Clone + Send + Sync + 'static,
) -> Failure {
    let failures = engines().map(|check| check.max_steps(2_000).run(body.clone()).unwrap_err());
    for failure in &failures {
        assert!(failure.kind() == kind && failure.to_string().contains(phrase), "{failure}");
    }
    failures[0].clone()
}
