//! System calls on real files and on descriptors, as safe functions.
//!
//! They go through `syscall`, which this executable defines, so that a fork need not fault in
//! pages of the C library.

use std::ffi::{c_int, c_long, CStr, CString};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{io, mem, ptr};

fn checked(result: c_long) -> io::Result<c_long> {
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// For a call whose arguments are all numbers, and which frees nothing that Rust owns.
fn call(number: c_long, [a, b, c]: [i64; 3]) -> io::Result<c_long> {
    // SAFETY: no pointer is passed.
    checked(unsafe { libc::syscall(number, a, b, c) })
}

fn owned(descriptor: c_long) -> File {
    // SAFETY: every caller passes a descriptor that the kernel has just opened for it.
    unsafe { File::from_raw_fd(descriptor as RawFd) }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn statx(folder: RawFd, path: &CStr, flags: c_int) -> io::Result<libc::statx> {
    let wanted = libc::STATX_BASIC_STATS | libc::STATX_BTIME | libc::STATX_MNT_ID;
    // SAFETY: all zeros is a valid `statx`, and both pointers outlive the call.
    unsafe {
        let mut status: libc::statx = mem::zeroed();
        checked(libc::syscall(libc::SYS_statx, folder, path.as_ptr(), flags, wanted, &mut status))?;
        Ok(status)
    }
}

/// Of a link itself.
pub(super) fn status_at(path: &Path) -> io::Result<libc::statx> {
    statx(libc::AT_FDCWD, &c_path(path)?, libc::AT_SYMLINK_NOFOLLOW)
}

pub(super) fn status_of(descriptor: RawFd) -> io::Result<libc::statx> {
    if descriptor < 0 {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    statx(descriptor, c"", libc::AT_EMPTY_PATH)
}

pub(super) fn access(path: &Path, wanted: c_int) -> io::Result<()> {
    let path = c_path(path)?;
    // The older call asks about the real user, and some containers allow no other.
    let is_same_user = call(libc::SYS_getuid, [0; 3])? == user().into();
    let number = if is_same_user { libc::SYS_faccessat } else { libc::SYS_faccessat2 };
    // SAFETY: the path outlives the call.
    checked(unsafe {
        libc::syscall(number, libc::AT_FDCWD, path.as_ptr(), wanted, libc::AT_EACCESS)
    })
    .map(drop)
}

/// It never creates a file.
pub(super) fn open(path: &Path, flags: c_int) -> io::Result<File> {
    let (path, flags) = (c_path(path)?, flags & !libc::O_CREAT);
    // SAFETY: the path outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_open, path.as_ptr(), flags, 0) }).map(owned)
}

/// Opening this gives the descriptor's file again, with an offset and locks of its own.
pub(super) fn path_of(descriptor: RawFd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

pub(super) fn memory_file() -> io::Result<File> {
    let name = c"selvedge".as_ptr();
    // SAFETY: the name is a constant.
    checked(unsafe { libc::syscall(libc::SYS_memfd_create, name, libc::MFD_CLOEXEC) }).map(owned)
}

pub(super) fn duplicate_above(file: &File, least: RawFd) -> io::Result<File> {
    call(libc::SYS_fcntl, [file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, least].map(i64::from))
        .map(owned)
}

pub(super) fn flags_of(descriptor: RawFd) -> io::Result<c_int> {
    Ok(call(libc::SYS_fcntl, [descriptor, libc::F_GETFL, 0].map(i64::from))? as c_int)
}

pub(super) fn seek(descriptor: RawFd, offset: i64, from: c_int) -> io::Result<i64> {
    call(libc::SYS_lseek, [descriptor.into(), offset, from.into()])
}

/// Makes `descriptor`, which stays open and keeps its owner, stand for `file`.
pub(super) fn redirect(descriptor: RawFd, file: &File) -> io::Result<()> {
    let own = call(libc::SYS_fcntl, [descriptor, libc::F_GETFD, 0].map(i64::from))?;
    let flags = if own as c_int & libc::FD_CLOEXEC != 0 { libc::O_CLOEXEC } else { 0 };
    call(libc::SYS_dup3, [file.as_raw_fd(), descriptor, flags].map(i64::from)).map(drop)
}

/// A shared mapping of a file, as `/proc/self/maps` gives it.
pub(super) struct Mapping {
    start: usize,
    end: usize,
    protection: c_int,
    offset: usize,
    pub inode: u64,
    pub device: (u32, u32),
    pub path: PathBuf,
}

impl Mapping {
    pub fn all() -> io::Result<Vec<Self>> {
        let maps = std::fs::read("/proc/self/maps")?;
        Ok(String::from_utf8_lossy(&maps).lines().filter_map(Self::parse).collect())
    }

    fn parse(line: &str) -> Option<Self> {
        let [range, rights, offset, device, inode, path] =
            *Vec::from_iter(line.splitn(6, ' ')).as_array()?;
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        let granted = bits.into_iter().filter(|&(letter, _)| rights.contains(letter));
        rights.ends_with('s').then_some(Self {
            start: hex(start)?,
            end: hex(end)?,
            protection: granted.map(|(_, bit)| bit).sum(),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            device: (hex(major)? as u32, hex(minor)? as u32),
            path: path.trim_start().into(),
        })
    }

    pub fn is_anonymous(&self) -> bool {
        self.path == Path::new("/dev/zero (deleted)")
    }

    /// Puts private memory with the same contents in its place.
    pub fn make_private(&self) -> io::Result<()> {
        let (size, all) = (self.end - self.start, libc::PROT_READ | libc::PROT_WRITE);
        let (private, moving) =
            (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: both ranges have that size, and the range ends with the bytes and the rights that it had.
        unsafe {
            let copy = checked(libc::syscall(libc::SYS_mmap, 0, size, all, private, -1, 0))?;
            checked(libc::syscall(libc::SYS_mprotect, self.start, size, libc::PROT_READ))?;
            ptr::copy(self.start as *const u8, copy as *mut u8, size);
            checked(libc::syscall(libc::SYS_mprotect, copy, size, self.protection))?;
            checked(libc::syscall(libc::SYS_mremap, copy, size, size, moving, self.start)).map(drop)
        }
    }

    /// Maps `copy` in place of the file that it was made from.
    pub fn redirect(&self, copy: &File) -> io::Result<()> {
        let (size, flags) = (self.end - self.start, libc::MAP_SHARED | libc::MAP_FIXED);
        let descriptor = copy.as_raw_fd();
        // SAFETY: the range is a shared mapping of a file, and stays one with the same rights.
        // What a reference into it reads can change, as it could with any write to that file.
        checked(unsafe {
            libc::syscall(
                libc::SYS_mmap,
                self.start,
                size,
                self.protection,
                flags,
                descriptor,
                self.offset,
            )
        })
        .map(drop)
    }
}

pub(super) fn user() -> u32 {
    call(libc::SYS_geteuid, [0; 3]).unwrap_or_default() as u32
}

pub(super) fn group() -> u32 {
    call(libc::SYS_getegid, [0; 3]).unwrap_or_default() as u32
}

pub(super) fn is_in_group(wanted: u32) -> bool {
    // SAFETY: with a size of 0 nothing is written, and then the buffer has the size given.
    wanted == group()
        || unsafe {
            let mut groups = vec![group(); libc::getgroups(0, ptr::null_mut()).max(0) as usize];
            libc::getgroups(groups.len() as c_int, groups.as_mut_ptr());
            groups.contains(&wanted)
        }
}

pub(super) fn umask() -> u16 {
    let mask = call(libc::SYS_umask, [0; 3]).unwrap_or_default();
    let _ = call(libc::SYS_umask, [mask, 0, 0]);
    mask as u16
}

/// Sets how many descriptors this process may have, up to the most. Returns the old limit, and that most.
fn set_descriptor_limit(wanted: u64) -> (u64, u64) {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each limit outlives its call.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut old);
        libc::setrlimit(
            libc::RLIMIT_NOFILE,
            &libc::rlimit { rlim_cur: wanted.min(old.rlim_max), ..old },
        );
    }
    (old.rlim_cur, old.rlim_max)
}

/// Allows this process as many descriptors as it may have. Returns how many that is.
pub(super) fn raise_descriptor_limit() -> u64 {
    set_descriptor_limit(u64::MAX).1
}

pub(super) fn with_most_descriptors<R>(work: impl FnOnce() -> R) -> R {
    let (before, _) = set_descriptor_limit(u64::MAX);
    let result = work();
    set_descriptor_limit(before);
    result
}

/// In bytes.
pub(super) fn physical_memory() -> u64 {
    // SAFETY: no pointer is passed.
    unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE)) as u64 }
}
