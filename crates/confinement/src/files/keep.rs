//! Saving what a failing schedule wrote, for the user to look at.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::kernel;
use super::node::{Entry, NodeId};
use super::view::{View, ROOT};

/// Files from outside the workspace go below this, with their whole paths.
const OUTSIDE: &str = "outside-the-workspace";

/// Copies only the parts of a file that are not holes.
fn copy_sparsely(mut from: File, mut to: File) -> io::Result<()> {
    let mut end = 0;
    while let Ok(start) = kernel::seek(from.as_raw_fd(), end, libc::SEEK_DATA) {
        end = kernel::seek(from.as_raw_fd(), start, libc::SEEK_HOLE)?;
        from.seek(SeekFrom::Start(start as u64))?;
        to.seek(SeekFrom::Start(start as u64))?;
        io::copy(&mut io::Read::take(&from, (end - start) as u64), &mut to)?;
    }
    to.set_len(from.metadata()?.len())
}

impl View {
    /// Only folders and plain files are made, so nothing that is saved can lead out of `folder`.
    pub(super) fn keep(&self, folder: &Path, workspace: &Path) -> io::Result<()> {
        let mut left: Vec<(NodeId, PathBuf)> = vec![(ROOT, "/".into())];
        let mut result = Ok(());
        while let Some((node, path)) = left.pop() {
            let node = &self.nodes[node];
            for (name, (entry, _)) in &node.folder.entries {
                if let Entry::Known(child) = entry {
                    left.push((*child, path.join(OsStr::from_bytes(name))));
                }
            }
            let source = node.copy.as_ref().map(|copy| kernel::path_of(copy.as_raw_fd()));
            let source = source.or_else(|| node.origin().map(Path::to_owned));
            let is_changed = node.kind() == libc::S_IFREG && (node.was_written || node.was_named);
            let Some(source) = source.filter(|_| is_changed) else { continue };
            let kept = match path.strip_prefix(workspace) {
                Ok(inside) => folder.join(inside),
                Err(_) => folder.join(OUTSIDE).join(path.strip_prefix("/").unwrap_or(&path)),
            };
            let save = || {
                fs::create_dir_all(kept.parent().unwrap_or(folder))?;
                copy_sparsely(File::open(source)?, File::create(&kept)?)
            };
            // One that cannot be saved does not keep the others from it.
            result = result.and(save());
        }
        result
    }
}
