//! The operating system, as a model thread sees it.
//!
//! A system call arrives here through the filter's trap. The executable also defines the commonest of
//! the C library's functions for itself, which is quicker. The harness's own calls go to the kernel.
//!
//! - Closed: `table.rs` gives every call a policy, and one that it does not know is unsupported.
//! - Never blocked: a call that would wait is made without waiting, and its thread waits in the model.

mod atomics;
mod attributes;
mod descriptors;
pub mod environment;
mod futex;
mod locks;
mod machine;
pub(crate) mod noted;
mod proc_files;
mod random;
mod shared;
mod signals;
pub mod streams;
mod symbols;
mod table;
mod threads;
mod time;

use selvedge_confinement::calls::{self, error, Call, Hooks, Origin};
use selvedge_confinement::files::{Error, Result};
use selvedge_engine::exec::{Context, UseKind};

pub use atomics::around_locked_instruction;
pub(crate) use attributes::inherit;
pub use machine::available_parallelism;
pub use shared::{set_hook, take_hook};
pub(crate) use table::name_of;
pub(crate) use threads::begin_thread;

use crate::memory;
use crate::process::thread;
use table::{policy, Policy};

/// A call's name in reports.
type Name = &'static &'static str;

/// A wait with this mask is ended by any wake, and a wake with it ends any wait.
const ANY: u32 = u32::MAX;

/// The numbers of the objects that are no descriptor's. Those of descriptors are counted from 1.
mod object {
    pub const ENVIRONMENT: usize = 1 << 40;
    pub const STDOUT: usize = ENVIRONMENT + 1;
    pub const STDERR: usize = ENVIRONMENT + 2;
    pub const STDIN: usize = ENVIRONMENT + 3;
    /// The panic hook, the limits and the user.
    pub const SETTINGS: usize = ENVIRONMENT + 4;
    pub const SIGNAL_ACTIONS: usize = ENVIRONMENT + 5;
    /// Of the pages of memory.
    pub const PROTECTIONS: usize = ENVIRONMENT + 6;
    /// The names and the attributes of all files. Each file's contents follow it.
    pub const FILES: usize = ENVIRONMENT + 7;
}

pub(crate) const HOOKS: Hooks = Hooks {
    now: time::for_files,
    traps: |number| policy(number) != Policy::Harmless,
    on_trap: perform_trapped,
    on_refusal,
};

fn on_refusal(what: &str) {
    if let Some(cx) = Context::current_even_if_paused().filter(|cx| cx.is_free()) {
        Context::pause(|| cx.unsupported(what));
    }
}

fn refuse<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Refused(what.into()))
}

/// Makes a call in the kernel, or on the view of the files.
///
/// # Safety
/// As for [`perform`].
unsafe fn make(call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    match unsafe { calls::make(call) } {
        number @ -4095..0 => Err(Error::Number(-number as i32)),
        result => Ok(result),
    }
}

/// # Safety
/// As for [`perform`].
unsafe fn perform_trapped(call: Call, origin: Origin) -> isize {
    // SAFETY: the caller makes the same promise.
    unsafe {
        let Some(cx) = Context::of_caller() else {
            return thread::intercept(call).unwrap_or_else(|| calls::make(call));
        };
        perform_checked(&cx, call, origin)
    }
}

/// What the C library does for itself. `None` if the call is to be modelled as any other.
///
/// # Safety
/// As for [`perform`].
unsafe fn perform_for_c_library(cx: &Context, call: Call) -> Option<Result<isize>> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            // It may hold a lock that the harness needs, such as the loader's or the allocator's.
            libc::SYS_mprotect | libc::SYS_sysinfo => return Some(make(call)),
            _ if descriptors::is_on_system_file(call) => return Some(make(call)),
            // It asks a daemon for names and the kernel for addresses, and can do without both.
            libc::SYS_socket if matches!(call.int(0), libc::AF_UNIX | libc::AF_NETLINK) => {
                return Some(Err(Error::Number(libc::EAFNOSUPPORT)))
            }
            // Its resolver sets this on each socket for a name server.
            libc::SYS_setsockopt
                if matches!(
                    (call.int(1), call.int(2)),
                    (libc::IPPROTO_IP, libc::IP_RECVERR) | (libc::IPPROTO_IPV6, libc::IPV6_RECVERR)
                ) =>
            {
                return Some(refuse("a name that only a name server could resolve"))
            }
            // It has taken a lock of its own, which was no step.
            libc::SYS_futex if !locks::is_in_modelled_call() => cx.note_forced_order(),
            libc::SYS_read | libc::SYS_write if !descriptors::is_printing(cx, call) => {
                cx.note_forced_order()
            }
            _ => {}
        }
    }
    None
}

/// Returns what the kernel would: a result, or an error number negated.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn perform(call: Call) -> isize {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match Context::of_caller() {
            Some(cx) => perform_checked(&cx, call, Origin::Executable),
            None => calls::make(call),
        }
    }
}

/// Shows the race detector what the call does to its buffers. The kernel has read them before any
/// other thread can see the call, and writes them once it has returned.
///
/// # Safety
/// As for [`perform`].
unsafe fn perform_checked(cx: &Context, call: Call, origin: Origin) -> isize {
    // What orders the C library's uses of its own buffers is out of sight.
    let is_checked = origin == Origin::Executable;
    if is_checked
        && matches!(call.number(), libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto)
    {
        memory::note_kernel_access(call.word(1), call.word(2), UseKind::Read);
    }
    // SAFETY: the caller makes the same promise.
    let result = Context::pause(|| unsafe { perform_for(cx, call, origin) });
    if is_checked
        && matches!(call.number(), libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom)
    {
        let filled = usize::try_from(result).unwrap_or(0).min(call.word(2));
        memory::note_kernel_access(call.word(1), filled, UseKind::Write);
    }
    result
}

/// # Safety
/// As for [`perform`].
unsafe fn perform_for(cx: &Context, call: Call, origin: Origin) -> isize {
    // SAFETY: the caller makes the same promise.
    let result = unsafe {
        proc_files::translated(call, |call| {
            let answer = (origin == Origin::SharedLibrary).then(|| perform_for_c_library(cx, call));
            answer.flatten().unwrap_or_else(|| perform_by_policy(cx, call))
        })
    };
    match result {
        Ok(result) => result,
        Err(Error::Number(number)) => error(number),
        Err(Error::Refused(what)) => cx.unsupported(&what),
    }
}

/// # Safety
/// As for [`perform`].
unsafe fn perform_by_policy(cx: &Context, call: Call) -> Result<isize> {
    // SAFETY: the caller makes the same promise.
    unsafe {
        match policy(call.number()) {
            Policy::Harmless => make(call),
            Policy::Descriptors => descriptors::perform(cx, call),
            Policy::Futex => futex::perform(cx, call),
            Policy::Machine => machine::perform(cx, call),
            Policy::Random => random::perform(cx, call),
            Policy::Signals => signals::perform(cx, call),
            Policy::Time => time::perform(cx, call),
            Policy::User => shared::change_setting(cx, &"setuid", || make(call)),
            Policy::Unsupported => refuse(name_of(call.number())),
        }
    }
}
