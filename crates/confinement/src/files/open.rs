//! Opening files, and what happens around the kernel's work on their descriptors.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

use super::node::{identity, kind, NodeId, Source};
use super::resolve::{inherited, Location};
use super::view::View;
use super::{fail, kernel, Error, Result};

/// The flags that mean something to a file once it has been found.
const KEPT_FLAGS: c_int = libc::O_ACCMODE
    | libc::O_APPEND
    | libc::O_CLOEXEC
    | libc::O_NOCTTY
    | libc::O_NONBLOCK
    | libc::O_PATH
    | libc::O_SYNC
    | libc::O_TRUNC;

fn writes(flags: c_int) -> bool {
    flags & (libc::O_ACCMODE | libc::O_TRUNC) != libc::O_RDONLY
}

/// Whether writing to a character device stores nothing: `/dev/null` and its like, and terminals.
fn is_harmless_device(status: &libc::statx) -> bool {
    matches!(
        (status.stx_rdev_major, status.stx_rdev_minor),
        (1, 3 | 5 | 7..=9) | (5, 0 | 2) | (136..=143, _)
    )
}

impl View {
    pub fn open(&mut self, location: Location<'_>, mut flags: c_int, mode: u32) -> Result<RawFd> {
        if flags & libc::O_PATH != 0 {
            flags &= libc::O_PATH | libc::O_CLOEXEC | libc::O_DIRECTORY | libc::O_NOFOLLOW;
        }
        let has = |flag: c_int| flags & flag == flag;
        let mode = libc::S_IFREG | (mode & 0o7777);
        if has(libc::O_CREAT | libc::O_DIRECTORY)
            || (has(libc::O_TMPFILE) && flags & libc::O_ACCMODE == 0)
        {
            return fail(libc::EINVAL);
        }
        let (node, is_new) = match has(libc::O_CREAT) {
            true => self.find_or_make(location, flags, mode)?,
            false => (self.find(location, !has(libc::O_NOFOLLOW))?, false),
        };
        if has(libc::O_DIRECTORY) && !self.nodes[node].is_folder() {
            return fail(libc::ENOTDIR);
        }
        let file = if has(libc::O_TMPFILE) {
            self.permit(node, libc::W_OK | libc::X_OK)?;
            self.permit_adding(node)?;
            let node = self.add_new(node, mode);
            self.nodes[node].is_linkable = !has(libc::O_EXCL);
            self.release_copies()?;
            self.open_copy(node, flags)?
        } else if is_new {
            self.open_copy(node, flags)?
        } else {
            self.open_existing(node, flags)?
        };
        Ok(file.into_raw_fd())
    }

    /// Also returns whether the file is new.
    fn find_or_make(
        &mut self,
        location: Location<'_>,
        flags: c_int,
        mode: u32,
    ) -> Result<(NodeId, bool)> {
        let mut place = self.place(location)?;
        loop {
            if place.must_be_folder && place.is_entry() {
                return fail(libc::EISDIR);
            }
            let Some(node) = self.child(place.folder, &place.name)? else {
                return Ok((self.make_at(&place, mode)?, true));
            };
            if flags & libc::O_EXCL != 0 {
                return fail(libc::EEXIST);
            }
            match self.follow(&mut place, node, flags & libc::O_NOFOLLOW == 0)? {
                Some(node) if self.nodes[node].is_folder() => return fail(libc::EISDIR),
                Some(node) => return Ok((node, false)),
                None => {}
            }
        }
    }

    fn open_existing(&mut self, node: NodeId, flags: c_int) -> Result<File> {
        let (own_kind, is_path) = (self.nodes[node].kind(), flags & libc::O_PATH != 0);
        if !is_path {
            match own_kind {
                libc::S_IFLNK => return fail(libc::ELOOP),
                libc::S_IFDIR if writes(flags) => return fail(libc::EISDIR),
                _ => {}
            }
            let reads = if flags & libc::O_ACCMODE == libc::O_WRONLY { 0 } else { libc::R_OK };
            self.permit(node, reads | if writes(flags) { libc::W_OK } else { 0 })?;
        }
        let own = &self.nodes[node];
        let is_real = own.copy.is_none() && own.origin().is_some();
        match own_kind {
            _ if matches!(own.source, Source::Descriptor(_)) => {
                let path = own.origin().expect("a descriptor has a path");
                // The test's output is kept whole.
                let is_output = kernel::status_of(libc::STDOUT_FILENO)
                    .is_ok_and(|output| identity(&output) == identity(&own.status));
                Ok(kernel::open(
                    path,
                    flags & KEPT_FLAGS & !if is_output { libc::O_TRUNC } else { 0 },
                )?)
            }
            libc::S_IFREG if is_real && !writes(flags) => self.open_real(node, flags),
            libc::S_IFREG if flags & libc::O_TRUNC != 0 => {
                self.expect_ordinary(node)?;
                self.make_empty_copy(node)?;
                let file = self.open_copy(node, flags)?;
                self.note_write(node, 0).map(|()| file)
            }
            libc::S_IFREG if writes(flags) => {
                self.expect_ordinary(node).and_then(|()| self.open_copy(node, flags))
            }
            libc::S_IFREG => self.open_copy(node, flags),
            _ if is_path || own_kind == libc::S_IFDIR => {
                self.release_copies()?;
                self.open_copy(node, flags)
            }
            libc::S_IFSOCK => fail(libc::ENXIO),
            libc::S_IFCHR if is_harmless_device(&own.status) => self.open_real(node, flags),
            libc::S_IFCHR | libc::S_IFBLK if !writes(flags) => self.open_real(node, flags),
            _ => {
                let path = self.path_of(node);
                Err(Error::Refused(format!("open, of the device or named pipe {}", path.display())))
            }
        }
    }

