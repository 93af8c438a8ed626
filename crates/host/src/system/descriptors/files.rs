//! Calls on files, which the private view makes. Here they become steps.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use selvedge_confinement::calls::{is_about_locks, subject, text, Call, Subject, NO_DESCRIPTOR};
use selvedge_confinement::files::with_view;
use selvedge_engine::exec::{Context, Simulated};
use selvedge_kernel::Result;

use super::real::{self, RealKind};
use super::steps::{self, Attempt, Plan};
use super::{mappings, table, Name};
use crate::system::{make, random, refuse};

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

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    use libc::*;
    let (name, subject) =
        subject(call.number()).map_or((&"memfd_create", None), |(name, own)| (name, Some(own)));
    if call.number() == SYS_mmap && call.int(2) & PROT_WRITE != 0 {
        cx.note_use(Simulated::UncheckedMemory);
    } else if call.number() == SYS_getdents64 {
        cx.note_use(Simulated::Listing);
    }
    // SAFETY: the caller makes the same promise, and only a command is changed.
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    unsafe {
        match (call.number(), subject) {
            (SYS_msync | SYS_mremap | SYS_munmap, _) => match mappings::name_of_step(call) {
                Some(name) => on_all_files(cx, name, call, false),
                None => make(call),
            },
            (SYS_flock, _) => {
                let waits = call.int(1) & LOCK_NB == 0;
                on_all_files(cx, name, call.with(1, (call.int(1) | LOCK_NB) as usize), waits)
            }
            (SYS_fcntl, _) if call.int(1) == F_SETLKW => {
                on_all_files(cx, name, call.with(1, F_SETLK as usize), true)
            }
            (SYS_fcntl, _) if call.int(1) == F_OFD_SETLKW => {
                on_all_files(cx, name, call.with(1, F_OFD_SETLK as usize), true)
            }
            (SYS_fcntl, _) if matches!(call.int(1), F_GETFL | F_SETFL) => {
                on_one_file(cx, name, call)
            }
            (SYS_fcntl, _) if !is_about_locks(call.int(1)) => make(call),
            (SYS_mmap, _) if call.int(3) & MAP_ANONYMOUS != 0 => make(call),
            (SYS_ioctl | SYS_fstatfs, _) | (_, Some(Subject::Refused)) => make(call),
            (
                SYS_fstat | SYS_lseek | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_pwrite64
                | SYS_pwritev | SYS_pwritev2 | SYS_ftruncate | SYS_fallocate | SYS_getdents64,
                _,
            ) => on_one_file(cx, name, call),
            _ => on_all_files(cx, name, call, false),
        }
    }
}

/// # Safety
/// The arguments must be valid for the call.
unsafe fn on_one_file(cx: &Context, name: Name, call: Call) -> Result<isize> {
    steps::on(cx, name, call.int(0), &|own, plan| plan.add(own), &mut |own, _| {
        let is_random = real::kind_of(&**own) == Some(RealKind::Random);
        // SAFETY: the caller makes the same promise, and `pread` has `getrandom`'s arguments next.
        unsafe {
            match call.number() {
                libc::SYS_pread64 if is_random => random::perform(
                    cx,
                    Call::new(libc::SYS_getrandom, [call.word(1), call.word(2)]),
                ),
                libc::SYS_preadv | libc::SYS_preadv2 if is_random => {
                    refuse("preadv, of a random device")
                }
                _ => make(call),
            }
        }
        .map(Attempt::Changed)
    })
}

/// A call that any other on a file could tell from its absence. One that `waits` is for a lock.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn on_all_files(
    cx: &Context,
    name: Name,
    call: Call,
    waits: bool,
) -> Result<isize> {
    let opens = [
        libc::SYS_open,
        libc::SYS_openat,
        libc::SYS_openat2,
        libc::SYS_creat,
        libc::SYS_memfd_create,
    ]
    .contains(&call.number());
    let plan = |plan: &mut Plan| {
        plan.add_files();
        if opens {
            plan.add_numbers();
        }
        plan.limit = plan.limit.filter(|_| !waits);
    };
    steps::run(cx, name, &plan, &mut |_| {
        if let Some((_, Subject::Path(index))) = subject(call.number()) {
            // SAFETY: the caller makes the same promise.
            let path =
                Path::new(OsStr::from_bytes(unsafe { text(call, index) }.unwrap_or_default()));
            if let Some(name) = path.file_name() {
                cx.system_file(&|| name.to_string_lossy().into());
            }
        }
        // SAFETY: the caller makes the same promise.
        let result = unsafe { make(call) }?;
        mappings::note(cx, call, result as usize);
        if opens {
            table::set(cx, result as _, None);
            table::note_change(cx);
        }
        Ok(Attempt::Changed(result))
    })
}

/// Whether a call is about one of the system's own files, such as a time zone or a library.
///
/// # Safety
/// The arguments must be valid for the call.
pub(in crate::system) unsafe fn is_on_system_file(call: Call) -> bool {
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
