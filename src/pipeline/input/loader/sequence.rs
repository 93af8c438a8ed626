//! The order of the items. No I/O, locks or threads.
//!
//! The files of a group take turns to give one record each, into the shuffle buffer.
//!
//! - Runs: the buffer is emptied at the end of an epoch, and of any group by which it has been
//!   filled a few times over. So a place is the start of a run and a count, and resuming reads
//!   only that run again.
//! - Frozen: this order is part of the stored position's meaning.

use std::collections::VecDeque;
use std::sync::Arc;

use super::checksum::Checksum;
use super::plan::{Groups, Plan, Visit};
use super::random::Random;

const FILLS_PER_RUN: u64 = 4;

/// A point between two items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub epoch: u64,
    /// The first of its run.
    pub group: usize,
    /// How many items the run has given.
    pub given: u64,
}

pub(super) enum Step<T> {
    Item(T),
    EndOfEpoch,
    End,
}

pub(super) struct Sequence<T> {
    plan: Arc<Plan>,
    groups: Groups,
    /// The group's files that have not ended, next first.
    turns: VecDeque<Visit>,
    buffer: Vec<T>,
    run: Run,
}

struct Run {
    place: Place,
    random: Option<Random>,
    read: u64,
    checksum: Checksum,
    has_group: bool,
    is_draining: bool,
}

impl Run {
    fn before(groups: &Groups, plan: &Plan) -> Self {
        let (epoch, group) = groups.upcoming();
        let (place, random) =
            (Place { epoch, group, given: 0 }, plan.random(epoch, group as u64 + 1));
        Self {
            place,
            random,
            read: 0,
            checksum: Checksum::default(),
            has_group: false,
            is_draining: false,
        }
    }
}

impl<T> Sequence<T> {
    /// At the start of the run that `place` is in.
    pub fn before(plan: Arc<Plan>, place: Place) -> Self {
        let groups = Groups::at(plan.clone(), place.epoch, place.group);
        let run = Run::before(&groups, &plan);
        Self { plan, groups, turns: VecDeque::new(), buffer: Vec::new(), run }
    }

    /// `read` gives a file's next item with its record's checksum, or `None` at the file's end. After
    /// its error, nothing has changed.
    #[inline]
    pub fn next<E>(
        &mut self,
        mut read: impl FnMut(Visit) -> Result<Option<(T, u32)>, E>,
    ) -> Result<Step<T>, E> {
        loop {
            while !self.run.is_draining && self.buffer.len() < self.plan.order.shuffle_buffer {
                let Some(&visit) = self.turns.front() else {
                    if !self.begin_group() {
                        return Ok(Step::End);
                    }
                    continue;
                };
                let item = read(visit)?;
                self.turns.pop_front();
                if let Some((item, digest)) = item {
                    self.run.checksum.add(visit.part, visit.records, digest);
                    self.turns.push_back(Visit { records: visit.records.wrapping_add(1), ..visit });
                    self.run.read += 1;
                    // A buffer of one would give the item straight back.
                    if self.plan.order.shuffle_buffer == 1 {
                        self.run.place.given += 1;
                        return Ok(Step::Item(item));
                    }
                    self.buffer.push(item);
                }
            }
            if !self.buffer.is_empty() {
                let held = self.buffer.len();
                let index = self.run.random.as_mut().map_or(0, |random| random.below(held));
                self.run.place.given += 1;
                return Ok(Step::Item(self.buffer.swap_remove(index)));
            }
            self.run = Run::before(&self.groups, &self.plan);
            if self.run.place.group == 0 {
                return Ok(Step::EndOfEpoch);
            }
        }
    }

    /// Or ends the run's reading. Returns false after the last epoch.
    #[cold]
    fn begin_group(&mut self) -> bool {
        let enough = (self.plan.order.shuffle_buffer as u64).saturating_mul(FILLS_PER_RUN);
        let (_, group) = self.groups.upcoming();
        if self.run.has_group && (group == 0 || self.run.read >= enough) {
            self.run.is_draining = true;
            return true;
        }
        self.groups.next().map(|turns| (self.turns, self.run.has_group) = (turns, true)).is_some()
    }

    /// The epoch of the latest item.
    pub fn epoch(&self) -> u64 {
        self.run.place.epoch
    }

    /// The end of a run is given as the start of the next, which needs no catching up.
    pub fn place(&self) -> Place {
        let (epoch, group) = self.groups.upcoming();
        match self.run.is_draining && self.buffer.is_empty() {
            true => Place { epoch, group, given: 0 },
            false => self.run.place,
        }
    }

    /// Of the records that resuming from [`place`](Self::place) reads again.
    pub fn checksum(&self) -> Checksum {
        if self.place().given == 0 {
            Checksum::default()
        } else {
            self.run.checksum
        }
    }

    pub fn is_in_run_of(&self, place: Place) -> bool {
        (self.run.place.epoch, self.run.place.group) == (place.epoch, place.group)
    }

    /// The files being read, next first, and the groups that follow them.
    pub fn unread(&self) -> (&VecDeque<Visit>, &Groups) {
        (&self.turns, &self.groups)
    }

    pub fn take_buffered(&mut self) -> Vec<T> {
        std::mem::take(&mut self.buffer)
    }

    /// The same sequence, with each buffered item converted.
    pub fn try_map<U, E>(self, convert: impl FnMut(T) -> Result<U, E>) -> Result<Sequence<U>, E> {
        let Self { plan, groups, turns, buffer, run } = self;
        let buffer = buffer.into_iter().map(convert).collect::<Result<_, E>>()?;
        Ok(Sequence { plan, groups, turns, buffer, run })
    }
}
