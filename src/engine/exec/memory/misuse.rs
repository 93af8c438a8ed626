//! A data race on plain memory, or a use of freed memory, as the host of unmodified tests reports it.
//!
//! A search keeps no stacks. It learns only where and when the earlier access was, and a repeat of
//! its schedule then has a [`Watch`] on that byte.

use super::links::Link;
use super::view::Moment;
use crate::engine::exec::ids::ThreadId;
use crate::engine::exec::stacks::StackId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseKind {
    Allocation,
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    Free,
}

/// Something that a thread did to memory.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub thread: ThreadId,
    pub kind: UseKind,
    pub stack: Option<StackId>,
}

/// What a byte is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Heap { size: usize, offset: usize },
    Stack(ThreadId),
    ThreadLocals(ThreadId),
    Statics,
}

/// When an access was made: its thread's place in the vector clocks, and the time there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub place: usize,
    pub time: u32,
}

impl From<Stamp> for Moment {
    fn from(Stamp { place, time }: Stamp) -> Self {
        Self { thread: ThreadId::from_index(place), time }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    pub address: usize,
    /// That of a race's earlier access.
    pub earlier: Option<Stamp>,
}

/// What only a watch can tell is `None` or empty without one.
#[derive(Clone, Debug)]
pub struct Misuse {
    pub watch: Watch,
    pub region: Region,
    pub allocation: Option<Use>,
    /// The other access of a race, or the free.
    pub earlier: Option<Use>,
    pub later: Use,
    /// Each list leads from the earlier access to the later, which would be ordered if its links were.
    pub chains: Vec<Vec<Link>>,
}
