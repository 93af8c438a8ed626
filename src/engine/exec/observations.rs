//! What a search has seen, over all its schedules.

use std::time::Duration;

use super::cuts::{Cut, Cuts};
use super::fault::Panic;
use super::op::{Firing, Timer};
use super::semantics::Refinements;
use super::stacks::CaughtPanic;
use crate::protocol::test_run::FaultKinds;
use crate::site::Site;

const MOST_CAUGHT_PANICS: usize = 128;
const MOST_LONG_TIMEOUTS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// Sorted, and without repeats.
    pub reached: Vec<String>,
    pub needs: Refinements,
    pub most_threads: usize,
    /// The body used some part of `sim`.
    pub is_active: bool,
    /// Two threads used one object.
    pub is_contended: bool,
    pub cuts: Cuts,
    /// The first panic that nobody received, where that is allowed.
    pub detached_panic: Option<Panic>,
    /// The most doubtful one.
    pub pardon: Option<Pardon>,
    /// By [`Simulated`]: whether the body used it.
    pub simulated: [bool; Simulated::ALL.len()],
    /// The body began a check of its own.
    pub has_searched: bool,
    /// The body called `choose`.
    pub has_choices: bool,
    /// Each part is the most of any one schedule.
    pub longest: Length,
    /// The checks that the body ran itself.
    pub inner_checks: Vec<InnerCheck>,
    /// No two are from one line, and have the same stacks.
    pub caught_panics: Vec<CaughtPanic>,
    pub runtime: Runtime,
    /// The kinds of fault that it could have had.
    pub chances: FaultKinds,
    /// With no repeats.
    pub long_timeouts: Vec<LongTimeout>,
}

/// Why a schedule that would have failed after its fault was let pass. A greater one is more doubtful.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pardon {
    /// It showed no error, but a watchdog or a limit on time may be the cause.
    pub is_doubtful: bool,
    /// What happened, such as "a thread panicked at src/lib.rs:8:5: too slow".
    pub ending: String,
}

/// A wait whose timeout was too far off to be raced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LongTimeout {
    pub site: Site,
    /// The system call, whose site is the host's.
    pub call: Option<&'static &'static str>,
    /// Some thread other than main had it.
    pub is_in_background: bool,
    /// It has been some schedule's fault.
    pub has_fired: bool,
}

/// What became of a default `#[tokio::test]`, whose runtime has one thread. A later one says more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    /// It is no such test, or it has spawned nothing.
    #[default]
    Other,
    TasksOnOneThread,
    /// It was to have workers, and tokio was built without them.
    LacksWorkers,
    OnWorkers,
}

/// What an unmodified test is given in place of the real machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simulated {
    Time,
    Network,
    Processors,
    /// Of a folder.
    Listing,
    /// It is atomic here, and has a time of its own.
    FileChange,
    /// It races with nothing, and is never torn.
    VolatileRead,
    /// The crate's own.
    Allocator,
    /// Memory that the race detector does not watch, such as that from `malloc` or `mmap`.
    UncheckedMemory,
    /// A change to it, which C's `getenv` does not race with here.
    Environment,
    /// A function that is to run when the process exits, and never does here.
    ExitHandler,
    /// So much of a stack that it might overflow, with the frames of a real run.
    DeepStack,
}

impl Simulated {
    pub const ALL: [Self; 11] = [
        Self::Time,
        Self::Network,
        Self::Processors,
        Self::Listing,
        Self::FileChange,
        Self::VolatileRead,
        Self::Allocator,
        Self::UncheckedMemory,
        Self::Environment,
        Self::ExitHandler,
        Self::DeepStack,
    ];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    pub steps: u32,
    /// Virtual.
    pub time: Duration,
    /// Known only of a schedule that had a process to itself.
    pub cpu_time: Duration,
    pub set_up: SetUp,
}

/// What an unmodified test does before it starts a thread or comes to a decision.
#[derive(Clone, Copy, Debug, Default)]
pub struct SetUp {
    /// By its steps and its allocations, which are the same in every run.
    pub is_long: bool,
    /// It took long by the clock, and many schedules would repeat it exactly. No result depends on this.
    pub is_worth_keeping: bool,
}

impl Length {
    pub fn include(&mut self, other: Self) {
        self.steps = self.steps.max(other.steps);
        self.time = self.time.max(other.time);
        self.cpu_time = self.cpu_time.max(other.cpu_time);
        self.set_up.is_long |= other.set_up.is_long;
        self.set_up.is_worth_keeping |= other.set_up.is_worth_keeping;
    }
}

#[derive(Clone, Debug)]
pub struct InnerCheck {
    pub schedules: u64,
    pub is_exhaustive: bool,
    pub is_sampled: bool,
    pub warnings: Vec<String>,
}

impl Observations {
    pub fn reach(&mut self, point: &str) {
        if let Err(place) = self.reached.binary_search_by(|known| known.as_str().cmp(point)) {
            self.reached.insert(place, point.to_owned());
        }
    }

    /// Notes a timer that could not fire early, for want of budget.
    pub(super) fn note_timer_cut(&mut self, timer: &Timer) {
        match timer.firing {
            Firing::Budgeted { is_retry: true } => self.cuts.note(Cut::Retry, timer.site),
            Firing::Budgeted { is_retry: false } => self.cuts.note(Cut::Timeout, timer.site),
            Firing::Due | Firing::Free => {}
        }
    }

    pub fn has_used(&self, simulated: Simulated) -> bool {
        self.simulated[simulated as usize]
    }

    /// Whether the body asked the operating system for random bytes.
    pub fn has_draws(&self) -> bool {
        self.cuts.iter().any(|(cut, _)| cut == Cut::Draws)
    }

    pub fn add_caught_panic(&mut self, new: CaughtPanic) {
        let is_same = |known: &CaughtPanic| {
            (&known.panic.location, &known.catcher, &known.dropper)
                == (&new.panic.location, &new.catcher, &new.dropper)
        };
        if self.caught_panics.len() < MOST_CAUGHT_PANICS && !self.caught_panics.iter().any(is_same)
        {
            self.caught_panics.push(new);
        }
    }

    pub fn add_long_timeout(&mut self, new: LongTimeout) {
        let has_room = self.long_timeouts.len() < MOST_LONG_TIMEOUTS;
        match self
            .long_timeouts
            .iter_mut()
            .find(|known| (known.site, known.call) == (new.site, new.call))
        {
            Some(known) => {
                known.is_in_background |= new.is_in_background;
                known.has_fired |= new.has_fired;
            }
            None => self.long_timeouts.extend(has_room.then_some(new)),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.reached.iter().for_each(|point| self.reach(point));
        self.needs.include(other.needs);
        self.most_threads = self.most_threads.max(other.most_threads);
        self.is_active |= other.is_active;
        self.is_contended |= other.is_contended;
        self.cuts.include(other.cuts);
        self.simulated =
            std::array::from_fn(|index| self.simulated[index] | other.simulated[index]);
        self.has_searched |= other.has_searched;
        self.has_choices |= other.has_choices;
        self.pardon = self.pardon.take().max(other.pardon);
        self.detached_panic = self.detached_panic.take().or(other.detached_panic);
        self.longest.include(other.longest);
        self.inner_checks.extend(other.inner_checks);
        other.caught_panics.into_iter().for_each(|caught| self.add_caught_panic(caught));
        self.runtime = self.runtime.max(other.runtime);
        self.chances.include(other.chances);
        other.long_timeouts.into_iter().for_each(|timeout| self.add_long_timeout(timeout));
    }
}
