//! The engine as a crate, for the stand-ins of `selvedge test`.
//!
//! The published package cannot depend on an unpublished one, so both mount the same source. These
//! modules run once for each search. `selvedge-exec` has the rest.

#[path = "../../../src/engine"]
pub mod engine {
    pub use selvedge_exec::engine::*;

    pub mod check;
    pub mod linearizability;
    pub mod render;
    pub mod search;
    pub mod whole_test;
}

use std::sync::OnceLock;

pub use engine::*;
pub use selvedge_exec::{__selvedge_atomic_constants, __selvedge_atomics, protocol, site};

use check::{Check, Host};

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// A stand-in calls this before `main`.
pub fn set_host(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

fn host() -> &'static dyn Host {
    *HOST.get().expect("the stand-in has set its host")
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
