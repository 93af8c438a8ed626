//! One record file, read for a source: singly, or parsed in groups.
//!
//! - In order: an error or a panic follows the good records before it.
//! - Kept: while it waits its turn the coordinator has it too, so the join
//!   returns it if the source is never asked again.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::working_folder::WorkingFolder;
use crate::pipeline::backend::{Backend, Primitives, Raw};
use crate::pipeline::context::{Context, Output};
use crate::pipeline::coordinator::{Coordinator, Deferred};
use crate::pipeline::error::BoxError;
use crate::site::{panic_text, Op};
use crate::tfrecord::record::{self, Compression, Position, ReadOptions, Reader, Skipped, Unread};

/// Groups spread the cost of the queue's lock. Larger ones gain nothing, and the
/// size limit keeps large records in cache.
const MOST_RECORDS: usize = 1024;
const MOST_BYTES: usize = 256 << 10;
/// Stands for the capacity when no runner is reading, so no queue is known.
const ASSUMED_CAPACITY: usize = 64;
/// Small items that own no memory cost next to nothing to hold, so a group of
/// them may fill the queue this many times.
const PLAIN_ITEM_FILLS: usize = 10;
const PLAIN_ITEM_BYTES: usize = 64;

pub(super) type Stream = Box<dyn Read + Send + Sync>;
pub(super) type Open = dyn Fn(&Path) -> io::Result<Stream> + Send + Sync;

/// Opens record files, and adds up what salvaging them passes over.
#[derive(Clone)]
pub(super) struct Opener {
    /// In place of [`File::open`].
    pub open: Option<Arc<Open>>,
    pub options: ReadOptions,
    folder: WorkingFolder,
    /// A sum, so the checker need not see its order.
    skipped: Arc<parking_lot::Mutex<Skipped>>,
}

impl Opener {
    pub fn new(open: Option<Arc<Open>>, options: ReadOptions) -> Self {
        Self { open, options, folder: WorkingFolder::current(), skipped: Arc::default() }
    }

    /// For a reading that is not to count in [`skipped`](Self::skipped).
    pub fn with_own_tally(&self) -> Self {
        Self { skipped: Arc::default(), ..self.clone() }
    }

    /// Where a path on disk leads.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.folder.locate(path)
    }

    pub fn open(&self, path: &Path) -> Result<RecordFile, BoxError> {
        let opened = match &self.open {
            Some(open) => open(path).map(|stream| (stream, None)),
            None => File::open(self.locate(path))
                .map(Arc::new)
                .map(|file| (Box::new(file.clone()) as Stream, Some(file))),
        };
        let (stream, on_disk) =
            opened.map_err(|error| record::Error::io("open", path, None, error))?;
        Ok(RecordFile::new(self.options.read_from(stream, path)?, on_disk, self.skipped.clone()))
    }

    pub fn skipped(&self) -> Skipped {
        *self.skipped.lock()
    }
}

/// The error of an epoch that yielded nothing.
pub(super) fn every_file_is_empty<'a>(
    paths: impl ExactSizeIterator<Item = &'a PathBuf>,
) -> BoxError {
    format!("a whole epoch yielded no records; every file is empty: {}", names_of(paths)).into()
}

/// For a message. Of a long list, only the first.
pub(super) fn names_of<'a>(paths: impl ExactSizeIterator<Item = &'a PathBuf>) -> String {
    const NAMED: usize = 20;
    let unnamed = paths.len().saturating_sub(NAMED);
    let mut names: Vec<_> = paths.take(NAMED).map(|path| path.display().to_string()).collect();
    names.extend((unnamed > 0).then(|| format!("and {unnamed} more")));
    names.join(", ")
}

pub(super) struct RecordFile {
    reader: Reader<Stream>,
    /// What the reader reads, unless that came from a custom opener.
    on_disk: Option<Arc<File>>,
    /// Whether records were passed over since the last read.
    is_behind: bool,
    deferred: Option<Deferred>,
    has_failed: bool,
    group_len: usize,
    total_skipped: Arc<parking_lot::Mutex<Skipped>>,
}

/// Whether an item is small and owns no memory.
pub(super) fn is_plain<T>() -> bool {
    !std::mem::needs_drop::<T>() && size_of::<T>() <= PLAIN_ITEM_BYTES
}

fn group_limit<T>(capacity: usize) -> usize {
    capacity.saturating_mul(if is_plain::<T>() { PLAIN_ITEM_FILLS } else { 1 }).min(MOST_RECORDS)
}

impl RecordFile {
    fn new(
        reader: Reader<Stream>,
        on_disk: Option<Arc<File>>,
        total_skipped: Arc<parking_lot::Mutex<Skipped>>,
    ) -> Self {
        Self {
            reader,
            on_disk,
            is_behind: false,
            deferred: None,
            has_failed: false,
            group_len: 0,
            total_skipped,
        }
    }

