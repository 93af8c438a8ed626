//! One host's records of one file.

use std::sync::Arc;

use super::catalog::Entry;
use super::plan::Part;
use crate::pipeline::backend::{Backend, Primitives, Raw};
use crate::pipeline::error::BoxError;
use crate::pipeline::input::record_file::{BadRecord, Opener, RecordFile};
use crate::record;
use crate::site::panic_text;

/// Parses one record.
pub(super) type Parse<T> = Arc<dyn Fn(&[u8]) -> Result<T, BoxError> + Send + Sync>;

pub(super) struct PartFile {
    file: RecordFile,
    entry: Entry,
    /// How many records of other hosts come next.
    gap: usize,
    stride: usize,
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
        entry.check_is_unchanged()?;
        Ok(Self { file, entry, gap: part.first, stride: part.stride })
    }

    #[inline]
    pub fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        for _ in 0..std::mem::replace(&mut self.gap, self.stride - 1) {
            if self.file.read(|_| Ok(()))?.is_none() {
                return self.end();
            }
        }
        self.file.read(parse)?.map_or_else(|| self.end(), |item| Ok(Some(item)))
    }

    /// A file that was cut between two records has ended as cleanly as a whole one.
    #[cold]
    fn end<T>(&self) -> Result<Option<T>, BoxError> {
        self.entry.check_is_unchanged().map(|()| None)
    }

    pub fn file(&mut self) -> &mut RecordFile {
        &mut self.file
    }
}
