//! The runtime: one execution of a model, with its threads, objects and clock.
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
mod decision_log;
mod determinism;
mod event;
mod execution;
mod fault;
mod handle;
mod heartbeat;
mod ids;
mod memory;
mod objects;
mod observations;
mod op;
mod semantics;
mod slice;
mod spin;
mod stacks;
mod symmetry;
pub(crate) mod sync;
mod threads;
mod time;
mod trace;
mod vector_clock;

pub(crate) use context::{
    Child, Choice, Context, Deadline, Executor, Next, TaskTimer, TimerUse, TrackedId,
};
pub(crate) use decision_log::{mix, DecisionLog};
#[cfg(selvedge_runtime)]
pub(crate) use determinism::DeterminismCheck;
pub(crate) use event::{race_positions, Event, EventKind, Miss, Value};
pub(crate) use execution::Execution;
#[cfg(selvedge_loom)]
pub(crate) use execution::Exploring;
pub(crate) use fault::{Cause, Crash, Divergence, Fault, Panic, Scene, Sequel, Waiting};
pub(crate) use handle::Handle;
pub(crate) use heartbeat::Heartbeat;
pub(crate) use ids::{ObjectId, ThreadId};
pub(crate) use memory::{Action, Touch};
pub(crate) use objects::{ObjectKind, Ref};
pub(crate) use observations::{InnerCheck, Length, Observations};
pub(crate) use op::{Access, Footprint, Op, OpKind, Transition, WaitLimit, WakeReason};
pub(crate) use semantics::{Refinements, Semantics};
pub(crate) use spin::SpinEnd;
#[cfg(feature = "loom")]
pub(crate) use spin::MOST_TURNS;
pub(crate) use stacks::{StackId, Stacks};
pub(crate) use trace::{StepAccess, Trace, Untaken};
pub(crate) use vector_clock::VectorClock;
