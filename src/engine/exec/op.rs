//! What a thread declares before each step.

use std::panic::Location;
use std::time::Duration;

use smallvec::SmallVec;

use super::ids::{ObjectId, ThreadId};
use crate::engine::wire::wire;
use crate::site::{self, Describe, Site, Verb};

#[derive(Clone, Copy, Debug, Eq)]
pub enum OpKind {
    /// Bookkeeping, which reports leave out.
    Silent,
    /// A point at which only state hidden from the harness could tell a switch.
    HiddenSwitch,
    SliceEnd,
    Spawn,
    Join,
    PollThread,
    DropHandle,
    Lock,
    TryLock,
    Relock,
    Unlock,
    ReadLock,
    AskToWrite,
    WriteLock,
    Downgrade,
    Inspect,
    BeginWait,
    Wait,
    Leave,
    NotifyOne,
    NotifyAll,
    Send,
    TrySend,
    AwaitReceiver,
    ArriveToReceive,
    Receive,
    TryReceive,
    DropSender,
    DropReceiver,
    Arrive,
    Park,
    Unpark,
    /// Of a task.
    AwaitWake {
        is_spawned: bool,
    },
    /// A chance for a deadline to pass, as its timer is polled.
    PollTimer,
    Wake,
    Abort,
    Finish,
    /// A call or a return of a specification's program.
    History,
    Sleep,
    Spin,
    AwaitOthers,
    ReadClock,
    Load,
    Store,
    /// A read-modify-write, by the name of its method.
    Update(&'static &'static str),
    /// Of a cell.
    Create,
    Read,
    Write,
    /// Of an `Arc` or a `Weak`.
    AddOwner,
    GiveWay,
    DropOwner,
    CheckPoison,
    Poison,
    ClearPoison,
    /// A call of the operating system, by its name.
    System(&'static &'static str),
    /// The wait in such a call.
    SystemWait(&'static &'static str),
    Pipeline(Verb),
}

/// Each step compares its kind with several constants. The derived function is too large to be inlined.
impl PartialEq for OpKind {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Update(a), Self::Update(b))
            | (Self::System(a), Self::System(b))
            | (Self::SystemWait(a), Self::SystemWait(b)) => a == b,
            (Self::AwaitWake { is_spawned: a }, Self::AwaitWake { is_spawned: b }) => a == b,
            (Self::Pipeline(a), Self::Pipeline(b)) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl OpKind {
    /// Whether it changes its subject, even where the search may count it as a read.
    pub(super) fn changes_subject(self) -> bool {
        matches!(
            self,
            Self::Send | Self::Receive | Self::DropSender | Self::BeginWait | Self::Leave
        )
    }
}

/// What a thread is doing, and where.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub kind: OpKind,
    pub site: Site,
}

impl Op {
    #[track_caller]
    pub fn here(kind: OpKind) -> Self {
        Self::at(kind, Location::caller())
    }

    pub fn at(kind: OpKind, site: Site) -> Self {
        Self { kind, site }
    }

    pub(super) fn is_silent(self) -> bool {
        matches!(
            self.kind,
            OpKind::Silent
                | OpKind::PollTimer
                | OpKind::HiddenSwitch
                | OpKind::SliceEnd
                | OpKind::History
        )
    }
}

impl From<site::Op> for Op {
    fn from(op: site::Op) -> Self {
        match op.verb {
            Verb::Silent => Self::at(OpKind::Silent, op.site),
            verb => Self::at(OpKind::Pipeline(verb), op.site),
        }
    }
}

/// How long an operation may wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitLimit {
    Never,
    For(Duration),
    Unlimited,
}

impl WaitLimit {
    pub(super) fn timeout(self) -> Option<Duration> {
        match self {
            Self::For(timeout) => Some(timeout),
            Self::Never | Self::Unlimited => None,
        }
    }
}

/// Facts about an object that a step may wait for, one bit each. Tokens hold a
/// hash of the bits, so each keeps its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Conditions(pub u8);

impl Conditions {
    pub const NONE: Self = Self(0);
    /// Free, or signalled.
    pub const READY: Self = Self(1);
    /// Held, or not signalled.
    pub const BLOCKED: Self = Self(2);
    /// In what an access needs: that the other bits do not all hold.
    const NEGATED: u8 = 128;

    pub fn ready_if(is_ready: bool) -> Self {
        if is_ready {
            Self::READY
        } else {
            Self::BLOCKED
        }
    }

    pub fn with(self, other: Self, holds: bool) -> Self {
        if holds {
            Self(self.0 | other.0)
        } else {
            self
        }
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ Self::NEGATED)
    }

    #[inline]
    pub fn meet(self, needs: Self) -> bool {
        let missing = needs.0 & !self.0;
        missing == 0 || missing > Self::NEGATED
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub object: ObjectId,
    pub writes: bool,
    /// What must hold before the access can happen.
    pub(super) needs: Conditions,
}

impl Access {
    pub(super) fn read(object: impl Into<ObjectId>) -> Self {
        Self { object: object.into(), writes: false, needs: Conditions::NONE }
    }

    pub(super) fn write(object: impl Into<ObjectId>) -> Self {
        Self { object: object.into(), writes: true, needs: Conditions::NONE }
    }

    pub(super) fn when(self, needs: Conditions) -> Self {
        Self { needs, ..self }
    }

    /// Waits for a signal, without competing for it. Whoever gives the signal
    /// always comes first, so there is no other order to explore.
    pub fn awaits_signal(self) -> bool {
        !self.writes && self.needs == Conditions::READY
    }
}

/// The accesses of one step.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint(SmallVec<[Access; 3]>);

wire!(struct Footprint { 0 });

