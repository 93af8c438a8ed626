//! Making a call that names a path on the view.

use std::ffi::c_int;

use super::arguments::{as_stat, on_real, owner, put, text};
use super::raw::{error, Call};
use crate::files::{Error, Location, NewTime, NodeId, Result, View};

const HERE: usize = libc::AT_FDCWD as usize;

/// The same call, by the newest number that does its job.
fn in_general_form(call: Call) -> Call {
    use libc::*;
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| call.word(index));
    let unfollowed = AT_SYMLINK_NOFOLLOW as usize;
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    match call.number() {
        SYS_open => Call::new(SYS_openat, [HERE, a, b, c]),
        SYS_creat => Call::new(SYS_openat, [HERE, a, (O_CREAT | O_WRONLY | O_TRUNC) as usize, b]),
        SYS_stat => Call::new(SYS_newfstatat, [HERE, a, b]),
        SYS_lstat => Call::new(SYS_newfstatat, [HERE, a, b, unfollowed]),
        SYS_access => Call::new(SYS_faccessat2, [HERE, a, b]),
        SYS_faccessat => Call::new(SYS_faccessat2, [a, b, c]),
        SYS_readlink => Call::new(SYS_readlinkat, [HERE, a, b, c]),
        SYS_mkdir => Call::new(SYS_mkdirat, [HERE, a, b]),
        SYS_mknod => Call::new(SYS_mknodat, [HERE, a, b]),
        SYS_symlink => Call::new(SYS_symlinkat, [a, HERE, b]),
        SYS_link => Call::new(SYS_linkat, [HERE, a, HERE, b]),
        SYS_rename => Call::new(SYS_renameat2, [HERE, a, HERE, b]),
        SYS_renameat => Call::new(SYS_renameat2, [a, b, c, d]),
        SYS_unlink => Call::new(SYS_unlinkat, [HERE, a]),
        SYS_rmdir => Call::new(SYS_unlinkat, [HERE, a, AT_REMOVEDIR as usize]),
        SYS_chmod => Call::new(SYS_fchmodat2, [HERE, a, b]),
        SYS_fchmodat => Call::new(SYS_fchmodat2, [a, b, c]),
        SYS_chown => Call::new(SYS_fchownat, [HERE, a, b, c]),
        SYS_lchown => Call::new(SYS_fchownat, [HERE, a, b, c, unfollowed]),
        _ => call,
    }
}

