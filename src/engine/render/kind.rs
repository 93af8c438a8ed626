//! The kinds of failure.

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
    /// A thread that the search cannot schedule used one of the model's primitives.
    ForeignThread,
    /// The check passed with a warning, under [`Check::deny_warnings`](crate::check::Check::deny_warnings).
    Warning,
    /// Under `selvedge test`: the schedule aborted or crashed.
    Crash,
    /// Under `selvedge test`: the body made a call that cannot be simulated.
    Unsupported,
    /// Neither of two accesses, one a write, happens before the other. They are to a
    /// [`cell`](crate::sim::cell) or, under `selvedge test`, to plain memory.
    DataRace,
    /// A [`counted::Arc`](crate::sim::sync::counted::Arc) outlived every thread.
    Leak,
    /// An object gave results that its specification's model does not, or stayed blocked where
    /// the model goes on.
    NotLinearizable,
    /// Under `selvedge test`: the schedule read, wrote or freed memory that had been freed.
    UseAfterFree,
    /// Under `selvedge test --faults`: the test failed after a fault, and no error had reached it.
    LostError,
}
