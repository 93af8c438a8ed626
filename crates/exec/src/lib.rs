//! The modules of the engine that run for every step or every schedule.

#[path = "../../../src/engine"]
pub mod engine {
    pub mod atomics;
    pub mod exec;
    pub mod executor;
    pub mod sim;
    pub mod strategy;
    pub mod wire;
}
#[path = "../../../src/site.rs"]
pub mod site;

use std::os::unix::thread::{JoinHandleExt, RawPthread};

pub use engine::*;
pub use selvedge_protocol::protocol;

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
