//! What the functions on a model thread's stack say about a fault.

use std::io;
use std::sync::OnceLock;

use crate::memory::callers;
use crate::process::lookups::{is_within, Function, Lookups};

/// What a return address is in. The first two are about its innermost function that is not std's.
pub(super) const NOT_STD: u8 = 1;
pub(super) const TEST: u8 = 2;
pub(super) const EXEMPT: u8 = 4;
/// `Result::unwrap` or `expect`, as it panics.
pub(super) const UNWRAP: u8 = 8;
pub(super) const DESTRUCTOR: u8 = 16;
/// An async runtime's wait for its timers, and a call that makes such a timer.
pub(super) const DRIVER: u8 = 32;
pub(super) const NEW_TIMER: u8 = 64;
/// A wait of std's that reads the clock for its own timeout.
pub(super) const TIMED_WAIT: u8 = 128;

const TIMED_WAITS: [&str; 3] = ["recv_timeout", "wait_timeout_while", "connect_timeout"];
const DRIVERS: [&str; 2] = ["tokio::runtime::time::Driver", "async_io::reactor"];
const TIMERS: [&str; 2] = ["tokio::time", "async_io::Timer"];
const TIMER_MAKERS: [&str; 4] = ["sleep", "timeout", "interval", "after"];

static CODE: OnceLock<Lookups> = OnceLock::new();

/// `test` is the path of the test's own function.
pub(super) fn prepare(test: String, exempt: Vec<String>) -> io::Result<()> {
    let code = Lookups::new(Box::new(move |functions, _| {
        let owner = functions.iter().find(|function| !function.is_of_std);
        let any = |is_it: &dyn Fn(&Function) -> bool| functions.iter().any(is_it);
        let is_under =
            |parents: &[&str], path: &str| parents.iter().any(|parent| is_within(path, parent));
        let is_named = |names: &[&str], path: &str| {
            path.rsplit("::").next().is_some_and(|name| names.contains(&name))
        };
        let bits = [
            (NOT_STD, owner.is_some()),
            (TEST, owner.is_some_and(|owner| owner.path == test)),
            (EXEMPT, any(&|own| exempt.iter().any(|parent| is_within(&own.path, parent)))),
            (UNWRAP, any(&|own| own.path == "core::result::unwrap_failed")),
            (DESTRUCTOR, any(&|own| !own.is_of_std && is_named(&["drop"], &own.path))),
            (TIMED_WAIT, any(&|own| own.is_of_std && is_named(&TIMED_WAITS, &own.path))),
            (DRIVER, any(&|own| is_under(&DRIVERS, &own.path))),
            (
                NEW_TIMER,
                any(&|own| is_under(&TIMERS, &own.path) && is_named(&TIMER_MAKERS, &own.path)),
            ),
        ];
        bits.iter().filter(|(_, is_so)| *is_so).map(|(bit, _)| bit).sum()
    }))?;
    CODE.get_or_init(|| code);
    Ok(())
}

/// The calling thread's return addresses, innermost first.
#[inline(never)]
pub(super) fn stack() -> Vec<usize> {
    callers().collect()
}

/// The first lookup of an address is slow, so ask only what is needed.
pub(super) fn is(address: usize, bit: u8) -> bool {
    CODE.get().is_some_and(|code| code.get(address) & bit != 0)
}

pub(super) fn has(stack: &[usize], bit: u8) -> bool {
    stack.iter().any(|&address| is(address, bit))
}

/// Whether the innermost function that is not std's is the test's own, or a closure in it.
pub(super) fn is_in_test(stack: &[usize]) -> bool {
    stack.iter().find(|&&address| is(address, NOT_STD)).is_some_and(|&address| is(address, TEST))
}
