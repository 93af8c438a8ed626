//! A reader's share of the sequence, as chunks for a queue of its own.
//!
//! - In order: a reader takes its files in the turns that the sequence gives them, so the
//!   consumer needs only to ask the right queue. Where a chunk ends changes nothing.
//! - In its place: an error or a panic ends the last chunk, so the same items always precede it.
//! - Kept: the coordinator has that error too, and the join returns it if the consumer never does.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use super::part_file::{Parse, PartFile};
use super::plan::{Groups, Plan};
use super::resume::OpenFiles;
use super::sequence::Sequence;
use crate::pipeline::backend::{Backend, Primitives, Raw};
use crate::pipeline::context::Context;
use crate::pipeline::coordinator::{Coordinator, Deferred};
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::Opener;
use crate::pipeline::queue::{DiscardCount, IntoIter, QueueConfig};
use crate::site::{panic_text, Op, Verb};

/// One is being filled, one is being emptied, and the others are queued.
const CHUNKS_PER_READER: usize = 4;
/// A chunk of large records ends early, once it has half a batch.
const MOST_BYTES: usize = 256 << 10;

/// What all the readers have in common.
pub(super) struct Reading<T> {
    pub plan: Arc<Plan>,
    pub opener: Opener,
    pub parse: Parse<T>,
    pub read_ahead: usize,
    pub batch_size: usize,
}

/// Whoever drops it counts its items as discarded.
struct Chunk<T> {
    items: std::vec::IntoIter<T>,
    then: Option<Ending>,
    discards: DiscardCount,
}

/// What follows a chunk's last item, in place of the next one.
enum Ending {
    EndOfFile,
    Error(Deferred),
}

struct Turn {
    part: usize,
    file: Option<Box<PartFile>>,
}

struct Reader<T, B: Backend> {
    index: usize,
    reading: Arc<Reading<T>>,
    coordinator: Coordinator<B>,
    /// `None` after an error.
    groups: Option<Groups>,
    turns: VecDeque<Turn>,
    chunk_len: usize,
    op: Op,
}

/// The consumer's end of one reader.
pub(super) struct Stream<T: Send + 'static, B: Backend> {
    chunks: IntoIter<Chunk<T>, B>,
    current: Chunk<T>,
}

/// Starts the readers on what `sequence` has yet to read.
#[track_caller]
pub(super) fn start<T: Send + 'static, B: Backend>(
    coordinator: &Coordinator<B>,
    reading: Reading<T>,
    sequence: &Sequence<T>,
    mut open: OpenFiles,
) -> Result<Vec<Stream<T, B>>, Error> {
    let (reading, (visits, groups)) = (Arc::new(reading), sequence.unread());
    // Chunks count their own items.
    let uncounted = coordinator.without_counting_discards();
    let (mut streams, mut runners) = (Vec::new(), Vec::new());
    for index in 0..reading.plan.readers {
        let own = visits.iter().filter(|visit| visit.reader == index);
        let turns =
            own.map(|own| Turn { part: own.part, file: open.remove(&own.part).map(Box::new) });
        let reader = Reader {
            index,
            reading: reading.clone(),
            coordinator: coordinator.clone(),
            groups: Some(groups.clone()),
            turns: turns.collect(),
            chunk_len: 0,
            op: Op::here(Verb::LookForStop),
        };
        let name = format!("reader {index}");
        let (sender, chunks) = uncounted.queue(QueueConfig::fifo(&name, CHUNKS_PER_READER - 2))?;
        streams
            .push(Stream { chunks: chunks.into_iter(), current: reader.chunk(Vec::new(), None) });
        runners.push((name, sender, reader));
    }
    for (name, sender, reader) in runners {
        uncounted.feed(&name, sender, reader.map(Ok::<_, Infallible>));
    }
    Ok(streams)
}

impl<T, B: Backend> Reader<T, B> {
    fn chunk(&self, items: Vec<T>, then: Option<Ending>) -> Chunk<T> {
        Chunk { items: items.into_iter(), then, discards: self.coordinator.discards() }
    }

    /// Returns whether it stopped at the end of a file.
    fn fill(&mut self, items: &mut Vec<T>, is_parsing: &mut bool) -> Result<bool, BoxError> {
        let Reading { plan, opener, parse, read_ahead, batch_size } = &*self.reading;
        let context = Context::<B>::current();
        let queue = context.as_deref().and_then(Context::output).expect("a runner has a queue");
        let mut bytes = 0;
        loop {
            let Turn { part, file } = self.turns.front_mut().expect("a reader has a turn");
            let file = match file {
                Some(file) => file,
                None => file.insert(Box::new(PartFile::open(&plan.parts[*part], opener)?)),
            };
            let item = file.read(|record| {
                (bytes, *is_parsing) = (bytes + record.len(), true);
                parse(record)
            })?;
            *is_parsing = false;
            let Some(item) = item else { return Ok(self.turns.pop_front().is_some()) };
            items.push(item);
            if self.turns.len() > 1 {
                self.turns.rotate_left(1);
            }
            let is_large = bytes >= MOST_BYTES && items.len() >= batch_size / 2;
            if items.len() >= read_ahead / CHUNKS_PER_READER || is_large || queue.is_closed(self.op)
            {
                return Ok(false);
            }
        }
    }

    fn panic(&mut self, text: &str, is_parsing: bool) -> BoxError {
        let Turn { part, file } = self.turns.front_mut().expect("a reader has a turn");
        match file {
            Some(file) => file.file().panic(text, is_parsing),
            None => format!("panicked: {}: {text}", self.reading.plan.parts[*part].path.display())
                .into(),
        }
    }
}

impl<T, B: Backend> Iterator for Reader<T, B> {
    type Item = Chunk<T>;

    fn next(&mut self) -> Option<Chunk<T>> {
        while self.turns.is_empty() {
            let own =
                self.groups.as_mut()?.next()?.into_iter().filter(|own| own.reader == self.index);
            self.turns.extend(own.map(|visit| Turn { part: visit.part, file: None }));
        }
        let (mut items, mut is_parsing) = (Vec::with_capacity(self.chunk_len), false);
        let filled = Raw::<B>::catch(|| self.fill(&mut items, &mut is_parsing));
        let then =
            match filled.unwrap_or_else(|panic| Err(self.panic(panic_text(&*panic), is_parsing))) {
                Ok(is_end_of_file) => is_end_of_file.then_some(Ending::EndOfFile),
                Err(error) => {
                    (self.groups, self.turns) = (None, VecDeque::new());
                    Some(Ending::Error(self.coordinator.defer(error)))
                }
            };
        self.chunk_len = items.len();
        Some(self.chunk(items, then))
    }
}

impl<T> Drop for Chunk<T> {
    fn drop(&mut self) {
        if self.items.len() > 0 {
            self.discards.discard(std::mem::take(&mut self.items).collect());
        }
    }
}

/// Why a reader gave no item.
pub(super) enum Interruption {
    /// The pipeline has stopped or failed.
    Queue(Error),
    Reader(BoxError),
}

impl<T: Send + 'static, B: Backend> Stream<T, B> {
    /// The next item of the file whose turn it is, or `None` at that file's end.
    #[inline]
    pub fn read(&mut self) -> Result<Option<T>, Interruption> {
        loop {
            if let Some(item) = self.current.items.next() {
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
        let next = self.chunks.next().expect("a reader ends each of its files before it finishes");
        self.current = next.map_err(Interruption::Queue)?;
        Ok(true)
    }
}
