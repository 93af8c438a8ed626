//! The threads that read and parse.
//!
//! A lane with one reader parses each record where it lies. With fewer files at a time than
//! readers, a lane has several: they take turns to copy out a chunk, and `map` keeps the order.
//! Of large records in a plain file they only find the places in turn, and read them side by side.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Ending, Stream};
use super::lane::{Lane, Reading, Sink};
use super::part_file::{parse_copy, Parse, PartFile};
use super::resume::OpenFiles;
use super::sequence::Sequence;
use crate::pipeline::backend::Backend;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::RecordFile;
use crate::pipeline::queue::QueueConfig;
use crate::record::{self, Unread};

struct Parsed<'a, T> {
    items: Vec<T>,
    checksums: Vec<u32>,
    parse: &'a Parse<T>,
}

struct Unparsed {
    bytes: Vec<u8>,
    /// Each with its part.
    records: Vec<(usize, Record)>,
    /// Where the latest copy begins in `bytes`.
    latest: usize,
}

enum Record {
    Copied { bytes: Range<usize>, position: record::Position, checksum: u32 },
    Unread(Arc<File>, Unread),
}

thread_local! {
    /// For a reader's unread records, one at a time.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Starts the readers on what `sequence` has yet to read.
#[track_caller]
pub(super) fn start<T: Send + 'static, B: Backend>(
    reading: Reading<B>,
    readers: usize,
    parse: &Parse<T>,
    sequence: &Sequence<T>,
    mut open: OpenFiles,
) -> Result<Vec<Stream<T, B>>, Error> {
    // Chunks count their own items.
    let uncounted = reading.coordinator.without_counting_discards();
    let (lanes, reading, mut streams) = (reading.plan.lanes, Arc::new(reading), Vec::new());
    for index in 0..lanes {
        let lane = Lane::new(index, reading.clone(), sequence.unread(), &mut open);
        let (name, reading, parse) = (format!("reader {index}"), reading.clone(), parse.clone());
        let chunks = match (readers - index).div_ceil(lanes) {
            1 => {
                let (sender, chunks) =
                    uncounted.queue(QueueConfig::fifo(&name, reading.chunks - 2))?;
                uncounted.feed(&name, sender, parsed_chunks(lane, reading, parse));
                chunks
            }
            workers => {
                // As many again may wait for their turn.
                let queue = QueueConfig::fifo(name, workers.saturating_mul(reading.chunks / 2 - 1));
                let parse = move |(chunk, then)| Ok(parse_chunk(chunk, then, &reading, &parse));
                uncounted.map(queue, workers, unparsed_chunks(lane), parse)?
            }
        };
        streams.push(Stream::new(chunks));
    }
    Ok(streams)
}

fn parsed_chunks<T, B: Backend>(
    mut lane: Lane<B>,
    reading: Arc<Reading<B>>,
    parse: Parse<T>,
) -> impl Iterator<Item = Result<Chunk<T>, Infallible>> {
    let mut length = 0;
    std::iter::from_fn(move || {
        let mut sink = Parsed {
            items: Vec::with_capacity(length),
            checksums: Vec::with_capacity(length),
            parse: &parse,
        };
        let then = lane.read_chunk(&mut sink)?;
        length = sink.items.len();
        Some(Ok(Chunk::new(sink.items, sink.checksums, then, reading.coordinator.discards())))
    })
}

fn unparsed_chunks<B: Backend>(
    mut lane: Lane<B>,
) -> impl Iterator<Item = Result<(Unparsed, Option<Ending>), Infallible>> {
    let (mut bytes, mut records) = (0, 0);
    std::iter::from_fn(move || {
        let mut sink = Unparsed {
            bytes: Vec::with_capacity(bytes + bytes / 8),
            records: Vec::with_capacity(records),
            latest: 0,
        };
        let then = lane.read_chunk(&mut sink)?;
        (bytes, records) = (sink.bytes.len(), sink.records.len());
        Some(Ok((sink, then)))
    })
}

/// It leaves off once its queue is closed, since that will refuse it.
fn parse_chunk<T, B: Backend>(
    Unparsed { bytes, records, .. }: Unparsed,
    mut then: Option<Ending>,
    reading: &Reading<B>,
    parse: &Parse<T>,
) -> Chunk<T> {
    let (mut items, mut checksums) =
        (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()));
    let (is_unwanted, mut buffer) = (reading.watch_queue(), BUFFER.take());
    for (part, record) in records {
        if !items.is_empty() && is_unwanted() {
            break;
        }
        let part = &reading.plan.parts[part];
        let read = match record {
            Record::Copied { bytes: own, position, checksum } => {
                Ok((&bytes[own], position, checksum))
            }
            Record::Unread(file, unread) => unread
                .read(&file, &part.entry.path, &mut buffer)
                .map(|(payload, checksum)| (payload, unread.position(), checksum)),
        };
        let parsed = read.map_err(BoxError::from).and_then(|(payload, position, checksum)| {
            Ok((parse_copy::<T, B>(parse, payload, part, position)?, checksum))
        });
        match parsed {
            Ok((item, checksum)) => {
                items.push(item);
                checksums.push(checksum);
            }
            Err(error) => {
                then = Some(Ending::Error(reading.coordinator.defer(error)));
                break;
            }
        }
    }
    BUFFER.set(buffer);
    Chunk::new(items, checksums, then, reading.coordinator.discards())
}

impl<T> Sink for Parsed<'_, T> {
    #[inline]
    fn accept(&mut self, record: &[u8]) -> Result<(), BoxError> {
        (self.parse)(record).map(|item| self.items.push(item))
    }

    #[inline]
    fn note(&mut self, _: usize, file: &RecordFile) {
        self.checksums.push(file.checksum());
    }
}

impl Sink for Unparsed {
    #[inline]
    fn accept(&mut self, record: &[u8]) -> Result<(), BoxError> {
        self.latest = self.bytes.len();
        self.bytes.extend_from_slice(record);
        Ok(())
    }

    #[inline]
    fn note(&mut self, part: usize, file: &RecordFile) {
        let (bytes, position) = (self.latest..self.bytes.len(), file.position());
        self.records.push((part, Record::Copied { bytes, position, checksum: file.checksum() }));
    }

    #[inline]
    fn take_unread(&mut self, part: usize, file: &mut PartFile) -> Option<usize> {
        let (file, unread) = file.pass_over()?;
        self.records.push((part, Record::Unread(file, unread)));
        Some(unread.size())
    }
}
