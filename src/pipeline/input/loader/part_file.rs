//! One host's records of one file.

use std::fs::File;
use std::sync::Arc;

use super::catalog::Entry;
use super::shards::Part;
use crate::pipeline::backend::{Backend, Primitives, Raw};
use crate::pipeline::error::BoxError;
use crate::pipeline::input::record_file::{BadRecord, Opener, RecordFile};
use crate::site::panic_text;
use crate::tfrecord::record::{self, Unread};

/// Parses one record.
pub(super) type Parse<T> = Arc<dyn Fn(&[u8]) -> Result<T, BoxError> + Send + Sync>;

pub(super) struct PartFile {
    file: RecordFile,
    entry: Entry,
    opener: Opener,
    /// How many records of other hosts come next.
    gap: u64,
    stride: u64,
    /// This host's records that are still to come, if they were counted.
    left: Option<u64>,
}

/// Parses a record that was read earlier. An error or a panic says where that was.
#[inline]
pub(super) fn parse_copy<T, B: Backend>(
    parse: &Parse<T>,
    record: &[u8],
    part: &Part,
    position: record::Position,
) -> Result<T, BoxError> {
    let bad_record = |cause| BadRecord::new(&part.entry.path, position, cause);
    match Raw::<B>::catch(|| parse(record)) {
        Ok(parsed) => parsed.map_err(|cause| bad_record(cause).into()),
        Err(panic) => Err(format!("panicked: {}", bad_record(panic_text(&*panic).into())).into()),
    }
}

impl PartFile {
    pub fn open(part: &Part, opener: &Opener) -> Result<Self, BoxError> {
        let (file, entry) = (opener.open(&part.entry.path)?, part.entry.clone());
        entry.check_is_unchanged(opener)?;
        let (opener, gap, stride, left) = (opener.clone(), part.first, part.stride, part.count);
        Ok(Self { file, entry, opener, gap, stride, left })
    }

    #[inline]
    pub fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        if self.left == Some(0) {
            return self.end();
        }
        for _ in 0..std::mem::replace(&mut self.gap, self.stride - 1) {
            if self.file.read(|_| Ok(()))?.is_none() {
                return self.end();
            }
        }
        let item = match self.entry.damage {
            None => self.file.read(parse)?,
            Some(_) => self.read_if_damage_is_known(parse)?,
        };
        let Some(item) = item else { return self.end() };
        self.left = self.left.map(|left| left - 1);
        Ok(Some(item))
    }

    /// After other damage than was found at the start, the record could be another host's.
    #[cold]
    fn read_if_damage_is_known<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        let Some(record) = self.file.read(|record| Ok(record.to_vec()))? else { return Ok(None) };
        if self.entry.damage.as_ref().is_some_and(|known| !known.agrees_with(&self.file)) {
            return Err(self
                .entry
                .changed("it has other damage, so hosts would divide it differently"));
        }
        parse(&record).map(Some).map_err(|cause| self.file.bad_record(cause).into())
    }

    /// Passes over the next record, if it is worth leaving to another thread to read.
    #[inline]
    pub fn pass_over(&mut self) -> Option<(&Arc<File>, Unread)> {
        if self.stride > 1 || self.gap > 0 || self.left == Some(0) {
            return None;
        }
        let unread = self.file.pass_over(self.entry.size)?;
        self.left = self.left.map(|left| left - 1);
        Some(unread)
    }

    /// A file that was cut between two records has ended as cleanly as a whole one.
    #[cold]
    fn end<T>(&self) -> Result<Option<T>, BoxError> {
        self.entry.check_is_unchanged(&self.opener)?;
        match self.left {
            Some(1..) => Err(self.entry.changed("it has fewer records than were counted")),
            _ => Ok(None),
        }
    }

    pub fn file(&mut self) -> &mut RecordFile {
        &mut self.file
    }
}
