//! What can be wrong with the next record, and how to say it.

use std::path::Path;

use super::compression::{Compression, Interruption};
use super::error::{Error, ErrorKind, Position};
use super::frame::{self, HEADER};

pub(super) enum Defect {
    Interrupted(Interruption),
    CutInHeader,
    BadHeader,
    TooLarge(u64),
    CutInPayload(usize),
    BadPayload,
}

impl From<Interruption> for Defect {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

/// Where a reader met a defect.
pub(super) struct Place<'a> {
    pub compression: Compression,
    /// The decompressed bytes from the start of the record.
    pub in_view: &'a [u8],
    pub is_first: bool,
    /// The file's first bytes, before any decompression.
    pub file_start: &'a [u8],
    pub limit: u64,
}

impl Defect {
    pub fn into_error(self, place: &Place<'_>, path: &Path, position: Position) -> Error {
        if let Self::Interrupted(Interruption::Io(error)) = self {
            return Error::io("read", path, Some(position), error);
        }
        let (kind, detail) = self.describe(place);
        Error::new(kind, path, Some(position), detail)
    }

    fn describe(&self, place: &Place<'_>) -> (ErrorKind, String) {
        let &Place { compression, in_view, limit, .. } = place;
        if let Some(detail) = self.as_another_format(place) {
            return (ErrorKind::NotARecordFile, format!("not a record file{detail}"));
        }
        let ends =
            |inside: String| (ErrorKind::Truncated, format!("truncated: the file ends {inside}"));
        let mismatch = |part: &str| {
            (ErrorKind::Corrupt, format!("corrupt: the {part}'s checksum does not match"))
        };
        match self {
            Self::Interrupted(Interruption::Io(error)) => (ErrorKind::Io, error.to_string()),
            Self::Interrupted(Interruption::StreamCut) => {
                ends(format!("inside its {compression} stream"))
            }
            Self::Interrupted(Interruption::StreamDamaged(why)) => {
                (ErrorKind::Corrupt, format!("corrupt {compression} stream: {why}"))
            }
            Self::CutInHeader => {
                ends(format!("{} bytes into a {HEADER}-byte header", in_view.len()))
            }
            Self::CutInPayload(size) => {
                ends(format!("{} bytes into a {size}-byte record", in_view.len()))
            }
            Self::BadHeader => mismatch("header"),
            Self::BadPayload => mismatch("payload"),
            Self::TooLarge(length) => (
                ErrorKind::TooLarge,
                format!("the header claims {length} bytes, over the record size limit of {limit}"),
            ),
        }
    }

    /// Ends the sentence "not a record file", if the file does not begin with a record.
    fn as_another_format(&self, place: &Place<'_>) -> Option<String> {
        let &Place { compression, in_view, is_first, file_start, .. } = place;
        if !is_first || frame::length(in_view).is_some() {
            return None;
        }
        // Text that happens to begin like a zlib stream is still text.
        if let Some(format) = guess_format(file_start).filter(|_| compression != Compression::Gzip)
        {
            return Some(format!(": it looks like {format}"));
        }
        let is_plain = compression == Compression::None;
        let content = guess_format(&in_view[..in_view.len().min(HEADER)]).filter(|_| !is_plain);
        match (content, self) {
            (Some(format), _) => {
                Some(format!(": inside its {compression} stream, it looks like {format}"))
            }
            (None, Self::BadHeader) if is_plain => {
                Some(", or its first header is corrupt".to_owned())
            }
            (None, Self::BadHeader) => Some(format!(
                ": it is a {compression} file, but what it holds does not begin with a record"
            )),
            (None, _) => None,
        }
    }
}

/// What a file that holds no records seems to be.
fn guess_format(start: &[u8]) -> Option<&'static str> {
    const MAGIC: [(&[u8], &str); 11] = [
        (b"\x89PNG", "a PNG image"),
        (b"\xff\xd8\xff", "a JPEG image"),
        (b"PK\x03\x04", "a zip archive"),
        (b"PAR1", "a Parquet file"),
        (b"\x93NUMPY", "a NumPy array"),
        (b"\x89HDF", "an HDF5 file"),
        (b"\x28\xb5\x2f\xfd", "zstd data; decompress it first"),
        (b"\xfd7zXZ", "xz data; decompress it first"),
        (b"BZh", "bzip2 data; decompress it first"),
        (b"\x1f\x8b", "gzip data; decompress it once first"),
        (b"version http", "a Git LFS pointer"),
    ];
    let known = MAGIC.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, name)| *name);
    // A real length has zeros in its high bytes.
    let is_text = start.len() >= 4
        && start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let is_wide_text = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    known.or((is_text || is_wide_text).then_some("text, such as CSV or JSON"))
}
