//! Writing a record file so that it appears whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Compression, Error, ErrorKind, Writer};

const IS_A_FOLDER: &str = "the path names a folder; give the name of a file inside it";

/// Writes a record file.
///
/// Records go to a hidden file beside it, `.selvedge-*.partial`, which
/// [`finish`](Self::finish) syncs and renames. So a crash never leaves a partial
/// file under the final name. Dropping the writer deletes the hidden file.
///
/// ```
/// use selvedge::record::{Compression, ErrorKind, FileWriter};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("train.tfrecord");
/// let mut writer = FileWriter::create(&path, Compression::None)?;
/// writer.write(b"first")?;
/// writer.finish()?;
///
/// let again = FileWriter::create(&path, Compression::None);
/// assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
/// # Ok::<(), selvedge::BoxError>(())
/// ```
#[derive(Debug)]
#[must_use = "the file appears only after `finish`"]
#[doc(alias = "TFRecordWriter")]
pub struct FileWriter {
    writer: Writer<File>,
    draft: TempPath,
    path: PathBuf,
    may_replace: bool,
}

impl FileWriter {
    /// Starts a new file.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`] if there is one. Otherwise, the path names a
    /// folder, or its folder cannot be written.
    pub fn create(path: impl AsRef<Path>, compression: Compression) -> Result<Self, Error> {
        let path = path.as_ref();
        if path.is_dir() {
            return Err(Error::new(ErrorKind::AlreadyExists, path, None, IS_A_FOLDER.to_owned()));
        }
        if path.symlink_metadata().is_ok() {
            return Err(already_exists(path, "use `FileWriter::replace` to overwrite it"));
        }
        Self::start(path, compression, false)
            .map_err(|error| Error::io("create", path, None, error))
    }

    /// Starts a file that will replace any old one. The old one stays intact
    /// until [`finish`](Self::finish), and passes on its permissions.
    ///
    /// # Errors
    /// The path is a folder or a device, or its folder cannot be written.
    pub fn replace(path: impl AsRef<Path>, compression: Compression) -> Result<Self, Error> {
        let path = path.as_ref();
        let start = || {
            let Ok(old) = fs::metadata(path) else { return Self::start(path, compression, true) };
            if old.is_dir() {
                let why = format!("it is not a regular file: {IS_A_FOLDER}");
                return Err(io::Error::new(io::ErrorKind::IsADirectory, why));
            }
            if !old.is_file() {
                return Err(io::Error::other(
                    "it is not a regular file; use `Writer::new` for a device or a pipe",
                ));
            }
            // Through a symbolic link, it is the target that is replaced.
            let writer = Self::start(&fs::canonicalize(path)?, compression, true)?;
            fs::set_permissions(&writer.draft, old.permissions())?;
            Ok(writer)
        };
        start().map_err(|error| Error::io("replace", path, None, error))
    }

    fn start(path: &Path, compression: Compression, may_replace: bool) -> io::Result<Self> {
        // Whatever would make the final rename fail is refused before any work.
        let absolute = std::path::absolute(path)?;
        let written = path.as_os_str().as_encoded_bytes();
        if !path.file_name().is_some_and(|name| written.ends_with(name.as_encoded_bytes())) {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, IS_A_FOLDER));
        }
        match path.symlink_metadata() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let folder = absolute.parent().ok_or(io::ErrorKind::InvalidFilename)?;
        // Opened by hand, to get the usual permissions and not a temporary file's.
        let open = |draft: &Path| OpenOptions::new().write(true).create_new(true).open(draft);
        let draft = tempfile::Builder::new()
            .prefix(".selvedge-")
            .suffix(".partial")
            .make_in(folder, open)?;
        let (file, draft) = draft.into_parts();
        Ok(Self {
            writer: Writer::named(file, compression, path),
            draft,
            path: absolute,
            may_replace,
        })
    }

    /// Adds a record.
    ///
    /// # Errors
    /// The disk failed or is full. Every later call fails too.
    pub fn write(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.writer.write(payload)
    }

    /// Makes the file durable, and gives it its name.
    ///
    /// # Errors
    /// This or any earlier write failed. Or the file could not be named, say
    /// because another appeared meanwhile; then the error says where the
    /// finished records were kept.
    pub fn finish(self) -> Result<(), Error> {
        let Self { writer, draft, path, may_replace } = self;
        writer.finish()?.sync_all().map_err(|error| Error::io("write", &path, None, error))?;
        let named = if may_replace { draft.persist(&path) } else { draft.persist_noclobber(&path) };
        if let Err(mut refused) = named {
            refused.path.disable_cleanup(true);
            let kept = format!("the records are kept in {}", refused.path.display());
            return Err(match refused.error.kind() {
                io::ErrorKind::AlreadyExists => already_exists(&path, &kept),
                _ => Error::io(&format!("name the file ({kept})"), &path, None, refused.error),
            });
        }
        // Makes the name durable too. Not every system can sync a folder.
        if let Some(folder) = path.parent() {
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}

fn already_exists(path: &Path, advice: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, path, None, format!("the file already exists; {advice}"))
}
