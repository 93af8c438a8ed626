//! The view's nodes, and how real files and descriptors lead to them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::ops::{Index, IndexMut};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::copies::Copies;
use super::node::{identity, set_time, Entry, Identity, Node, NodeId, Source};
use super::{fail, kernel, Error, Result};

pub(super) const ROOT: NodeId = NodeId(0);
const LONGEST_NAME: usize = 255;
/// New inodes are counted from here, so that they are the same in every run and unlike real ones.
const FIRST_INODE: u64 = 0x5e1f << 40;
const BLOCK: u64 = 4096;

pub struct View {
    pub(super) nodes: Nodes,
    /// By the inode of the real file, and of its copy.
    by_identity: BTreeMap<Identity, NodeId>,
    pub(super) working_folder: NodeId,
    pub(super) copies: Copies,
    clock: fn() -> Duration,
}

/// A node keeps its place after it is removed, since a descriptor may still stand for it.
pub(super) struct Nodes(Vec<Node>);

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.0[id.0]
    }
}

impl IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.0[id.0]
    }
}

impl View {
    pub(super) fn new(clock: fn() -> Duration) -> io::Result<Self> {
        let root = Node::new(kernel::status_at("/".as_ref())?, Source::Disk("/".into()), ROOT, b"");
        let mut view = Self {
            nodes: Nodes(vec![root]),
            by_identity: BTreeMap::new(),
            working_folder: ROOT,
            copies: Copies::new(),
            clock,
        };
        // Each schedule then starts with the folders that it is likely to use.
        let _ = view.find_real(&std::env::temp_dir());
        view.working_folder = view.find_real(&std::env::current_dir()?)?;
        Ok(view)
    }

    pub(super) fn now(&self) -> Duration {
        (self.clock)()
    }

    /// The node that a descriptor stands for. `None` for a socket, a pipe or the like.
    pub fn node_of(&self, descriptor: RawFd) -> Option<NodeId> {
        self.node_with(&kernel::status_of(descriptor).ok()?)
    }

    /// Whether a descriptor stands for a file or a folder, which never makes its user wait.
    pub fn is_file(&self, descriptor: RawFd) -> bool {
        self.node_of(descriptor).is_some_and(|node| self.is_file_node(node))
    }

    pub fn is_file_node(&self, node: NodeId) -> bool {
        matches!(self.nodes[node].kind(), libc::S_IFREG | libc::S_IFDIR)
    }

    /// Whether a descriptor stands for a memory file that the test made for itself.
    pub fn is_tests_own(&self, descriptor: RawFd) -> bool {
        kernel::status_of(descriptor).is_ok_and(|status| {
            let is_in_memory = super::node::kind(&status) == libc::S_IFREG && status.stx_nlink == 0;
            is_in_memory && descriptor > 2 && self.node_with(&status).is_none()
        })
    }

    pub(super) fn node_with(&self, status: &libc::statx) -> Option<NodeId> {
        self.by_identity.get(&identity(status)).copied()
    }

    /// Says that descriptors with this inode stand for `node`.
    pub(super) fn register(&mut self, identity: Identity, node: NodeId) {
        self.by_identity.insert(identity, node);
    }

    pub(super) fn unregister(&mut self, identity: Identity) {
        self.by_identity.remove(&identity);
    }

