//! Reading a call's arguments, and writing its results.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::raw::Call;
use crate::files::{Error, Result};

/// # Safety
/// The argument must be a C string or null, and outlive the result.
pub unsafe fn text<'a>(call: Call, index: usize) -> Result<&'a [u8]> {
    let text = call.pointer::<libc::c_char>(index);
    // SAFETY: the caller makes the same promise.
    (!text.is_null())
        .then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
        .ok_or(Error::Number(libc::EFAULT))
}

/// # Safety
/// The argument must be null, or have room for the values.
pub(super) unsafe fn put<T: Copy>(call: Call, index: usize, values: &[T]) -> Result<isize> {
    if call.word(index) == 0 {
        return Err(Error::Number(libc::EFAULT));
    }
    // SAFETY: the caller makes the same promise.
    unsafe { call.pointer::<u8>(index).copy_from(values.as_ptr().cast(), size_of_val(values)) };
    Ok(values.len() as isize)
}

pub(super) fn as_stat(status: &libc::statx) -> libc::stat {
    // SAFETY: all zeros is a valid `stat`.
    let mut stat: libc::stat = unsafe { std::mem::zeroed() };
    stat.st_dev = libc::makedev(status.stx_dev_major, status.stx_dev_minor);
    stat.st_rdev = libc::makedev(status.stx_rdev_major, status.stx_rdev_minor);
    (stat.st_ino, stat.st_nlink) = (status.stx_ino, status.stx_nlink.into());
    (stat.st_mode, stat.st_uid, stat.st_gid) =
        (status.stx_mode.into(), status.stx_uid, status.stx_gid);
    (stat.st_size, stat.st_blocks) = (status.stx_size as i64, status.stx_blocks as i64);
    stat.st_blksize = status.stx_blksize.into();
    let split = |time: libc::statx_timestamp| (time.tv_sec, i64::from(time.tv_nsec));
    (stat.st_atime, stat.st_atime_nsec) = split(status.stx_atime);
    (stat.st_mtime, stat.st_mtime_nsec) = split(status.stx_mtime);
    (stat.st_ctime, stat.st_ctime_nsec) = split(status.stx_ctime);
    stat
}

/// A user or a group, where -1 leaves it as it is.
pub(super) fn owner(call: Call, index: usize) -> Option<u32> {
    (call.int(index) != -1).then_some(call.int(index) as u32)
}

/// Makes a call that only reads, with `path` as its first argument.
///
/// # Safety
/// The other arguments must be valid for the call.
pub(super) unsafe fn on_real(call: Call, path: &Path) -> isize {
    let path = CString::new(path.as_os_str().as_bytes()).expect("a real path has no NUL");
    // SAFETY: the path outlives the call, and the caller promises the rest.
    unsafe { call.with(0, path.as_ptr().addr()).make() }
}

/// Whether a call of `bind` would make a file.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn has_path(call: Call) -> bool {
    // SAFETY: the address is null, or has more than three bytes.
    let start = (call.int(2) > 2).then(|| unsafe { call.pointer::<[u8; 3]>(1).as_ref() }).flatten();
    matches!(start, Some(&[family, 0, 1..=u8::MAX]) if i32::from(family) == libc::AF_UNIX)
}
