//! The threads that read and parse.
//!
//! A lane with one reader parses each record where it lies. With fewer files at a time than
//! readers, a lane has several: they take turns to copy out a chunk, and `map` keeps the order.
//! Of large records in a plain file they only find the places in turn, and read them side by side.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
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
use crate::tfrecord::record::{self, Unread};

/// A group of unread records takes one system call, and stays in cache while it is parsed.
const MOST_GROUP_BYTES: u64 = 256 << 10;

struct Parsed<'a, T> {
    items: Vec<T>,
    checksums: Vec<u32>,
    parse: &'a Parse<T>,
}

/// Its unread records come before its copied ones. Each has its part.
struct Unparsed {
    /// In groups that follow one another in their file.
    unread: Vec<(usize, Arc<File>, Vec<Unread>)>,
    /// Each also has its end in `bytes`.
    copies: Vec<(usize, record::Position, usize)>,
    bytes: Vec<u8>,
    /// Of all the records. An unread one's is set when it is read.
    checksums: Vec<u32>,
}

thread_local! {
    /// For a reader's unread records, one group at a time.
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
            unread: Vec::new(),
            copies: Vec::with_capacity(records),
            bytes: Vec::with_capacity(bytes + bytes / 8),
            checksums: Vec::with_capacity(records),
        };
        let then = lane.read_chunk(&mut sink)?;
        (bytes, records) = (sink.bytes.len(), sink.copies.len());
        Some(Ok((sink, then)))
    })
}

/// It leaves off once its queue is closed, since that will refuse it.
fn parse_chunk<T, B: Backend>(
    Unparsed { unread, copies, bytes, mut checksums }: Unparsed,
    mut then: Option<Ending>,
    reading: &Reading<B>,
    parse: &Parse<T>,
) -> Chunk<T> {
    let (parts, is_unwanted) = (&reading.plan.parts, reading.watch_queue());
    let (mut items, mut buffer) = (Vec::with_capacity(checksums.len()), BUFFER.take());
    let parse_all = || -> Result<(), BoxError> {
        for (part, file, group) in unread {
            let records = Unread::read_all(&group, &file, &parts[part].entry.path, &mut buffer);
            for (record, own) in records.zip(&group) {
                if !items.is_empty() && is_unwanted() {
                    return Ok(());
                }
                let payload;
                (payload, checksums[items.len()]) = record?;
                items.push(parse_copy::<T, B>(parse, payload, &parts[part], own.position())?);
            }
        }
        let mut start = 0;
        for (part, position, end) in copies {
            if !items.is_empty() && is_unwanted() {
                return Ok(());
            }
            items.push(parse_copy::<T, B>(parse, &bytes[start..end], &parts[part], position)?);
            start = end;
        }
        Ok(())
    };
    if let Err(error) = parse_all() {
        then = Some(Ending::Error(reading.coordinator.defer(error)));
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
        self.bytes.extend_from_slice(record);
        Ok(())
    }

    #[inline]
    fn note(&mut self, part: usize, file: &RecordFile) {
        self.copies.push((part, file.position(), self.bytes.len()));
        self.checksums.push(file.checksum());
    }

    #[inline]
    fn take_unread(&mut self, part: usize, file: &mut PartFile) -> Option<usize> {
        let (file, unread) = self.copies.is_empty().then(|| file.pass_over())??;
        let end = unread.position().offset + unread.size() as u64;
        match self.unread.last_mut().filter(|(_, own, _)| Arc::ptr_eq(own, file)) {
            Some((.., group)) if end - group[0].position().offset <= MOST_GROUP_BYTES => {
                group.push(unread)
            }
            _ => self.unread.push((part, file.clone(), vec![unread])),
        }
        self.checksums.push(0);
        Some(unread.size())
    }
}
