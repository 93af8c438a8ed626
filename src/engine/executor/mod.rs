//! Running a search's jobs: a pool of workers, each of which runs model threads as coroutines.

mod abort;
mod coroutines;
mod hook;
mod in_process;
mod isolation;
mod plan;
mod pool;
mod stack;
mod worker;

pub use coroutines::Coroutines;
pub use hook::adopt_this_thread;
pub use in_process::{serve, InProcess};
pub use isolation::{Isolation, Job, JobReader, Portable};
pub use plan::{Body, Expected, Interruption, Outcome, Plan};
pub use pool::{explore, explore_on};
pub use stack::new_stack;
pub use worker::{JobResult, SharedConfig, Worker};
