//! Adding, removing and moving names. Errors come in the order in which Linux checks for them.

use super::node::{Entry, NodeId, Source};
use super::resolve::{Location, Place};
use super::view::View;
use super::{fail, kernel, Error, Result};

impl View {
    pub fn make_folder(&mut self, location: Location<'_>, mode: u32) -> Result<()> {
        self.make(location, libc::S_IFDIR | (mode & 0o1777)).map(drop)
    }

    pub fn make_link(&mut self, target: &[u8], location: Location<'_>) -> Result<()> {
        match target.len() {
            0 => return fail(libc::ENOENT),
            length if length >= libc::PATH_MAX as usize => return fail(libc::ENAMETOOLONG),
            _ => {}
        }
        let link = self.make(location, libc::S_IFLNK | 0o777)?;
        self.nodes[link].target = target.to_vec();
        self.nodes[link].status.stx_size = target.len() as u64;
        Ok(())
    }

    /// The mode includes the kind.
    pub fn make(&mut self, location: Location<'_>, mode: u32) -> Result<NodeId> {
        let place = self.free_place(location, mode & libc::S_IFMT == libc::S_IFDIR)?;
        self.make_at(&place, mode)
    }

    pub(super) fn make_at(&mut self, place: &Place, mode: u32) -> Result<NodeId> {
        self.permit_adding(place.folder)?;
        let node = self.add_new(place.folder, mode);
        self.attach(place, node);
        Ok(node)
    }

    pub fn link(&mut self, node: NodeId, location: Location<'_>) -> Result<()> {
        let place = self.free_place(location, false)?;
        let from = if self.nodes[node].is_folder() { node } else { self.nodes[node].parent };
        if self.nodes[from].mount() != self.nodes[place.folder].mount()
            || matches!(self.nodes[node].source, Source::Descriptor(_))
        {
            return fail(libc::EXDEV);
        }
        self.permit_linking(node)?;
        self.permit_adding(place.folder)?;
        let own = &mut self.nodes[node];
        if own.is_folder() {
            return fail(libc::EPERM);
        }
        if own.is_removed() && !std::mem::take(&mut own.is_linkable) {
            return fail(libc::ENOENT);
        }
        self.attach(&place, node);
        Ok(())
    }

    pub fn remove_file(&mut self, location: Location<'_>) -> Result<()> {
        let place = self.place(location)?;
        if !place.is_entry() {
            return fail(libc::EISDIR);
        }
        let node = self.occupant(&place)?;
        if place.must_be_folder {
            return fail(if self.nodes[node].is_folder() { libc::EISDIR } else { libc::ENOTDIR });
        }
        self.permit_removing(place.folder, node, false)?;
        self.remove(&place, node)
    }

    pub fn remove_folder(&mut self, location: Location<'_>) -> Result<()> {
        let place = self.place(location)?;
        let node = match &place.name[..] {
            b"" => return fail(libc::EBUSY),
            b"." => return fail(libc::EINVAL),
            b".." => return fail(libc::ENOTEMPTY),
            _ => self.occupant(&place)?,
        };
        self.permit_removing(place.folder, node, true)?;
        self.remove(&place, node)
    }

    /// The flags are those of `renameat2`.
    pub fn rename(&mut self, from: Location<'_>, to: Location<'_>, flags: u32) -> Result<()> {
        let (keeps, exchanges) = (flags == libc::RENAME_NOREPLACE, flags == libc::RENAME_EXCHANGE);
        if flags != 0 && !keeps && !exchanges {
            return fail(libc::EINVAL);
        }
        let (from, to) = (self.place(from)?, self.place(to)?);
        if self.nodes[from.folder].mount() != self.nodes[to.folder].mount() {
            return fail(libc::EXDEV);
        }
        if !from.is_entry() || !to.is_entry() {
            return fail(if keeps && from.is_entry() { libc::EEXIST } else { libc::EBUSY });
        }
        let (node, other) = (self.occupant(&from)?, self.child(to.folder, &to.name)?);
        let is_folder = self.nodes[node].is_folder();
        let is_other_folder = other.is_some_and(|other| self.nodes[other].is_folder());
        let is_within = |folder, outer| self.ancestors(folder).any(|folder| folder == outer);
        let ends_as_folder = if exchanges { is_other_folder } else { is_folder };
        let errors = [
            (self.nodes[to.folder].is_removed(), libc::ENOENT),
            (keeps && other.is_some(), libc::EEXIST),
            (exchanges && other.is_none(), libc::ENOENT),
            (from.must_be_folder && !is_folder, libc::ENOTDIR),
            (to.must_be_folder && !ends_as_folder, libc::ENOTDIR),
            (is_within(to.folder, node), libc::EINVAL),
            (
                other.is_some_and(|other| is_within(from.folder, other)),
                if exchanges { libc::EINVAL } else { libc::ENOTEMPTY },
            ),
        ];
        if let Some((_, number)) = errors.into_iter().find(|(applies, _)| *applies) {
            return fail(number);
        }
        if other == Some(node) {
            return Ok(());
        }
        self.permit_removing(from.folder, node, is_folder)?;
        match other {
            Some(other) => self.permit_removing(to.folder, other, ends_as_folder)?,
            None => self.permit_adding(to.folder)?,
        }
        // A folder that moves has its `..` rewritten.
        for moved in [Some(node), other.filter(|_| exchanges)].into_iter().flatten() {
            if from.folder != to.folder && self.nodes[moved].is_folder() {
                self.permit(moved, libc::W_OK)?;
            }
        }
        self.expect_not_mounted(&from, node)?;
        match other {
            Some(other) if exchanges => {
                self.expect_not_mounted(&to, other)?;
                self.detach(&to, other);
                self.detach(&from, node);
                self.attach(&from, other);
            }
            Some(other) => {
                self.remove(&to, other)?;
                self.detach(&from, node);
            }
            None => self.detach(&from, node),
        }
        self.attach(&to, node);
        Ok(())
    }

