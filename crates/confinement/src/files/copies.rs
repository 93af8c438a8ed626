//! The memory files that hold private contents.
//!
//! - Seamless: when a file is copied, the descriptors and shared mappings that it already has are
//!   moved to the copy, so they see later writes.
//! - Bounded: the copy of a folder or of a removed file is released some time after its last descriptor, and
//!   copies that would fill the machine's memory are refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use super::kernel::{self, Mapping};
use super::node::{identity, Identity, NodeId};
use super::view::View;
use super::{Error, Result};

/// The view's own descriptors begin here, so that the test's get their usual numbers.
const FIRST_DESCRIPTOR: u64 = 1024;
const LEAST_REMOVALS_PER_RELEASE: usize = 64;
/// Copies are measured whenever they may have grown by this much.
const GROWTH_PER_MEASURE: u64 = 256 << 20;
/// One schedule's copies may take this part of the machine's memory.
const MEMORY_SHARE: u64 = 4;

pub(super) struct Copies {
    /// The node of each, by its descriptor.
    owners: BTreeMap<RawFd, NodeId>,
    first_descriptor: RawFd,
    /// Since copies were last released.
    removals: usize,
    /// In bytes, since they were last measured.
    growth: u64,
    /// The real files that each fork is to open again.
    open_files: Vec<NodeId>,
}

impl Copies {
    pub fn new() -> Self {
        let first_descriptor = FIRST_DESCRIPTOR.min(kernel::raise_descriptor_limit() / 2) as RawFd;
        let (owners, open_files) = Default::default();
        Self { owners, first_descriptor, removals: 0, growth: 0, open_files }
    }

    pub fn holds(&self, descriptor: RawFd) -> bool {
        self.owners.contains_key(&descriptor)
    }

    /// The process's descriptors that are not copies', with their inodes.
    fn other_descriptors(&self) -> io::Result<Vec<(RawFd, Identity)>> {
        let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
        let numbers = Vec::from_iter(names.filter_map(|name| name.to_str()?.parse().ok()));
        let others = numbers.into_iter().filter(|&number| !self.holds(number));
        Ok(others.filter_map(|number| Some((number, identity_of(number).ok()?))).collect())
    }

    /// Moves the descriptors and shared mappings of `old`, the file at `path`, to its copy.
    fn redirect(&self, old: &File, path: &Path, copy: &File) -> io::Result<()> {
        let own = identity_of(old.as_raw_fd())?;
        let others = self
            .other_descriptors()?
            .into_iter()
            .filter(|&(number, other)| other == own && number != old.as_raw_fd());
        let mut left = Vec::from_iter(others.map(|(number, _)| number));
        while let Some(first) = left.pop() {
            let duplicates =
                Vec::from_iter(left.extract_if(.., |other| share_offset(first, *other)));
            let file = kernel::open(&kernel::path_of(copy.as_raw_fd()), kernel::flags_of(first)?)?;
            let _ = kernel::seek(file.as_raw_fd(), offset_of(first), libc::SEEK_SET);
            duplicates
                .into_iter()
                .chain([first])
                .try_for_each(|number| kernel::redirect(number, &file))?;
        }
        // On an overlay, a mapping has the inode of the layer below.
        let is_of_old =
            |mapping: &&Mapping| (mapping.device, mapping.inode) == own || mapping.path == path;
        Mapping::all()?.iter().filter(is_of_old).try_for_each(|mapping| mapping.redirect(copy))
    }

    fn create(&self) -> Result<File> {
        let create = || kernel::duplicate_above(&kernel::memory_file()?, self.first_descriptor);
        // The test may have lowered its limit, which is not meant for the view's own descriptors.
        create().or_else(|_| kernel::with_most_descriptors(create)).map_err(|error| {
            Error::Refused(format!(
                "more than {} changed files, since each takes a descriptor from {} up ({error}); raise `ulimit -Hn`",
                self.owners.len(),
                self.first_descriptor
            ))
        })
    }
}

fn identity_of(descriptor: RawFd) -> io::Result<Identity> {
    kernel::status_of(descriptor).map(|status| identity(&status))
}

fn offset_of(descriptor: RawFd) -> i64 {
    // One that was opened with `O_PATH` has none.
    kernel::seek(descriptor, 0, libc::SEEK_CUR).unwrap_or(0)
}

/// Whether one descriptor is a duplicate of the other.
fn share_offset(a: RawFd, b: RawFd) -> bool {
    let offset = offset_of(a);
    if offset != offset_of(b) || kernel::seek(a, 1, libc::SEEK_CUR).is_err() {
        return false;
    }
    let has_followed = offset_of(b) != offset;
    kernel::seek(a, -1, libc::SEEK_CUR).is_ok() && has_followed
}

impl View {
    pub(super) fn copy_of(&mut self, node: NodeId) -> Result<&File> {
        self.make_copy(node, true)?;
        Ok(self.nodes[node].copy.as_ref().expect("it was just made"))
    }

