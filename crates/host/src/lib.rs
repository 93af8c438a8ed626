//! The host of `selvedge test`: what it takes to run each schedule of an unmodified test in a
//! process of its own.

mod host;
mod isolation;
#[expect(unsafe_code, reason = "it forks, maps memory and handles signals")]
mod process;
#[expect(unsafe_code, reason = "it stands in for functions of the C library")]
mod system;
mod test;

pub use process::counter::{__rdtscp, _rdtsc};
pub use process::heap::expect_live;
pub use process::{set_users_allocator, System};
pub use system::{
    available_parallelism, environment, note_volatile_read, set_hook, streams, take_hook,
};
pub use test::{enter_test, Expected};
