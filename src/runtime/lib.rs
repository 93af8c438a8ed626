//! The runtime of `selvedge test`: the harness, built on the real std, and what it
//! takes to run each schedule of a test in a process of its own.
//!
//! This is the root of a crate that the command builds, with `--cfg selvedge_runtime`.
//! It leaves out the pipeline, and every dependency that it can.

#![deny(unsafe_code)]

#[path = "../check/mod.rs"]
#[expect(dead_code, reason = "some of it is for searches within one process")]
pub mod check;
#[expect(unsafe_code, reason = "it handles system calls")]
mod confinement;
mod files;
#[path = "../format/mod.rs"]
pub mod format;
#[expect(unsafe_code, reason = "it forks, maps memory and handles signals")]
pub mod process;
#[path = "../rt/mod.rs"]
#[expect(dead_code, unused_imports, reason = "some of it is for the pipeline alone")]
mod rt;
#[path = "../sim/mod.rs"]
#[expect(dead_code, reason = "some of it is for the pipeline alone")]
pub mod sim;
#[path = "../site.rs"]
#[expect(dead_code, reason = "some of it is for the pipeline alone")]
mod site;
#[expect(unsafe_code, reason = "it stands in for functions of the C library")]
mod system;

pub use system::note_volatile_read;
