//! An operation on an atomic, and the ways in which it can go. Values are their bits.

use std::sync::atomic::Ordering;

use crate::engine::exec::ids::{ObjectId, ThreadId};
use crate::engine::exec::stacks::StackId;
use crate::site::Site;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Load,
    Store(u64),
    /// The function must not use the runtime.
    Update(&'a dyn Fn(u64) -> u64),
    /// One that fails is a load, with the ordering `failure`.
    Exchange {
        expected: u64,
        new: u64,
        failure: Ordering,
        is_weak: bool,
    },
}

/// Who made an access, where and how.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub thread: ThreadId,
    pub site: Site,
    pub stack: Option<StackId>,
    pub order: Ordering,
    /// How many steps the schedule had taken.
    pub time: u32,
}

pub(crate) struct Request<'a> {
    pub object: ObjectId,
    pub action: Action<'a>,
    pub origin: Origin,
    /// The thread has the budget for a weak exchange to fail.
    pub may_fail: bool,
    /// It is part of a loop's turn that runs alone, and the same turn has run twice just before. So it
    /// adds nothing to the order of `SeqCst` operations.
    pub is_repeat: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    /// In the history, of the store that it reads or follows.
    pub position: usize,
    /// That store's value.
    pub found: u64,
    pub written: Option<u64>,
}

impl Action<'_> {
    /// An exchange that fails has an ordering of its own. Any other access has the `usual` one.
    pub fn ordering(&self, usual: Ordering, writes: bool) -> Ordering {
        match *self {
            Self::Exchange { failure, .. } if !writes => failure,
            _ => usual,
        }
    }

    /// What it writes after finding `found`, unless it fails spuriously.
    #[inline]
    pub fn written(self, found: u64) -> Option<u64> {
        match self {
            Self::Load => None,
            Self::Store(value) => Some(value),
            Self::Update(update) => Some(update(found)),
            Self::Exchange { expected, new, .. } => (found == expected).then_some(new),
        }
    }

    #[inline]
    pub fn is_weak_exchange(self) -> bool {
        matches!(self, Self::Exchange { is_weak: true, .. })
    }

    #[inline]
    pub fn can_fail_spuriously(self, found: u64) -> bool {
        matches!(self, Self::Exchange { expected, is_weak: true, .. } if expected == found)
    }
}

impl Request<'_> {
    pub fn reads(&self) -> bool {
        !matches!(self.action, Action::Store(_))
    }

    /// Whether it is a locked instruction on x86.
    pub fn is_locked(&self) -> bool {
        matches!(self.action, Action::Update(_) | Action::Exchange { .. })
    }

    pub fn ordering(&self, outcome: Outcome) -> Ordering {
        self.action.ordering(self.origin.order, outcome.written.is_some())
    }

    /// What can come of finding the store at `position`.
    pub fn outcomes(&self, position: usize, found: u64) -> impl Iterator<Item = Outcome> {
        let ordinary = Outcome { position, found, written: self.action.written(found) };
        let fails = self.may_fail && self.action.can_fail_spuriously(found);
        std::iter::once(ordinary).chain(fails.then_some(Outcome { written: None, ..ordinary }))
    }
}
