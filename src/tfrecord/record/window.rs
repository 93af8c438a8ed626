//! A sliding window over a file's bytes.
//!
//! - Earned: the buffer grows only when bytes that really arrived have filled
//!   it, never because a header claims a length.
//! - Amortised: moving bytes down frees at least a sixteenth as many, so a record
//!   needs that much more memory than its size, and no more.

use std::io::Read;

use super::compression::{Interruption, Source};

/// The buffer starts at the first size, and is multiplied each time it fills, up to the usual one.
const FIRST_SIZE: usize = 512;
const GROWTH: usize = 8;
const USUAL_SIZE: usize = 256 << 10;
pub(super) const PAGE: usize = 4096;
const SLACK: usize = 16;

/// Where in `buffer`, within its first page, the byte at this offset of a file should go. The kernel
/// copies several times faster when the two addresses agree within a page.
pub(super) fn aligned_start(buffer: &[u8], offset: u64) -> usize {
    (offset as usize).wrapping_sub(buffer.as_ptr() as usize) % PAGE
}

pub(super) struct Window<R> {
    source: Source<R>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The file offset of `start`.
    offset: u64,
    is_at_end: bool,
}

impl<R: Read> Window<R> {
    pub fn new(source: Source<R>) -> Self {
        Self { source, buffer: Vec::new(), start: 0, end: 0, offset: 0, is_at_end: false }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// They end with those of the latest [`consume`](Self::consume), until the next fill.
    #[inline]
    pub fn consumed(&self) -> &[u8] {
        &self.buffer[..self.start]
    }

    /// Forgets what is in view, since the source will next be read at this offset.
    pub fn restart_at(&mut self, offset: u64) {
        let end = self.buffer.len();
        (self.start, self.end, self.offset, self.is_at_end) = (end, end, offset, false);
    }

    /// Returns the bytes consumed.
    #[inline]
    pub fn consume(&mut self, count: usize) -> &[u8] {
        self.start += count;
        self.offset += count as u64;
        &self.buffer[self.start - count..self.start]
    }

    /// Reads until `count` bytes are in view. False if the file ends first.
    #[inline]
    pub fn fill(&mut self, count: usize) -> Result<bool, Interruption> {
        if self.end - self.start < count {
            self.read_until(count)?;
        }
        Ok(self.end - self.start >= count)
    }

    #[cold]
    fn read_until(&mut self, count: usize) -> Result<(), Interruption> {
        while self.end - self.start < count && !self.is_at_end {
            if self.end == self.buffer.len() {
                self.make_room(count);
            }
            let read = self.source.read(&mut self.buffer[self.end..])?;
            self.is_at_end = read == 0;
            self.end += read;
        }
        Ok(())
    }

    fn make_room(&mut self, count: usize) {
        let held = self.end - self.start;
        let with_slack = |bytes: usize| bytes.saturating_add(bytes / SLACK + 2 * PAGE);
        let size = match self.buffer.len() {
            size if size < USUAL_SIZE => (size * GROWTH).clamp(FIRST_SIZE, USUAL_SIZE),
            // Doubling, but no further than a large record needs.
            size if size < with_slack(held) => (2 * size).min(with_slack(count)),
            size => size,
        };
        self.buffer.reserve_exact(size - self.buffer.len());
        self.buffer.resize(size, 0);
        let start =
            if size < held + 2 * PAGE { 0 } else { aligned_start(&self.buffer, self.offset) };
        self.buffer.copy_within(self.start..self.end, start);
        (self.start, self.end) = (start, start + held);
    }
}
