//! Sources that read the queued files as TFRecord.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::Files;
use crate::backend::Backend;
use crate::error::BoxError;
use crate::record::{Position, ReadOptions, Reader, Skipped};

/// A group ends at whichever comes first. Groups spread the cost of the queue's
/// lock, and the size limit keeps large records in cache and memory flat.
const RECORDS_PER_GROUP: usize = 1024;
const BYTES_PER_GROUP: usize = 256 << 10;

impl<B: Backend> Files<B> {
    /// Sets how the sources made from now on read their files.
    #[must_use]
    pub fn options(mut self, options: ReadOptions) -> Self {
        self.options = options;
        self
    }

    /// What the sources have passed over under [`ReadOptions::salvage`], in the
    /// files that they have finished with.
    pub fn skipped(&self) -> Skipped {
        *self.skipped.lock()
    }

    /// A source of records, one at a time, for
    /// [`batch_join`](crate::Coordinator::batch_join).
    #[track_caller]
    pub fn records(&self) -> impl Iterator<Item = Result<Vec<u8>, BoxError>> + Send + use<B> {
        let opener = self.opener();
        self.read_with(move |path| {
            let mut file = opener(path)?;
            Ok::<_, BoxError>(std::iter::from_fn(move || {
                file.read(|record| Ok(record.to_vec())).transpose()
            }))
        })
    }

    /// A source of parsed records, many at a time, for
    /// [`batch_join_many`](crate::Coordinator::batch_join_many). This is the fast
    /// way: `parse` borrows each record from the read buffer.
    ///
    /// An error from `parse` gains the file, record and offset, and follows the
    /// good records before it.
    #[track_caller]
    #[doc(alias = "read_up_to")]
    pub fn parse<T, F>(
        &self,
        parse: F,
    ) -> impl Iterator<Item = Result<Vec<T>, BoxError>> + Send + use<B, T, F>
    where
        F: Fn(&[u8]) -> Result<T, BoxError> + Send + Sync,
    {
        let (opener, parse) = (self.opener(), Arc::new(parse));
        self.read_with(move |path| {
            let (mut file, parse) = (opener(path)?, parse.clone());
            Ok::<_, BoxError>(std::iter::from_fn(move || file.read_group(&*parse).transpose()))
        })
    }

    fn opener(&self) -> impl Fn(&std::path::Path) -> Result<RecordFile, BoxError> + Send + use<B> {
        let (options, total) = (self.options.clone(), self.skipped.clone());
        move |path| {
            Ok(RecordFile {
                reader: options.open(path)?,
                deferred: None,
                has_failed: false,
                group_len: 0,
                total: total.clone(),
            })
        }
    }
}

struct RecordFile {
    reader: Reader,
    /// An error that waits behind the group that was being filled.
    deferred: Option<BoxError>,
    has_failed: bool,
    group_len: usize,
    total: Arc<parking_lot::Mutex<Skipped>>,
}

impl RecordFile {
    /// After an error the file counts as ended, so that a caller who skips
    /// errors moves on to the next.
    #[inline]
    fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        if self.has_failed {
            return Ok(None);
        }
        let record = self.reader.read().inspect_err(|_| self.has_failed = true)?;
        record.map(parse).transpose().map_err(|cause| {
            BadRecord {
                path: self.reader.path().to_owned(),
                position: self.reader.position(),
                cause,
            }
            .into()
        })
    }

    fn read_group<T>(
        &mut self,
        parse: &impl Fn(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<Vec<T>>, BoxError> {
        if let Some(error) = self.deferred.take() {
            return Err(error);
        }
        let (mut group, mut bytes) = (Vec::with_capacity(self.group_len), 0);
        while group.len() < RECORDS_PER_GROUP && bytes < BYTES_PER_GROUP {
            let item = self.read(|record| {
                bytes += record.len();
                parse(record)
            });
            match item {
                Ok(Some(item)) => group.push(item),
                Ok(None) => break,
                Err(error) if group.is_empty() => return Err(error),
                Err(error) => {
                    self.deferred = Some(error);
                    break;
                }
            }
        }
        self.group_len = group.len();
        Ok(Some(group).filter(|group| !group.is_empty()))
    }
}

impl Drop for RecordFile {
    fn drop(&mut self) {
        let (mut total, own) = (self.total.lock(), self.reader.skipped());
        total.regions += own.regions;
        total.bytes += own.bytes;
    }
}

/// A parser's error, with where it happened.
#[derive(Debug)]
struct BadRecord {
    path: PathBuf,
    position: Position,
    cause: BoxError,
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
