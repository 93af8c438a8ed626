//! How to run a search, and what came of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::isolation::Isolation;
use crate::engine::exec::{Fault, Length, Observations, Watch};
use crate::protocol::progress::Progress;

pub type Body = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub struct Plan<'a> {
    pub body: &'a Body,
    pub isolation: &'static dyn Isolation,
    pub workers: usize,
    pub stack_size: usize,
    pub stall_limit: Duration,
    pub max_schedules: u64,
    pub deadline: Option<Instant>,
    /// Faults unlike this one are passed over.
    pub wanted: Option<&'a Fault>,
    pub progress: &'a dyn Fn(Progress),
    pub expected: Expected,
    /// A forked schedule that is repeated keeps its output, its stacks and its files.
    pub is_shown: bool,
    /// One that has this keeps only its stacks, and those of the uses of that memory.
    pub watch: Option<Watch>,
}

impl Plan<'_> {
    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// What is known of how long a schedule should take.
#[derive(Clone, Copy, Default)]
pub enum Expected {
    #[default]
    Unknown,
    /// Another schedule of the test ended after this long.
    Like(Length),
    /// It repeats one that took this many steps, and after them perhaps computed for ever.
    Repeat { steps: u32, ends_computing: bool },
}

/// What ended a search that had more to do, and schedules to do it with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    TimeLimit,
    /// Too many schedules left a blocked thread that could not be unwound.
    LostWorkers,
}

#[derive(Default)]
pub struct Outcome {
    pub schedules: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    pub interruption: Option<Interruption>,
    pub has_lost_workers: bool,
}
