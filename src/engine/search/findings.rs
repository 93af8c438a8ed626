//! What a search of any kind found, and how far it got.

use crate::engine::exec::{Fault, Observations};
use crate::engine::executor::{Interruption, Outcome, Plan};

/// How far a search got through the schedules that it set out to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// It ran a sample of them.
    #[default]
    Sample,
    Part(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Schedules,
    Time,
    /// Too many schedules left a blocked thread that could not be unwound.
    LostWorkers,
    /// It covered a bound on preemptions, as it was asked to.
    Preemptions,
    /// It was given up, since its cuts had already made it no proof.
    Cuts,
    /// It ran a token's own schedule.
    Replay,
    /// It ran those around a token of an earlier version.
    Migration,
}

#[derive(Default)]
pub struct Findings {
    pub schedules: u64,
    /// Those that ran besides.
    pub scouted: u64,
    pub seen: Observations,
    pub fault: Option<Fault>,
    /// The other faults around a token of an earlier version.
    pub alternatives: Vec<Fault>,
    pub extent: Extent,
    /// No schedule with up to this many preemptions fails.
    pub preemptions: Option<usize>,
    /// The schedules of a proof that has not finished.
    pub estimate: Option<u64>,
    /// It ended before its limits, since this many samples in a row showed no new conflict.
    pub samples_without_news: Option<u64>,
    /// Its latest samples showed new conflicts.
    pub has_news: bool,
    /// What kept the scouts from going on, where that says nothing against the proof.
    pub obstacle: Option<Fault>,
    /// A point that the scouts reached, and a finished proof did not.
    pub unproved_point: Option<String>,
    /// What its report says after the limit, such as the seed.
    pub detail: Option<String>,
}

impl Limit {
    /// What ended a search that had more to do.
    pub(super) fn of(interruption: Option<Interruption>) -> Self {
        match interruption {
            Some(Interruption::TimeLimit) => Self::Time,
            Some(Interruption::LostWorkers) => Self::LostWorkers,
            None => Self::Schedules,
        }
    }
}

impl Findings {
    /// Of a search that ran `extent` if it `is_finished`, and was ended by a limit if not.
    pub fn of(outcome: Outcome, extent: Extent, is_finished: bool) -> Self {
        let Outcome { schedules, seen, fault, interruption, .. } = outcome;
        let extent = if is_finished { extent } else { Extent::Part(Limit::of(interruption)) };
        Self { schedules, seen, fault, extent, ..Self::default() }
    }

    pub fn of_sample(outcome: Outcome, plan: &Plan<'_>, seed: u64) -> Self {
        let is_finished = outcome.schedules >= plan.max_schedules;
        Self {
            detail: Some(format!("seed {seed}")),
            ..Self::of(outcome, Extent::Sample, is_finished)
        }
    }
}
