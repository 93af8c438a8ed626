//! The checks that wrote `reports` and `baseline.json`: one for each shape of report.

use std::time::Duration;

use selvedge::check::Check;
use selvedge::sim::sync::atomic::{AtomicU8, Ordering::Relaxed};
use selvedge::sim::{self, sync::Mutex, thread};

fn contend() {
    let count = Mutex::new(0);
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| *count.lock().unwrap() += 1)));
    sim::reach("the end");
}

#[test]
fn every_search() {
    for check in [Check::exhaustive(), Check::unreduced(), Check::loom(), Check::pct(20), Check::random(20)] {
        check.must_reach("the end").assert(contend);
    }
}

#[test]
fn limits() {
    Check::exhaustive().label("by count").max_schedules(2).assert(contend);
    Check::exhaustive().label("by time").time_limit(Duration::ZERO).assert(contend);
    Check::exhaustive().early_timeouts(3).spurious_wakeups(0).yields(7).allow_blocked_threads().assert(contend);
}

#[test]
fn warnings() {
    Check::exhaustive().assert(|| thread::spawn(|| ()).join().unwrap());
    Check::exhaustive().assert(|| AtomicU8::new(0).store(1, Relaxed));
}

#[test]
fn failures() {
    let relock = || {
        let mutex = Mutex::new(());
        thread::scope(|scope| _ = scope.spawn(|| drop((mutex.lock(), mutex.lock()))));
    };
    let token = Check::exhaustive().run(relock).unwrap_err().token();
    Check::replay(&token).run(relock).unwrap_err();
    Check::exhaustive().run(|| panic!("planned")).unwrap_err();
    Check::exhaustive().max_steps(200).run(|| loop { thread::yield_now() }).unwrap_err();
    Check::exhaustive().must_reach("nowhere").run(|| ()).unwrap_err();
    Check::exhaustive().workers(0).run(|| ()).unwrap_err();
}

#[test]
#[ignore = "leaves a report that is still running"]
fn dies() {
    Check::exhaustive().assert(|| std::process::exit(3));
}
