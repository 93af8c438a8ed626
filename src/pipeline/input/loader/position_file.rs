//! A position in a file of its own.
//!
//! - Whole: a save writes a draft and renames it, so the file has the old position or the new one.
//! - Tidy: each file has one name for its draft, so the next save removes one that a kill left.
//!   A save holds its draft's lock, by which another tells that the draft is still in use.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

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
    /// keeps its permissions. A kill may leave a hidden draft beside it, which the next save removes.
    ///
    /// # Errors
    /// The file's folder cannot be written, or the path is not that of a regular file.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let save = || {
            // Through a symbolic link, it is the target that is replaced.
            let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            check_is_regular(&path)?;
            let draft = draft_of(&path);
            let mut file = claim(&draft)?;
            let mut write = || {
                if let Ok(old) = fs::metadata(&path) {
                    file.set_permissions(old.permissions())?;
                }
                file.write_all(format!("{self}\n").as_bytes())?;
                file.sync_all()?;
                fs::rename(&draft, &path)
            };
            if let Err(error) = write() {
                let _ = fs::remove_file(&draft);
                return Err(error);
            }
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

fn draft_of(path: &Path) -> PathBuf {
    // The name itself could be too long to add to.
    let name = crc32c::crc32c(path.file_name().unwrap_or_default().as_encoded_bytes());
    path.with_file_name(format!(".selvedge-{name:08x}.draft"))
}

/// Whether `path` still names this file.
#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let own = file.metadata()?;
    Ok(path
        .symlink_metadata()
        .is_ok_and(|other| (other.dev(), other.ino()) == (own.dev(), own.ino())))
}

#[cfg(not(unix))]
fn is_at(_: &File, path: &Path) -> io::Result<bool> {
    path.try_exists()
}

/// A new file at `draft`, which is this save's until it is closed.
fn claim(draft: &Path) -> io::Result<File> {
    loop {
        let (opened, is_own) = match File::create_new(draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if draft.symlink_metadata().is_ok_and(|status| !status.is_file()) {
                    return Err(io::Error::other(format!("{} is in the way", draft.display())));
                }
                (File::open(draft), false)
            }
            created => (created, true),
        };
        let file = match opened {
            Err(error) if !is_own && error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        // Where there are no locks, saves to one file must not overlap.
        let _ = file.lock();
        match (is_at(&file, draft)?, is_own) {
            (true, true) => return Ok(file),
            (true, false) => fs::remove_file(draft)?,
            (false, _) => {}
        }
    }
}
