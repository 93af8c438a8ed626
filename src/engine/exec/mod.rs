//! One execution of a model, with its threads, objects and clock.
//!
//! Primitives reach it only through [`Context`]. Each operation is first declared
//! as a pending operation, and an [`Executor`] picks which thread takes its step.
//! Strategies and executors read the [`Execution`], and cannot change it.
//!
//! - Declared: between two steps a thread touches shared state only through the
//!   accesses that its step declared, or by releasing something. A release that
//!   cannot be observed early needs no step of its own.
//! - Single: all model threads of a schedule are coroutines on one OS thread, and
//!   the execution is never borrowed across a switch or a call to user code.
//! - First fault wins: once a schedule has a fault it is only unwound.

mod context;
mod cuts;
mod decision_log;
mod determinism;
mod event;
mod execution;
mod fault;
mod handle;
mod heartbeat;
mod ids;
mod injection;
mod map;
mod memory;
mod objects;
mod observations;
mod op;
mod semantics;
mod sort;
mod stacks;
mod symmetry;
pub mod sync;
mod threads;
mod time;
mod trace;
mod vector_clock;
mod waiting;
mod wire;

pub use context::{Child, Choice, Context, Executor};
pub(crate) use context::{Deadline, Next, TaskTimer, TimerUse, TrackedId};
pub use cuts::{Cut, Cuts};
pub use decision_log::{mix, DecisionLog};
pub use determinism::DeterminismCheck;
pub use event::{may_race, Event, EventKind, Miss, Value};
pub use execution::{Execution, Exploring};
pub use fault::{Cause, Crash, Divergence, Fault, Panic, Scene, Sequel, Waiting};
pub use handle::Handle;
pub(crate) use heartbeat::Heartbeat;
pub use ids::{ObjectId, ThreadId};
pub use injection::{Injected, Injection, Mishap};
pub use map::Map;
pub use memory::{
    Action, CountAccess, CountUse, Link, Misuse, Origin, Region, Stamp, Touch, Use, UseKind, Watch,
};
pub use objects::{ObjectKind, Ref};
pub use observations::{
    InnerCheck, Length, LongTimeout, Observations, Pardon, Runtime, SetUp, Simulated,
};
pub(crate) use op::{Access, Footprint};
pub use op::{Op, OpKind, Transition, WaitLimit, WakeReason};
pub use semantics::{Refinements, Rules, Semantics, SET_UP_SEED};
pub(crate) use sort::sorted_by;
pub use stacks::{CaughtPanic, Stack, StackId, Stacks, Task};
pub(crate) use trace::{StepAccess, Trace, Untaken};
pub(crate) use vector_clock::VectorClock;
pub use waiting::{SpinEnd, MOST_TURNS};