    fn occupant(&mut self, place: &Place) -> Result<NodeId> {
        self.child(place.folder, &place.name)?.ok_or(Error::Number(libc::ENOENT))
    }

    fn free_place(&mut self, location: Location<'_>, is_for_folder: bool) -> Result<Place> {
        let place = self.place(location)?;
        if self.child(place.folder, &place.name)?.is_some() {
            return fail(libc::EEXIST);
        }
        if (place.must_be_folder && !is_for_folder) || self.nodes[place.folder].is_removed() {
            return fail(libc::ENOENT);
        }
        Ok(place)
    }

    pub(super) fn permit_adding(&self, folder: NodeId) -> Result<()> {
        match &self.nodes[folder].source {
            _ if self.nodes[folder].is_removed() => fail(libc::ENOENT),
            Source::Kernel(path) if path.starts_with("/proc") => fail(libc::ENOENT),
            Source::Kernel(_) => self.permit(folder, libc::W_OK).and(fail(libc::EPERM)),
            _ => self.permit(folder, libc::W_OK),
        }
    }

    fn permit_linking(&self, node: NodeId) -> Result<()> {
        let is_safe = || {
            self.nodes[node].kind() == libc::S_IFREG
                && self.permit(node, libc::R_OK | libc::W_OK).is_ok()
        };
        let is_protected = || {
            std::fs::read("/proc/sys/fs/protected_hardlinks")
                .is_ok_and(|value| value.starts_with(b"1"))
        };
        if !self.is_owned(node) && !is_safe() && is_protected() {
            return fail(libc::EPERM);
        }
        Ok(())
    }

    fn permit_removing(&self, folder: NodeId, node: NodeId, as_folder: bool) -> Result<()> {
        self.permit(folder, libc::W_OK)?;
        let (outer, own) = (&self.nodes[folder], &self.nodes[node]);
        let is_sticky = u32::from(outer.status.stx_mode) & libc::S_ISVTX != 0;
        let owners = [0, outer.status.stx_uid, own.status.stx_uid];
        if (is_sticky && !owners.contains(&kernel::user()))
            || matches!(outer.source, Source::Kernel(_))
        {
            return fail(libc::EPERM);
        }
        match (as_folder, own.is_folder()) {
            (true, false) => fail(libc::ENOTDIR),
            (false, true) => fail(libc::EISDIR),
            _ => Ok(()),
        }
    }

    fn expect_not_mounted(&self, place: &Place, node: NodeId) -> Result<()> {
        if self.nodes[node].status.stx_mnt_id != self.nodes[place.folder].status.stx_mnt_id {
            return fail(libc::EBUSY);
        }
        Ok(())
    }

    fn remove(&mut self, place: &Place, node: NodeId) -> Result<()> {
        self.expect_not_mounted(place, node)?;
        if self.nodes[node].is_folder() && !self.is_empty(node)? {
            return fail(libc::ENOTEMPTY);
        }
        self.detach(place, node);
        if self.nodes[node].is_folder() {
            self.nodes[node].status.stx_nlink = 0;
        }
        self.release_copies()
    }

    fn attach(&mut self, place: &Place, node: NodeId) {
        let own = &mut self.nodes[node];
        (own.parent, own.name, own.was_named) = (place.folder, place.name.clone(), true);
        // A new folder also gets the link from its own `.`.
        own.status.stx_nlink +=
            u32::from(own.is_folder() && matches!(own.source, Source::New) && own.is_removed());
        self.set_entry(place, node, Entry::Known(node), 1);
    }

    fn detach(&mut self, place: &Place, node: NodeId) {
        self.set_entry(place, node, Entry::Removed, -1);
    }

    fn set_entry(&mut self, place: &Place, node: NodeId, entry: Entry, links: i32) {
        let now = self.now();
        let own = &mut self.nodes[node];
        own.status.stx_nlink = own.status.stx_nlink.saturating_add_signed(links);
        own.mark_changed(now);
        let is_folder = own.is_folder();
        let folder = &mut self.nodes[place.folder];
        folder.folder.set(&place.name, entry);
        folder.mark_modified(now);
        // Some file systems do not count a folder's `..` links, and always say 1.
        if is_folder && folder.status.stx_nlink > 1 {
            folder.status.stx_nlink = folder.status.stx_nlink.saturating_add_signed(links);
        }
    }
}
