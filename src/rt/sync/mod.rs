//! A state machine for each primitive, and its operations on the [`Context`](super::Context).
//!
//! An operation first takes a step that declares its accesses, and then changes
//! its machine. The user's data stays in the facade, in `sim`.

#[cfg(selvedge_loom)]
mod allocation;
mod atomic;
mod barrier;
mod cell;
mod channel;
mod condvar;
mod counts;
#[cfg(selvedge_runtime)]
mod futex;
mod history;
mod mutex;
#[cfg(selvedge_loom)]
mod notify;
mod park;
mod poison;
mod rwlock;
mod slot;
mod task;

#[cfg(selvedge_loom)]
pub(crate) use allocation::Allocation;
pub(crate) use atomic::{Atomic, AtomicOp};
pub(crate) use barrier::Barrier;
pub(crate) use cell::Cell;
pub(crate) use channel::{Channel, Refusal, Sent};
pub(crate) use condvar::{Condvar, Contract};
pub(crate) use counts::{CountUse, Counts};
#[cfg(selvedge_runtime)]
pub(crate) use futex::SystemCall;
pub(crate) use history::CallOrder;
pub(crate) use mutex::Mutex;
#[cfg(selvedge_loom)]
pub(crate) use notify::Notify;
pub(crate) use park::ParkToken;
pub(crate) use poison::PoisonFlag;
pub(crate) use rwlock::RwLock;
pub(crate) use slot::Slot;
pub(crate) use task::{Completion, Task, TaskWait};
