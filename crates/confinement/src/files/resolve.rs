//! From a path to a node, as path_resolution(7) describes.

use std::fs;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::node::{Node, NodeId, Source};
use super::view::{View, ROOT};
use super::{fail, kernel, Error, Result};

const MOST_LINKS: u32 = 40;

/// A path, and the descriptor of the folder that it is relative to, or `AT_FDCWD`.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub folder: RawFd,
    pub path: &'a [u8],
}

/// The last name of a path, which need not exist, and its folder.
pub(super) struct Place {
    pub folder: NodeId,
    /// Empty for the root.
    pub name: Vec<u8>,
    /// The path ended in a slash.
    pub must_be_folder: bool,
    links_followed: u32,
}

impl Place {
    /// Whether the name is one that can be added or removed.
    pub fn is_entry(&self) -> bool {
        !matches!(&self.name[..], b"" | b"." | b"..")
    }
}

/// A link in `/proc` that stands for something of this process's, which has no real path.
enum OwnLink {
    WorkingFolder,
    Descriptor(RawFd),
}

fn own_link(node: &Node) -> Option<OwnLink> {
    let Source::Kernel(path) = &node.source else { return None };
    let rest = path.strip_prefix(format!("/proc/{}", std::process::id())).ok()?;
    match Vec::from_iter(rest.to_str()?.split('/'))[..] {
        ["cwd"] | ["task", _, "cwd"] => Some(OwnLink::WorkingFolder),
        ["fd", number] | ["task", _, "fd", number] => number.parse().ok().map(OwnLink::Descriptor),
        _ => None,
    }
}

impl View {
    /// The node at a location. Its last name is followed if it is a link and `follows` is set.
    pub fn find(&mut self, location: Location<'_>, follows: bool) -> Result<NodeId> {
        let place = self.place(location)?;
        self.existing(place, follows).map(|(node, _)| node)
    }

    pub(super) fn find_real(&mut self, path: &Path) -> Result<NodeId> {
        self.find(Location { folder: libc::AT_FDCWD, path: path.as_os_str().as_bytes() }, true)
    }

    pub(super) fn place(&mut self, Location { folder, path }: Location<'_>) -> Result<Place> {
        let start = match path.first() {
            None => return fail(libc::ENOENT),
            _ if path.len() >= libc::PATH_MAX as usize => return fail(libc::ENAMETOOLONG),
            Some(b'/') => ROOT,
            Some(_) => self.node_or_stream(folder)?,
        };
        self.walk(start, path, 0)
    }

    /// The same as [`node_of`](Self::node_of), with a node made up for any other descriptor.
    /// `AT_FDCWD` stands for the working folder.
    pub fn node_or_stream(&mut self, descriptor: RawFd) -> Result<NodeId> {
        if descriptor == libc::AT_FDCWD {
            return Ok(self.working_folder);
        }
        let status = kernel::status_of(descriptor)?;
        if let Some(node) = self.node_with(&status) {
            return Ok(node);
        }
        let path = kernel::path_of(descriptor);
        let node = Node::new(status, Source::Descriptor(path), ROOT, b"");
        if node.is_folder()
            || (node.kind() == libc::S_IFREG && !node.is_removed() && descriptor > 2)
        {
            return Err(inherited(descriptor));
        }
        Ok(self.add(node))
    }

    fn walk(&mut self, start: NodeId, path: &[u8], mut links_followed: u32) -> Result<Place> {
        let mut folder = if path.starts_with(b"/") { ROOT } else { start };
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).peekable();
        loop {
            let name = names.next().unwrap_or_default().to_vec();
            if !self.nodes[folder].is_folder() {
                return fail(libc::ENOTDIR);
            }
            self.permit(folder, libc::X_OK)?;
            let is_last = names.peek().is_none();
            let must_be_folder = !is_last || path.ends_with(b"/");
            let place = Place { folder, name, must_be_folder, links_followed };
            if is_last {
                return Ok(place);
            }
            (folder, links_followed) = self.existing(place, true)?;
        }
    }

    fn existing(&mut self, mut place: Place, follows: bool) -> Result<(NodeId, u32)> {
        loop {
            let node = self.child(place.folder, &place.name)?.ok_or(Error::Number(libc::ENOENT))?;
            match self.follow(&mut place, node, follows)? {
                Some(node) if place.must_be_folder && !self.nodes[node].is_folder() => {
                    return fail(libc::ENOTDIR)
                }
                Some(node) => return Ok((node, place.links_followed)),
                None => {}
            }
        }
    }

    /// Given the node at `place`, returns the node that it ends at, or moves `place` along a link.
    pub(super) fn follow(
        &mut self,
        place: &mut Place,
        node: NodeId,
        follows: bool,
    ) -> Result<Option<NodeId>> {
        if self.nodes[node].kind() != libc::S_IFLNK || !(follows || place.must_be_folder) {
            return Ok(Some(node));
        }
        if place.links_followed == MOST_LINKS {
            return fail(libc::ELOOP);
        }
        match own_link(&self.nodes[node]) {
            Some(OwnLink::WorkingFolder) => Ok(Some(self.working_folder)),
            Some(OwnLink::Descriptor(descriptor)) => self.node_or_stream(descriptor).map(Some),
            None => {
                let target = self.read_link(node)?;
                let next = self.walk(place.folder, &target, place.links_followed + 1)?;
                *place =
                    Place { must_be_folder: place.must_be_folder || next.must_be_folder, ..next };
                Ok(None)
            }
        }
    }

    pub fn read_link(&self, link: NodeId) -> Result<Vec<u8>> {
        let node = &self.nodes[link];
        if node.kind() != libc::S_IFLNK {
            return fail(libc::EINVAL);
        }
        let own = own_link(node).and_then(|link| match link {
            OwnLink::WorkingFolder => Some(self.working_folder),
            OwnLink::Descriptor(descriptor) => self.node_of(descriptor),
        });
        Ok(match (own, node.origin()) {
            (Some(own), _) => {
                let note: &[u8] = if self.nodes[own].is_removed() { b" (deleted)" } else { b"" };
                [self.path_of(own).as_os_str().as_bytes(), note].concat()
            }
            (None, Some(path)) => fs::read_link(path)?.into_os_string().into_vec(),
            (None, None) => node.target.clone(),
        })
    }

    pub fn working_path(&self) -> Result<Vec<u8>> {
        if self.nodes[self.working_folder].is_removed() {
            return fail(libc::ENOENT);
        }
        Ok(self.path_of(self.working_folder).into_os_string().into_vec())
    }

    /// The process's real working folder stays as it is, for the harness.
    pub fn set_working_folder(&mut self, folder: NodeId) -> Result<()> {
        if !self.nodes[folder].is_folder() {
            return fail(libc::ENOTDIR);
        }
        self.permit(folder, libc::X_OK)?;
        self.working_folder = folder;
        Ok(())
    }
}

/// The refusal for a real file that was open before the view began.
pub(super) fn inherited(descriptor: RawFd) -> Error {
    let path = fs::read_link(kernel::path_of(descriptor)).unwrap_or_default();
    Error::Refused(format!("a use of {}, which was open before the test began", path.display()))
}
