//! A state machine for each primitive, and its operations on the [`Context`](super::Context).
//!
//! An operation first takes a step that declares its accesses, and then changes
//! its machine. The user's data stays in the facade, in `sim`.

mod allocation;
mod atomic;
mod barrier;
mod cell;
mod channel;
mod condvar;
mod counts;
mod history;
mod mutex;
mod notify;
mod park;
mod poison;
mod rwlock;
mod slot;
mod std_counts;
mod system;
mod task;

pub use allocation::Allocation;
pub use atomic::Atomic;
pub(crate) use atomic::AtomicOp;
pub(crate) use barrier::Barrier;
pub use cell::Cell;
pub(crate) use channel::{Channel, Refusal, Sent};
pub use condvar::{Condvar, Contract};
pub(crate) use counts::Counts;
pub use history::CallOrder;
pub use mutex::Mutex;
pub use notify::Notify;
pub(crate) use park::ParkToken;
pub(crate) use poison::PoisonFlag;
pub(crate) use rwlock::RwLock;
pub use slot::Slot;
pub use system::{Resource, SystemCall};
pub(crate) use task::{Completion, Task, TaskWait};
