//! The engine's host, in a test that `selvedge test` runs.

use std::ffi::c_int;

use selvedge_confinement::calls::{self, Constructor, Words};
use selvedge_confinement::files;
use selvedge_engine::check::{Check, Failure, Host, Identity, Report, WholeSearch};
use selvedge_engine::exec::Rules;
use selvedge_engine::executor::Isolation;
use selvedge_engine::protocol::test_run::Request;
use selvedge_engine::render::Symbols;

use crate::isolation::Processes;
use crate::process::{child, frames, request};
use crate::{memory, system};

/// It runs before the constructors of the executable and of its libraries.
#[used]
#[expect(unsafe_code, reason = "it is a constructor")]
#[link_section = ".preinit_array"]
static AT_START: Constructor = begin;

extern "C" fn begin(_: c_int, _: Words, environment: Words) {
    selvedge_engine::set_host(&Unmodified);
    // SAFETY: no pointer is passed. Each arena of malloc's would slow every fork, and could not be restored.
    #[expect(unsafe_code, reason = "it sets up the C library")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    calls::begin(environment, system::HOOKS);
    crate::constructors::set_running(true);
}

struct Unmodified;

impl Host for Unmodified {
    fn rules(&self) -> Rules {
        Rules::Unmodified
    }

    fn isolation(&self) -> &'static dyn Isolation {
        &Processes
    }

    fn target(&self) -> &str {
        request().map_or("", |request| &request.target)
    }

    fn command(&self, _: &str) -> Option<String> {
        request().map(|request| format!("selvedge test {}", request.replay_arguments))
    }

    fn request(&self) -> Option<&Request> {
        request()
    }

    fn symbols(&self) -> Option<Symbols> {
        Some(Symbols {
            resolve: frames::resolve,
            name_of_static: frames::name_at,
            accessor: memory::accessor,
            unfolds: request()?.unfolds,
            root: &request()?.root,
        })
    }

    /// This is a check that the test itself runs.
    fn run(&self, _: &Check, _: &Identity, search: WholeSearch<'_>) -> Result<Report, Failure> {
        files::outside_view(|| child::while_searching(|| search(&|_| {})))
    }
}
