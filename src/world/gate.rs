//! What a thread declares before each operation.

use std::time::Duration;

use crate::backend::{Describe, Op};

pub(crate) type ThreadId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ObjectId(pub u32);

impl ObjectId {
    pub const CLOCK: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An object's state is a set of conditions, one bit each. Most objects have
/// only these two: free or held, signalled or not.
pub(crate) const OPEN: u8 = 1;
pub(crate) const SHUT: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub object: ObjectId,
    pub writes: bool,
    /// The conditions that must hold before the access can happen.
    pub needs: u8,
}

impl Access {
    pub const fn read(object: ObjectId) -> Self {
        Self { object, writes: false, needs: 0 }
    }

    pub const fn write(object: ObjectId) -> Self {
        Self { object, writes: true, needs: 0 }
    }

    pub const fn when(self, needs: u8) -> Self {
        Self { needs, ..self }
    }

    pub fn is_allowed_in(self, state: u8) -> bool {
        state & self.needs == self.needs
    }

    /// Waits for a signal, without competing for it. Whoever gives the signal
    /// always comes first, so there is no other order to explore.
    pub fn awaits_signal(self) -> bool {
        !self.writes && self.needs == OPEN
    }
}

/// The accesses of one step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    len: u8,
    accesses: [Access; 3],
}

impl Footprint {
    pub const EMPTY: Self = Self { len: 0, accesses: [Access::read(ObjectId::CLOCK); 3] };

    pub fn of(access: Access) -> Self {
        Self { len: 1, accesses: [access; 3] }
    }

    pub fn and(mut self, access: Access) -> Self {
        self.accesses[usize::from(self.len)] = access;
        self.len += 1;
        self
    }

    pub fn accesses(&self) -> &[Access] {
        &self.accesses[..usize::from(self.len)]
    }

    /// Whether the order of two steps can matter.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.accesses().iter().any(|a| {
            other.accesses().iter().any(|b| a.object == b.object && (a.writes || b.writes))
        })
    }
}

/// How a thread gets through its gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Ready,
    Timeout,
    Spurious,
    /// No thread moves: nothing can run, so time passes.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub thread: ThreadId,
    pub way: Way,
}

impl Move {
    pub const IDLE: Self = Self { thread: 0, way: Way::Idle };
}

/// A wait that ends only when nothing else can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// A thread that keeps yielding.
    Spin,
    /// A thread in `wait_until_blocked`.
    Watch,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timer {
    pub deadline: Duration,
    pub footprint: Footprint,
    /// Time has reached the deadline, so firing costs no budget.
    pub due: bool,
}

pub(crate) struct Gate {
    pub op: Op,
    /// The object that reports name.
    pub subject: Option<ObjectId>,
    pub ready: Footprint,
    pub timer: Option<Timer>,
    pub spurious: Option<Footprint>,
    pub hold: Option<Hold>,
    /// Once open, it stays open and conflicts with nothing, so the search need
    /// not branch on it.
    pub eager: bool,
    pub describe: Option<Describe>,
}

impl Gate {
    /// An operation on one object.
    pub fn on(op: Op, access: Access) -> Self {
        Self {
            op,
            subject: Some(access.object),
            ready: Footprint::of(access),
            timer: None,
            spurious: None,
            hold: None,
            eager: false,
            describe: None,
        }
    }

    /// A wait for a signal that only this thread can take away.
    pub fn signal(op: Op, signal: ObjectId) -> Self {
        Self { eager: true, ..Self::on(op, Access::read(signal).when(OPEN)) }
    }

    pub fn about(self, subject: Option<ObjectId>) -> Self {
        Self { subject, ..self }
    }

    /// Lets the deadline pass, even if the gate is open by then. The caller
    /// then takes one more step to see whether it was served late.
    pub fn until(self, timer: Option<Timer>) -> Self {
        Self { timer, eager: self.eager && timer.is_none(), ..self }
    }

    pub fn footprint(&self, way: Way) -> Footprint {
        match way {
            Way::Ready => Some(self.ready),
            Way::Timeout => self.timer.map(|timer| timer.footprint),
            Way::Spurious => self.spurious,
            Way::Idle => None,
        }
        .unwrap_or(Footprint::EMPTY)
    }
}
