//! A crate that does depend on selvedge.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use selvedge::check::Check;
use selvedge::sim;

fn lost_update() {
    let count = parking_lot::Mutex::new(0);
    let add = || {
        let seen = *count.lock();
        *count.lock() = seen + 1;
    };
    std::thread::scope(|scope| {
        scope.spawn(add);
        add();
    });
    assert_eq!(count.into_inner(), 2);
}

#[test]
fn a_check_sees_a_dependency() {
    static COUNT: AtomicU8 = AtomicU8::new(0);
    assert!(Check::random(200).run(lost_update).is_err());
    Check::exhaustive().must_reach("second").assert(|| {
        let other = std::thread::spawn(|| COUNT.fetch_add(1, SeqCst));
        if COUNT.fetch_add(1, SeqCst) == 1 {
            sim::reach("second");
        }
        assert!(other.join().unwrap() < 2);
    });
}

#[test]
fn a_check_fails() {
    Check::random(200).assert(lost_update);
}

#[test]
fn a_sample_is_not_a_proof() {
    Check::random(5).assert(|| _ = sim::choose(100));
}

#[test]
fn a_check_cannot_model_everything() {
    Check::exhaustive().assert(|| drop(std::process::Command::new("true").status()));
}

#[test]
fn chooses_and_reaches() {
    sim::reach(&sim::choose(3).to_string());
}
