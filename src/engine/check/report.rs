//! What a passing check covered.

use std::fmt;
use std::time::Duration;

use crate::engine::exec::Semantics;
use crate::engine::render;
use crate::engine::search::coverage::{coverage, Coverage, Gap};
use crate::engine::search::{Extent, Limit};
use crate::protocol::progress::about;
use crate::protocol::text::counted;
use crate::protocol::{STALE_READS, WEAK_FAILURES};

/// The limits that keep a search finite, each per thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budgets {
    /// See [`Check::early_timeouts`](crate::check::Check::early_timeouts).
    pub early_timeouts: u32,
    /// See [`Check::spurious_wakeups`](crate::check::Check::spurious_wakeups).
    pub spurious_wakeups: u32,
    /// See [`Check::yields`](crate::check::Check::yields).
    pub yields: u32,
    /// See [`Check::hidden_switches`](crate::check::Check::hidden_switches). It is for the whole schedule.
    pub hidden_switches: u32,
    /// See [`Check::max_delay`](crate::check::Check::max_delay).
    pub max_delay: Option<Duration>,
    /// See [`Check::stale_reads`](crate::check::Check::stale_reads).
    pub stale_reads: u32,
    /// See [`Check::weak_failures`](crate::check::Check::weak_failures).
    pub weak_failures: u32,
}

impl Budgets {
    pub(crate) fn of(semantics: &Semantics) -> Self {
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
    pub(crate) engine: &'static str,
    pub(crate) extent: Extent,
    pub(crate) gaps: Vec<Gap>,
    /// What follows those, such as the seed.
    pub(crate) detail: Option<String>,
    pub(crate) schedules: u64,
    pub(crate) scouted: u64,
    pub(crate) preemption_bound: Option<usize>,
    pub(crate) estimate: Option<u64>,
    pub(crate) elapsed: Duration,
    pub(crate) budgets: Budgets,
    pub(crate) reached: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The budgets that ran out, and the other limits of the claim.
    pub(crate) notes: Vec<String>,
    /// Two threads used one primitive.
    pub(crate) is_contended: bool,
}

impl Report {
    /// How much was covered.
    pub fn coverage(&self) -> Coverage {
        coverage(self.extent, &self.gaps)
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

    /// What kept it from being a proof, and what it covered instead.
    pub(crate) fn bound(&self) -> Option<String> {
        let limit = match self.extent {
            Extent::Part(limit) => render::limit(limit).map(str::to_owned),
            Extent::Whole | Extent::Sample => None,
        };
        let gaps = self.gaps.iter().filter(|_| self.extent != Extent::Sample).map(render::gap);
        let parts = limit
            .into_iter()
            .chain(gaps)
            .chain(self.preemption_bound.map(render::preemptions_covered));
        parts.chain(self.detail.clone()).reduce(|before, part| format!("{before}; {part}"))
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.extent == Extent::Part(Limit::Time)
    }

    /// Whether its threads had only one order, so that the search may have been blind to the others.
    pub(crate) fn is_unshared(&self) -> bool {
        matches!(self.gaps.first(), Some(Gap::Unshared(_)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { engine, elapsed, budgets, .. }, coverage) = (self, self.coverage());
        write!(
            f,
            "passed, {coverage}: {} in {elapsed:.1?}, by `Check::{engine}`",
            counted(self.schedules, "schedule")
        )?;
        if let Some(bound) = self.bound() {
            write!(f, " ({bound})")?;
        }
        if let Some(estimate) = self.estimate {
            write!(f, "\nestimate: {} schedules in all", about(estimate))?;
        }
        write!(f, "\nbudgets per thread: {budgets}")?;
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
