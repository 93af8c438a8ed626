//! What the library and the `selvedge` command must agree on. It is public only
//! because the command is a crate of its own: it is not part of the API.

pub mod progress;
#[cfg(not(selvedge_runtime))]
pub mod report;
pub mod test_run;
pub mod text;
