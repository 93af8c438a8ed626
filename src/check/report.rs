//! What a passing check covered.

use std::fmt;
use std::time::Duration;

use crate::format::progress::about;
use crate::format::text::counted;
use crate::format::{STALE_READS, WEAK_FAILURES};
use crate::rt::Semantics;

/// How much of a model's behaviour a check covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every schedule within the report's [`Budgets`].
    Exhaustive,
    /// A limit or a bound ended the search, or a single schedule was replayed.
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
    /// See [`Check::stale_reads`](super::Check::stale_reads).
    pub stale_reads: u32,
    /// See [`Check::weak_failures`](super::Check::weak_failures).
    pub weak_failures: u32,
}

impl Budgets {
    pub(super) fn of(semantics: &Semantics) -> Self {
        let &Semantics {
            early_timeouts,
            spurious_wakeups,
            yields,
            hidden_switches,
            max_delay,
            stale_reads,
            weak_failures,
            ..
        } = semantics;
        Self {
            early_timeouts,
            spurious_wakeups,
            yields,
            hidden_switches,
            max_delay,
            stale_reads,
            weak_failures,
        }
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
        if (self.stale_reads, self.weak_failures) != (STALE_READS, WEAK_FAILURES) {
            write!(
                f,
                "; {} and {} per store",
                counted(self.weak_failures.into(), "weak failure"),
                counted(self.stale_reads.into(), "stale read"),
            )?;
        }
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
    pub(super) scouted: u64,
    pub(super) preemption_bound: Option<usize>,
    pub(super) estimate: Option<u64>,
    /// The setting that would make the proof smallest, and how small.
    pub(super) best_saving: Option<(&'static str, u64)>,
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
    /// Two threads used one primitive.
    #[cfg(any(feature = "proptest", selvedge_runtime))]
    pub(super) is_contended: bool,
    #[cfg(selvedge_loom)]
    pub(super) threads: usize,
}

impl Report {
    /// How much was covered.
    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    /// How many times the body ran, not counting [`scouted`](Self::scouted).
    pub fn schedules(&self) -> u64 {
        self.schedules
    }

    /// How many times it ran beside the proof: to find a failure early, and for the
    /// [`estimate`](Self::estimate) and the [`preemption_bound`](Self::preemption_bound).
    pub fn scouted(&self) -> u64 {
        self.scouted
    }

    /// Of a bounded search: no schedule with up to this many preemptions fails.
    pub fn preemption_bound(&self) -> Option<usize> {
        self.preemption_bound
    }

    /// Of a proof that a limit ended: roughly how many schedules it has in all.
    pub fn estimate(&self) -> Option<u64> {
        self.estimate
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

    #[cfg(any(feature = "proptest", selvedge_runtime))]
    pub(super) fn drop_vacuity_warning(&mut self) {
        if std::mem::take(&mut self.is_vacuous) {
            self.warnings.remove(0);
        }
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
        if let Some(estimate) = self.estimate {
            write!(f, "\nestimate: {} schedules in all; ", about(estimate))?;
            match self.best_saving {
                Some((setting, left)) => write!(
                    f,
                    "the setting that saves most is `{setting}`, which leaves {}",
                    about(left)
                )?,
                None => write!(
                    f,
                    "no budget was seen to multiply them, so try fewer threads or operations"
                )?,
            }
        }
        write!(f, "\nbudgets per thread: {budgets}")?;
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
