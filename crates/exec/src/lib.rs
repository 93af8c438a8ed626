//! The modules of the engine that run for every step or every schedule, and so are optimised.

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

use std::any::Any;
use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::sync::OnceLock;

pub use engine::*;
pub use selvedge_protocol::protocol;

/// It is kept here for `selvedge-engine`, which is not optimised and so may use no atomic.
static HOST: OnceLock<&'static (dyn Any + Sync)> = OnceLock::new();

#[inline(never)]
pub fn set_host(host: &'static (dyn Any + Sync)) {
    HOST.get_or_init(|| host);
}

#[inline(never)]
pub fn host() -> &'static dyn Any {
    *HOST.get().expect("the stand-in has set its host")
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
