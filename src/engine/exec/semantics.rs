//! Everything besides the body that decides which schedules exist.

use std::time::Duration;

use super::injection::Injection;
use crate::protocol::test_run::FaultKinds;

/// What kind of code is checked. Each kind has a few rules of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rules {
    /// A model, written on `sim`.
    #[default]
    Model,
    /// Code that was written for the real machine, and may never block or yield.
    Unmodified,
    /// A model that was written for loom.
    Loom,
}

impl Rules {
    /// Whether a thread's operations come in time slices, a reading of the clock takes time, and a
    /// thread may find that it has been held up.
    #[inline]
    pub(crate) fn computing_takes_time(self) -> bool {
        self == Self::Unmodified
    }

    /// Whether the search sees what every crate does with std's threads, atomics and panics.
    #[inline]
    pub fn sees_std(self) -> bool {
        self == Self::Unmodified
    }

    /// Whether a weak exchange may fail in a body with one thread. Most unmodified tests have
    /// one, and are to need only one schedule.
    pub(super) fn fails_exchanges_alone(self) -> bool {
        self != Self::Unmodified
    }

    /// Whether a yield is a step, at which a switch is no preemption.
    pub(super) fn yields_give_way(self) -> bool {
        self == Self::Loom
    }

    /// Whether to join a thread is to receive its panic, which then fails nothing.
    pub(super) fn joins_receive_panics(self) -> bool {
        self != Self::Loom
    }

    /// Whether the real channels and scopes wait by parking, and so may use up their thread's token.
    pub(super) fn waits_may_park(self) -> bool {
        self != Self::Loom
    }

    /// Whether a message that is neither received nor dropped is a failure.
    pub(super) fn messages_can_leak(self) -> bool {
        self == Self::Loom
    }

    /// Whether moving the value out of a cell is a write.
    pub(crate) fn unwrapping_writes(self) -> bool {
        self != Self::Loom
    }
}

/// The bits of a [random seed](Semantics::random_seed) that count before there is a second thread.
pub const SET_UP_SEED: u32 = 0xffff_0000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Semantics {
    pub rules: Rules,
    /// For each thread.
    pub early_timeouts: u32,
    /// For each thread.
    pub spurious_wakeups: u32,
    /// How often each thread may miss each store.
    pub stale_reads: u32,
    /// For each thread, the weak exchanges that may fail spuriously.
    pub weak_failures: u32,
    /// Every ordering counts as `SeqCst`.
    pub is_sequential: bool,
    /// The search takes only the ordinary value of a weak choice. No rule changes.
    pub skips_weak_outcomes: bool,
    /// The turns of a loop that are free although nothing has changed.
    pub yields: u32,
    /// How often a change lets a thread's loop start that count again.
    pub new_turns: u32,
    /// For the schedule. With 0, hidden switch points are not steps.
    pub hidden_switches: u32,
    pub max_steps: u32,
    /// How far past the latest idle moment a timer may fire early.
    pub max_delay: Option<Duration>,
    pub allow_blocked: bool,
    pub allow_detached_panics: bool,
    /// The passing of time ends a sleep, but no wait for another thread.
    pub deny_lost_wakeups: bool,
    /// Steps that conflict with nothing run at once, without a decision.
    pub eager: bool,
    pub refinements: Refinements,
    /// Of the random bytes that the operating system gives. Only samples have one that is not 0.
    pub random_seed: u32,
    /// Accesses to plain memory are checked for data races. It changes no step.
    pub detects_races: bool,
    /// A freed block is the next of its size to be allocated. Only some samples have this.
    pub reuses_addresses: bool,
    /// The fault that the schedule gets, or has got.
    pub injection: Option<Injection>,
    /// With none given, the kinds of fault that the search is offered. No rule changes.
    pub injects: FaultKinds,
}

impl Semantics {
    /// For any search but a proof: an order among identical threads would change what
    /// counts as a preemption, and a sample tests the declaration by ignoring it.
    pub fn with_distinct_threads(mut self) -> Self {
        self.refinements.distinct_threads = true;
        self
    }

    /// Without what can make no difference while there is one thread.
    pub(super) fn of_set_up(self, has_yielded: bool, has_used_seed: bool) -> Self {
        let Refinements {
            release_steps,
            clock_steps,
            timeout_results,
            usual_timing,
            weak_memory,
            output_steps,
            ..
        } = self.refinements;
        Self {
            hidden_switches: 0,
            reuses_addresses: false,
            skips_weak_outcomes: false,
            new_turns: if has_yielded { self.new_turns } else { 0 },
            random_seed: if has_used_seed { self.random_seed & SET_UP_SEED } else { 0 },
            refinements: Refinements {
                release_steps,
                clock_steps,
                timeout_results,
                usual_timing,
                weak_memory,
                output_steps,
                ..Refinements::default()
            },
            ..self
        }
    }

    /// For a search that does not reverse races, and so would not find a stale value in another order.
    pub fn unreduced(mut self) -> Self {
        self.refinements.every_stale_read = true;
        self.with_distinct_threads()
    }
}

/// What costs schedules to model, and is left out until a model shows that it
/// could tell. The search then starts over with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refinements {
    /// Unlocking a mutex and publishing a thread's result are steps.
    pub release_steps: bool,
    /// Reading and moving the clock are declared accesses, so their order is explored.
    pub clock_steps: bool,
    /// A wait on std's condvar may time out after it has been notified.
    pub timeout_results: bool,
    /// Threads that were declared identical run in every order all the same.
    pub distinct_threads: bool,
    /// Where lost wake-ups are denied, a schedule first chooses whether to allow them after all.
    pub usual_timing: bool,
    /// Atomics may be stale or fail spuriously. For a model, what happens before what is tracked only then.
    pub weak_memory: bool,
    /// A stale value is offered even if another order of the same steps finds it fresh.
    pub every_stale_read: bool,
    /// Taking the lock of stdout or stderr is a step.
    pub output_steps: bool,
    /// Each use of the counts of std's `Arc` is a step, since one that looks at them could tell.
    pub count_steps: bool,
    /// Each drop of std's `Arc` is a step, since more than one could be the last.
    pub drop_steps: bool,
    /// Clones of std's `Arc` conflict with drops, since one could come after the last.
    pub clone_steps: bool,
}

impl Refinements {
    /// Returns whether `needed` added anything.
    pub fn include(&mut self, needed: Self) -> bool {
        let before = *self;
        self.release_steps |= needed.release_steps;
        self.clock_steps |= needed.clock_steps;
        self.timeout_results |= needed.timeout_results;
        self.distinct_threads |= needed.distinct_threads;
        self.usual_timing |= needed.usual_timing;
        self.weak_memory |= needed.weak_memory;
        self.output_steps |= needed.output_steps;
        self.count_steps |= needed.count_steps;
        self.drop_steps |= needed.drop_steps;
        self.clone_steps |= needed.clone_steps;
        *self != before
    }
}