    fn open_real(&mut self, node: NodeId, flags: c_int) -> Result<File> {
        let path = self.nodes[node].origin().expect("the node is real");
        let file = kernel::open(path, flags & KEPT_FLAGS & !libc::O_TRUNC);
        let file = file.map_err(|error| self.real_error(node, error))?;
        self.register(identity(&kernel::status_of(file.as_raw_fd())?), node);
        self.nodes[node].was_opened = true;
        Ok(file)
    }

    fn open_copy(&mut self, node: NodeId, flags: c_int) -> Result<File> {
        let copy = self.copy_of(node)?.as_raw_fd();
        Ok(kernel::open(&kernel::path_of(copy), flags & KEPT_FLAGS)?)
    }

    pub fn truncate(&mut self, node: NodeId, size: i64) -> Result<()> {
        match self.nodes[node].kind() {
            libc::S_IFREG if size >= 0 => self.permit(node, libc::W_OK)?,
            libc::S_IFDIR if size >= 0 => return fail(libc::EISDIR),
            _ => return fail(libc::EINVAL),
        }
        self.expect_ordinary(node)?;
        self.copy_of(node)?.set_len(size as u64)?;
        self.note_write(node, 0)
    }

    /// The node of a descriptor that is to change it, which one opened with `O_PATH` cannot.
    pub fn open_node(&mut self, descriptor: RawFd) -> Result<NodeId> {
        if kernel::flags_of(descriptor)? & libc::O_PATH != 0 {
            return fail(libc::EBADF);
        }
        self.node_or_stream(descriptor)
    }

    /// Follows a read that found nothing. A folder's descriptor stands for an empty file, which must not be read.
    pub fn expect_readable(&self, descriptor: RawFd) -> Result<()> {
        let is_folder = self.node_of(descriptor).is_some_and(|node| self.nodes[node].is_folder());
        if is_folder && kernel::flags_of(descriptor)? & libc::O_PATH == 0 {
            return fail(libc::EISDIR);
        }
        Ok(())
    }

    /// Precedes a write. Returns the file that it will change, if the view has it.
    pub fn expect_private(&self, descriptor: RawFd) -> Result<Option<NodeId>> {
        let Ok(status) = kernel::status_of(descriptor) else { return Ok(None) };
        // Copies have no links. Nor has the file to which the command sends the test's output.
        let is_stored =
            matches!(kind(&status), libc::S_IFREG | libc::S_IFBLK) && status.stx_nlink > 0;
        if is_stored
            && descriptor > 2
            && kernel::flags_of(descriptor)? & libc::O_ACCMODE != libc::O_RDONLY
        {
            return Err(inherited(descriptor));
        }
        Ok(self.node_with(&status).filter(|&node| self.nodes[node].kind() == libc::S_IFREG))
    }

    /// Precedes a lock, or any other call that could change a real file which is open only for
    /// reading. Afterwards the descriptor stands for a copy.
    pub fn make_private(&mut self, descriptor: RawFd) -> Result<()> {
        let node = self.node_or_stream(descriptor)?;
        let own = &self.nodes[node];
        if matches!(own.kind(), libc::S_IFCHR | libc::S_IFBLK) && !is_harmless_device(&own.status) {
            return Err(Error::Refused(format!(
                "control of the device {}",
                self.path_of(node).display()
            )));
        }
        if own.kind() == libc::S_IFREG && matches!(own.source, Source::Disk(_)) {
            self.copy_of(node)?;
            if kernel::status_of(descriptor)?.stx_nlink > 0 {
                return Err(inherited(descriptor));
            }
        }
        Ok(())
    }

    /// Follows a change to a file's contents, by which it may have grown this much.
    pub fn note_write(&mut self, node: NodeId, bytes: u64) -> Result<()> {
        let now = self.now();
        self.nodes[node].mark_modified(now);
        self.nodes[node].was_written = true;
        self.count_growth(bytes)
    }
}
