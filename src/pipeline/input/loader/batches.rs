//! The consumer's end: items from the readers, in the sequence's order, as batches.
//!
//! - Exact: a position is taken only between batches, when no item is part-way into one.
//! - Short only when clean: a smaller batch is always the true end of the data, or of an epoch.

use std::fmt;
use std::iter::FusedIterator;
use std::panic::Location;
use std::sync::Arc;

use super::checksum::Checksums;
use super::chunk::{Interruption, Stream};
use super::plan::Plan;
use super::position::Position;
use super::sequence::{Place, Sequence, Step};
use crate::pipeline::backend::{Backend, Native};
use crate::pipeline::batch::LastBatch;
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::{every_file_is_empty, Opener};
use crate::site::Site;
use crate::tfrecord::record::Skipped;

/// A huge batch size may only mean "all of it".
const MOST_RESERVED: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Batching {
    pub size: usize,
    pub last: LastBatch,
    pub splits_epochs: bool,
}

/// One batch of a [`Loader`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch<T> {
    /// Never empty.
    pub items: Vec<T>,
    /// That of its first item, counted from 0.
    pub epoch: u64,
    /// Resuming from here gives the batches that follow this one.
    pub position: Position,
}

/// Batches of parsed records, in an order that can be repeated and resumed. Start one with a
/// [`LoaderConfig`](super::LoaderConfig).
///
/// It yields an error once, as its last item. An error in a file or in parsing always comes after
/// the same batches, and the join returns it too. Dropping it stops its readers.
#[must_use = "dropping it stops its readers"]
pub struct Loader<T: Send + 'static, B: Backend = Native> {
    coordinator: Coordinator<B>,
    plan: Arc<Plan>,
    batching: Batching,
    sequence: Sequence<T>,
    /// Empty once it has yielded its end or its error.
    streams: Vec<Stream<T, B>>,
    position: Position,
    opener: Opener,
    /// The present epoch has given one.
    has_item: bool,
    /// Any epoch has.
    has_batch: bool,
}

fn checksums<T>(plan: &Plan, sequence: &Sequence<T>) -> Checksums {
    Checksums { read: sequence.checksum(), ..plan.checksums }
}

impl<T: Send + 'static, B: Backend> Loader<T, B> {
    pub(super) fn new(
        coordinator: Coordinator<B>,
        plan: Arc<Plan>,
        batching: Batching,
        sequence: Sequence<T>,
        streams: Vec<Stream<T, B>>,
        mut position: Position,
        opener: Opener,
    ) -> Self {
        // Only a run that has had a batch can have got anywhere.
        let has_batch = sequence.place() != Place::default();
        position.move_to(sequence.place(), checksums(&plan, &sequence));
        Self {
            coordinator,
            plan,
            batching,
            sequence,
            streams,
            position,
            opener,
            has_item: has_batch,
            has_batch,
        }
    }

    /// The position after the latest batch, or the one that it started from.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// A value for hosts to compare. If each has its own index and they all have the same value,
    /// their [shards](super::LoaderConfig::shard) are disjoint parts of the same files.
    ///
    /// It differs if their number of shards does, or if their files do in number, name, size, or first
    /// or last 4 KiB. Under [`open_with`](super::LoaderConfig::open_with), only a file's name and first
    /// 4 KiB are known, and with [`equal_shards`](super::LoaderConfig::equal_shards) its number of records.
    pub fn shard_checksum(&self) -> u32 {
        self.plan.checksums.shards
    }

    /// What the readers have passed over under [`salvage`](crate::record::ReadOptions::salvage),
    /// in the files that they have finished with.
    pub fn skipped(&self) -> Skipped {
        self.opener.skipped()
    }

    /// Fills `items`, and returns the epoch of the first. They stay empty at the end.
    fn fill(&mut self, items: &mut Vec<T>, site: Site) -> Result<u64, Error> {
        let (Batching { size, last, splits_epochs }, mut epoch) = (self.batching, 0);
        while items.len() < size {
            let step = self.sequence.next(|visit| self.streams[visit.lane].read());
            let is_end = match step {
                Ok(Step::Item(item)) => {
                    if items.is_empty() {
                        epoch = self.sequence.epoch();
                    }
                    items.push(item);
                    self.has_item = true;
                    continue;
                }
                Ok(Step::EndOfEpoch) => !self.is_worth_another_epoch(site)?,
                Ok(Step::End) => true,
                Err(Interruption::Queue(error)) => return Err(error),
                Err(Interruption::Reader(cause)) => return Err(self.fail(cause, site)),
            };
            match last {
                _ if items.is_empty() || !(is_end || splits_epochs) => {}
                LastBatch::Allow => break,
                LastBatch::Skip => self.coordinator.discards().discard(std::mem::take(items)),
                LastBatch::Fail => return Err(Error::short_last_batch(size, items.len())),
            }
            if is_end {
                break;
            }
        }
        self.has_batch = true;
        Ok(epoch)
    }

    /// Epochs are alike, so one that gives nothing says that none will.
    fn is_worth_another_epoch(&mut self, site: Site) -> Result<bool, Error> {
        let (Plan { parts, order, .. }, Batching { size, last, splits_epochs }) =
            (&*self.plan, self.batching);
        let is_endless = order.epochs.is_none();
        let cause = if std::mem::take(&mut self.has_item) {
            if self.has_batch || !(is_endless && splits_epochs && last == LastBatch::Skip) {
                return Ok(true);
            }
            format!("a whole epoch has fewer than {size} records, so every batch would be skipped")
                .into()
        } else if order.shards == 1 {
            every_file_is_empty(parts.iter().map(|part| &part.entry.path))
        } else if is_endless {
            format!(
                "a whole epoch yielded no records for shard {} of {}",
                order.shard, order.shards
            )
            .into()
        } else {
            // The other hosts may have them all.
            return Ok(false);
        };
        Err(self.fail(cause, site))
    }

    fn fail(&self, cause: BoxError, site: Site) -> Error {
        self.coordinator.record(None, cause, site).shown()
    }

    fn end(&mut self) {
        self.streams.clear();
        self.coordinator.discards().discard(self.sequence.take_buffered());
    }
}

impl<T: Send + 'static, B: Backend> Iterator for Loader<T, B> {
    type Item = Result<Batch<T>, Error>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        if self.streams.is_empty() {
            return None;
        }
        let mut items = Vec::with_capacity(self.batching.size.min(MOST_RESERVED));
        let filled = self.fill(&mut items, Location::caller());
        if filled.is_ok() {
            self.position.move_to(self.sequence.place(), checksums(&self.plan, &self.sequence));
        }
        match filled {
            Ok(epoch) if !items.is_empty() => {
                Some(Ok(Batch { items, epoch, position: self.position.clone() }))
            }
            ending => {
                self.coordinator.discards().discard(items);
                self.end();
                ending.err().map(Err)
            }
        }
    }
}

impl<T: Send + 'static, B: Backend> FusedIterator for Loader<T, B> {}

impl<T: Send + 'static, B: Backend> Drop for Loader<T, B> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<T: Send + 'static, B: Backend> fmt::Debug for Loader<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("position", &self.position).finish_non_exhaustive()
    }
}