    /// After a read error the file counts as ended, so that a caller who skips
    /// errors moves on to the next.
    #[inline]
    pub fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        if self.has_failed {
            return Ok(None);
        }
        if let (true, Some(file)) = (self.is_behind, &self.on_disk) {
            self.reader.catch_up(file).inspect_err(|_| self.has_failed = true)?;
            self.is_behind = false;
        }
        let record = self.reader.read().inspect_err(|_| self.has_failed = true)?;
        record.map(parse).transpose().map_err(|cause| self.bad_record(cause).into())
    }

    /// Parses records until the group is full, or nobody wants more.
    pub fn read_group<T, B: Backend>(
        &mut self,
        parse: &impl Fn(&[u8]) -> Result<T, BoxError>,
        coordinator: &Coordinator<B>,
        op: Op,
    ) -> Result<Option<Vec<T>>, BoxError> {
        if let Some(deferred) = self.deferred.take() {
            return Err(unless_panic(deferred.take::<B>()));
        }
        let context = Context::<B>::current();
        let output = context.as_deref().and_then(Context::output);
        let limit = group_limit::<T>(output.map_or(ASSUMED_CAPACITY, Output::capacity));
        let is_unwanted = || match output {
            Some(queue) => queue.is_closed(op),
            None => coordinator.is_stopping(op),
        };

        let mut group = Vec::with_capacity(self.group_len);
        let (mut bytes, mut is_parsing) = (0, false);
        let filled = Raw::<B>::catch(|| loop {
            let item = self.read(|record| {
                bytes += record.len();
                is_parsing = true;
                parse(record)
            })?;
            is_parsing = false;
            let Some(item) = item else { return Ok(()) };
            group.push(item);
            if group.len() >= limit || bytes >= MOST_BYTES || is_unwanted() {
                return Ok(());
            }
        });
        self.group_len = group.len();
        match filled.unwrap_or_else(|payload| Err(self.panic(panic_text(&*payload), is_parsing))) {
            Ok(()) => {}
            Err(error) if group.is_empty() => return Err(unless_panic(error)),
            Err(error) => self.deferred = Some(coordinator.defer(error)),
        }
        Ok(Some(group).filter(|group| !group.is_empty()))
    }

    pub fn bad_record(&self, cause: BoxError) -> BadRecord {
        BadRecord::new(self.reader.path(), self.position(), cause)
    }

    /// Of the record that was just read.
    pub fn position(&self) -> Position {
        self.reader.position()
    }

    pub fn is_compressed(&self) -> bool {
        self.reader.compression() != Compression::None
    }

    pub fn skipped(&self) -> Skipped {
        self.reader.skipped()
    }

    /// Of the record that was just read.
    #[inline]
    pub fn checksum(&self) -> u32 {
        self.reader.checksum()
    }

    /// See [`Reader::pass_over`].
    #[inline]
    pub fn pass_over(&mut self, size: u64) -> Option<(&Arc<File>, Unread)> {
        let file = self.on_disk.as_ref()?;
        let unread = self.reader.pass_over(file, size)?;
        self.is_behind = true;
        Some((file, unread))
    }

    /// The error for a panic, with where it happened.
    pub fn panic(&mut self, text: &str, is_parsing: bool) -> BoxError {
        if is_parsing {
            return Panic(self.bad_record(text.into()).to_string()).into();
        }
        self.has_failed = true;
        Panic(format!("{}: {text}", self.reader.path().display())).into()
    }
}

impl Drop for RecordFile {
    fn drop(&mut self) {
        let (mut total, own) = (self.total_skipped.lock(), self.reader.skipped());
        total.regions += own.regions;
        total.bytes += own.bytes;
    }
}

/// A panic goes on as a panic, so that code that skips errors cannot skip it.
fn unless_panic(error: BoxError) -> BoxError {
    match error.downcast::<Panic>() {
        Ok(panic) => std::panic::resume_unwind(Box::new(panic.0)),
        Err(error) => error,
    }
}

/// The text of a panic, with where it happened.
#[derive(Debug)]
struct Panic(String);

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "panicked: {}", self.0)
    }
}

impl std::error::Error for Panic {}

/// A parser's error, with where it happened.
#[derive(Debug)]
pub(super) struct BadRecord {
    path: PathBuf,
    position: Position,
    cause: BoxError,
}

impl BadRecord {
    pub fn new(path: &Path, position: Position, cause: BoxError) -> Self {
        Self { path: path.to_owned(), position, cause }
    }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.path.display(), self.position, self.cause)
    }
}

impl std::error::Error for BadRecord {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.cause)
    }
}
