//! The files and folders that a schedule creates, which are removed when it ends.
//!
//! - Harmless: only a path that the schedule itself created is removed, and a folder
//!   only once it is empty.
//! - Whatever the ending: the list is in shared memory, and the parent acts on it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::{fs, io};

use super::map;

const CAPACITY: usize = 64 << 20;

/// Absolute paths, each ended by a NUL.
struct List {
    length: AtomicUsize,
    bytes: [AtomicU8; CAPACITY],
}

thread_local! {
    static LIST: Cell<Option<&'static List>> = const { Cell::new(None) };
}

/// For this thread's forks.
pub(crate) fn begin() -> io::Result<()> {
    // SAFETY: zeroed memory is a valid list, and it is never unmapped.
    LIST.set(Some(unsafe { &*map(0, size_of::<List>(), libc::MAP_SHARED)?.cast() }));
    Ok(())
}

pub(crate) fn add(path: &Path) {
    let (Some(list), path) = (LIST.get(), path.as_os_str().as_bytes()) else { return };
    let start = list.length.load(SeqCst);
    if let Some(room) = list.bytes.get(start..=start + path.len()) {
        room.iter()
            .zip(path.iter().chain([&0]))
            .for_each(|(place, &byte)| place.store(byte, SeqCst));
        list.length.store(start + room.len(), SeqCst);
    }
}

/// Earliest first.
pub(crate) fn paths() -> Vec<PathBuf> {
    let Some(list) = LIST.get() else { return Vec::new() };
    let bytes: Vec<_> =
        list.bytes[..list.length.load(SeqCst)].iter().map(|byte| byte.load(SeqCst)).collect();
    bytes
        .split(|&byte| byte == 0)
        .filter(|path| !path.is_empty())
        .map(|path| OsStr::from_bytes(path).into())
        .collect()
}

pub(crate) fn replace(paths: &[PathBuf]) {
    LIST.get().inspect(|list| list.length.store(0, SeqCst));
    paths.iter().for_each(|path| add(path));
}

pub(crate) fn remove_all() {
    let mut paths = paths();
    // A folder sorts before what is in it.
    paths.sort_unstable();
    for path in paths.iter().rev() {
        // The schedule may have removed it itself.
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    }
    replace(&[]);
}
