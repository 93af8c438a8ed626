//! Checking a concurrent object against a sequential model, with no scenario to write.
//!
//! A [`Spec`] generates small programs, explores the schedules of each, and checks that every
//! history is linearizable: that the [`Model`] gives the same results, for some order in which
//! each call takes effect between its start and its return.
//!
//! ```
//! use proptest::strategy::Just;
//! use selvedge::check::FailureKind;
//! use selvedge::sim::sync::atomic::{AtomicU32, Ordering::SeqCst};
//! use selvedge::spec::{Model, Spec};
//!
//! #[derive(Clone, PartialEq)]
//! struct Tickets(u32);
//!
//! impl Model for Tickets {
//!     type Op = &'static str;
//!     type Reply = u32;
//!
//!     fn call(&mut self, _thread: usize, _take: &&str) -> Option<u32> {
//!         self.0 += 1;
//!         Some(self.0)
//!     }
//! }
//!
//! let take = |last: &AtomicU32, _thread, _take: &&str| {
//!     let ticket = last.load(SeqCst) + 1;
//!     last.store(ticket, SeqCst);
//!     ticket
//! };
//! let failure = Spec::new(Just("take"), AtomicU32::default, take, Tickets(0)).run().unwrap_err();
//! assert_eq!(failure.kind(), FailureKind::NotLinearizable);
//! ```
//!
//! An operation of a [`Model`] may wait, or time out:
//!
//! ```
//! use selvedge::spec::Model;
//!
//! #[derive(Clone, Debug)]
//! enum Op { Release, Acquire, AcquireWithTimeout }
//!
//! #[derive(Clone, PartialEq)]
//! struct Permits(u32);
//!
//! impl Model for Permits {
//!     type Op = Op;
//!     type Reply = bool;
//!
//!     fn call(&mut self, _thread: usize, op: &Op) -> Option<bool> {
//!         self.0 = match op {
//!             Op::Release => self.0 + 1,
//!             Op::Acquire | Op::AcquireWithTimeout => self.0.checked_sub(1)?,
//!         };
//!         Some(true)
//!     }
//!
//!     fn time_out(&mut self, _thread: usize, op: &Op) -> Option<bool> {
//!         matches!(op, Op::AcquireWithTimeout).then_some(false)
//!     }
//! }
//! ```

use std::fmt::{self, Debug};
use std::panic::Location;
use std::sync::Arc;

