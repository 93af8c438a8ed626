//! Checking an object against a sequential model. The public face is the crate's `spec` module.
//!
//! Nothing here knows proptest, since `selvedge test` builds the engine without it.

mod draws;
mod judge;
mod model;
mod program;
mod search;
mod shrink;
mod token;
mod total;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

pub use model::Model;

use crate::engine::check::{Check, Failure, FailureKind, Method, Report};
use draws::Source;
use program::{Place, Program};
use search::Search;

const FORKED_SCHEDULES_PER_PROGRAM: u64 = 100;

/// Runs an operation, for a thread, on the object that it owns.
pub type Object<M> = Box<dyn Fn(usize, &<M as Model>::Op) -> <M as Model>::Reply + Send + Sync>;

/// Gives a thread's operation for a seed, after these steps of simplifying (true) and
/// complicating. It is `None` if a step cannot be taken.
pub type DrawOp<Op> =
    Box<dyn Fn(usize, u32, &mut dyn Iterator<Item = bool>) -> Result<Option<Op>, String>>;

/// What is checked.
#[derive(Clone)]
pub struct Subject<M: Model> {
    pub model: M,
    pub make: Arc<dyn Fn() -> Object<M> + Send + Sync>,
    /// The calls that end every program.
    pub last: Vec<M::Op>,
    pub site: &'static Location<'static>,
}

/// Which programs are made.
pub struct Generator<Op> {
    pub draw: DrawOp<Op>,
    pub threads: usize,
    /// Each thread has its own strategy.
    pub has_roles: bool,
    pub operations: usize,
    pub programs: usize,
    /// For each program, if the check has no limit of its own.
    pub schedules: u64,
}

impl<M: Model> Subject<M> {
    pub fn run(&self, check: &Check, generator: &Generator<M::Op>) -> Result<Report, Failure> {
        let mut check = check.clone().allow_blocked_threads();
        check.max_schedules.get_or_insert(generator.schedules);
        let counts = [
            ("`threads`, or the number of `roles`,", generator.threads),
            ("`operations`", generator.operations),
            ("`programs`", generator.programs),
        ];
        check.run_reported(&|identity, progress| {
            let refuse = |why| check.bare_failure(FailureKind::InvalidConfig, why, identity, 0);
            if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
                return Err(refuse(format!("{name} is 0; a specification needs at least 1")));
            }
            let check = check.clone().validated(identity).map_err(refuse)?;
            Search { source: Source { subject: self, generator }, check, identity, progress }.run()
        })
    }

    pub fn run_program(&self, check: &Check, threads: &[Vec<M::Op>]) -> Result<Report, Failure> {
        let check = check.clone().allow_blocked_threads();
        check.run_reported(&|identity, progress| {
            let refuse = |why| check.bare_failure(FailureKind::InvalidConfig, why, identity, 0);
            if threads.iter().all(Vec::is_empty) {
                return Err(refuse("the program has no calls, so it proves nothing".to_owned()));
            }
            let check = check.clone().validated(identity).map_err(refuse)?;
            let calls = threads.iter().enumerate().flat_map(|(thread, ops)| {
                ops.iter().map(move |op| (Place::Thread(thread), op.clone()))
            });
            let last = self.last.iter().map(|op| (Place::Last, op.clone()));
            let body = program::body(self, Program::new(threads.len(), calls.chain(last)));
            let lenient = Check { denies_warnings: false, ..check.clone() };
            let mut report = lenient.search(&body, identity, progress)?;
            if !matches!(check.method, Method::Replay(_)) {
                total::warn_if_unshared(&mut report);
            }
            check.enforce(report, identity)
        })
    }
}

/// How to explore a program, if the user has not said. A forked schedule is too slow for a proof.
pub fn default_check() -> Check {
    match crate::host().isolation().is_forked() {
        true => Check::pct(FORKED_SCHEDULES_PER_PROGRAM),
        false => Check::exhaustive(),
    }
}

/// [`Check::assert`], for a result.
#[track_caller]
pub fn expect_pass(check: &Check, result: Result<Report, Failure>) -> Report {
    check.expect_pass(result)
}

impl<M: Model> fmt::Debug for Subject<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("last", &self.last).finish_non_exhaustive()
    }
}

impl<Op> fmt::Debug for Generator<Op> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = f.debug_struct("Generator");
        own.field("threads", &self.threads).field("operations", &self.operations);
        own.field("programs", &self.programs).finish_non_exhaustive()
    }
}
