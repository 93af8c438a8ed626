//! Which calls on files are steps.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::descriptors::Name;
use selvedge_confinement::calls::{is_about_locks, subject, text, Call, Subject, NO_DESCRIPTOR};
use selvedge_confinement::files::with_view;

/// The C library reads these while it holds locks that the model cannot see.
const SYSTEM_FOLDERS: [&str; 12] = [
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sys",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share",
    "/var/cache/nscd",
    "/var/lib/sss",
];

/// The name of a call that could see another thread's change to the files, or make one.
pub(super) fn name_of_step(call: Call) -> Option<Name> {
    let (name, subject) = subject(call.number())?;
    let is_step = match (call.number(), subject) {
        (libc::SYS_fcntl, _) => is_about_locks(call.int(1)),
        (libc::SYS_mmap, _) if call.int(3) & libc::MAP_ANONYMOUS != 0 => false,
        (libc::SYS_ioctl | libc::SYS_fstatfs | libc::SYS_dup3 | libc::SYS_close_range, _)
        | (_, Subject::Socket | Subject::Refused) => false,
        (libc::SYS_sendfile | libc::SYS_copy_file_range | libc::SYS_splice, _) => true,
        (_, Subject::Path(_) | Subject::Descriptor(NO_DESCRIPTOR)) => true,
        (_, Subject::Descriptor(index)) => with_view(|view| view.is_file(call.int(index))),
    };
    is_step.then_some(name)
}

/// Whether a call is about one of the system's own files, such as a time zone or a library.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn is_on_system_file(call: Call) -> bool {
    let is_systems = |path: &Path| {
        let is_library = path.file_name().is_some_and(|name| {
            name.as_bytes().split(|&byte| byte == b'.').skip(1).any(|part| part == b"so")
        });
        is_library || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
    };
    let descriptor = match subject(call.number()) {
        // SAFETY: the caller makes the same promise.
        Some((_, Subject::Path(index))) => match unsafe { text(call, index) }.unwrap_or_default() {
            [] => call.int(0),
            path => return is_systems(OsStr::from_bytes(path).as_ref()),
        },
        Some((_, Subject::Descriptor(index))) if index != NO_DESCRIPTOR => call.int(index),
        _ => return false,
    };
    with_view(|view| {
        view.node_of(descriptor).and_then(|node| view.origin(node)).is_some_and(is_systems)
    })
}