use proptest::strategy::{BoxedStrategy, Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::engine::check::{Check, Failure, Report};
#[doc(inline)]
pub use crate::engine::linearizability::Model;
use crate::engine::linearizability::{
    default_check, expect_pass, DrawOp, Generator, Object, Subject,
};

/// Enough for every schedule of most programs of four calls.
const SCHEDULES_PER_PROGRAM: u64 = 400;

/// An object, its model, and the programs to try on both.
#[must_use = "a specification does nothing until `run` or `assert` is called"]
pub struct Spec<M: Model> {
    subject: Subject<M>,
    generator: Generator<M::Op>,
    check: Option<Check>,
}

impl<M: Model> Spec<M> {
    /// `make` gives a new object for each schedule, and `model` is its state at the start.
    /// `perform` runs one of the `operations` on it, and is told the number of its thread.
    ///
    /// The object must be built on [`sim`](crate::sim), unless this runs under `selvedge test`.
    #[track_caller]
    pub fn new<T: Send + Sync + 'static>(
        operations: impl Strategy<Value = M::Op> + 'static,
        make: impl Fn() -> T + Send + Sync + 'static,
        perform: impl Fn(&T, usize, &M::Op) -> M::Reply + Send + Sync + 'static,
        model: M,
    ) -> Self {
        let perform = Arc::new(perform);
        let make = Arc::new(move || -> Object<M> {
            let (object, perform) = (make(), perform.clone());
            Box::new(move |thread, op| perform(&object, thread, op))
        });
        let draw = draw_from(vec![operations.boxed()]);
        Self {
            subject: Subject { model, make, last: Vec::new(), site: Location::caller() },
            generator: Generator {
                draw,
                threads: 3,
                has_roles: false,
                operations: 3,
                programs: 100,
                schedules: SCHEDULES_PER_PROGRAM,
            },
            check: None,
        }
    }

    /// The most threads in a program. The default is 3, which half of the programs have.
    /// It has no effect once there are [`roles`](Self::roles).
    pub fn threads(mut self, most: usize) -> Self {
        if !self.generator.has_roles {
            self.generator.threads = most;
        }
        self
    }

    /// Gives every program one thread for each strategy, in place of the common one. It is for
    /// objects that allow, say, only one producer.
    pub fn roles(mut self, strategies: impl IntoIterator<Item = BoxedStrategy<M::Op>>) -> Self {
        let strategies = Vec::from_iter(strategies);
        (self.generator.threads, self.generator.has_roles) = (strategies.len(), true);
        self.generator.draw = draw_from(strategies);
        self
    }

    /// The most calls that a thread makes. The default is 3. Thread 0 may make as many again
    /// before the others start, to bring the object into other states.
    pub fn operations(mut self, most: usize) -> Self {
        self.generator.operations = most;
        self
    }

    /// How many different programs to try, smallest first. The default is 100.
    pub fn programs(mut self, count: usize) -> Self {
        self.generator.programs = count;
        self
    }

    /// Ends each program with these calls, once the others have returned or are blocked, to look
    /// at the state that was left. They have a thread of their own, numbered after the others.
    pub fn finally(mut self, operations: impl IntoIterator<Item = M::Op>) -> Self {
        self.subject.last = operations.into_iter().collect();
        self
    }

    /// How to explore each program. The default is [`Check::exhaustive`] with an early timeout
    /// for each of a thread's calls; under `selvedge test` it is a [`Check::pct`] of 100. Unless
    /// it sets [`max_schedules`](Check::max_schedules), a generated program gets 400.
    ///
    /// Its seed also picks the programs. Its time limit, required points and warnings are those
    /// of all the programs together. With [`Check::replay`], only the token's program runs.
    pub fn check(mut self, check: Check) -> Self {
        self.check = Some(check);
        self
    }

    /// Checks generated programs, until one fails. A pass is a
    /// [sample](crate::check::Coverage::Sampled) of them, and says how many were explored in full.
    ///
    /// # Errors
    /// The first failure, shrunk to fewer and simpler calls, and then to the fewest
    /// preemptions.
    pub fn run(&self) -> Result<Report, Failure> {
        self.subject.run(&self.check_for(self.generator.operations), &self.generator)
    }

    /// [`run`](Self::run), as a test. See [`Check::assert`].
    ///
    /// # Panics
    /// With the failure's full report.
    #[track_caller]
    pub fn assert(&self) -> Report {
        expect_pass(&self.check_for(self.generator.operations), self.run())
    }

    /// Checks only this program, which has the calls of each thread: say, to keep a failure as
    /// a test.
    ///
    /// # Errors
    /// The first failure, shrunk to the fewest preemptions.
    pub fn run_program(&self, threads: &[Vec<M::Op>]) -> Result<Report, Failure> {
        let calls = threads.iter().map(Vec::len).max().unwrap_or(0);
        self.subject.run_program(&self.check_for(calls), threads)
    }

    fn check_for(&self, calls_per_thread: usize) -> Check {
        self.check.clone().unwrap_or_else(|| {
            let timeouts = calls_per_thread.max(self.subject.last.len()).try_into();
            default_check().early_timeouts(timeouts.unwrap_or(u32::MAX))
        })
    }
}

/// Threads share a lone strategy. Tokens depend on how its generator is seeded.
fn draw_from<Op: Debug + 'static>(strategies: Vec<BoxedStrategy<Op>>) -> DrawOp<Op> {
    Box::new(move |thread, seed, steps| {
        let mut key = [0; 32];
        key[..4].copy_from_slice(&seed.to_le_bytes());
        let config = Config { failure_persistence: None, ..Config::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &key));
        let tree = strategies[thread % strategies.len()].new_tree(&mut runner);
        let mut tree = tree.map_err(|why| format!("the strategy gave no operation: {why}"))?;
        for simplifies in steps {
            if !(if simplifies { tree.simplify() } else { tree.complicate() }) {
                return Ok(None);
            }
        }
        Ok(Some(tree.current()))
    })
}

impl<M: Model> Debug for Spec<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = f.debug_struct("Spec");
        own.field("generator", &self.generator).field("check", &self.check).finish_non_exhaustive()
    }
}
