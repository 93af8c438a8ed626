//! What the engine needs from the program that it is built into, which `crate::host()` gives.

use super::{Check, Failure, Identity, Report};
use crate::engine::exec::Rules;
use crate::engine::executor::Isolation;
use crate::engine::render::Symbols;
use crate::protocol::progress::Progress;
use crate::protocol::test_run::Request;

/// A check's search, which is told where to say how far it has got.
pub type WholeSearch<'a> = &'a dyn Fn(&dyn Fn(Progress)) -> Result<Report, Failure>;

pub trait Host: Sync {
    /// Those of a new check.
    fn rules(&self) -> Rules;

    fn isolation(&self) -> &'static dyn Isolation;

    /// Tells a test from one of the same name in another executable. Tokens depend on it.
    fn target(&self) -> &str;

    /// The command that runs this test alone, if it is one.
    fn command(&self, _test: &str) -> Option<String> {
        None
    }

    /// What `selvedge test` has asked of this process, if that is running it.
    fn request(&self) -> Option<&Request> {
        None
    }

    fn symbols(&self) -> Option<Symbols> {
        None
    }

    /// Runs a check's search, and tells whoever is watching how it goes.
    fn run(&self, _: &Check, _: &Identity, search: WholeSearch<'_>) -> Result<Report, Failure> {
        search(&|_| {})
    }

    /// Hears of a pass that a test has asserted.
    fn accept(&self, _: &Check, _: &Report) {}
}