fn new_time(time: &libc::timespec) -> Result<NewTime> {
    match time.tv_nsec {
        libc::UTIME_OMIT => Ok(NewTime::Unchanged),
        libc::UTIME_NOW => Ok(NewTime::Now),
        part @ 0..1_000_000_000 => {
            Ok(NewTime::At { seconds: time.tv_sec, nanoseconds: part as u32 })
        }
        _ => Err(Error::Number(libc::EINVAL)),
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn make(view: &mut View, call: Call) -> Result<isize> {
    let call = in_general_form(call);
    // SAFETY: the caller makes the same promise.
    unsafe {
        let at = |index| {
            Ok::<_, Error>(Location { folder: call.int(index), path: text(call, index + 1)? })
        };
        let first = || Ok::<_, Error>(Location { folder: libc::AT_FDCWD, path: text(call, 0)? });
        // The node at the first two arguments, under the usual `AT_` flags.
        let find = |view: &mut View, flags: c_int| -> Result<NodeId> {
            let may_be_empty = flags & libc::AT_EMPTY_PATH != 0;
            if may_be_empty && text(call, 1).map_or(true, <[u8]>::is_empty) {
                return view.node_or_stream(call.int(0));
            }
            view.find(at(0)?, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
        };
        let is_own_stream = |view: &View, flags: c_int| {
            flags & libc::AT_EMPTY_PATH != 0
                && call.int(0) != libc::AT_FDCWD
                && text(call, 1).map_or(true, <[u8]>::is_empty)
                && view.node_of(call.int(0)).is_none()
        };
        match call.number() {
            libc::SYS_openat => {
                return Ok(view.open(at(0)?, call.int(2), call.int(3) as u32)? as isize)
            }
            // Its callers fall back on `openat`, as they must on older kernels.
            libc::SYS_openat2 => return Err(Error::Number(libc::ENOSYS)),
            libc::SYS_newfstatat if is_own_stream(view, call.int(3)) => return Ok(call.make()),
            libc::SYS_statx if is_own_stream(view, call.int(2)) => return Ok(call.make()),
            libc::SYS_newfstatat => {
                let node = find(view, call.int(3))?;
                put(call, 2, &[as_stat(&view.status(node)?)])?;
            }
            libc::SYS_statx => {
                let node = find(view, call.int(2))?;
                put(call, 4, &[view.status(node)?])?;
            }
            libc::SYS_statfs => {
                let node = view.find(first()?, true)?;
                return Ok(on_real(call, view.nearest_origin(node)));
            }
            number @ (libc::SYS_getxattr
            | libc::SYS_lgetxattr
            | libc::SYS_listxattr
            | libc::SYS_llistxattr) => {
                let node = view
                    .find(first()?, matches!(number, libc::SYS_getxattr | libc::SYS_listxattr))?;
                let is_list = matches!(number, libc::SYS_listxattr | libc::SYS_llistxattr);
                let of_new_file = if is_list { 0 } else { error(libc::ENODATA) };
                return Ok(view.origin(node).map_or(of_new_file, |path| on_real(call, path)));
            }
            libc::SYS_faccessat2 if call.int(2) & !0o7 != 0 => {
                return Err(Error::Number(libc::EINVAL))
            }
            libc::SYS_faccessat2 => {
                let node = find(view, call.int(3))?;
                view.permit(node, call.int(2))?;
            }
            libc::SYS_readlinkat => {
                let link = find(
                    view,
                    libc::AT_SYMLINK_NOFOLLOW
                        | if call.int(0) >= 0 { libc::AT_EMPTY_PATH } else { 0 },
                )?;
                let target = view.read_link(link)?;
                return put(call, 2, &target[..target.len().min(call.word(3))]);
            }
            libc::SYS_mkdirat => view.make_folder(at(0)?, call.int(2) as u32)?,
            libc::SYS_mknodat => match call.int(2) as u32 & libc::S_IFMT {
                0 | libc::S_IFREG => _ = view.make(at(0)?, call.int(2) as u32 | libc::S_IFREG)?,
                _ => return Err(Error::Refused("mknod, of a named pipe or a device".to_owned())),
            },
            libc::SYS_symlinkat => view.make_link(text(call, 0)?, at(1)?)?,
            libc::SYS_linkat => {
                let follows = call.int(4) & libc::AT_SYMLINK_FOLLOW != 0;
                let node =
                    find(view, call.int(4) | if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW })?;
                view.link(node, at(2)?)?;
            }
            libc::SYS_renameat2 => view.rename(at(0)?, at(2)?, call.int(4) as u32)?,
            libc::SYS_unlinkat if call.int(2) & libc::AT_REMOVEDIR != 0 => {
                view.remove_folder(at(0)?)?
            }
            libc::SYS_unlinkat => view.remove_file(at(0)?)?,
            libc::SYS_fchmodat2 => {
                let node = find(view, call.int(3))?;
                view.set_mode(node, call.int(2) as u32)?;
            }
            libc::SYS_fchownat => {
                let node = find(view, call.int(4))?;
                view.set_owner(node, owner(call, 2), owner(call, 3))?;
            }
            libc::SYS_utimensat => {
                let times = match call.pointer::<[libc::timespec; 2]>(2).as_ref() {
                    Some([accessed, modified]) => [new_time(accessed)?, new_time(modified)?],
                    None => [NewTime::Now; 2],
                };
                if times != [NewTime::Unchanged; 2] {
                    let node = match call.word(1) {
                        0 => view.open_node(call.int(0))?,
                        _ => find(view, call.int(3))?,
                    };
                    view.set_times(node, times)?;
                }
            }
            libc::SYS_truncate => {
                let node = view.find(first()?, true)?;
                view.truncate(node, call.word(1) as i64)?;
            }
            libc::SYS_chdir => {
                let node = view.find(first()?, true)?;
                view.set_working_folder(node)?;
            }
            number => unreachable!("system call {number} has no general form"),
        }
    }
    Ok(0)
}
