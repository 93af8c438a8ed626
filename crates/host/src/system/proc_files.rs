//! Paths in `/proc`, which describe the real process and not the schedule.

use std::ffi::CString;

use selvedge_confinement::calls::{subject, text, Call, Subject};
use selvedge_kernel::Result;

use super::refuse;
use crate::process::thread::PROCESS_ID;

/// These would show one thread, or give random bytes that no token holds.
const REFUSED: [&str; 3] = ["self/task", "thread-self", "sys/kernel/random/uuid"];

/// Has `perform` make the call, with `self` in its path in place of the schedule's process id.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn translated(
    call: Call,
    perform: impl FnOnce(Call) -> Result<isize>,
) -> Result<isize> {
    let Some((_, Subject::Path(index))) = subject(call.number()) else { return perform(call) };
    // SAFETY: the caller makes the same promise.
    let rest = unsafe { text(call, index) }.ok().and_then(|path| path.strip_prefix(b"/proc/"));
    let Some(rest) = rest.and_then(|rest| str::from_utf8(rest).ok()) else { return perform(call) };
    let rest = rest
        .strip_prefix(&PROCESS_ID.to_string())
        .map_or(rest.to_owned(), |own| format!("self{own}"));
    if let Some(refused) = REFUSED.iter().find(|refused| rest.starts_with(**refused)) {
        return refuse(format!("/proc/{refused}"));
    }
    let path = CString::new(format!("/proc/{rest}")).expect("it was read up to its NUL");
    perform(call.with(index, path.as_ptr().addr()))
}
