//! Reading records.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::iter::FusedIterator;
use std::path::{Path, PathBuf};

use super::compression::{Compression, Source};
use super::defect::{Defect, Place};
use super::error::{Error, Position};
use super::frame::{self, FOOTER, HEADER};
use super::salvage::Scanner;
use super::unread::Unread;
use super::window::Window;

/// Finding a record costs a system call, which pays where records average this many bytes.
const LARGE: u64 = 16 << 10;

/// How to read a record file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ReadOptions {
    max_record_size: u64,
    salvage: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ReadOptions {
    /// Strict reading, with records of up to 1 GiB.
    pub fn new() -> Self {
        Self { max_record_size: 1 << 30, salvage: false }
    }

    pub(crate) fn salvages(&self) -> bool {
        self.salvage
    }

    /// Refuses, from its header alone, any record larger than this.
    pub fn max_record_size(self, bytes: u64) -> Self {
        Self { max_record_size: bytes, ..self }
    }

    /// Skips damage in a plain file, resumes at the next valid record, and
    /// counts the loss in [`Reader::skipped`]. A file in which no record can be
    /// found is still an error, as is any damage in a compressed file.
    #[doc(alias = "ignore_errors")]
    pub fn salvage(self, salvage: bool) -> Self {
        Self { salvage, ..self }
    }

    /// Opens a file.
    ///
    /// # Errors
    /// The file cannot be opened, or its first bytes cannot be read.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader, Error> {
        let path = path.as_ref();
        self.read_from(
            File::open(path).map_err(|error| Error::io("open", path, None, error))?,
            path,
        )
    }

    /// Reads any stream, such as a pipe. Errors call it `name`.
    ///
    /// # Errors
    /// Its first bytes cannot be read.
    pub fn read_from<R: Read>(
        &self,
        mut input: R,
        name: impl AsRef<Path>,
    ) -> Result<Reader<R>, Error> {
        let path = name.as_ref().to_owned();
        let mut start = Vec::new();
        let read = input.by_ref().take(HEADER as u64).read_to_end(&mut start);
        read.map_err(|error| Error::io("read", &path, None, error))?;
        let compression = Compression::detect(&start);
        Ok(Reader {
            file_start: start.clone(),
            window: Window::new(Source::new(start, input, compression)),
            scanner: (self.salvage && compression == Compression::None).then(Scanner::default),
            limit: self.max_record_size,
            path,
            compression,
            records: 0,
            last_size: 0,
            skipped: Skipped::default(),
            failure: None,
        })
    }
}

/// What a salvaging reader has passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Stretches of damage. Each may have held any number of records.
    pub regions: u64,
    /// Their total size.
    pub bytes: u64,
}

/// Reads a record file, verifying both checksums of every record.
///
/// The compression is detected from the content; the name means nothing.
/// [`read`](Self::read) lends each record. As an iterator it copies them, and
/// yields an error once, as its last item.
#[doc(alias = "TFRecordReader", alias = "TFRecordDataset")]
pub struct Reader<R = File> {
    window: Window<R>,
    path: PathBuf,
    compression: Compression,
    /// The first bytes, before any decompression.
    file_start: Vec<u8>,
    limit: u64,
    records: u64,
    last_size: usize,
    scanner: Option<Scanner>,
    skipped: Skipped,
    failure: Option<Error>,
}

impl Reader {
    /// [`ReadOptions::open`], with the default options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        ReadOptions::new().open(path)
    }
}

impl<R: Read> Reader<R> {
    /// [`ReadOptions::read_from`], with the default options.
    pub fn new(input: R, name: impl AsRef<Path>) -> Result<Self, Error> {
        ReadOptions::new().read_from(input, name)
    }

