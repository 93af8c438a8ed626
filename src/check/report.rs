//! What a passing check covered.

use std::fmt;
use std::time::Duration;

use crate::format::text::counted;
use crate::rt::Semantics;

/// How much of a model's behaviour a check covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every schedule within the report's [`Budgets`].
    Exhaustive,
    /// A limit ended the search, or a single schedule was replayed.
    Bounded,
    /// A seeded random sample.
    Sampled,
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exhaustive => "exhaustive",
            Self::Bounded => "bounded",
            Self::Sampled => "sampled",
        })
    }
}

/// The limits that keep a search finite, each per thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budgets {
    /// See [`Check::early_timeouts`](super::Check::early_timeouts).
    pub early_timeouts: u32,
    /// See [`Check::spurious_wakeups`](super::Check::spurious_wakeups).
    pub spurious_wakeups: u32,
    /// See [`Check::yields`](super::Check::yields).
    pub yields: u32,
    /// See [`Check::hidden_switches`](super::Check::hidden_switches). It is for the whole schedule.
    pub hidden_switches: u32,
    /// See [`Check::max_delay`](super::Check::max_delay).
    pub max_delay: Option<Duration>,
}

impl Budgets {
    pub(super) fn of(semantics: &Semantics) -> Self {
        let &Semantics {
            early_timeouts, spurious_wakeups, yields, hidden_switches, max_delay, ..
        } = semantics;
        Self { early_timeouts, spurious_wakeups, yields, hidden_switches, max_delay }
    }
}

impl fmt::Display for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {} and {} per line",
            counted(self.early_timeouts.into(), "early timeout"),
            counted(self.spurious_wakeups.into(), "spurious wake-up"),
            counted(self.yields.into(), "yield"),
        )?;
        if let Some(delay) = self.max_delay {
            write!(f, "; delays of up to {delay:?}")?;
        }
        match self.hidden_switches {
            0 | u32::MAX => Ok(()),
            1 => write!(f, "; 1 hidden switch in all"),
            switches => write!(f, "; {switches} hidden switches in all"),
        }
    }
}

/// A check that found no failure.
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) engine: &'static str,
    pub(super) coverage: Coverage,
    pub(super) bound: Option<String>,
    pub(super) schedules: u64,
    pub(super) elapsed: Duration,
    pub(super) budgets: Budgets,
    pub(super) reached: Vec<String>,
    pub(super) warnings: Vec<String>,
    /// Where a budget ended a loop of retries.
    pub(super) notes: Vec<String>,
    /// A time limit ended the search.
    pub(super) is_timed: bool,
    /// There was only one order, and the search may have been blind to the others.
    pub(super) is_vacuous: bool,
}

impl Report {
    /// How much was covered.
    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    /// How many times the body ran.
    pub fn schedules(&self) -> u64 {
        self.schedules
    }

    /// The budgets within which the search ran.
    pub fn budgets(&self) -> Budgets {
        self.budgets
    }

    /// Whether some schedule called [`sim::reach`](crate::sim::reach) with this name.
    pub fn reached(&self, point: &str) -> bool {
        self.reached.iter().any(|reached| reached == point)
    }

    /// Reasons why the pass may prove less than it seems to.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, coverage, elapsed, budgets, .. } = self;
        write!(
            f,
            "passed, {coverage}: {} in {elapsed:.1?}, by `Check::{engine}`",
            counted(self.schedules, "schedule")
        )?;
        if let Some(bound) = &self.bound {
            write!(f, " ({bound})")?;
        }
        write!(f, "\nbudgets per thread: {budgets}")?;
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