impl Clone for Footprint {
    #[inline]
    fn clone(&self) -> Self {
        // A copy of a fixed size takes no call.
        match *self.accesses() {
            [only] => Self::of(only),
            [first, second] => Self(SmallVec::from_buf_and_len([first, second, second], 2)),
            _ => Self(SmallVec::from_slice(&self.0)),
        }
    }
}

impl Footprint {
    #[inline]
    pub(super) fn of(access: Access) -> Self {
        Self(SmallVec::from_buf_and_len([access; 3], 1))
    }

    pub(super) fn and(mut self, access: Access) -> Self {
        self.0.push(access);
        self
    }

    #[inline]
    pub fn accesses(&self) -> &[Access] {
        &self.0
    }

    /// Whether the order of two steps can matter.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.0
            .iter()
            .any(|a| other.0.iter().any(|b| a.object == b.object && (a.writes || b.writes)))
    }
}

/// How a pending operation comes to take its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeReason {
    Ready,
    /// By the index of the timer that fires.
    Timeout(u8),
    Spurious,
    /// No thread moves: nothing can run, so time passes.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    pub thread: ThreadId,
    pub reason: WakeReason,
}

impl Transition {
    pub const IDLE: Self = Self { thread: ThreadId::MAIN, reason: WakeReason::Idle };

    pub fn ready(thread: ThreadId) -> Self {
        Self { thread, reason: WakeReason::Ready }
    }
}

/// A wait that ends only when nothing else can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IdleWait {
    /// A thread that keeps yielding.
    Spin,
    /// A thread in `wait_until_blocked`.
    Watch,
    /// A thread at the end of a time slice, which took this long.
    Slice(Duration),
}

/// What it takes for a timer to fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Firing {
    /// Time has reached the deadline, and the thread must notice.
    Due,
    /// The wait is so brief that it may end at any moment.
    Free,
    /// It may end early at the cost of a budget. A retry repeats its thread's
    /// latest wait, as the next turn of a polling loop.
    Budgeted { is_retry: bool },
}

#[derive(Clone, Debug)]
pub(super) struct Timer {
    pub site: Site,
    pub deadline: Duration,
    pub footprint: Footprint,
    pub firing: Firing,
    /// Firing also ends the wait, so the footprint is that of the ending.
    pub ends_wait: bool,
    /// It bounds a wait for another thread, and so is neither a sleep nor a poll.
    pub awaits_another: bool,
    /// It is never due, so a wait that nothing else ends is a lost wake-up.
    pub needs_waking: bool,
}

impl Timer {
    /// A due timer must fire whatever the state of what it waits on, so it does nothing else.
    pub fn pass_deadline(&mut self) {
        if self.needs_waking {
            self.firing = Firing::Free;
            return;
        }
        self.firing = Firing::Due;
        if std::mem::take(&mut self.ends_wait) {
            self.footprint = Footprint::default();
        }
    }
}

/// A test's own allocator must not see a wait allocate.
type Timers = SmallVec<[Timer; 1]>;

/// An operation that a thread waits to perform, and each way that it could.
pub(super) struct PendingOp {
    pub op: Op,
    /// The object that reports name.
    pub subject: Option<ObjectId>,
    pub ready: Footprint,
    pub timers: Timers,
    pub spurious: Option<Footprint>,
    pub idle_wait: Option<IdleWait>,
    /// Once ready it stays ready and conflicts with nothing, so the search need
    /// not branch on it.
    pub is_eager: bool,
    pub describe: Option<Describe>,
}

impl PendingOp {
    #[inline]
    pub fn new(op: Op, ready: Footprint) -> Self {
        Self {
            op,
            subject: None,
            ready,
            timers: Timers::new(),
            spurious: None,
            idle_wait: None,
            is_eager: false,
            describe: None,
        }
    }

    /// An operation on one object.
    #[inline]
    pub fn on(op: Op, access: Access) -> Self {
        Self::new(op, Footprint::of(access)).about(access.object)
    }

    /// A wait for a signal that only this thread can take away.
    #[inline]
    pub fn signal(op: Op, signal: impl Into<ObjectId>) -> Self {
        let mut pending =
            Self::new(op, Footprint::of(Access::read(signal).when(Conditions::READY)));
        pending.is_eager = true;
        pending
    }

    #[inline]
    pub fn about(mut self, subject: impl Into<ObjectId>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    /// Lets the deadline pass, even if the operation is ready by then. Unless the timer
    /// ends the wait, the caller then takes one more step to see whether it was served late.
    #[inline]
    pub fn until(mut self, timer: Option<Timer>) -> Self {
        if let Some(timer) = timer {
            // A timeout that needs the operation not to be ready is no rival to it.
            self.is_eager &= timer.ends_wait;
            self.timers.push(timer);
        }
        self
    }

    /// A task's timers each have a line of their own.
    pub fn site(&self, reason: WakeReason) -> Site {
        match reason {
            WakeReason::Timeout(index) => self.timers[usize::from(index)].site,
            _ => self.op.site,
        }
    }

    pub fn has_other_ways(&self) -> bool {
        !self.timers.is_empty() || self.spurious.is_some()
    }

    pub fn timeouts(&self) -> impl Iterator<Item = (WakeReason, &Timer)> {
        self.timers
            .iter()
            .enumerate()
            .map(|(index, timer)| (WakeReason::Timeout(index as u8), timer))
    }

    #[inline]
    pub fn footprint(&self, reason: WakeReason) -> Option<&Footprint> {
        match reason {
            WakeReason::Ready => Some(&self.ready),
            WakeReason::Timeout(index) => {
                self.timers.get(usize::from(index)).map(|timer| &timer.footprint)
            }
            WakeReason::Spurious => self.spurious.as_ref(),
            WakeReason::Idle => None,
        }
    }
}
