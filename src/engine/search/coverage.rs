//! The one rule for what a pass covers.
//!
//! A pass is exhaustive if its search ran every schedule within the stated budgets. Any other cut,
//! a divergence, or a sign that threads share what the search cannot see is a [`Gap`], and makes it
//! bounded.

use std::fmt;

use super::findings::{Extent, Findings, Limit};
use crate::engine::exec::{Cut, Rules};
use crate::site::Site;

/// How much of a model's behaviour a check covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every schedule within the report's [`Budgets`](crate::check::Budgets).
    Exhaustive,
    /// A limit or a bound ended the search, a single schedule was replayed, or the search may have
    /// left out schedules within the budgets. The report names the cause.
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

/// Why a search that ran to its end is no proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// No two of so many threads used one object, so whatever they share is hidden from the search.
    Unshared(usize),
    Cut(Cut, Option<Site>),
    /// A sample reached this point, and the proof did not.
    UnprovedPoint(String),
    /// The body ran a check of its own, which was not exhaustive.
    InnerCheck,
}

/// Whether all that a cut leaves out lies beyond a budget or a setting that the report states.
pub(crate) fn is_stated(cut: Cut) -> bool {
    match cut {
        Cut::Timeout
        | Cut::Retry
        | Cut::SpuriousWakeup
        | Cut::StaleRead
        | Cut::Turns
        | Cut::Cancellation
        | Cut::IdenticalThreads
        | Cut::UnreadResult
        | Cut::Draws
        | Cut::LoadBuffering
        | Cut::TimedOut
        | Cut::LongSleep
        | Cut::Readings
        | Cut::Endless
        | Cut::WeakOrdering => true,
        Cut::Waited
        | Cut::StolenToken
        | Cut::Forgotten
        | Cut::GuessedOrder
        | Cut::Loop
        | Cut::Polling
        | Cut::ForeignWaker
        | Cut::ForcedOrder
        | Cut::SkippedOptions
        | Cut::Divergence => false,
    }
}

/// Whether a cut leaves out some orders of steps that no budget does. Any other gap only hides values,
/// so a search of every order is still worth finishing.
pub(crate) fn leaves_out_orders(cut: Cut) -> bool {
    !is_stated(cut)
        && !matches!(cut, Cut::Waited | Cut::Forgotten | Cut::GuessedOrder | Cut::StolenToken)
}

pub(crate) fn gaps(found: &Findings, rules: Rules) -> Vec<Gap> {
    let seen = &found.seen;
    let is_unshared = match seen.most_threads {
        _ if matches!(found.extent, Extent::Part(Limit::Replay | Limit::Migration)) => false,
        // Its threads may be std's.
        1 => !seen.is_active && !rules.sees_std(),
        // Choices and timers make several schedules, whether or not the threads share anything.
        _ => !seen.is_contended,
    };
    let cuts = seen.cuts.iter().filter(|(cut, _)| !is_stated(*cut));
    let has_bounded_check =
        seen.inner_checks.iter().any(|own| !own.is_exhaustive && !own.is_sampled);
    (is_unshared.then_some(Gap::Unshared(seen.most_threads)).into_iter())
        .chain(cuts.map(|(cut, site)| Gap::Cut(cut, site)))
        .chain(found.unproved_point.clone().map(Gap::UnprovedPoint))
        .chain(has_bounded_check.then_some(Gap::InnerCheck))
        .collect()
}

pub(crate) fn coverage(extent: Extent, gaps: &[Gap]) -> Coverage {
    match extent {
        Extent::Whole if gaps.is_empty() => Coverage::Exhaustive,
        Extent::Whole | Extent::Part(_) => Coverage::Bounded,
        Extent::Sample => Coverage::Sampled,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::exec::{InnerCheck, Observations};

    const ALL_RULES: [Rules; 3] = [Rules::Model, Rules::Unmodified, Rules::Loom];

    fn proof(change: impl FnOnce(&mut Findings)) -> Findings {
        let seen = Observations {
            most_threads: 2,
            is_active: true,
            is_contended: true,
            ..Default::default()
        };
        let mut found =
            Findings { schedules: 2, seen, extent: Extent::Whole, ..Default::default() };
        change(&mut found);
        found
    }

    #[track_caller]
    fn assert_covers(expected: Coverage, change: impl FnOnce(&mut Findings)) {
        let found = proof(change);
        assert_eq!(
            ALL_RULES.map(|rules| coverage(found.extent, &gaps(&found, rules))),
            [expected; 3]
        );
    }

    #[test]
    fn a_spent_budget_leaves_a_proof_and_any_other_cut_does_not() {
        for cut in [Cut::Timeout, Cut::Retry, Cut::SpuriousWakeup, Cut::StaleRead, Cut::Turns] {
            assert_covers(Coverage::Exhaustive, |found| found.seen.cuts.note(cut, None));
        }
        for cut in [
            Cut::Waited,
            Cut::StolenToken,
            Cut::Forgotten,
            Cut::GuessedOrder,
            Cut::Loop,
            Cut::Polling,
            Cut::ForeignWaker,
            Cut::ForcedOrder,
            Cut::SkippedOptions,
            Cut::Divergence,
        ] {
            assert_covers(Coverage::Bounded, |found| found.seen.cuts.note(cut, None));
        }
    }

    #[test]
    fn a_sign_of_hidden_sharing_leaves_no_proof() {
        assert_covers(Coverage::Bounded, |found| found.seen.is_contended = false);
        assert_covers(Coverage::Bounded, |found| found.unproved_point = Some("lost".to_owned()));
    }

    #[test]
    fn a_body_with_no_steps_is_proved_only_where_the_search_sees_stds_threads() {
        let found =
            proof(|found| found.seen = Observations { most_threads: 1, ..Default::default() });
        assert_eq!(ALL_RULES.map(|rules| gaps(&found, rules).is_empty()), [false, true, false]);
    }

    #[test]
    fn a_test_proves_no_more_than_the_checks_that_it_runs() {
        let inner = |is_exhaustive| InnerCheck {
            schedules: 1,
            is_exhaustive,
            is_sampled: false,
            warnings: Vec::new(),
        };
        assert_covers(Coverage::Exhaustive, |found| found.seen.inner_checks.push(inner(true)));
        assert_covers(Coverage::Bounded, |found| {
            found.seen.inner_checks.extend([inner(true), inner(false)])
        });
    }

    #[test]
    fn only_a_search_that_ran_to_its_end_is_a_proof() {
        assert_covers(Coverage::Sampled, |found| found.extent = Extent::Sample);
        assert_covers(Coverage::Bounded, |found| found.extent = Extent::Part(Limit::Time));
    }
}
