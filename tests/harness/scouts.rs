//! A shallow failure comes early, and a pass is still the proof's alone.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::Arc;
use std::time::Duration;

use selvedge::check::{Check, Coverage, FailureKind};
use selvedge::sim::{self, sync::atomic::AtomicU32, sync::Mutex, thread};

use crate::large_models::{elastic_pool, skipped_stage, torn_pair, Crowd};

/// Three threads take one lock three times each, in 1,680 orders.
pub fn nine_turns() {
    let mutex = Mutex::new(());
    let turns = || (0..3).for_each(|_| drop(mutex.lock()));
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(turns)));
}

#[test]
fn scouts_find_what_the_proof_puts_off() {
    let bodies: [fn(); 3] = [
        || torn_pair(Crowd::Writers(30)),
        || skipped_stage(Crowd::Writers(30)),
        || skipped_stage(Crowd::Bystanders(10)),
    ];
    for body in bodies {
        let check = Check::exhaustive().max_schedules(200).shrink_limit(Duration::ZERO);
        assert_eq!(check.clone().without_scouts().assert(body).coverage(), Coverage::Bounded);
        let failure = check.run(body).unwrap_err();
        assert_eq!(
            Check::replay(&failure.token()).run(body).unwrap_err().kind(),
            FailureKind::Panic
        );
    }
}

#[test]
fn a_busy_worker_that_counts_as_spare_is_found_alike_on_any_number_of_workers() {
    let check = Check::exhaustive().max_schedules(500);
    let [one, three] = [1, 3].map(|workers| {
        let failure = check.clone().workers(workers).run(|| elastic_pool(true)).unwrap_err();
        assert_eq!((failure.kind(), failure.preemptions()), (FailureKind::Deadlock, 1));
        failure.to_string().split("replay:").next().unwrap().to_owned()
    });
    assert_eq!(one, three);
    check.run(|| elastic_pool(false)).unwrap();
}

#[test]
fn a_pass_counts_the_proof_apart_from_its_scouts() {
    let [one, two] = [1, 2].map(|workers| {
        let runs = Arc::new(AtomicU64::new(0));
        let counter = runs.clone();
        let report = Check::exhaustive().workers(workers).assert(move || {
            counter.fetch_add(1, SeqCst);
            nine_turns();
        });
        assert_eq!((report.coverage(), report.schedules()), (Coverage::Exhaustive, 1_680));
        assert_eq!(report.schedules() + report.scouted(), runs.load(SeqCst));
        assert_eq!((report.estimate(), report.preemption_bound()), (None, None));
        report.scouted()
    });
    assert!(one == two && one > 0);
    assert_eq!(Check::exhaustive().without_scouts().assert(nine_turns).scouted(), 0);
    assert_eq!(Check::exhaustive().assert(|| _ = sim::choose(3)).scouted(), 0);
}

fn whoever_drops_last(see: fn(bool)) {
    let shared = Arc::new(AtomicU32::new(0));
    let own = shared.clone();
    let worker = thread::spawn(move || own.store(1, SeqCst));
    see(shared.load(SeqCst) == 1 && Arc::strong_count(&shared) > 1);
    worker.join().unwrap();
}

#[test]
fn scouts_switch_where_only_hidden_state_can_tell() {
    let body = || whoever_drops_last(|is_still_held| assert!(!is_still_held));
    let failure = Check::exhaustive().run(body).unwrap_err();
    assert!(Check::replay(&failure.token()).run(body).is_err());
    assert_eq!(Check::exhaustive().hidden_switches(0).assert(body).scouted(), 0);
}

#[test]
fn only_the_proof_reaches_a_point() {
    let body = || whoever_drops_last(|is_held| sim::reach(if is_held { "held" } else { "free" }));
    let report = Check::exhaustive().assert(body);
    assert!(report.reached("free") && !report.reached("held"));
}

#[test]
fn a_real_lock_that_stalls_a_scout_is_a_warning() {
    let report = Check::exhaustive().stall_limit(Duration::from_millis(500)).run(|| {
        let (real, flag) = (std::sync::Mutex::new(()), AtomicU32::new(0));
        thread::scope(|scope| {
            scope.spawn(|| (flag.load(SeqCst) == 1).then(|| drop(real.lock())));
            let _guard = real.lock();
            flag.store(1, SeqCst);
        });
    });
    let report = report.unwrap();
    assert_eq!(report.coverage(), Coverage::Exhaustive);
    assert!(
        report.warnings()[0]
            .starts_with("scouting stopped early, because thread 1 has taken no step"),
        "{report}"
    );
}

#[test]
fn a_proof_that_stalls_on_a_scouts_lock_says_so() {
    static LOG: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let body = || {
        let count = Mutex::new(0);
        let add = || {
            let count = count.lock().unwrap();
            let _log = LOG.lock();
            drop(count);
        };
        thread::scope(|scope| (0..5).for_each(|_| _ = scope.spawn(add)));
    };
    let check = Check::exhaustive().stall_limit(Duration::from_millis(500));
    check.clone().hidden_switches(0).assert(body);
    let failure = check.run(body).unwrap_err();
    assert!(failure.to_string().contains("a scout stalled earlier"), "{failure}");
}

#[test]
fn a_long_schedule_gets_few_scouts_after_its_proof() {
    let report = Check::exhaustive().assert(|| {
        let count = AtomicU32::new(0);
        let add = || (0..20_000).for_each(|_| _ = count.fetch_add(1, SeqCst));
        thread::scope(|scope| _ = scope.spawn(add));
    });
    assert_eq!((report.schedules(), report.scouted()), (1, 10));
}
