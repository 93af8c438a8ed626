//! A lane: some of each group's files, read a chunk at a time.
//!
//! - In order: a lane takes its files in the turns that the sequence gives them, so the consumer
//!   needs only to ask the right lane. Where a chunk ends changes nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use super::chunk::Ending;
use super::part_file::PartFile;
use super::plan::{Groups, Plan, Visit};
use super::resume::OpenFiles;
use crate::pipeline::backend::{Backend, Primitives, Raw};
use crate::pipeline::context::Context;
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::error::BoxError;
use crate::pipeline::input::record_file::{Opener, RecordFile};
use crate::site::{panic_text, Op, Verb};

pub(super) const FEWEST_CHUNKS: usize = 4;
const MOST_CHUNKS: usize = 16;
/// Chunks spread the cost of a hand-over, and the limit on their size keeps them in cache.
const ENOUGH_RECORDS: usize = 512;
const MOST_BYTES: usize = 256 << 10;
/// Chunks start small and grow, so that a slow parser does not hold up the first batch.
const FIRST_RECORDS: usize = 4;
const MOST_KEPT_BYTES: usize = 16 << 20;

/// What all the lanes have in common.
pub(super) struct Reading<B: Backend> {
    pub coordinator: Coordinator<B>,
    pub plan: Arc<Plan>,
    pub opener: Opener,
    /// For each reader. One is being filled, one is being emptied, and the others are queued.
    pub chunks: usize,
    most_records: usize,
    /// A chunk of large records ends early, once it has this many.
    fewest_records: usize,
    batch_size: usize,
    op: Op,
}

/// Where a lane's records go.
pub(super) trait Sink {
    fn accept(&mut self, record: &[u8]) -> Result<(), BoxError>;

    /// Follows each record that was accepted, with the file that it was just read from.
    fn note(&mut self, part: usize, file: &RecordFile);

    /// Takes the next record without reading it, if it would rather. Returns that record's size.
    fn take_unread(&mut self, _part: usize, _file: &mut PartFile) -> Option<usize> {
        None
    }
}

struct Turn {
    part: usize,
    file: Option<Box<PartFile>>,
}

pub(super) struct Lane<B: Backend> {
    index: usize,
    reading: Arc<Reading<B>>,
    /// `None` after an error.
    groups: Option<Groups>,
    turns: VecDeque<Turn>,
    /// Of the next chunk.
    most_records: usize,
    has_read: bool,
}

/// glibc gives freed memory back to the kernel once there is twice as much as the largest block that
/// the program has freed. Each batch of large items would then fault all its pages in again, which
/// takes as long as reading them. This frees one block of a batch's size, and touches none of it.
#[cold]
fn keep_freed_memory(batch_bytes: usize) {
    if cfg!(target_env = "gnu") && batch_bytes > MOST_BYTES {
        let mut block = Vec::<u8>::new();
        let _ = block.try_reserve_exact(batch_bytes.min(MOST_KEPT_BYTES));
        std::hint::black_box(block);
    }
}

impl<B: Backend> Reading<B> {
    #[track_caller]
    pub fn new(
        coordinator: Coordinator<B>,
        plan: Arc<Plan>,
        opener: Opener,
        read_ahead: usize,
        batch_size: usize,
    ) -> Self {
        let chunks = (read_ahead / ENOUGH_RECORDS).clamp(FEWEST_CHUNKS, MOST_CHUNKS);
        let (most_records, fewest_records) = (read_ahead / chunks, batch_size / chunks);
        Self {
            coordinator,
            plan,
            opener,
            chunks,
            most_records,
            fewest_records,
            batch_size,
            op: Op::here(Verb::LookForStop),
        }
    }

    /// Tells whether the current reader's queue has been closed.
    pub fn watch_queue(&self) -> impl Fn() -> bool + use<B> {
        let (context, op) = (Context::<B>::current(), self.op);
        move || context.as_deref().and_then(Context::output).is_some_and(|own| own.is_closed(op))
    }
}

impl<B: Backend> Lane<B> {
    /// It goes on with its own of `visits`, and takes their files from `open`.
    pub fn new(
        index: usize,
        reading: Arc<Reading<B>>,
        (visits, groups): (&VecDeque<Visit>, &Groups),
        open: &mut OpenFiles,
    ) -> Self {
        let own = visits.iter().filter(|visit| visit.lane == index);
        let turn = |&Visit { part, .. }| Turn { part, file: open.remove(&part).map(Box::new) };
        let (turns, most_records) =
            (own.map(turn).collect(), FIRST_RECORDS.min(reading.most_records));
        Self { index, reading, groups: Some(groups.clone()), turns, most_records, has_read: false }
    }

    /// Gives `sink` one chunk's records, and returns what follows them. `None` is the end.
    pub fn read_chunk(&mut self, sink: &mut impl Sink) -> Option<Option<Ending>> {
        while self.turns.is_empty() {
            let own =
                self.groups.as_mut()?.next()?.into_iter().filter(|own| own.lane == self.index);
            self.turns.extend(own.map(|visit| Turn { part: visit.part, file: None }));
        }
        let mut is_parsing = false;
        let filled = Raw::<B>::catch(|| self.fill(sink, &mut is_parsing));
        Some(
            match filled.unwrap_or_else(|panic| Err(self.panic(panic_text(&*panic), is_parsing))) {
                Ok(is_end_of_file) => is_end_of_file.then_some(Ending::EndOfFile),
                Err(error) => {
                    (self.groups, self.turns) = (None, VecDeque::new());
                    Some(Ending::Error(self.reading.coordinator.defer(error)))
                }
            },
        )
    }

    /// Returns whether it stopped at the end of a file.
    fn fill(&mut self, sink: &mut impl Sink, is_parsing: &mut bool) -> Result<bool, BoxError> {
        let Reading { plan, opener, most_records, fewest_records, batch_size, .. } = &*self.reading;
        let grown = (self.most_records + self.most_records / 4).min(*most_records);
        let most_records = std::mem::replace(&mut self.most_records, grown);
        let (is_unwanted, mut records, mut bytes) = (self.reading.watch_queue(), 0, 0);
        loop {
            let Turn { part, file } = self.turns.front_mut().expect("a lane has a turn");
            let file = match file {
                Some(file) => file,
                None => file.insert(Box::new(PartFile::open(&plan.parts[*part], opener)?)),
            };
            if let Some(size) = sink.take_unread(*part, file) {
                bytes += size;
            } else {
                let accepted = file.read(|record| {
                    (bytes, *is_parsing) = (bytes + record.len(), true);
                    sink.accept(record)
                })?;
                *is_parsing = false;
                if accepted.is_none() {
                    self.turns.pop_front();
                    return Ok(true);
                }
                sink.note(*part, file.file());
            }
            records += 1;
            if self.turns.len() > 1 {
                // `rotate_left` would call `memmove` for each record.
                let turn = self.turns.pop_front().expect("a lane has a turn");
                self.turns.push_back(turn);
            }
            let is_large = bytes >= MOST_BYTES && records >= *fewest_records;
            if records >= most_records || is_large || is_unwanted() {
                if !std::mem::replace(&mut self.has_read, true) {
                    keep_freed_memory((bytes / records).saturating_mul(*batch_size));
                }
                return Ok(false);
            }
        }
    }

    fn panic(&mut self, text: &str, is_parsing: bool) -> BoxError {
        let Turn { part, file } = self.turns.front_mut().expect("a lane has a turn");
        let path = self.reading.plan.parts[*part].entry.path.display();
        match file {
            Some(file) => file.file().panic(text, is_parsing),
            None => format!("panicked: {path}: {text}").into(),
        }
    }
}
