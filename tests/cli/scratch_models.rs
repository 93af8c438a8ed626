//! The tests of the gate's scratch crate. `CASE` picks what goes wrong.

use selvedge::check::Check;
use selvedge::sim::{self, sync::Mutex, thread};

fn is(case: &str) -> bool {
    std::env::var("CASE").is_ok_and(|chosen| chosen == case)
}

fn recurse(depth: u64) -> u64 {
    if std::hint::black_box(true) { std::hint::black_box([recurse(depth + 1); 64])[0] } else { depth }
}

/// Lets a check and the test beside it wait for each other, on the first run.
static BESIDE: std::sync::Barrier = std::sync::Barrier::new(2);

fn is_beside_a_check() -> bool {
    is("aborts beside a check") && !std::env::args().any(|word| word == "--exact")
}

fn model() {
    let count = Mutex::new(0);
    if is("vacuous") || is("sampled, vacuous") {
        thread::spawn(|| sim::reach("the end")).join().unwrap();
        return;
    }
    if is("overflows") {
        recurse(0);
    }
    thread::scope(|scope| {
        for _ in 0..if is("more schedules") { 3 } else { 2 } {
            let name = "a|b `c` <img src=x> end; %% *d*\n#e".to_owned();
            thread::Builder::new().name(name).spawn_scoped(scope, || *count.lock().unwrap() += 1).unwrap();
        }
    });
    if !is("unreached") && !is("unrequired") {
        sim::reach("the end");
    }
    if is("fails") || is("swallowed") {
        drop((count.lock(), count.lock()));
    }
}

#[test]
#[cfg_attr(feature = "ignore", ignore)]
fn proof() {
    print!(".");
    let mut check = Check::exhaustive().label("<b>|[x](y)");
    if !is("unrequired") {
        check = check.must_reach("the end");
    }
    match std::env::var("CASE").as_deref() {
        Ok("disappears") => {}
        Ok("sampled" | "sampled, vacuous") => drop(Check::pct(30).assert(model)),
        _ if is_beside_a_check() => drop(check.assert(|| (0..2).for_each(|_| _ = BESIDE.wait()))),
        Ok("bounded") => drop(check.max_schedules(1).assert(model)),
        Ok("lowered") => drop(check.spurious_wakeups(0).assert(model)),
        Ok("sequential") => drop(check.sequential_consistency().assert(model)),
        Ok("one preemption") => drop(check.preemption_bound(1).deny_lost_wakeups().assert(model)),
        Ok("no preemption") => drop(check.preemption_bound(0).deny_lost_wakeups().assert(model)),
        Ok("swallowed") => drop(check.run(model)),
        _ => drop(check.assert(model)),
    }
}

#[test]
#[should_panic = "planned"]
fn expected_failure() {
    print!(".");
    Check::exhaustive().assert(|| panic!("planned"));
}

#[test]
fn ordinary() {
    assert!(!is("ordinary test fails"), "an ordinary assertion");
    if is("hangs") {
        let _socket = std::env::var("SOCKET").map(std::os::unix::net::UnixStream::connect);
        loop {
            std::thread::park();
        }
    }
    if is("exits after other tests") {
        println!("running 1 test\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured");
        std::process::exit(0);
    }
    if is("leaves a child") {
        std::process::Command::new("sleep").arg("3600").spawn().unwrap();
    }
    if is_beside_a_check() {
        BESIDE.wait();
    }
    if is("aborts") || is("aborts beside a check") {
        std::process::abort();
    }
    if is("exits") {
        std::process::exit(0);
    }
}
