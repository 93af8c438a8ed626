//! The simulated world of one schedule: threads, objects, a clock, and who
//! waits for what. `sim` describes each operation to it as a [`Gate`]; an
//! [`Engine`] picks which thread passes its gate next.
//!
//! - Gated: between two gates a thread touches shared state only through the
//!   accesses its gate declared, or by releasing something. A release cannot be
//!   observed early, so it needs no gate of its own.
//! - Single: all model threads of a schedule are coroutines on one OS thread,
//!   and the world is never borrowed across a switch or a call to user code.
//! - First fault wins: once a schedule has a fault it is only unwound.

mod alarm;
mod diagnosis;
mod fault;
mod gate;
mod idle;
mod model;
mod moves;
mod state;
mod trail;

pub use fault::FailureKind;
pub(crate) use fault::{Fault, Row, Waiting};
pub(crate) use gate::{Access, Footprint, Gate, Hold, Move, ObjectId, ThreadId, Way, OPEN, SHUT};
pub(crate) use model::{Aftermath, Engine, Model, Stamp};
pub(crate) use moves::Next;
pub(crate) use state::{Detail, Observations, Rules, Value, Version, World};
pub(crate) use trail::{mix, Pulse, Trail};

/// A thread as reports call it.
pub(crate) fn thread_name(thread: ThreadId, given: Option<&str>) -> String {
    match (given, thread) {
        (Some(name), _) => name.to_owned(),
        (None, 0) => "main".to_owned(),
        (None, _) => format!("thread {thread}"),
    }
}
