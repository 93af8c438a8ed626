//! A position in a file of its own.
//!
//! - Whole: a save writes a draft and renames it, so the file has the old position or the new one.
//! - Tidy: a file's drafts share a prefix, so a save removes those that kills left. Each save has
//!   a draft of its own, so one that is removed too early only makes that save begin again.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

use super::position::Position;
use crate::pipeline::error::Error;

/// Far more than any position has, so that a wrong path is not read whole.
const MOST_BYTES: u64 = 4096;

impl Position {
    /// Reads what [`save`](Self::save) wrote. It is `None` if there is no such file yet.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the file is damaged or cannot be
    /// read, or if its folder is missing too, since a mistyped path must not restart a run.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let refuse =
            |cause| Error::invalid_because(format!("cannot resume from {}", path.display()), cause);
        let file = check_is_regular(path).and_then(|()| File::open(path));
        match file.and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)) {
            Ok(_) => String::from_utf8_lossy(&bytes)
                .parse()
                .map(Some)
                .map_err(|why: Error| refuse(why.to_string().into())),
            Err(error) if error.kind() != io::ErrorKind::NotFound || path.is_symlink() => {
                Err(refuse(error.into()))
            }
            Err(_) if folder_of(path).is_dir() => Ok(None),
            Err(_) => Err(refuse("its folder does not exist".into())),
        }
    }

    /// Writes it in one step: after a crash, the file has the old position or the new one. The file
    /// keeps its permissions, and its owner if this process may set that. A kill may leave a hidden
    /// draft beside it, which the next save removes.
    ///
    /// # Errors
    /// The file's folder cannot be written, the path is not that of a regular file, or it is a
    /// symbolic link to nothing.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let save = || {
            // Through a symbolic link, it is the target that is replaced.
            let path = match fs::canonicalize(path) {
                Err(error) if path.is_symlink() => {
                    let why = format!("it is a symbolic link that cannot be followed: {error}");
                    return Err(io::Error::new(error.kind(), why));
                }
                target => target.unwrap_or_else(|_| path.to_owned()),
            };
            check_is_regular(&path)?;
            // The name itself could be too long to add to.
            let name = crc32c::crc32c(path.file_name().unwrap_or_default().as_encoded_bytes());
            let (prefix, text) = (format!(".selvedge-{name:08x}-"), format!("{self}\n"));
            while !replace(&path, &prefix, &text)? {}
            remove_drafts(folder_of(&path), &prefix);
            // Makes the name durable too. Not every system can sync a folder.
            let _ = File::open(folder_of(&path)).and_then(|folder| folder.sync_all());
            Ok(())
        };
        save().map_err(|error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot save the position to {}: {error}", path.display()),
            )
        })
    }
}

/// Opening a pipe would wait, and a device must not be replaced.
fn check_is_regular(path: &Path) -> io::Result<()> {
    match path.exists() && !path.is_file() {
        true => Err(io::Error::other("it is not a regular file")),
        false => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns false if its draft was removed before it could be renamed.
fn replace(path: &Path, prefix: &str, text: &str) -> io::Result<bool> {
    // Opened by hand, to get the usual permissions and not a temporary file's.
    let open = |draft: &Path| File::create_new(draft);
    let mut draft = tempfile::Builder::new().prefix(prefix).make_in(folder_of(path), open)?;
    // Where there are locks, this keeps other saves from removing it.
    let _ = draft.as_file().try_lock();
    if let Ok(old) = fs::metadata(path) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{fchown, MetadataExt};
            // Only a privileged process may give a file away, or to a group that it is not in.
            let _ = fchown(draft.as_file(), None, Some(old.gid()));
            let _ = fchown(draft.as_file(), Some(old.uid()), None);
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    match draft.persist(path) {
        Ok(_) => Ok(true),
        Err(failure) if matches!(failure.file.path().try_exists(), Ok(false)) => Ok(false),
        Err(failure) => Err(failure.error),
    }
}

/// The position is saved by now, so a draft that cannot be removed is no failure.
fn remove_drafts(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file());
        let is_locked =
            |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        if is_draft && !File::open(entry.path()).is_ok_and(is_locked) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
