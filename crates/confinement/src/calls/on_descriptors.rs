//! Making a call on a descriptor, which may stand for a file of the view.

use std::ffi::c_int;

use super::arguments::{as_stat, on_real, owner, put};
use super::raw::Call;
use super::table::is_about_locks;
use crate::files::{with_view, Error, NodeId, Result, View};

/// The requests of `ioctl` that begin with this are for terminals, or only about the descriptor.
const HARMLESS_REQUESTS: c_int = 0x5400;

/// The kernel does most of these, and may wait, so the view is not locked while it does.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn make(call: Call) -> Result<isize> {
    let descriptor = call.int(0);
    let change = |change: &dyn Fn(&mut View, NodeId) -> Result<()>| {
        with_view(|view| view.open_node(descriptor).and_then(|node| change(view, node))).map(|()| 0)
    };
    // SAFETY: the caller makes the same promise.
    unsafe {
        match call.number() {
            libc::SYS_getcwd => {
                let path = [with_view(|view| view.working_path())?, vec![0]].concat();
                return if path.len() > call.word(1) {
                    Err(Error::Number(libc::ERANGE))
                } else {
                    put(call, 0, &path)
                };
            }
            libc::SYS_fchdir => {
                return with_view(|view| {
                    view.node_or_stream(descriptor).and_then(|node| view.set_working_folder(node))
                })
                .and(Ok(0))
            }
            // To the test, the view's own descriptors are not open.
            libc::SYS_close if with_view(|view| view.holds_any(descriptor..=descriptor)) => {
                return Err(Error::Number(libc::EBADF))
            }
            libc::SYS_dup2 | libc::SYS_dup3 | libc::SYS_close_range => {
                let last = if call.int(1) < 0 { c_int::MAX } else { call.int(1) };
                let first =
                    if call.number() == libc::SYS_close_range { descriptor } else { call.int(1) };
                if first >= 0 && with_view(|view| view.holds_any(first..=last)) {
                    return Err(Error::Refused(
                        "closing a descriptor that holds a changed file".to_owned(),
                    ));
                }
            }
            libc::SYS_fchmod | libc::SYS_fchown
                if with_view(|view| view.is_tests_own(descriptor)) => {}
            libc::SYS_fchmod => {
                return change(&|view, node| view.set_mode(node, call.int(1) as u32))
            }
            libc::SYS_fchown => {
                return change(&|view, node| view.set_owner(node, owner(call, 1), owner(call, 2)))
            }
            libc::SYS_getdents64 => {
                return put(
                    call,
                    1,
                    &with_view(|view| view.list(descriptor, call.int(2) as u32 as usize))?,
                )
            }
            libc::SYS_fstat => {
                if let Some(status) =
                    with_view(|view| view.node_of(descriptor).map(|node| view.status(node)))
                {
                    return put(call, 1, &[as_stat(&status?)]).and(Ok(0));
                }
            }
            libc::SYS_fstatfs => {
                let path = with_view(|view| {
                    Some(view.nearest_origin(view.node_of(descriptor)?).to_owned())
                });
                if let Some(path) = path {
                    return Ok(on_real(Call::new(libc::SYS_statfs, [0, call.word(1)]), &path));
                }
            }
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_preadv
            | libc::SYS_preadv2 => {
                let result = call.make();
                // A folder's descriptor reads as an empty file.
                return if result == 0 {
                    with_view(|view| view.expect_readable(descriptor)).and(Ok(0))
                } else {
                    Ok(result)
                };
            }
            libc::SYS_fallocate => {
                if call.int(1) & libc::FALLOC_FL_PUNCH_HOLE == 0 {
                    with_view(|view| view.count_growth(call.word(3) as u64))?;
                }
                let mut call = call;
                // Memory files lack this mode, which is a hole that is then allocated.
                if call.int(1) & libc::FALLOC_FL_ZERO_RANGE != 0
                    && with_view(|view| view.is_file(descriptor))
                {
                    let hole = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
                    write(call.with(1, hole as usize), descriptor, |_| false)?;
                    call = call.with(1, (call.int(1) & !libc::FALLOC_FL_ZERO_RANGE) as usize);
                }
                return write(call, descriptor, |result| result == 0);
            }
            libc::SYS_ftruncate => return write(call, descriptor, |result| result == 0),
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwrite64
            | libc::SYS_pwritev
            | libc::SYS_pwritev2
            | libc::SYS_sendfile => return write(call, descriptor, |result| result > 0),
            libc::SYS_splice => return write(call, call.int(2), |result| result > 0),
            libc::SYS_copy_file_range => {
                // The kernel copies only within one file system.
                if with_view(|view| view.node_of(descriptor).and(view.node_of(call.int(2))))
                    .is_some()
                {
                    with_view(|view| {
                        view.expect_readable(descriptor)
                            .and_then(|()| view.make_private(descriptor))
                    })?;
                }
                return write(call, call.int(2), |result| result > 0);
            }
            libc::SYS_mmap
                if call.int(3) & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) == libc::MAP_SHARED =>
            {
                let node = with_view(|view| view.expect_private(call.int(4)))?;
                let result = call.make();
                if let Some(node) =
                    node.filter(|_| result >= 0 && call.int(2) & libc::PROT_WRITE != 0)
                {
                    with_view(|view| view.note_write(node, 0))?;
                }
                return Ok(result);
            }
            libc::SYS_flock => with_view(|view| view.make_private(descriptor))?,
            libc::SYS_fcntl if is_about_locks(call.int(1)) || call.int(1) == libc::F_SETLEASE => {
                with_view(|view| view.make_private(descriptor))?
            }
            libc::SYS_ioctl if call.int(1) & !0xff != HARMLESS_REQUESTS => {
                with_view(|view| view.make_private(descriptor))?
            }
            _ => {}
        }
        Ok(call.make())
    }
}

/// A call that may change the file of `descriptor`.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn write(call: Call, descriptor: c_int, has_changed: fn(isize) -> bool) -> Result<isize> {
    let node = with_view(|view| view.expect_private(descriptor))?;
    // SAFETY: the caller makes the same promise.
    let result = unsafe { call.make() };
    if let Some(node) = node.filter(|_| has_changed(result)) {
        with_view(|view| view.note_write(node, result as u64))?;
    }
    Ok(result)
}
