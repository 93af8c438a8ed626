//! A record whose place in a plain file is known, so that any thread can read and verify it.

use std::fs::File;
use std::io;
use std::path::Path;

use super::compression::{Compression, Interruption};
use super::defect::{Defect, Place};
use super::error::{Error, Position};
use super::frame::{self, FOOTER, HEADER};
use super::window::{aligned_start, PAGE};

#[derive(Clone, Copy)]
pub(crate) struct Unread {
    position: Position,
    /// With its header and footer.
    size: usize,
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

/// Elsewhere a read moves the offset that the file's reader depends on, so no record is found.
#[cfg(not(unix))]
fn read_at(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Returns how many bytes there were. They are fewer only at the end of the file.
fn fill(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match read_at(file, &mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

impl Unread {
    /// `None` unless a valid header is there, of a record within the limit that ends by `end`.
    /// So no memory is spent on a claim that the file cannot meet.
    pub(super) fn at(file: &File, position: Position, limit: u64, end: u64) -> Option<Self> {
        let mut header = [0; HEADER];
        let read = fill(file, &mut header, position.offset).ok()?;
        let size = frame::size(frame::length(&header[..read])?, limit)?;
        (size as u64 <= end.checked_sub(position.offset)?).then_some(Self { position, size })
    }

    pub fn position(self) -> Position {
        self.position
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// The payload and its record's digest, or the error that a reader of `path` would give.
    pub fn read<'a>(
        self,
        file: &File,
        path: &Path,
        buffer: &'a mut Vec<u8>,
    ) -> Result<(&'a [u8], u32), Error> {
        let Self { position, size } = self;
        buffer.resize(buffer.len().max(size + PAGE), 0);
        let start = aligned_start(buffer, position.offset);
        let record = &mut buffer[start..start + size];
        let (defect, read) = match fill(file, record, position.offset) {
            Ok(read) if read < size => (Defect::CutInPayload(size), read),
            Ok(_) if frame::checksum(&record[HEADER..size - FOOTER]) != record[size - FOOTER..] => {
                (Defect::BadPayload, size)
            }
            Ok(_) => return Ok((&record[HEADER..size - FOOTER], frame::digest(record))),
            Err(error) => (Interruption::Io(error).into(), 0),
        };
        let (compression, in_view) = (Compression::None, &record[..read]);
        let place =
            Place { compression, in_view, is_first: false, file_start: &[], limit: u64::MAX };
        Err(defect.into_error(&place, path, position))
    }
}
