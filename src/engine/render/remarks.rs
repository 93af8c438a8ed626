//! What a report adds to its verdict.
//!
//! A gap says why a search is no proof. A warning says that this pass may hide a bug, and what to do.
//! A budget that only ended a loop of retries, as it must, gets a note.

use super::{source_line, Explanation};
use crate::engine::exec::{Cut, Cuts, Observations, Rules, Simulated};
use crate::engine::search::coverage::{is_stated, Gap};
use crate::engine::search::shrink::Doubt;
use crate::engine::search::Limit;
use crate::protocol::text::counted;
use crate::protocol::ONLY_SIM;
use crate::site::Site;

/// `None` for one that the rest of the report explains.
pub(crate) fn limit(limit: Limit) -> Option<&'static str> {
    Some(match limit {
        Limit::Schedules => "schedule limit",
        Limit::Time => "time limit",
        Limit::LostWorkers => {
            "too many schedules left a blocked thread whose destructor could not finish"
        }
        Limit::Replay => "one replayed schedule",
        Limit::Migration => "the schedules around a token",
        Limit::Preemptions | Limit::Cuts => return None,
    })
}

/// It can follow "since".
pub(crate) fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Unshared(1) => "it took no step that the search sees".to_owned(),
        Gap::Unshared(_) => "its threads share nothing that the search sees".to_owned(),
        Gap::Cut(kind, site) => cut(*kind, *site),
        Gap::UnprovedPoint(point) => format!("a sample reached {point:?}, which the proof did not"),
        Gap::InnerCheck => "a check that it ran was bounded".to_owned(),
    }
}

pub(crate) fn cut(cut: Cut, site: Option<Site>) -> String {
    let at = site.map(source_line).unwrap_or_default();
    let spent = |budget| format!("the budget of {budget} ran out at {at}");
    match cut {
        Cut::Retry => spent("early timeouts"),
        Cut::SpuriousWakeup => spent("spurious wake-ups"),
        Cut::StaleRead => spent("stale reads"),
        Cut::Waited => format!("the load at {at} was taken to see a store because every thread had waited since, though nothing orders the two"),
        Cut::Forgotten => format!("the atomic at {at} could have given an older value than the 32 that it remembers"),
        Cut::GuessedOrder => "a volatile read of memory that is not checked for races was taken to follow every release fence".to_owned(),
        Cut::Turns => spent("yields"),
        Cut::Cancellation => spent("yields, which also limits cancellations,"),
        Cut::IdenticalThreads => format!("threads declared identical came to {at} in one order only"),
        Cut::WeakOrdering => format!("weak orderings were taken as SeqCst, as on the atomic at {at}"),
        Cut::LoadBuffering => format!("load buffering is left out, so the Relaxed load at {at} was never reordered with a later Relaxed store"),
        Cut::TimedOut => format!("in some schedule only its timeout ended the wait at {at}; to make that a failure, deny lost wake-ups"),
        Cut::LongSleep => format!("the other threads always got as far as they could during the sleep at {at}; on a busy machine they may not"),
        Cut::Readings => "it read the clock more than once, and time is virtual; on a real machine two readings can be equal, or much further apart".to_owned(),
        Cut::Endless => format!("the loop at {at} was taken to wait for ever; a back-off that gives up after very many iterations was not tried"),
        Cut::StolenToken => format!("the park at {at} relies on an unpark from before its thread waited on a channel or a scope, and std's can use that unpark up"),
        Cut::UnreadResult => format!("the model never read the result of the wait at {at}, so that wait never timed out once it was notified"),
        Cut::Draws => "the proof fixed its random draws, such as a `HashMap`'s order; only samples vary them".to_owned(),
        Cut::Polling => "a call that had not returned was taken as blocked, though a thread was still polling".to_owned(),
        Cut::Loop => format!("the later iterations of the loop at {at} were not interleaved with other threads"),
        Cut::Timeout => format!("the wait at {at} could not time out early, because its thread had spent the budget on another"),
        Cut::ForeignWaker => format!("a combinator polled the future of {at} with a waker of its own"),
        Cut::ForcedOrder => "a time slice, or an operation that is no step, forced an order on its threads".to_owned(),
        Cut::SkippedOptions => "the model stopped exploring".to_owned(),
        Cut::Divergence => "the same decisions did not always lead to the same steps".to_owned(),
    }
}

/// What the author of a model can do about a cut that may hide a bug.
fn advice(cut: Cut) -> Option<&'static str> {
    match cut {
        Cut::Loop => Some("it outran the budget of yields, so raise `Check::yields`"),
        Cut::Timeout => Some("raise `Check::early_timeouts`"),
        Cut::ForeignWaker => Some(
            "if that is built on std's atomics, as `FuturesUnordered` is, its orders were not \
             explored; run this under `selvedge test`",
        ),
        _ => None,
    }
}

/// For a `Check`. One about a gap of [`Gap::Unshared`] comes first.
pub(crate) fn warnings(gaps: &[Gap], cuts: &Cuts) -> Vec<String> {
    let hidden = gaps.iter().filter_map(|own| match own {
        Gap::Unshared(1) => Some(
            "the body used no `sim` primitive, so it had only a single schedule; if it starts \
             threads, they are not `sim::thread`s, and their orders were not explored"
                .to_owned(),
        ),
        Gap::Unshared(threads) => Some(format!(
            "{threads} threads had only a single schedule of conflicting operations; if they share \
             anything, it is not a `sim` primitive, and its orders may not have been explored"
        )),
        Gap::UnprovedPoint(_) => Some(format!(
            "{}, so the threads share something that is not a `sim` primitive, or are not identical",
            gap(own)
        )),
        Gap::Cut(..) | Gap::InnerCheck => None,
    });
    let cuts = cuts
        .iter()
        .filter_map(|(kind, site)| Some(format!("{}; {}", cut(kind, site), advice(kind)?)));
    hidden.chain(cuts).collect()
}

