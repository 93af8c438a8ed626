//! Calls by which a model talks to the search.

use std::fmt::Display;
use std::panic::Location;
use std::rc::Rc;

use crate::engine::exec::Context;

/// Has the search try each value in `0..values`: a way to inject a fault at
/// every position. Outside a check it returns 0.
///
/// # Panics
/// If `values` is 0.
///
/// ```
/// use selvedge::{check::Check, sim};
///
/// let report = Check::exhaustive().assert(|| assert!(sim::choose(3) < 3));
/// assert_eq!(report.schedules(), 3);
/// ```
#[track_caller]
pub fn choose(values: usize) -> usize {
    assert!(values > 0, "`choose(0)` has no value to return");
    let site = Location::caller();
    Context::current().map_or(0, |cx| cx.choose(values, site))
}

/// Declares that the threads which `spawn` starts are interchangeable, so that a proof
/// need not try each of them in each role. Outside a check it only calls `spawn`.
///
/// They must run the same code on the same data, and nothing may tell them apart: not an
/// index, a name or a `Thread`, nor which of their handles gives which result. If
/// something does, the proof may miss a failure. Join them all at once: if a thread acts
/// between two joins, or polls a handle, the declaration is ignored.
///
/// With `n` threads it divides the schedules by up to `n!`. It saves none if they
/// begin with a timed wait, or if two threads of the model spin at once.
///
/// ```
/// use selvedge::check::Check;
/// use selvedge::sim::{self, sync::Mutex, thread};
///
/// let report = Check::exhaustive().assert(|| {
///     let count = Mutex::new(0);
///     let add = || *count.lock().unwrap() += 1;
///     thread::scope(|scope| sim::identical_threads(|| (0..5).for_each(|_| _ = scope.spawn(add))));
///     assert_eq!(count.into_inner().unwrap(), 5);
/// });
/// assert_eq!(report.schedules(), 1); // 120 without the declaration
/// ```
pub fn identical_threads<R>(spawn: impl FnOnce() -> R) -> R {
    struct Group(Rc<Context>);

    impl Drop for Group {
        fn drop(&mut self) {
            self.0.end_identical_threads();
        }
    }

    let _group = Context::current().inspect(|cx| cx.begin_identical_threads()).map(Group);
    spawn()
}

/// Marks a point that [`Check::must_reach`](crate::check::Check::must_reach) can
/// require, so that a pass that never got here fails.
///
/// ```
/// use selvedge::{check::Check, sim};
///
/// let check = Check::exhaustive().must_reach("retry");
/// assert!(check.run(|| {}).is_err());
/// check.assert(|| sim::reach("retry"));
/// ```
pub fn reach(point: &str) {
    if let Some(cx) = Context::current() {
        cx.reach(point);
    }
}

/// Adds a line to the timeline. Unlike `println!`, it is shown only for the
/// failing schedule. Outside a check it does nothing.
///
/// ```
/// use selvedge::{check::Check, sim};
///
/// let failure = Check::exhaustive().run(|| {
///     sim::log(format_args!("{} jobs left", 2));
///     panic!();
/// });
/// assert!(failure.unwrap_err().to_string().contains("2 jobs left"));
/// ```
#[track_caller]
pub fn log(line: impl Display) {
    if let Some(cx) = Context::current() {
        cx.log(line.to_string(), Location::caller());
    }
}

/// Waits until every other thread has finished or is blocked. Pending timeouts
/// fire first; a thread that keeps polling counts as blocked in the end.
///
/// # Panics
/// Outside a check, where there is no way to tell.
///
/// ```
/// use selvedge::{check::Check, sim};
///
/// Check::exhaustive().assert(|| {
///     let (tx, rx) = sim::sync::mpsc::sync_channel(0);
///     sim::thread::spawn(move || tx.send(1));
///     sim::wait_until_blocked();
///     assert_eq!(rx.try_recv(), Ok(1));
/// });
/// ```
#[track_caller]
pub fn wait_until_blocked() {
    let cx = Context::current().expect("`wait_until_blocked` works only inside a check");
    cx.wait_until_blocked(Location::caller());
}