    pub(super) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.0.push(node);
        NodeId(self.nodes.0.len() - 1)
    }

    /// A node with no name yet, as `folder` would make it. The mode includes the kind.
    pub(super) fn add_new(&mut self, folder: NodeId, mode: u32) -> NodeId {
        let (mut status, now) = (self.nodes[folder].status, self.now());
        let is_folder = mode & libc::S_IFMT == libc::S_IFDIR;
        let passes_group = u32::from(status.stx_mode) & libc::S_ISGID;
        let mask = if mode & libc::S_IFMT == libc::S_IFLNK { 0 } else { kernel::umask() };
        status.stx_mode = (mode | if is_folder { passes_group } else { 0 }) as u16 & !mask;
        status.stx_uid = kernel::user();
        status.stx_gid = if passes_group != 0 { status.stx_gid } else { kernel::group() };
        status.stx_ino = FIRST_INODE + self.nodes.0.len() as u64;
        (status.stx_nlink, status.stx_attributes) = (0, 0);
        status.stx_size = if is_folder { BLOCK } else { 0 };
        status.stx_blocks = status.stx_size / 512;
        let libc::statx { stx_atime, stx_btime, stx_ctime, stx_mtime, .. } = &mut status;
        for time in [stx_atime, stx_btime, stx_ctime, stx_mtime] {
            set_time(time, now);
        }
        self.add(Node::new(status, Source::New, folder, b""))
    }

    /// What `name` stands for in a folder, without following a link.
    pub(super) fn child(&mut self, folder: NodeId, name: &[u8]) -> Result<Option<NodeId>> {
        let node = &self.nodes[folder];
        match (name, node.folder.entries.get(name)) {
            (b"" | b".", _) => return Ok(Some(folder)),
            (b"..", _) => return Ok(Some(node.parent)),
            _ if node.is_removed() => return Ok(None),
            _ if name.len() > LONGEST_NAME => return fail(libc::ENAMETOOLONG),
            (_, Some((Entry::Known(child), _))) => return Ok(Some(*child)),
            (_, Some((Entry::Removed, _))) => return Ok(None),
            _ => {}
        }
        let Some(path) = node.origin().map(|path| path.join(OsStr::from_bytes(name))) else {
            return Ok(None);
        };
        match kernel::status_at(&path) {
            Ok(status) => Ok(Some(self.add_real(folder, name, path, status))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.real_error(folder, error)),
        }
    }

    fn add_real(
        &mut self,
        folder: NodeId,
        name: &[u8],
        path: PathBuf,
        status: libc::statx,
    ) -> NodeId {
        let known = self.node_with(&status);
        let is_kernels = path.starts_with("/proc") || path.starts_with("/sys");
        let is_same_path = |&known: &NodeId| self.nodes[known].origin() == Some(&path);
        let has_other_names = status.stx_nlink > 1 && super::node::kind(&status) != libc::S_IFDIR;
        let child =
            known.filter(|known| has_other_names || is_same_path(known)).unwrap_or_else(|| {
                let source = if is_kernels { Source::Kernel(path) } else { Source::Disk(path) };
                self.add(Node::new(status, source, folder, name))
            });
        self.register(identity(&status), child);
        if matches!(self.nodes[folder].source, Source::Kernel(_)) {
            self.nodes[child].status = status;
        } else {
            self.nodes[folder].folder.set(name, Entry::Known(child));
        }
        child
    }

    /// What to make of an error in reading the real file behind `node`.
    pub(super) fn real_error(&self, node: NodeId, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::PermissionDenied if self.nodes[node].has_new_rights => {
                self.unreadable(node)
            }
            _ => error.into(),
        }
    }

    pub(super) fn unreadable(&self, node: NodeId) -> Error {
        let path = self.path_of(node);
        Error::Refused(format!("a change to {}, which this user cannot read", path.display()))
    }

    /// Its latest path in the view.
    pub fn path_of(&self, node: NodeId) -> PathBuf {
        let ancestors = self.ancestors(node).filter(|&node| node != ROOT);
        let names = Vec::from_iter(ancestors.map(|node| OsStr::from_bytes(&self.nodes[node].name)));
        [OsStr::new("/")].into_iter().chain(names.into_iter().rev()).collect()
    }

    /// From `node` itself up to the root.
    pub(super) fn ancestors(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.nodes[node].parent))
    }

    /// Where it is on the real machine. `None` if the test made it.
    pub fn origin(&self, node: NodeId) -> Option<&Path> {
        self.nodes[node].origin()
    }

    /// A real path on the same file system.
    pub fn nearest_origin(&self, node: NodeId) -> &Path {
        self.ancestors(node).find_map(|node| self.origin(node)).expect("the root is real")
    }
}
