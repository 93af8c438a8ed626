//! What readers hand to the consumer, and the consumer's end of one lane.
//!
//! - In its place: an error or a panic ends a chunk, so the same items always precede it.
//! - Kept: the coordinator has that error too, and the join returns it if the consumer never does.

use crate::pipeline::backend::Backend;
use crate::pipeline::coordinator::Deferred;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::queue::{DiscardCount, IntoIter, Receiver};

/// Whoever drops it counts its items as discarded.
pub(super) struct Chunk<T> {
    items: std::vec::IntoIter<T>,
    /// Of each item's record.
    checksums: std::vec::IntoIter<u32>,
    then: Option<Ending>,
    discards: DiscardCount,
}

/// What follows a chunk's last item, in place of the next one.
pub(super) enum Ending {
    EndOfFile,
    Error(Deferred),
}

pub(super) struct Stream<T: Send + 'static, B: Backend> {
    chunks: IntoIter<Chunk<T>, B>,
    current: Chunk<T>,
}

/// Why a lane gave no item.
pub(super) enum Interruption {
    /// The pipeline has stopped or failed.
    Queue(Error),
    Reader(BoxError),
}

impl<T> Chunk<T> {
    pub fn new(
        items: Vec<T>,
        checksums: Vec<u32>,
        then: Option<Ending>,
        discards: DiscardCount,
    ) -> Self {
        Self { items: items.into_iter(), checksums: checksums.into_iter(), then, discards }
    }
}

impl<T> Drop for Chunk<T> {
    fn drop(&mut self) {
        if self.items.len() > 0 {
            self.discards.discard(std::mem::take(&mut self.items).collect());
        }
    }
}

impl<T: Send + 'static, B: Backend> Stream<T, B> {
    #[track_caller]
    pub fn new(chunks: Receiver<Chunk<T>, B>) -> Self {
        let current = Chunk::new(Vec::new(), Vec::new(), None, DiscardCount::default());
        Self { chunks: chunks.into_iter(), current }
    }

    /// The next item of the file whose turn it is and its record's checksum, or `None` at that file's end.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(T, u32)>, Interruption> {
        loop {
            if let Some(item) = self.current.items.next().zip(self.current.checksums.next()) {
                return Ok(Some(item));
            }
            if !self.next_chunk()? {
                return Ok(None);
            }
        }
    }

    /// Returns false if the end of a file comes first.
    #[cold]
    fn next_chunk(&mut self) -> Result<bool, Interruption> {
        match self.current.then.take() {
            Some(Ending::EndOfFile) => return Ok(false),
            Some(Ending::Error(error)) => return Err(Interruption::Reader(error.take::<B>())),
            None => {}
        }
        let next = self.chunks.next().expect("a lane ends each of its files before it finishes");
        self.current = next.map_err(Interruption::Queue)?;
        Ok(true)
    }
}
