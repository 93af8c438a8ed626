//! Calls that name a path, which other processes can see too.

use std::collections::BTreeMap;
use std::ffi::{c_int, CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, path};

use super::raw::Call;
use crate::process::created;
use crate::rt::Context;

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// The path at this index, which in an `at` call is a folder's descriptor and then a path.
    Creates(usize),
    Renames,
    Removes,
}

/// A call's name, whether it is an `at` call, and what it changes. `None` if it names no path.
pub(super) fn effect_of(call: Call) -> Option<(&'static &'static str, bool, Option<Effect>)> {
    let opens = |path: usize, flags: c_int| {
        (flags & (libc::O_CREAT | libc::O_ACCMODE) != 0).then_some(Effect::Creates(path))
    };
    Some(match call.number() {
        libc::SYS_open => (&"open", false, opens(0, call.int(1))),
        libc::SYS_openat => (&"open", true, opens(0, call.int(2))),
        libc::SYS_mkdir => (&"mkdir", false, Some(Effect::Creates(0))),
        libc::SYS_symlink => (&"symlink", false, Some(Effect::Creates(1))),
        libc::SYS_rename => (&"rename", false, Some(Effect::Renames)),
        libc::SYS_renameat | libc::SYS_renameat2 => (&"rename", true, Some(Effect::Renames)),
        libc::SYS_unlink => (&"unlink", false, Some(Effect::Removes)),
        libc::SYS_unlinkat => (&"unlink", true, Some(Effect::Removes)),
        libc::SYS_rmdir => (&"rmdir", false, Some(Effect::Removes)),
        _ => return None,
    })
}

/// # Safety
/// The argument, or for an `at` call the next, must be a C string or null.
unsafe fn path_at(call: Call, index: usize, is_at: bool) -> Option<PathBuf> {
    let text = call.pointer::<libc::c_char>(index + usize::from(is_at));
    // SAFETY: the caller makes the same promise.
    let path = Path::new(OsStr::from_bytes(
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_bytes(),
    ));
    if is_at && call.int(index) != libc::AT_FDCWD {
        return resolved(&Path::new("/proc/self/fd").join(call.int(index).to_string()).join(path));
    }
    resolved(path)
}

/// With no link before its last part, so that one file has one path.
pub(super) fn resolved(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// What the schedule has found of the user's files.
struct Known {
    /// Whether each path was there when the schedule first came to change it.
    was_there: BTreeMap<PathBuf, bool>,
    /// Those that it has renamed, with whatever was in them.
    moved: Vec<PathBuf>,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: Mutex<Known> =
        Mutex::new(Known { was_there: BTreeMap::new(), moved: Vec::new() });
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Such a path is the user's, even if the schedule removes it and makes it again.
fn was_there(path: &Path) -> bool {
    let mut known = known();
    known.moved.iter().any(|folder| path.starts_with(folder))
        || *known
            .was_there
            .entry(path.to_owned())
            .or_insert_with(|| fs::symlink_metadata(path).is_ok())
}

/// Runs `make`, which may create `path`.
pub(super) fn creating(cx: &Context, path: Option<PathBuf>, make: impl FnOnce() -> isize) -> isize {
    cx.note_outside_effect();
    let new = path.filter(|path| !was_there(path) && fs::symlink_metadata(path).is_err());
    let result = make();
    new.filter(|_| result >= 0).inspect(|path| created::add(path));
    result
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(
    cx: &Context,
    call: Call,
    is_at: bool,
    effect: Option<Effect>,
) -> isize {
    // SAFETY: the caller makes the same promise.
    unsafe {
        effect.inspect(|_| cx.note_outside_effect());
        match effect {
            None => call.make(),
            Some(Effect::Removes) => {
                path_at(call, 0, is_at).inspect(|path| _ = was_there(path));
                call.make()
            }
            Some(Effect::Creates(index)) => {
                creating(cx, path_at(call, index, is_at), || call.make())
            }
            Some(Effect::Renames) => {
                let paths =
                    path_at(call, 0, is_at).zip(path_at(call, 1 + usize::from(is_at), is_at));
                let is_new = paths
                    .as_ref()
                    .is_some_and(|(from, to)| [from, to].map(|path| was_there(path)) == [false; 2]);
                let result = call.make();
                if let Some((from, to)) = paths.filter(|_| result == 0) {
                    note_rename(&from, &to, is_new);
                }
                result
            }
        }
    }
}

/// The destination is the schedule's own only if what moved there was, and it replaced nothing else.
fn note_rename(from: &Path, to: &Path, is_new: bool) {
    let users = was_there(from).then(|| from.to_owned());
    known().moved.extend(users);
    let (moved, mut paths): (Vec<_>, Vec<_>) =
        created::paths().into_iter().partition(|path| path.starts_with(from));
    paths.retain(|path| !path.starts_with(to));
    let inside = moved.iter().filter_map(|path| path.strip_prefix(from).ok()).filter(|_| is_new);
    paths.extend(inside.map(|rest| to.iter().chain(rest).collect()));
    created::replace(&paths);
}
