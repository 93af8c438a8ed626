//! Setting and reading a timer descriptor.

use std::time::Duration;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::Context;
use selvedge_kernel::{downcast, Descriptor, Error, Result, Timer};

use super::steps::{self, Attempt, Plan};
use crate::system::time::{span, to_timespec};

/// `timerfd_settime` or `timerfd_gettime`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    let sets = call.number() == libc::SYS_timerfd_settime;
    let (name, old) = if sets { (&"timerfd_settime", 3) } else { (&"timerfd_gettime", 1) };
    let plan = |own: &dyn Descriptor, plan: &mut Plan| {
        plan.add(own);
        plan.reads_clock = true;
    };
    // SAFETY: the caller makes the same promise.
    steps::on(cx, name, call.int(0), &plan, &mut |own, now| unsafe {
        let timer = downcast::<Timer>(own.clone()).ok_or(Error::Number(libc::EINVAL))?;
        let (left, interval) = timer.setting(now);
        if sets {
            let new =
                call.pointer::<libc::itimerspec>(2).as_ref().ok_or(Error::Number(libc::EFAULT))?;
            let (value, interval) =
                (span(&new.it_value)?, span(&new.it_interval)?.unwrap_or_default());
            let deadline = |value: Duration| match call.int(1) & libc::TFD_TIMER_ABSTIME {
                0 => timer.time(now).saturating_add(value),
                _ => value,
            };
            timer.set(value.filter(|value| !value.is_zero()).map(deadline), interval);
        }
        if let Some(old) = call.pointer::<libc::itimerspec>(old).as_mut() {
            (old.it_value, old.it_interval) = (to_timespec(left), to_timespec(interval));
        }
        Ok(if sets { Attempt::Changed(0) } else { Attempt::Looked(0) })
    })
}