    /// The next record's payload, or `None` at the proper end of the file.
    ///
    /// # Errors
    /// The file is damaged here. Every later call returns the same error.
    #[inline]
    pub fn read(&mut self) -> Result<Option<&[u8]>, Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.repeated());
        }
        let size = match self.scanner {
            None => self.check_next(),
            Some(_) => self.salvage_next(),
        };
        let Some(size) = size.map_err(|defect| self.fail(defect))? else { return Ok(None) };
        (self.records, self.last_size) = (self.records + 1, size);
        Ok(Some(&self.window.consume(size)[HEADER..size - FOOTER]))
    }

    /// The compression that was detected. An empty file has none.
    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// The file, or the name given to the stream.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the record that was just read begins.
    pub fn position(&self) -> Position {
        Position {
            record: self.records.saturating_sub(1),
            offset: self.window.offset() - self.last_size as u64,
        }
    }

    /// What [`ReadOptions::salvage`] has passed over so far.
    pub fn skipped(&self) -> Skipped {
        self.skipped
    }

    /// Of the record that was just read. It is taken from the frame, so it costs no pass over the payload.
    #[inline]
    pub(crate) fn checksum(&self) -> u32 {
        frame::digest(self.window.consumed())
    }

    /// Passes over the next record without reading its payload, if the records so far were large.
    /// `file` must be what this reads from, and have `size` bytes. Anything unusual, such as damage
    /// or the end, is left to [`read`](Self::read), which must wait for [`catch_up`](Self::catch_up).
    #[inline]
    pub(crate) fn pass_over(&mut self, file: &File, size: u64) -> Option<Unread> {
        let (record, offset) = (self.records, self.window.offset());
        let is_plain = self.compression == Compression::None && self.scanner.is_none();
        if record == 0
            || offset < record.saturating_mul(LARGE)
            || !is_plain
            || self.failure.is_some()
        {
            return None;
        }
        let unread = Unread::at(file, Position { record, offset }, self.limit, size)?;
        self.window.restart_at(offset + unread.size() as u64);
        (self.records, self.last_size) = (record + 1, unread.size());
        Some(unread)
    }

    /// Moves `file` past the records that were [passed over](Self::pass_over).
    #[cold]
    pub(crate) fn catch_up(&self, mut file: &File) -> Result<(), Error> {
        let moved = file.seek(SeekFrom::Start(self.window.offset()));
        moved.map(drop).map_err(|error| Error::io("read", &self.path, None, error))
    }

    /// Verifies the record in view, and returns its whole size.
    #[inline]
    fn check_next(&mut self) -> Result<Option<usize>, Defect> {
        if !self.window.fill(HEADER)? {
            return if self.window.bytes().is_empty() {
                Ok(None)
            } else {
                Err(Defect::CutInHeader)
            };
        }
        let length = frame::length(self.window.bytes()).ok_or(Defect::BadHeader)?;
        let size = frame::size(length, self.limit).ok_or(Defect::TooLarge(length))?;
        if !self.window.fill(size)? {
            return Err(Defect::CutInPayload(size));
        }
        let (payload, footer) = self.window.bytes()[HEADER..size].split_at(size - HEADER - FOOTER);
        if frame::checksum(payload) != footer {
            return Err(Defect::BadPayload);
        }
        Ok(Some(size))
    }

    /// Every record goes through the scanner: a plain check of a long false
    /// claim after each good record would take quadratic time.
    fn salvage_next(&mut self) -> Result<Option<usize>, Defect> {
        let start = self.window.offset();
        self.window.fill(HEADER)?;
        let began_well = frame::length(self.window.bytes()).is_some();
        if let Some(scanner) = &mut self.scanner {
            scanner.skip_damage(&mut self.window, self.limit)?;
        }
        if self.window.offset() > start {
            self.skipped.regions += 1;
            self.skipped.bytes += self.window.offset() - start;
            if self.records == 0 && !began_well && self.window.bytes().is_empty() {
                return Err(Defect::BadHeader);
            }
        }
        self.check_next()
    }

    #[cold]
    fn fail(&mut self, defect: Defect) -> Error {
        let offset = if self.records == 0 { 0 } else { self.window.offset() };
        let place = Place {
            compression: self.compression,
            in_view: self.window.bytes(),
            is_first: self.records == 0,
            file_start: &self.file_start,
            limit: self.limit,
        };
        let error =
            defect.into_error(&place, &self.path, Position { record: self.records, offset });
        self.failure = Some(error.repeated());
        error
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failure.is_some() {
            return None;
        }
        self.read().map(|record| record.map(<[u8]>::to_vec)).transpose()
    }
}

impl<R: Read> FusedIterator for Reader<R> {}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("path", &self.path)
            .field("compression", &self.compression)
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}
