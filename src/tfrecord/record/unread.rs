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

/// Returns how many bytes there were. They are fewer only at an error, or at the end of the file.
fn fill(file: &File, buffer: &mut [u8], offset: u64) -> (usize, Option<io::Error>) {
    let mut filled = 0;
    while filled < buffer.len() {
        match read_at(file, &mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (filled, Some(error)),
        }
    }
    (filled, None)
}

impl Unread {
    /// `None` unless a valid header is there, of a record within the limit that ends by `end`.
    /// So no memory is spent on a claim that the file cannot meet.
    pub(super) fn at(file: &File, position: Position, limit: u64, end: u64) -> Option<Self> {
        let mut header = [0; HEADER];
        let (read, _) = fill(file, &mut header, position.offset);
        let size = frame::size(frame::length(&header[..read])?, limit)?;
        (size as u64 <= end.checked_sub(position.offset)?).then_some(Self { position, size })
    }

    pub fn position(self) -> Position {
        self.position
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// Reads records that follow one another, in one call. It gives each one's payload and digest, or
    /// the error that a reader of `path` would give.
    pub fn read_all<'a>(
        records: &'a [Self],
        file: &File,
        path: &'a Path,
        buffer: &'a mut Vec<u8>,
    ) -> impl Iterator<Item = Result<(&'a [u8], u32), Error>> + 'a {
        let (offset, total) =
            (records[0].position.offset, records.iter().map(|own| own.size).sum::<usize>());
        buffer.resize(buffer.len().max(total + PAGE), 0);
        let start = aligned_start(buffer, offset);
        let (read, mut error) = fill(file, &mut buffer[start..start + total], offset);
        let mut rest = &buffer[start..start + read];
        records.iter().map(move |&Self { position, size }| {
            let record;
            (record, rest) = rest.split_at(size.min(rest.len()));
            let defect = if record.len() < size {
                error.take().map_or(Defect::CutInPayload(size), |own| Interruption::Io(own).into())
            } else if frame::checksum(&record[HEADER..size - FOOTER]) != record[size - FOOTER..] {
                Defect::BadPayload
            } else {
                return Ok((&record[HEADER..size - FOOTER], frame::digest(record)));
            };
            let (compression, in_view) = (Compression::None, record);
            let place =
                Place { compression, in_view, is_first: false, file_start: &[], limit: u64::MAX };
            Err(defect.into_error(&place, path, position))
        })
    }
}
