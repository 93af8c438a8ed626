//! The tests of the gate's scratch crate. `CASE` picks what goes wrong.

use selvedge::check::Check;
use selvedge::sim::{self, sync::Mutex, thread};

fn is(case: &str) -> bool {
    std::env::var("CASE").is_ok_and(|chosen| chosen == case)
}

fn model() {
    let count = Mutex::new(0);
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
    let mut check = Check::exhaustive().label("<b>|[x](y)");
    if !is("unrequired") {
        check = check.must_reach("the end");
    }
    match std::env::var("CASE").as_deref() {
        Ok("disappears") => {}
        Ok("bounded") => drop(check.max_schedules(1).assert(model)),
        Ok("lowered") => drop(check.spurious_wakeups(0).assert(model)),
        Ok("swallowed") => drop(check.run(model)),
        _ => drop(check.assert(model)),
    }
}

#[test]
#[should_panic = "planned"]
fn expected_failure() {
    Check::exhaustive().assert(|| panic!("planned"));
}

#[test]
fn ordinary() {
    assert!(!is("ordinary test fails"), "an ordinary assertion");
    if is("aborts") {
        std::process::abort();
    }
    if is("exits") {
        std::process::exit(0);
    }
}
