//! The engine as a crate, for the stand-ins of `selvedge test`.
//!
//! The published package cannot depend on an unpublished one, so both mount the same source. These
//! modules run once for each search, so they are built without optimisation, which is several times
//! as quick. `selvedge-exec` has the rest.

#[path = "../../../src/engine"]
pub mod engine {
    pub use selvedge_exec::engine::*;

    pub mod check;
    pub mod linearizability;
    pub mod render;
    pub mod search;
    pub mod whole_test;
}

pub use engine::*;
pub use selvedge_exec::{__selvedge_atomic_constants, __selvedge_atomics, protocol, site};

use check::{Check, Host};

/// A stand-in calls this before `main`.
pub fn set_host(host: &'static &'static dyn Host) {
    selvedge_exec::set_host(host);
}

fn host() -> &'static dyn Host {
    *selvedge_exec::host().downcast_ref::<&dyn Host>().expect("only `set_host` sets it")
}

/// Neither peer can run a schedule in another process, so a search of the same kind runs instead.
impl Check {
    pub fn loom() -> Self {
        Self::exhaustive().max_schedules(20_000)
    }

    pub fn shuttle(schedules: u64) -> Self {
        Self::pct(schedules)
    }
}
