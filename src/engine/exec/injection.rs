//! Faults that a schedule of an unmodified test can be given on purpose.
//!
//! - At most one: a schedule that has had a fault has no further chance of one.
//! - Numbered: a thread's chances are counted whichever kinds and places the search wants, so a token names one alike in any run.

use std::time::Duration;

use super::ids::ThreadId;
use super::stacks::StackId;
use crate::protocol::test_run::FaultKinds;

/// An async runtime waits only for its earliest timer, and a loop for a slice of its time. This much later, most
/// other timers and deadlines have passed too.
pub(super) const LATER_TIMERS: Duration = Duration::from_secs(61);

/// What can go wrong at one chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// A wait times out.
    Timeout,
    /// A wait times out, and the thread's later timers and deadlines pass too.
    Timeouts,
    /// A system call fails with this error number.
    Error(i32),
    /// The connection that a call uses is reset.
    Reset,
    Short,
    Interruption,
    NoThread,
}

impl Mishap {
    pub fn kind(self) -> FaultKinds {
        match self {
            Self::Timeout | Self::Timeouts => FaultKinds::TIMEOUTS,
            Self::Error(_) | Self::Reset => FaultKinds::ERRORS,
            Self::Short => FaultKinds::SHORT,
            Self::Interruption => FaultKinds::INTERRUPTS,
            Self::NoThread => FaultKinds::SPAWNS,
        }
    }
}

/// Which fault a schedule gets. Tokens store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Injection {
    /// A hash of the thread's key, and how many chances that thread has had before.
    pub thread: u32,
    pub chance: u32,
    /// An index into the chance's mishaps.
    pub mishap: u32,
    /// The virtual time that the test takes with no fault.
    pub usual_millis: u32,
}

/// The fault that a schedule has had.
#[derive(Clone, Copy, Debug)]
pub struct Injected {
    pub mishap: Mishap,
    /// The system call.
    pub call: Option<&'static &'static str>,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    /// The closure of a thread that could not start is being dropped.
    pub is_dropping_closure: bool,
    /// How far a timeout moved the clock.
    pub leap: Duration,
    /// After a timeout, nothing could run until another ended a wait, long after the test would have ended.
    pub has_hung: bool,
}
