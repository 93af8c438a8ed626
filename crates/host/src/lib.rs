//! The host of `selvedge test`: what it takes to run each schedule of an unmodified test from the
//! same state of its process.

mod constructors;
mod faults;
mod host;
mod isolation;
#[expect(unsafe_code, reason = "it is the allocator, and is told of each access to memory")]
mod memory;
#[expect(unsafe_code, reason = "it forks, maps memory and handles signals")]
mod process;
mod requests;
pub mod runtime;
#[expect(unsafe_code, reason = "it copies and overwrites all of the process's memory")]
mod snapshot;
#[expect(unsafe_code, reason = "it stands in for functions of the C library")]
mod system;
mod test;

pub use memory::{
    after_atomic_access, expect_live, note_volatile_read, set_users_allocator, System,
};
pub use process::counter::{__rdtscp, _rdtsc};
pub use requests::enter;
pub use system::{
    around_locked_instruction, available_parallelism, environment, set_hook, streams, take_hook,
};
pub use test::{report, Expected, Test};
