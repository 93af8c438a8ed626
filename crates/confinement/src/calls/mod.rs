//! Keeping a test's process in the private view of the files. Nothing here takes a step.
//!
//! - Enforced: a seccomp filter turns each call about files into `SIGSYS`, unless it comes from
//!   [`Call::make`]. The handler makes the call on the view. So the C library's own calls and
//!   inline assembly are redirected too, and nothing needs privileges.
//! - Early: it begins before `main`, and before the constructors of the test's crates and libraries.

mod arguments;
mod filter;
mod lifetime;
mod on_descriptors;
mod on_paths;
mod raw;
mod signals;
mod symbols;
mod table;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_long};
use std::sync::OnceLock;
use std::time::Duration;

pub use arguments::text;
pub use filter::{end_at, LAST_MODEL_ADDRESS};
pub use lifetime::{end_with, own_id};
pub use raw::{error, keeping_errno, set_guard, Call};
pub use symbols::original;
pub use table::{is_about_locks, subject, Subject, LAST_KNOWN, NO_DESCRIPTOR};

use crate::files::{self, with_view, Error};
use selvedge_protocol::protocol::test_run::{FILE_VARIABLE, REFUSAL, REFUSED_STATUS};

/// What a process that has died of `SIGSYS` did.
pub const UNREDIRECTED: &str =
    "a system call that could not be redirected, since SIGSYS was blocked";

/// `malloc` reads these while it holds its lock, and the view allocates.
const READ_BY_MALLOC: [&[u8]; 4] = [
    b"/proc/meminfo",
    b"/proc/sys/vm/overcommit_memory",
    b"/sys/devices/system/cpu/online",
    b"/sys/kernel/mm/transparent_hugepage/enabled",
];

/// The parts that depend on how the test is checked.
pub struct Hooks {
    /// The time since 1970 to give a file that changes now.
    pub now: fn() -> Duration,
    /// Whether a call is to be trapped, besides those that are about files.
    pub traps: fn(c_long) -> bool,
    /// Does a trapped call, in the end by [`make`]. It has the same contract.
    pub on_trap: unsafe fn(Call, Origin) -> isize,
    /// Ends the schedule as unsupported. It returns if none is running.
    pub on_refusal: fn(&str),
}

/// Whose instruction made a trapped call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Executable,
    /// Most often the C library.
    SharedLibrary,
}

/// The arguments or the environment of a process, as the C library passes them to a constructor.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Words(*const *const c_char);

pub type Constructor = extern "C" fn(c_int, Words, Words);

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// For a constructor. Any executable that the command has not run as a test is left alone.
pub fn begin(environment: Words, hooks: Hooks) {
    unsafe extern "C" {
        static mut environ: Words;
    }
    // SAFETY: no other thread has started. The C library will set the same value, but has yet to.
    unsafe { environ = environment };
    if std::env::var_os(FILE_VARIABLE).is_none() {
        return;
    }
    end_with(lifetime::parent_id());
    let &Hooks { now, traps, .. } = HOOKS.get_or_init(|| hooks);
    if let Err(error) = files::begin(now).and_then(|()| filter::install(traps, on_trap)) {
        eprintln!("cannot keep the test from writing to real files, which needs seccomp and /proc: {error}");
        exit(2);
    }
}

/// Ends the process without running any code of the test's.
pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: no pointer is passed.
        unsafe { Call::new(libc::SYS_exit_group, [status as usize]).make() };
    }
}

/// Ends the test as unsupported. `what` follows "cannot simulate".
fn refuse(what: &str) -> ! {
    if let Some(hooks) = HOOKS.get() {
        (hooks.on_refusal)(what);
    }
    // The refused call may have come from within `eprintln!`.
    let line = format!("\n{REFUSAL}{what}\n");
    // SAFETY: the line has that many bytes.
    unsafe { Call::new(libc::SYS_write, [2, line.as_ptr().addr(), line.len()]).make() };
    exit(REFUSED_STATUS)
}

/// Whether the call opens one of those files, or follows such a call and comes before its `close`.
///
/// # Safety
/// As for [`make`].
unsafe fn is_from_malloc(call: Call) -> bool {
    thread_local! {
        static IS_READING: Cell<bool> = const { Cell::new(false) };
    }
    match call.number() {
        libc::SYS_openat => {
            let is_its = call.int(2) & !libc::O_CLOEXEC == libc::O_RDONLY
                // SAFETY: the caller makes the same promise.
                && unsafe { text(call, 1) }.is_ok_and(|path| READ_BY_MALLOC.contains(&path));
            IS_READING.set(is_its);
            is_its
        }
        libc::SYS_read => IS_READING.get(),
        _ => IS_READING.take() && call.number() == libc::SYS_close,
    }
}

/// # Safety
/// As for [`make`].
unsafe fn on_trap(call: Call, origin: Origin) -> isize {
    // SAFETY: the caller makes the same promise.
    keeping_errno(|| unsafe {
        match HOOKS.get().filter(|_| origin == Origin::Executable || !is_from_malloc(call)) {
            Some(hooks) => (hooks.on_trap)(call, origin),
            None => call.make(),
        }
    })
}

/// Makes any call, on the view if it is about files. Returns what the kernel would.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn make(call: Call) -> isize {
    // SAFETY: the caller makes the same promise.
    let result = keeping_errno(|| unsafe {
        match subject(call.number()) {
            Some((_, Subject::User)) => Ok(lifetime::change_user(call)),
            Some((_, Subject::Signals)) => signals::make(call),
            _ if !files::is_in_view() => Ok(call.make()),
            Some((_, Subject::Path(_))) => with_view(|view| on_paths::make(view, call)),
            Some((_, Subject::Descriptor(_))) => on_descriptors::make(call),
            Some((name, Subject::Refused)) => Err(Error::Refused((*name).to_owned())),
            None if !(0..=LAST_KNOWN).contains(&call.number()) => {
                Err(Error::Refused(format!("system call {}", call.number())))
            }
            Some((_, Subject::Socket)) if arguments::has_path(call) => Err(Error::Refused(
                "a socket with a path, outside a schedule of `selvedge test`".to_owned(),
            )),
            Some((_, Subject::Socket)) | None => Ok(call.make()),
        }
    });
    match result {
        Ok(result) => result,
        Err(Error::Number(number)) => error(number),
        Err(Error::Refused(what)) => refuse(&what),
    }
}
