//! What went wrong in a schedule.

use super::{Rules, ThreadId, Trail};
use crate::backend::Site;

/// The kind of a failed check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// No thread can run and no timeout is pending.
    Deadlock,
    /// The body panicked, or a thread did and nobody joined it.
    Panic,
    /// A schedule passed the step limit: a spin or polling loop never ends.
    Livelock,
    /// A [`Tracked`](crate::sim::Tracked) value was dropped or leaked unsettled.
    Unsettled,
    /// No schedule reached a point that the check requires.
    Unreached,
    /// The same schedule made the body do different things.
    Nondeterministic,
    /// A primitive was used in more than one schedule.
    CarriedOver,
    /// The model has more threads than loom can run.
    TooManyThreads,
    /// A thread stopped taking steps: it is blocked on something the harness
    /// cannot see, or loops without using a primitive.
    Stalled,
    /// A replay token does not fit this model.
    StaleToken,
    /// A setting, a token or an environment variable makes no sense.
    InvalidConfig,
    /// The engine itself gave up.
    Engine,
}

/// A thread that had not finished when the fault happened.
#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    pub thread: ThreadId,
    pub what: String,
    pub site: Site,
}

/// One line of a timeline.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// `None` when time passes.
    pub thread: Option<ThreadId>,
    pub what: String,
    pub site: Option<Site>,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FailureKind,
    pub message: String,
    /// Tells two faults of one kind apart, so that shrinking keeps to one.
    pub origin: String,
    pub threads: Vec<String>,
    pub waiting: Vec<Waiting>,
    pub timeline: Vec<Row>,
    pub preemptions: usize,
    /// `None` if no single schedule is at fault.
    pub schedule: Option<(Rules, Trail)>,
    pub moves: Vec<super::Move>,
    pub choices: Vec<usize>,
}

impl Fault {
    /// A fault with no schedule to show.
    pub fn bare(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            origin: String::new(),
            threads: Vec::new(),
            waiting: Vec::new(),
            timeline: Vec::new(),
            preemptions: 0,
            schedule: None,
            moves: Vec::new(),
            choices: Vec::new(),
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.origin == other.origin
    }
}
