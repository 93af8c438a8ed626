//! Listing a folder. A descriptor's offset is its position in the folder's order.

use std::fs;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirEntryExt, FileTypeExt};
use std::path::Path;

use super::node::{Entry, Folder, NodeId, Source};
use super::view::View;
use super::{fail, kernel, Result};

/// `.` and `..` come first.
const DOTS: usize = 2;

fn kind_of(kind: fs::FileType) -> u32 {
    let kinds = [
        (kind.is_dir(), libc::S_IFDIR),
        (kind.is_symlink(), libc::S_IFLNK),
        (kind.is_char_device(), libc::S_IFCHR),
        (kind.is_block_device(), libc::S_IFBLK),
        (kind.is_fifo(), libc::S_IFIFO),
        (kind.is_socket(), libc::S_IFSOCK),
    ];
    kinds.into_iter().find(|(is_it, _)| *is_it).map_or(libc::S_IFREG, |(_, kind)| kind)
}

/// A `linux_dirent64`.
fn record(name: &[u8], inode: u64, kind: u32, next: usize) -> Vec<u8> {
    let length =
        (std::mem::offset_of!(libc::dirent64, d_name) + name.len() + 1).next_multiple_of(8);
    let (inode, next, size) =
        (inode.to_ne_bytes(), next.to_ne_bytes(), (length as u16).to_ne_bytes());
    let mut record = [&inode[..], &next, &size, &[(kind >> 12) as u8], name].concat();
    record.resize(length, 0);
    record
}

impl View {
    /// The next entries that fit in `room` bytes, as `getdents64` gives them.
    pub fn list(&mut self, descriptor: RawFd, room: usize) -> Result<Vec<u8>> {
        let folder = self.node_or_stream(descriptor)?;
        let mut position =
            kernel::seek(descriptor, 0, libc::SEEK_CUR).or(fail(libc::EBADF))? as usize;
        if !self.nodes[folder].is_folder() {
            return fail(libc::ENOTDIR);
        }
        if self.nodes[folder].is_removed() {
            return fail(libc::ENOENT);
        }
        if position == 0 {
            self.extend_order(folder)?;
        }
        let mut records = Vec::new();
        while let Some((name, entry)) = self.entry_at(folder, position) {
            let (inode, kind) = match entry {
                Entry::Removed => {
                    position += 1;
                    continue;
                }
                Entry::Listed { inode, kind } => (inode, kind),
                Entry::Known(node) => (self.nodes[node].status.stx_ino, self.nodes[node].kind()),
            };
            let record = record(name, inode, kind, position + 1);
            match records.len() {
                0 if record.len() > room => return fail(libc::EINVAL),
                used if used + record.len() > room => break,
                _ => records.extend(record),
            }
            position += 1;
        }
        kernel::seek(descriptor, position as i64, libc::SEEK_SET)?;
        Ok(records)
    }

    fn entry_at(&self, folder: NodeId, position: usize) -> Option<(&[u8], Entry)> {
        let node = &self.nodes[folder];
        Some(match position {
            0 => (b".", Entry::Known(folder)),
            1 => (b"..", Entry::Known(node.parent)),
            _ => {
                let name = node.folder.order.get(position - DOTS)?;
                (name, node.folder.entries[name].0)
            }
        })
    }

    /// New names are added in sorted order, so that every machine lists alike.
    fn extend_order(&mut self, folder: NodeId) -> Result<()> {
        if matches!(self.nodes[folder].source, Source::Kernel(_)) {
            self.nodes[folder].folder = Folder::default();
        }
        self.complete(folder)?;
        let Folder { entries, order, .. } = &mut self.nodes[folder].folder;
        for (name, (_, is_ordered)) in entries {
            if !std::mem::replace(is_ordered, true) {
                order.push(name.clone());
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&mut self, folder: NodeId) -> Result<bool> {
        self.complete(folder)?;
        let mut entries = self.nodes[folder].folder.entries.values();
        Ok(entries.all(|(entry, _)| matches!(entry, Entry::Removed)))
    }

    /// Adds the real folder's names.
    fn complete(&mut self, folder: NodeId) -> Result<()> {
        let node = &self.nodes[folder];
        let Some(path) = node.origin().filter(|_| !node.folder.is_complete).map(Path::to_owned)
        else {
            return Ok(());
        };
        let lists_descriptors = path.starts_with("/proc") && path.ends_with("fd");
        let entries = fs::read_dir(path).map_err(|error| self.real_error(folder, error))?;
        // The listing's own descriptor is closed before any is looked at.
        let entries = Vec::from_iter(
            entries.map(|real| real.map(|real| (real.file_name(), real.ino(), real.file_type()))),
        );
        for real in entries {
            let (name, inode, kind) = real?;
            let number = name.to_str().and_then(|name| name.parse().ok());
            if lists_descriptors
                && number.is_some_and(|number| {
                    self.copies.holds(number) || kernel::flags_of(number).is_err()
                })
            {
                continue;
            }
            let entry = Entry::Listed { inode, kind: kind.map_or(0, kind_of) };
            let entries = &mut self.nodes[folder].folder.entries;
            entries.entry(name.into_vec()).or_insert((entry, false));
        }
        self.nodes[folder].folder.is_complete = true;
        Ok(())
    }
}
