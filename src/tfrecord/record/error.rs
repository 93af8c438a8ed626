//! What went wrong with a record file, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a record file could not be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system reported an error.
    Io,
    /// The file does not begin with a record.
    NotARecordFile,
    /// The file ends inside a record, or inside its compressed stream.
    #[doc(alias = "DataLossError")]
    Truncated,
    /// A checksum does not match, or the compressed stream is damaged.
    Corrupt,
    /// A record is larger than the limit.
    TooLarge,
    /// The file to be written exists already.
    AlreadyExists,
}

/// Where a record begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// Counted from 0, so it is also the number of good records before it.
    pub record: u64,
    /// In bytes. In a compressed file, of the decompressed data.
    pub offset: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {} at offset {}", self.record, self.offset)
    }
}

/// An error in a record file.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    path: PathBuf,
    position: Option<Position>,
    detail: String,
    source: Option<io::Error>,
}

impl Error {
    pub(super) fn new(
        kind: ErrorKind,
        path: &Path,
        position: Option<Position>,
        detail: String,
    ) -> Self {
        Self(Box::new(Inner { kind, path: path.to_owned(), position, detail, source: None }))
    }

    pub(crate) fn io(
        action: &str,
        path: &Path,
        position: Option<Position>,
        source: io::Error,
    ) -> Self {
        let mut error =
            Self::new(ErrorKind::Io, path, position, format!("cannot {action}: {source}"));
        error.0.source = Some(source);
        error
    }

    /// The same error again, for a reader or writer that cannot go on.
    pub(super) fn repeated(&self) -> Self {
        Self::new(self.0.kind, &self.0.path, self.0.position, self.0.detail.clone())
    }

    /// What went wrong, for matching.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file, or the name given to a stream.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The record at fault. `None` if the file could not be opened or finished.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.as_os_str().is_empty() {
            write!(f, "{}: ", self.0.path.display())?;
        }
        if let Some(position) = self.0.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&self.0.detail)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_ref()?)
    }
}
