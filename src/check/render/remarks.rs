//! What a report adds to its verdict.
//!
//! A warning says that this pass may hide a bug, and what to do. A budget that
//! only ended a loop of retries, as it must, gets a note.

use super::{source_line, Explanation};
use crate::check::shrink::Doubt;
use crate::format::text::counted;
use crate::rt::Observations;

pub(in crate::check) fn warnings(seen: &Observations, is_vacuous: bool) -> Vec<String> {
    let vacuous = is_vacuous.then(|| match seen.most_threads {
        1 => "the body used no `sim` primitive, so it had only a single schedule; if it starts \
              threads, they are not `sim::thread`s, and their orders were not explored"
            .to_owned(),
        threads => format!(
            "{threads} threads had only a single schedule of conflicting operations; if they share \
             anything, it is not a `sim` primitive, and its orders may not have been explored"
        ),
    });
    let loops = seen.loop_cut.map(|site| {
        format!(
            "the loop at {site} outran the budget of yields, so its later turns were not \
             interleaved with other threads; raise `Check::yields`"
        )
    });
    let timeouts = seen.timeout_cut.map(|site| {
        format!(
            "the wait at {site} could not time out early, because its thread had spent the budget \
             on another; raise `Check::early_timeouts`"
        )
    });
    // Under `selvedge test` the search sees every crate's atomics.
    let wakers = seen.foreign_waker.filter(|_| !cfg!(selvedge_runtime)).map(|site| {
        format!(
            "a combinator polled the future of {site} with a waker of its own; if that is built on \
             std's atomics, as `FuturesUnordered` is, its orders were not explored; run this under \
             `selvedge test`"
        )
    });
    [vacuous, loops, timeouts, wakers].into_iter().flatten().collect()
}

pub(in crate::check) fn budget_notes(seen: &Observations) -> Vec<String> {
    let cuts = [
        ("early timeouts", seen.retry_cut),
        ("spurious wake-ups", seen.spurious_cut),
        ("stale reads", seen.stale_cut),
        ("yields", seen.turns_cut),
        ("yields, which also limits cancellations,", seen.cancel_cut),
    ];
    let note = |(budget, site): (_, Option<_>)| {
        Some(format!("the budget of {budget} ran out at {}", source_line(site?)))
    };
    let identical = seen.identical_threads.map(|site| {
        format!("threads declared identical came to {} in one order only", source_line(site))
    });
    let ignored = seen.ignored_ordering.map(|site| {
        format!("weak orderings were taken as SeqCst, as on the atomic at {}", source_line(site))
    });
    let polling = seen.has_cut_polling.then(|| {
        "a call that had not returned was taken as blocked, though a thread was still polling"
            .to_owned()
    });
    cuts.into_iter().filter_map(note).chain(identical).chain(ignored).chain(polling).collect()
}

#[cfg(any(feature = "proptest", selvedge_runtime))]
pub(in crate::check) const UNSHARED_OBJECT: &str =
    "no two threads used the same `sim` primitive, so calls never overlapped in the object; build \
     it on `sim`, or run this under `selvedge test`";

pub(in crate::check) const SCOUT_HOLDS_LOCK: &str =
    "a scout stalled earlier, and any real lock that it held is still locked; with \
     `Check::hidden_switches(0)`, scouts switch threads only where the proof does";

pub(in crate::check) const MIGRATED: &str =
    "the token is from an earlier version, so it was followed loosely; keep the new one instead";

pub(in crate::check) fn failure_is_gone(schedules: u64) -> String {
    format!(
        "the failure is gone: the token is from an earlier version, so it was followed loosely, and \
         {} at and around it passed. Only a full check covers the others",
        counted(schedules, "schedule")
    )
}

pub(in crate::check) fn scouting_stopped(why: &Explanation) -> String {
    format!("scouting stopped early, because {}", why.message)
}

pub(in crate::check) fn preemptions_covered(most: usize) -> String {
    format!("no failure with up to {}", counted(most as u64, "preemption"))
}

pub(in crate::check) fn doubt(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::NotRepeatable => {
            "this failure did not happen again when its schedule was repeated, so the body may \
             not be deterministic"
        }
        Doubt::Unfinished => {
            "the model is too large to search within `Check::shrink_limit`, so a schedule with \
             fewer preemptions may exist"
        }
    }
}
