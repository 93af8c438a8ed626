//! A node's status and rights, and changes to them.

use std::ffi::c_int;
use std::os::fd::AsRawFd;

use super::node::{set_time, NodeId, Source};
use super::view::View;
use super::{fail, kernel, Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewTime {
    Unchanged,
    Now,
    At { seconds: i64, nanoseconds: u32 },
}

impl View {
    pub fn status(&self, node: NodeId) -> Result<libc::statx> {
        let node = &self.nodes[node];
        let mut status = node.status;
        if let Some(copy) = node.copy.as_ref().filter(|_| node.kind() == libc::S_IFREG) {
            let own = kernel::status_of(copy.as_raw_fd())?;
            (status.stx_size, status.stx_blocks) = (own.stx_size, own.stx_blocks);
        }
        Ok(status)
    }

    /// Whether this user has the rights that `access` would be asked for.
    pub fn permit(&self, node: NodeId, wanted: c_int) -> Result<()> {
        let node = &self.nodes[node];
        let libc::statx { stx_mode, stx_uid, stx_gid, .. } = node.status;
        let allows = |shift: u16| c_int::from(stx_mode >> shift) & wanted == wanted;
        let is_allowed = [6, 3, 0].into_iter().all(allows)
            || match kernel::user() {
                0 => wanted & libc::X_OK == 0 || node.is_folder() || stx_mode & 0o111 != 0,
                user if user == stx_uid => allows(6),
                _ if kernel::is_in_group(stx_gid) => allows(3),
                _ => allows(0),
            };
        match node.origin().filter(|_| !node.has_new_rights) {
            // Only the kernel knows of access control lists and read-only mounts.
            Some(path) if !is_allowed || wanted & libc::W_OK != 0 => {
                Ok(kernel::access(path, wanted)?)
            }
            _ if is_allowed => Ok(()),
            _ => fail(libc::EACCES),
        }
    }

    pub(super) fn is_owned(&self, node: NodeId) -> bool {
        [0, self.nodes[node].status.stx_uid].contains(&kernel::user())
    }

    /// The kernel's own files take effect when they change, so no copy could stand for one.
    pub(super) fn expect_ordinary(&self, node: NodeId) -> Result<()> {
        match &self.nodes[node].source {
            Source::Kernel(path) => Err(Error::Refused(format!("a change to {}", path.display()))),
            _ => Ok(()),
        }
    }

    pub fn set_mode(&mut self, node: NodeId, mode: u32) -> Result<()> {
        if self.nodes[node].kind() == libc::S_IFLNK {
            return fail(libc::EOPNOTSUPP);
        }
        if !self.is_owned(node) {
            return fail(libc::EPERM);
        }
        let mode = self.nodes[node].kind() | (mode & 0o7777);
        self.set_rights(node, |status| status.stx_mode = mode as u16)
    }

    pub fn set_owner(&mut self, node: NodeId, user: Option<u32>, group: Option<u32>) -> Result<()> {
        let libc::statx { stx_uid, stx_gid, stx_mode, .. } = self.nodes[node].status;
        let is_allowed = kernel::user() == 0
            || (user.is_none_or(|user| user == stx_uid && self.is_owned(node))
                && group.is_none_or(|group| {
                    self.is_owned(node) && (group == stx_gid || kernel::is_in_group(group))
                }));
        if !is_allowed {
            return fail(libc::EPERM);
        }
        let cleared = match u32::from(stx_mode) & libc::S_IXGRP {
            _ if self.nodes[node].is_folder() => 0,
            0 => libc::S_ISUID,
            _ => libc::S_ISUID | libc::S_ISGID,
        };
        self.set_rights(node, |status| {
            (status.stx_uid, status.stx_gid) = (user.unwrap_or(stx_uid), group.unwrap_or(stx_gid));
            status.stx_mode &= !cleared as u16;
        })
    }

    fn set_rights(&mut self, node: NodeId, change: impl FnOnce(&mut libc::statx)) -> Result<()> {
        self.expect_ordinary(node)?;
        let now = self.now();
        let node = &mut self.nodes[node];
        change(&mut node.status);
        node.has_new_rights = true;
        node.mark_changed(now);
        Ok(())
    }

    /// Sets the times of access and of modification.
    pub fn set_times(&mut self, node: NodeId, times: [NewTime; 2]) -> Result<()> {
        match times {
            _ if self.is_owned(node) => {}
            [NewTime::Now, NewTime::Now] => self.permit(node, libc::W_OK)?,
            _ => return fail(libc::EPERM),
        }
        self.expect_ordinary(node)?;
        let now = self.now();
        let node = &mut self.nodes[node];
        for (time, new) in
            [&mut node.status.stx_atime, &mut node.status.stx_mtime].into_iter().zip(times)
        {
            match new {
                NewTime::Unchanged => {}
                NewTime::Now => set_time(time, now),
                NewTime::At { seconds, nanoseconds } => {
                    (time.tv_sec, time.tv_nsec) = (seconds, nanoseconds)
                }
            }
        }
        node.mark_changed(now);
        Ok(())
    }
}