/// Each budget that ran out and is no matter for a warning, and each other limit of a proof.
pub(crate) fn notes(seen: &Observations, rules: Rules) -> Vec<String> {
    let has_note = |kind| match kind {
        // The search has then started again, with those timeouts.
        Cut::UnreadResult if seen.needs.timeout_results => false,
        // A test with one thread makes no claim about other schedules.
        Cut::Readings if seen.most_threads == 1 => false,
        _ => is_stated(kind) && advice(kind).is_none(),
    };
    let spent = seen.cuts.iter().filter(|&(kind, _)| has_note(kind));
    let unseen = [
        seen.needs.count_steps.then_some("the counts of an `Arc` were never stale"),
        (seen.most_threads > 1 && rules == Rules::Model).then_some(ONLY_SIM),
    ];
    let unseen = unseen.into_iter().flatten().map(str::to_owned);
    spent.map(|(kind, site)| cut(kind, site)).chain(unseen).collect()
}

/// Each way in which the real machine could have treated an unmodified test otherwise than any schedule did.
pub(crate) fn limits(seen: &Observations) -> Vec<String> {
    let used = Simulated::ALL.into_iter().filter(|&own| seen.has_used(own));
    let limits = used.filter_map(|own| match own {
        Simulated::Network => Some(
            "each read of a socket got all that had been sent; `--faults short` cuts reads short",
        ),
        Simulated::Listing => Some("folders were listed only in sorted order"),
        Simulated::Allocator if seen.most_threads > 1 => Some(
            "threads were never switched inside the crate's global allocator, and a use after free is \
             found only if that uses `System`",
        ),
        Simulated::Environment => {
            Some("the environment was changed beside other threads, and C's `getenv` is not checked against that")
        }
        Simulated::ExitHandler => Some("its exit handlers, such as those of `atexit`, never ran"),
        Simulated::FileChange if seen.most_threads > 1 => Some(
            "each write to a file was seen whole or not at all, and had a time of its own; a disk \
             promises neither",
        ),
        Simulated::VolatileRead if seen.most_threads > 1 => Some(
            "its volatile reads were not checked for races, and never saw a write that was half done",
        ),
        Simulated::Allocator
        | Simulated::FileChange
        | Simulated::VolatileRead
        | Simulated::Time
        | Simulated::Processors
        | Simulated::UncheckedMemory
        | Simulated::DeepStack => None,
    });
    let has_fired = seen.long_timeouts.iter().any(|timeout| timeout.has_fired);
    let one_timeout = has_fired.then_some(
        "no schedule fired more than one long timeout; to try several in a row, raise `--max-delay` \
         above their sum, and `--early-timeouts` to their number",
    );
    limits.chain(one_timeout).map(str::to_owned).collect()
}

pub(crate) const UNSHARED_OBJECT: &str =
    "no two threads used the same `sim` primitive, so calls never overlapped in the object; build \
     it on `sim`, or run this under `selvedge test`";

pub(crate) const SCOUT_HOLDS_LOCK: &str =
    "a scout stalled earlier, and any real lock that it held is still locked; with \
     `Check::hidden_switches(0)`, scouts switch threads only where the proof does";

pub(crate) const MIGRATED: &str =
    "the token is from an earlier version, so it was followed loosely; keep the new one instead";

pub(crate) fn failure_is_gone(schedules: u64) -> String {
    format!(
        "the failure is gone: the token is from an earlier version, so it was followed loosely, and \
         {} at and around it passed. Only a full search covers the others",
        counted(schedules, "schedule")
    )
}

pub(crate) fn scouting_stopped(why: &Explanation) -> String {
    format!("scouting stopped early, because {}", why.message)
}

pub(crate) fn preemptions_covered(most: usize) -> String {
    format!("no failure with up to {}", counted(most as u64, "preemption"))
}

/// For a test that fails with no thread interrupted.
pub(crate) fn differences(seen: &Observations) -> String {
    let used = Simulated::ALL.into_iter().filter(|&own| seen.has_used(own));
    let used = used.filter_map(|own| match own {
        Simulated::Time => {
            Some("time is virtual, it is the year 2035, and computing takes almost none")
        }
        Simulated::Network => Some("loopback is private, so no other process is listening"),
        Simulated::Processors => Some("there are two CPUs"),
        Simulated::Listing => Some("folders are listed in sorted order"),
        Simulated::Allocator => Some("no other thread runs while one is in the global allocator"),
        Simulated::UncheckedMemory
        | Simulated::FileChange
        | Simulated::VolatileRead
        | Simulated::Environment
        | Simulated::ExitHandler
        | Simulated::DeepStack => None,
    });
    let order = "a thread runs until it has to wait, so a new one starts late";
    let mut all = Vec::from_iter((seen.most_threads > 1).then_some(order).into_iter().chain(used));
    all.extend(seen.has_draws().then_some("random bytes come from a seed"));
    all.push("std's locks and channels are larger");
    all.push("the test has a process to itself, with a private view of the files, and its printing is not captured");
    format!(
        "it failed in its first schedule, with no thread interrupted. If it passes under `cargo test`, \
         these differ here: {}",
        all.join("; ")
    )
}

pub(crate) fn doubt(doubt: Doubt) -> &'static str {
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
