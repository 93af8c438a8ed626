//! `Check::loom`: loom's own search picks the threads, under the engine's rules.

mod executor;
mod plan;

use std::sync::Arc;

use crate::engine::check::{Check, Method, Peer};
use crate::engine::exec::Semantics;
use crate::engine::executor::{explore_on, Plan};
use crate::engine::search::{Extent, Findings};
use plan::{LoomSearch, MAX_STEPS};

/// loom's only constructor of its settings panics if one of these is not a number.
const NUMBERS: [&str; 5] = [
    "LOOM_CHECKPOINT_INTERVAL",
    "LOOM_MAX_BRANCHES",
    "LOOM_MAX_DURATION",
    "LOOM_MAX_PERMUTATIONS",
    "LOOM_MAX_PREEMPTIONS",
];

static LOOM: Peer =
    Peer { name: "loom", is_sampled: false, most_steps: MAX_STEPS, objection, search };

impl Check {
    /// A second opinion, in which loom's own search picks the threads. It allows at most 5.
    ///
    /// It raises loom's preemption bound step by step, up to unbounded. It stops
    /// as [`Bounded`](crate::check::Coverage::Bounded) after 20,000 schedules, unless
    /// [`max_schedules`](Self::max_schedules) says otherwise.
    pub fn loom() -> Self {
        Self::new(Method::Peer(&LOOM), Some(20_000))
    }
}

fn objection(semantics: &Semantics) -> Option<String> {
    let hidden = "`Check::loom` has no `hidden_switches`; use any other search";
    (semantics.hidden_switches > 0).then(|| hidden.to_owned()).or_else(malformed_variable)
}

fn malformed_variable() -> Option<String> {
    NUMBERS.into_iter().find_map(|name| {
        let value = std::env::var(name).ok().filter(|value| value.parse::<usize>().is_err())?;
        Some(format!(
            "{name} is {value:?}, and loom cannot start unless it is a whole number; unset it"
        ))
    })
}

fn search(semantics: Semantics, _seed: u64, plan: &Plan<'_>) -> Findings {
    let mut search = LoomSearch::new(semantics);
    let outcome =
        explore_on(&mut search, &Plan { workers: 1, ..plan.clone() }, Arc::new(executor::serve));
    let detail = search.shortfall();
    let is_finished = detail.is_none();
    Findings { detail, ..Findings::of(outcome, Extent::Whole, is_finished) }
}

/// Has loom set its panic hook now. That only hides loom's own internal panics, so it stays.
pub(super) fn settle_hook() {
    if malformed_variable().is_none() {
        executor::builder(None).check(|| {});
    }
}
