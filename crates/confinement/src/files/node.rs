//! One file, folder or link of the view.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) usize);

impl NodeId {
    /// No other node has it.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A device, and an inode on it.
pub(super) type Identity = ((u32, u32), u64);

pub(super) fn identity(status: &libc::statx) -> Identity {
    ((status.stx_dev_major, status.stx_dev_minor), status.stx_ino)
}

/// The `S_IF` bits.
pub(super) fn kind(status: &libc::statx) -> u32 {
    u32::from(status.stx_mode) & libc::S_IFMT
}

pub(super) enum Source {
    /// The test made it.
    New,
    Disk(PathBuf),
    /// In `/proc` or `/sys`. It changes by itself, so each lookup reads it again.
    Kernel(PathBuf),
    /// A pipe or the like, which has a path only as a descriptor of this process.
    Descriptor(PathBuf),
}

#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// It hides any real file of this name.
    Removed,
    /// A listing has seen it, and nothing has looked it up. The kind is in `S_IF` bits.
    Listed {
        inode: u64,
        kind: u32,
    },
    Known(NodeId),
}

#[derive(Default)]
pub(super) struct Folder {
    /// Each entry, and whether its name is in `order`.
    pub entries: BTreeMap<Vec<u8>, (Entry, bool)>,
    /// The names that listings go through. It only grows, so a position in it stays valid.
    pub order: Vec<Vec<u8>>,
    /// `entries` has every real name.
    pub is_complete: bool,
}

pub(super) struct Node {
    /// The size is out of date once there is a copy.
    pub status: libc::statx,
    pub source: Source,
    /// The folder and the name that it was last given.
    pub parent: NodeId,
    pub name: Vec<u8>,
    /// Empty, unless it is a folder.
    pub folder: Folder,
    /// Of a new symbolic link.
    pub target: Vec<u8>,
    /// A file's private contents. For any other node it is empty, and only gives descriptors
    /// something to stand for and to lock.
    pub copy: Option<File>,
    /// A descriptor or a mapping may stand for the real file.
    pub was_opened: bool,
    /// Its contents may differ from the real ones.
    pub was_written: bool,
    /// It has been given a name by the test.
    pub was_named: bool,
    /// Its mode or its owner may differ from the real ones.
    pub has_new_rights: bool,
    /// It was opened with `O_TMPFILE`, and may be given a name although it has none.
    pub is_linkable: bool,
}

impl Node {
    pub fn new(status: libc::statx, source: Source, parent: NodeId, name: &[u8]) -> Self {
        Self {
            status,
            source,
            parent,
            name: name.to_vec(),
            folder: Folder::default(),
            target: Vec::new(),
            copy: None,
            was_opened: false,
            was_written: false,
            was_named: false,
            has_new_rights: false,
            is_linkable: false,
        }
    }

    pub fn kind(&self) -> u32 {
        kind(&self.status)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == libc::S_IFDIR
    }

    pub fn is_removed(&self) -> bool {
        self.status.stx_nlink == 0
    }

    /// Where it is on the real machine, whatever the test has renamed it to.
    pub fn origin(&self) -> Option<&Path> {
        match &self.source {
            Source::New => None,
            Source::Disk(path) | Source::Kernel(path) | Source::Descriptor(path) => Some(path),
        }
    }

    /// Names can be moved and linked only between folders with the same one.
    pub fn mount(&self) -> ((u32, u32), u64) {
        (identity(&self.status).0, self.status.stx_mnt_id)
    }

    pub fn mark_changed(&mut self, now: Duration) {
        set_time(&mut self.status.stx_ctime, now);
    }

    pub fn mark_modified(&mut self, now: Duration) {
        set_time(&mut self.status.stx_mtime, now);
        self.mark_changed(now);
    }
}

pub(super) fn set_time(time: &mut libc::statx_timestamp, value: Duration) {
    (time.tv_sec, time.tv_nsec) = (value.as_secs() as i64, value.subsec_nanos());
}

impl Folder {
    pub fn set(&mut self, name: &[u8], entry: Entry) {
        self.entries.entry(name.to_vec()).or_insert((entry, false)).0 = entry;
    }
}
