//! The engine as a crate of its own, for the stand-ins of `selvedge test`.
//!
//! The published package cannot depend on an unpublished one, so both mount the same source. That
//! this crate builds shows that the engine needs nothing else of the library.

#[path = "../../../src/engine/mod.rs"]
pub mod engine;
#[path = "../../../src/protocol/mod.rs"]
pub mod protocol;
#[path = "../../../src/site.rs"]
pub mod site;

use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::sync::OnceLock;

pub use engine::*;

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

/// A model thread has no `pthread_t`.
impl<T> JoinHandleExt for sim::thread::JoinHandle<T> {
    fn as_pthread_t(&self) -> RawPthread {
        let cx = exec::Context::current().expect("only a test runs on the stand-in for std");
        cx.unsupported("JoinHandleExt::as_pthread_t")
    }

    fn into_pthread_t(self) -> RawPthread {
        self.as_pthread_t()
    }
}
