//! What went wrong in a schedule.

use super::decision_log::DecisionLog;
use super::event::{Event, EventKind, Value};
use super::ids::{ObjectId, ThreadId};
use super::injection::Injected;
use super::memory::{Misuse, Touch, Watch};
use super::objects::{ObjectInfo, ObjectKind};
use super::op::{Op, Transition};
use super::semantics::Semantics;
use super::stacks::{Stack, StackId, Task};
use crate::site::Site;

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    /// `None` if no single schedule is at fault.
    pub scene: Option<Box<Scene>>,
}

#[derive(Clone, Debug)]
pub enum Cause {
    Deadlock {
        has_main_returned: bool,
    },
    /// Only a timeout could end these threads' waits.
    LostWakeup {
        threads: Vec<ThreadId>,
    },
    /// In the order in which they began.
    Panic {
        panics: Vec<Panic>,
        sequel: Option<Sequel>,
    },
    Livelock {
        was_idle: bool,
        steps: u32,
    },
    /// A tracked value, by its `Debug` form. It leaked if no thread dropped it.
    Unsettled {
        value: String,
        created: Site,
        dropped_by: Option<ThreadId>,
    },
    DataRace {
        object: ObjectId,
        earlier: Touch,
        later: Touch,
    },
    PlainRace(Box<Misuse>),
    UseAfterFree(Box<Misuse>),
    /// A counted `Arc` outlived every thread.
    Leak(ObjectId),
    NotLinearizable {
        /// How close the best order of the calls came.
        closest: String,
        /// A call had not returned, and some thread was still polling.
        is_polling: bool,
    },
    Nondeterministic(Divergence),
    CarriedOver {
        kind: ObjectKind,
        created: Site,
    },
    ForeignThread {
        kind: ObjectKind,
        created: Site,
    },
    TooManyThreads {
        most: usize,
    },
    Stalled {
        thread: ThreadId,
        since: Option<Site>,
    },
    /// A schedule went on taking steps for long after the time limit.
    Overran {
        thread: ThreadId,
        since: Option<Site>,
    },
    /// A thread has computed for far longer than another schedule took, with no step.
    Computing {
        thread: ThreadId,
        stack: Option<StackId>,
    },
    StaleToken,
    /// Something that ends a process, or would corrupt one.
    Crash {
        crash: Crash,
        thread: ThreadId,
        stack: Option<StackId>,
    },
    /// The schedule's process ended like this, with no report.
    Vanished(String),
    /// A call that the model has no counterpart of.
    Unsupported {
        call: String,
        stack: Option<StackId>,
    },
    /// The schedule used up its CPU time, and nothing shows that it hangs.
    OutOfTime,
    /// The stack for the body could not be mapped.
    NoStack(String),
    /// What shuttle or loom gave up with.
    Engine(String),
}

#[derive(Clone, Debug)]
pub struct Panic {
    pub thread: ThreadId,
    /// Grows with each panic of the schedule.
    pub order: u32,
    pub message: String,
    pub location: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Abort,
    /// By its name.
    Signal(&'static str),
    StackOverflow,
    Exit(i32),
    /// Of an address that was never allocated.
    InvalidFree,
}

/// What followed a panic, besides unwinding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    Deadlock,
    Livelock,
    /// A second panic, in a destructor.
    DoublePanic,
    /// It was in a destructor that runs as its thread ends.
    AtThreadExit,
}

/// How a schedule differed from an earlier one that made the same decisions.
#[derive(Clone, Copy, Debug)]
pub enum Divergence {
    /// With no site, the thread got to a choice or to its end.
    OtherOperation(ThreadId, Option<Site>),
    OtherOptions,
    EndedSooner,
}

/// The schedule as it stood at its fault.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    pub semantics: Semantics,
    pub log: DecisionLog,
    pub has_reached_step_limit: bool,
    /// The names that threads were given.
    pub threads: Vec<Option<Box<str>>>,
    pub objects: Vec<ObjectInfo>,
    pub waiting: Vec<Waiting>,
    pub events: Vec<Event>,
    /// By [`StackId`].
    pub stacks: Vec<Stack>,
    /// Whoever keeps the stacks adds these.
    pub tasks: Vec<Task>,
    pub injected: Option<Injected>,
    pub preemptions: usize,
    /// What the strategy picked.
    pub transitions: Vec<Transition>,
    pub choices: Vec<usize>,
}

impl Scene {
    /// The operations on atomics that were stale, or failed spuriously.
    pub fn weak_outcomes(&self) -> usize {
        let is_weak = |event: &&Event| {
            matches!(
                event.kind,
                EventKind::Stale(_) | EventKind::Op { result: Some(Value::FailedSpuriously), .. }
            )
        };
        self.events.iter().filter(is_weak).count()
    }

    pub fn has_counted_arc(&self) -> bool {
        self.objects.iter().any(|object| object.kind == ObjectKind::Arc)
    }
}

/// A thread that had not finished.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub thread: ThreadId,
    pub op: Op,
    pub stack: Option<StackId>,
    pub subject: Option<ObjectId>,
    /// The pipeline's own account of the wait, or what became of a task's waker.
    pub description: Option<String>,
    /// The lock that it needs, and who holds that.
    pub lock: Option<(ObjectId, Vec<ThreadId>)>,
}

impl Fault {
    pub fn bare(cause: Cause) -> Self {
        Self { cause, scene: None }
    }

    pub fn ends_computing(&self) -> bool {
        matches!(self.cause, Cause::Computing { .. })
    }

    /// What a repeat must watch, to explain it.
    pub fn watch(&self) -> Option<Watch> {
        match &self.cause {
            Cause::PlainRace(misuse) | Cause::UseAfterFree(misuse) => Some(misuse.watch),
            _ => None,
        }
    }

    pub fn preemptions(&self) -> usize {
        self.scene.as_ref().map_or(0, |scene| scene.preemptions)
    }

    /// Whether two faults are the same bug, so that shrinking keeps to one.
    pub fn is_like(&self, other: &Self) -> bool {
        let count_at = |panics: &[Panic], place: &Option<String>| {
            panics.iter().filter(|panic| place.is_some() && panic.location == *place).count()
        };
        let mishap = |own: &Self| {
            own.scene.as_ref()?.injected.map(|injected| (injected.mishap, injected.has_hung))
        };
        match (&self.cause, &other.cause) {
            _ if mishap(self) != mishap(other) => false,
            (Cause::Panic { panics: a, .. }, Cause::Panic { panics: b, .. }) => a
                .iter()
                .chain(b)
                .all(|own| count_at(a, &own.location) == count_at(b, &own.location)),
            (Cause::Unsettled { created: a, .. }, Cause::Unsettled { created: b, .. }) => a == b,
            (Cause::Crash { crash: a, .. }, Cause::Crash { crash: b, .. }) => a == b,
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
    }
}
