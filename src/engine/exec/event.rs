//! What happened in a schedule, for its report. Only `render` has the words.

use std::time::Duration;

use super::ids::{ObjectId, ThreadId};
use super::map::Map;
use super::memory::{Origin, UseKind};
use super::op::{OpKind, WakeReason};
use super::stacks::StackId;
use crate::site::Site;

/// What an operation gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
    /// Addresses differ between runs, so a report says only whether it is null.
    Pointer(u64),
    Time(Duration),
    Thread(ThreadId),
    Exchanged(bool),
    FailedSpuriously,
    LastOwner,
    Finished(bool),
    WouldBlock,
    TimedOut,
    Disconnected,
    NoWaiter,
    NotifiedLate,
    NotificationUsedUp,
    NotificationMissed,
    /// Of a system call.
    Error(i32),
}

/// An operation on an atomic that came before a store which had already run.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub object: ObjectId,
    pub order: std::sync::atomic::Ordering,
    /// `None` for a store.
    pub read: Option<Value>,
    /// The value and the origin of the first store that it missed.
    pub newer: Value,
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub thread: ThreadId,
    pub site: Option<Site>,
    pub stack: Option<StackId>,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    Op {
        kind: OpKind,
        reason: WakeReason,
        subject: Option<ObjectId>,
        writes: bool,
        result: Option<Value>,
    },
    Choice {
        value: usize,
        values: usize,
    },
    /// The search dropped a future that had been polled this often.
    Cancelled {
        polls: u32,
    },
    /// Of a specification's program, by the `Debug` form of its operation.
    Call(Box<str>),
    /// The same, by that of its reply.
    Return(Box<str>),
    /// It follows the operation's own event.
    Stale(Box<Miss>),
    /// This many turns of a loop ran with no other thread between them.
    SpunAlone(u32),
    /// The thread read the clock this much later than it could have.
    HeldUp(Duration),
    Log(Box<str>),
    Print(Box<str>),
    Panic(Box<str>),
    /// Of the memory that a race, or a use after free, is about.
    Memory(UseKind),
    /// The schedule got its fault.
    Injection,
    /// The thread ended the process.
    Crash,
    /// A tracked value, by its `Debug` form, was dropped unsettled.
    Dropped(Box<str>),
    /// The thread could have gone on, but another ran.
    Preempted,
    /// A report shows this many steps of one call into a dependency as one.
    Folded(u64),
    /// This many events were not kept.
    Omitted(usize),
}

/// For each event, whether it can be part of a race: each pair of successive conflicting
/// operations by two threads on one object can.
pub fn may_race(events: &[Event]) -> Vec<bool> {
    #[derive(Default)]
    struct History {
        write: Option<(ThreadId, usize)>,
        /// Each thread's latest read since that write.
        reads: Vec<(ThreadId, usize)>,
    }

    let mut objects = Map::<ObjectId, History>::default();
    let mut may_race = vec![false; events.len()];
    for (position, event) in events.iter().enumerate() {
        let EventKind::Op { kind, subject: Some(object), writes, .. } = event.kind else {
            continue;
        };
        if matches!(kind, OpKind::Spawn | OpKind::Join) {
            continue;
        }
        let history = objects.entry(object).or_default();
        let own_read = history.reads.iter().position(|&(thread, _)| thread == event.thread);
        let mut earlier = Vec::from_iter(history.write.filter(|_| own_read.is_none() || writes));
        if writes {
            earlier.append(&mut history.reads);
            history.write = Some((event.thread, position));
        } else if let Some(own_read) = own_read {
            history.reads[own_read].1 = position;
        } else {
            history.reads.push((event.thread, position));
        }
        for (_, other) in earlier.into_iter().filter(|(thread, _)| *thread != event.thread) {
            (may_race[other], may_race[position]) = (true, true);
        }
    }
    may_race
}
