//! The working folder as it once was, so that a later change of it moves no file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct WorkingFolder {
    name: Arc<Path>,
    identity: Option<(u64, u64)>,
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|status| (status.dev(), status.ino()))
}

#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}

impl WorkingFolder {
    pub fn current() -> Self {
        // If it has been removed, only absolute paths can be opened anyway.
        let name = std::env::current_dir().unwrap_or_default().into();
        Self { name, identity: identity(Path::new(".")) }
    }

    /// The folder's name is used while it leads there, since another thread may change the working
    /// folder at any time. It no longer does if the folder is renamed, or if a parent is closed to us.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let is_here = |name: &Path| identity(name) == self.identity;
        if path.is_absolute() || (!is_here(&self.name) && is_here(Path::new("."))) {
            return path.to_owned();
        }
        self.name.join(path)
    }
}
