//! One host's records of one file.

use std::sync::Arc;

use super::plan::Part;
use crate::pipeline::error::BoxError;
use crate::pipeline::input::record_file::{Opener, RecordFile};

/// Parses one record.
pub(super) type Parse<T> = Arc<dyn Fn(&[u8]) -> Result<T, BoxError> + Send + Sync>;

pub(super) struct PartFile {
    file: RecordFile,
    /// How many records of other hosts come next.
    gap: usize,
    stride: usize,
}

impl PartFile {
    pub fn open(part: &Part, opener: &Opener) -> Result<Self, BoxError> {
        Ok(Self { file: opener.open(&part.path)?, gap: part.first, stride: part.stride })
    }

    #[inline]
    pub fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        for _ in 0..std::mem::replace(&mut self.gap, self.stride - 1) {
            if self.file.read(|_| Ok(()))?.is_none() {
                return Ok(None);
            }
        }
        self.file.read(parse)
    }

    pub fn file(&mut self) -> &mut RecordFile {
        &mut self.file
    }
}
