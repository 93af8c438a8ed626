//! Where salvaging passes over something in a file, which shifts the numbers of the records after it.
//!
//! - Frozen: its checksum is part of a stored position of version 2.

use std::sync::Arc;

use crate::pipeline::error::BoxError;
use crate::pipeline::input::record_file::RecordFile;

/// The number of each record that follows damage, and all the bytes that were skipped before it.
#[derive(Clone)]
pub(super) struct Damage(Arc<[(u64, u64)]>);

impl Damage {
    /// Reads the file whole. It also returns the number of records.
    pub fn find(mut file: RecordFile) -> Result<(Self, u64), BoxError> {
        let (mut skips, mut skipped, mut count) = (Vec::new(), 0, 0);
        while file.read(|_| Ok(()))?.is_some() {
            if std::mem::replace(&mut skipped, file.skipped().bytes) != skipped {
                skips.push((count, skipped));
            }
            count += 1;
        }
        Ok((Self(skips.into()), count))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the record that was just read has the number that it had then.
    pub fn agrees_with(&self, file: &RecordFile) -> bool {
        let earlier = self.0.partition_point(|&(record, _)| record <= file.position().record);
        self.0[..earlier].last().map_or(0, |&(_, bytes)| bytes) == file.skipped().bytes
    }

    /// With no damage, `checksum` stays as it is.
    pub fn add_to(&self, checksum: u32, file: usize) -> u32 {
        let numbers = self.0.iter().flat_map(|&(record, bytes)| [file as u64, record, bytes]);
        numbers.fold(checksum, |all, number| crc32c::crc32c_append(all, &number.to_le_bytes()))
    }
}
