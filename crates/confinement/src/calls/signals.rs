//! Keeping `SIGSYS` ours. If it were blocked, or had another handler, a trapped call would be lost.

use super::raw::Call;
use crate::files::{Error, Result};

/// In the kernel's set of signals, which is one word.
const OURS: u64 = 1 << (libc::SIGSYS - 1);

/// `rt_sigprocmask` or `rt_sigaction`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn make(call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise, and each copy outlives its call.
    unsafe {
        Ok(match call.number() {
            _ if call.word(1) == 0 => call.make(),
            libc::SYS_rt_sigprocmask => {
                let set = call.pointer::<u64>(1).read_unaligned() & !OURS;
                call.with(1, (&raw const set).addr()).make()
            }
            _ if call.int(0) == libc::SIGSYS && crate::files::is_in_view() => {
                return Err(Error::Refused("sigaction, for SIGSYS".to_owned()))
            }
            _ => {
                // A handler, flags, a restorer, and what is blocked meanwhile.
                let mut action = call.pointer::<[u64; 4]>(1).read_unaligned();
                action[3] &= !OURS;
                call.with(1, (&raw const action).addr()).make()
            }
        })
    }
}