    /// For a file that is about to be truncated. One that has a copy keeps it.
    pub(super) fn make_empty_copy(&mut self, node: NodeId) -> Result<()> {
        self.make_copy(node, false)
    }

    fn make_copy(&mut self, node: NodeId, keeps_contents: bool) -> Result<()> {
        if self.nodes[node].copy.is_some() {
            return Ok(());
        }
        let (mut copy, own) = (self.copies.create()?, &self.nodes[node]);
        let is_needed = own.kind() == libc::S_IFREG && (keeps_contents || own.was_opened);
        if let Some(path) = own.origin().filter(|_| is_needed).map(Path::to_owned) {
            let mut real = File::open(&path).map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => self.unreadable(node),
                _ => error.into(),
            })?;
            if keeps_contents {
                self.count_growth(self.nodes[node].status.stx_size)?;
                io::copy(&mut real, &mut copy)?;
            }
            if self.nodes[node].was_opened {
                self.copies.redirect(&real, &path, &copy)?;
            }
        }
        self.adopt(node, copy)
    }

    fn adopt(&mut self, node: NodeId, copy: File) -> Result<()> {
        self.register(identity_of(copy.as_raw_fd())?, node);
        self.copies.owners.insert(copy.as_raw_fd(), node);
        self.nodes[node].copy = Some(copy);
        Ok(())
    }

    /// Precedes the forks of this process. It spares each of them a listing of its descriptors.
    pub(super) fn note_open_files(&mut self) -> Result<()> {
        let open = self.copies.other_descriptors()?.into_iter();
        let nodes = open.filter_map(|(number, _)| self.node_of(number));
        let is_real_file = |&node: &NodeId| {
            self.nodes[node].kind() == libc::S_IFREG
                && self.nodes[node].was_opened
                && self.nodes[node].copy.is_none()
        };
        self.copies.open_files = nodes.filter(is_real_file).collect();
        Ok(())
    }

    /// A fork shares its parent's offsets and memory files, so it opens each real file again, and copies each copy.
    pub(super) fn separate_from_parent(&mut self) -> Result<()> {
        for node in std::mem::take(&mut self.copies.open_files) {
            let path = self.nodes[node].origin().expect("a file with no copy is real");
            let real = File::open(path)?;
            self.copies.redirect(&real, path, &real)?;
        }
        for (descriptor, node) in self.copies.owners.clone() {
            let shared = self.nodes[node].copy.take().expect("an owner has a copy");
            let (mut copy, path) = (self.copies.create()?, kernel::path_of(shared.as_raw_fd()));
            io::copy(&mut File::open(&path)?, &mut copy)?;
            self.copies.redirect(&shared, &path, &copy)?;
            self.copies.owners.remove(&descriptor);
            self.adopt(node, copy)?;
        }
        Ok(())
    }

    /// Whether any of these descriptors is the view's own.
    pub fn holds_any(&self, descriptors: RangeInclusive<RawFd>) -> bool {
        !descriptors.is_empty() && self.copies.owners.range(descriptors).next().is_some()
    }

    /// Follows a removal, or the opening of a folder. Looking at every descriptor is slow, so it is done only once in many.
    pub(super) fn release_copies(&mut self) -> Result<()> {
        self.copies.removals += 1;
        if self.copies.removals < LEAST_REMOVALS_PER_RELEASE.max(self.copies.owners.len() / 2) {
            return Ok(());
        }
        self.release_now()
    }

    fn release_now(&mut self) -> Result<()> {
        self.copies.removals = 0;
        // With no descriptor to spare for the listing, the copies wait for the next time.
        let Ok(open) = self.copies.other_descriptors() else { return Ok(()) };
        let in_use = BTreeSet::from_iter(open.into_iter().map(|(_, identity)| identity));
        let spare = self.copies.owners.iter().filter(|(_, &node)| {
            self.nodes[node].is_removed() || self.nodes[node].kind() != libc::S_IFREG
        });
        for (descriptor, node) in
            Vec::from_iter(spare.map(|(&descriptor, &node)| (descriptor, node)))
        {
            let own = identity_of(descriptor)?;
            if !in_use.contains(&own) {
                self.copies.owners.remove(&descriptor);
                self.nodes[node].copy = None;
                self.unregister(own);
            }
        }
        Ok(())
    }

    /// Says that the copies have grown, or are about to, by at most this much.
    pub fn count_growth(&mut self, bytes: u64) -> Result<()> {
        self.copies.growth = self.copies.growth.saturating_add(bytes);
        if self.copies.growth < GROWTH_PER_MEASURE {
            return Ok(());
        }
        self.copies.growth = 0;
        self.release_now()?;
        let statuses = self.copies.owners.values().flat_map(|&node| self.status(node));
        let used: u64 = statuses.map(|status| status.stx_blocks * 512).sum();
        let most = kernel::physical_memory() / MEMORY_SHARE;
        if used.saturating_add(bytes) > most {
            let most = most >> 20;
            return Err(Error::Refused(format!(
                "more than {most} MiB of changed files, since they are held in memory"
            )));
        }
        Ok(())
    }
}
