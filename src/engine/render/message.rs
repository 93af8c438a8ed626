//! A fault in words.

use std::time::Duration;

use super::names::Names;
use super::words::noun;
use super::FailureKind;
use super::{history, injection, memory, misuse, source_line};
use crate::engine::exec::{Cause, Crash, Divergence, OpKind, Panic, Scene, Sequel, Waiting};
use crate::protocol::text::{counted, shortened};
use crate::site::Site;

/// It begins the line of a livelock.
pub(crate) const LIVELOCK: &str = "the schedule did not end within";
const STILL_POLLING: &str =
    "\na thread was still polling; if the call would return in the end, raise `Check::max_steps`";
/// In bytes. A failed comparison of two large values prints both.
const LONGEST_MESSAGE: usize = 16 << 10;

/// The settings that a message may name.
pub(crate) struct Limits {
    pub stall_limit: Duration,
    /// The engine allows no more steps than the schedule had.
    pub is_step_limit_looms: bool,
}

/// What went wrong, and any stale reads that led to it.
pub(super) fn message(
    cause: &Cause,
    scene: &Scene,
    names: &Names<'_>,
    limits: &Limits,
) -> (FailureKind, String) {
    let described = describe(cause, scene, names, limits);
    let (kind, message) = match &scene.injected {
        Some(injected) => injection::with_fault(injected, cause, described, names),
        None => described,
    };
    (kind, message + &unwoken_tasks(scene, kind, names) + &memory::sequel(scene, cause, names))
}

/// A line for each task of a deadlock.
fn unwoken_tasks(scene: &Scene, kind: FailureKind, names: &Names<'_>) -> String {
    let line = |wait: &Waiting| {
        let OpKind::AwaitWake { is_spawned } = wait.op.kind else { return None };
        Some(format!(
            "\nnothing will wake {}, {} at {}: {}",
            names.thread(wait.thread),
            if is_spawned { "spawned" } else { "in `block_on`" },
            source_line(wait.op.site),
            wait.description.as_ref()?,
        ))
    };
    scene.waiting.iter().filter(|_| kind == FailureKind::Deadlock).filter_map(line).collect()
}

fn describe(
    cause: &Cause,
    scene: &Scene,
    names: &Names<'_>,
    limits: &Limits,
) -> (FailureKind, String) {
    let since = |site: &Option<Site>| {
        site.map_or("it started".to_owned(), |site| format!("its operation at {site}"))
    };
    match cause {
        Cause::Deadlock { has_main_returned } => {
            let hint =
                "; main has returned, so join these threads or use `Check::allow_blocked_threads`";
            let hint = if *has_main_returned { hint } else { "" };
            (FailureKind::Deadlock, format!("no thread can run, and no timeout is pending{hint}"))
        }
        Cause::LostWakeup { threads } => {
            let threads: Vec<_> = threads.iter().map(|&thread| names.thread(thread)).collect();
            let message = format!(
                "only a timeout can end the wait of {}: a lost wake-up, unless that wait is meant \
                 to time out",
                threads.join(", or of ")
            );
            (FailureKind::Deadlock, message)
        }
        Cause::Panic { panics, sequel } => {
            (FailureKind::Panic, describe_panics(panics, *sequel, names))
        }
        Cause::Livelock { was_idle, steps } => {
            (FailureKind::Livelock, describe_livelock(*was_idle, *steps, limits))
        }
        Cause::Unsettled { value, created, dropped_by } => {
            let value = format!("the tracked value {value}, created at {created},");
            let message = match dropped_by {
                Some(thread) => {
                    format!("{} dropped {value} without settling it", names.thread(*thread))
                }
                None => format!("{value} was neither settled nor dropped"),
            };
            (FailureKind::Unsettled, message)
        }
        Cause::DataRace { object, earlier, later } => {
            (FailureKind::DataRace, memory::data_race(*object, [earlier, later], names))
        }
        Cause::PlainRace(race) => (FailureKind::DataRace, misuse::race(race, names)),
        Cause::UseAfterFree(misuse) => {
            (FailureKind::UseAfterFree, misuse::use_after_free(misuse, names))
        }
        Cause::Leak(object) => (FailureKind::Leak, memory::leak(*object, names)),
        Cause::NotLinearizable { closest, is_polling } => (
            FailureKind::NotLinearizable,
            format!(
                "the model allows this history of {} in no order\nthe closest: {closest}{}",
                counted(history::calls(scene), "call"),
                if *is_polling { STILL_POLLING } else { "" }
            ),
        ),
        Cause::Nondeterministic(divergence) => {
            (FailureKind::Nondeterministic, describe_divergence(*divergence, names))
        }
        Cause::CarriedOver { kind, created } => (
            FailureKind::CarriedOver,
            format!(
                "the {} created at {created} was already used in an earlier schedule. Create it \
                 inside the body, or make a static fresh for each schedule with `sim::PerSchedule`",
                noun(*kind)
            ),
        ),
        Cause::ForeignThread { kind, created } => (
            FailureKind::ForeignThread,
            format!(
                "the {} created at {created} was used by a thread outside the model, which the \
                 search cannot schedule. Start threads with `sim::thread`, and pipelines with \
                 `Coordinator::run_in(Sim, ..)`",
                noun(*kind)
            ),
        ),
        Cause::TooManyThreads { most } => (
            FailureKind::TooManyThreads,
            format!(
                "loom runs at most {most} threads in a schedule, counting main and finished ones; \
                 `Check::exhaustive` and `Check::pct` have no such limit"
            ),
        ),
        Cause::Stalled { thread, since: site } => (
            FailureKind::Stalled,
            format!(
                "{} has taken no step for {:?}, since {}. It is blocked on something the harness \
                 cannot see, such as a real lock, channel or sleep, or it loops without using a \
                 `sim` primitive. If it is only slow, raise `Check::stall_limit`",
                names.thread(*thread),
                limits.stall_limit,
                since(site),
            ),
        ),
        Cause::Overran { thread, since: site } => (
            FailureKind::Stalled,
            format!(
                "one schedule was still running {:?} after the time limit, in {} since {}. It may \
                 be waiting in real time, in std's `sleep` or `park_timeout`. If it is only slow, \
                 raise `Check::stall_limit`",
                limits.stall_limit,
                names.thread(*thread),
                since(site),
            ),
        ),
        Cause::Computing { thread, stack } => (
            FailureKind::Stalled,
            format!(
                "{} never stops computing{}: it takes no more steps, and has used far more CPU \
                 time than another schedule of this test did",
                names.actor(*thread, *stack),
                names.calls().place(*stack),
            ),
        ),
        Cause::StaleToken => (
            FailureKind::StaleToken,
            "the replay token no longer fits: this test does not take the steps that it records. \
             The code has changed, or the token is from another test. Search again, with no token"
                .to_owned(),
        ),
        Cause::Crash { crash, thread, stack } => {
            let what = match crash {
                Crash::Abort => "aborted the process".to_owned(),
                Crash::Signal(name) => format!("crashed with {name}"),
                Crash::StackOverflow => "overflowed its stack".to_owned(),
                Crash::Exit(status) => format!("ended the process with status {status}"),
                Crash::InvalidFree => "freed memory that was never allocated".to_owned(),
            };
            let place = names.calls().place(*stack);
            (FailureKind::Crash, format!("{} {what}{place}", names.actor(*thread, *stack)))
        }
        Cause::Vanished(status) => (
            FailureKind::Crash,
            format!("the schedule's process ended ({status}) before it could say why"),
        ),
        Cause::Unsupported { call, stack } => {
            let place = names.calls().place(*stack);
            let place = if place.is_empty() { place } else { format!(" (called{place})") };
            (FailureKind::Unsupported, format!("cannot simulate {call}{place}"))
        }
        Cause::OutOfTime => (
            FailureKind::Stalled,
            format!("one schedule was still running after {:.1?} of CPU time", limits.stall_limit),
        ),
        Cause::NoStack(why) => (FailureKind::InvalidConfig, why.clone()),
        Cause::Engine(why) => (FailureKind::Engine, format!("the checker gave up: {why}")),
    }
}

fn describe_panics(panics: &[Panic], sequel: Option<Sequel>, names: &Names<'_>) -> String {
    let line = |panic: &Panic| {
        let location = panic.location.as_ref().map(|location| format!(" at {location}"));
        format!(
            "{} panicked{}: {}",
            names.thread(panic.thread),
            location.unwrap_or_default(),
            shortened(&panic.message, LONGEST_MESSAGE)
        )
    };
    let sequel = sequel.map(|sequel| match sequel {
        Sequel::Deadlock => "after that, no thread could run",
        Sequel::Livelock => "after that, the other threads never finished",
        Sequel::DoublePanic => "a panic could not unwind, as in a destructor during unwinding, which aborts a real program",
        Sequel::AtThreadExit => "a destructor panicked as its thread ended, which aborts a real program",
    });
    panics.iter().map(line).chain(sequel.map(str::to_owned)).collect::<Vec<_>>().join("\n")
}

fn describe_livelock(was_idle: bool, steps: u32, limits: &Limits) -> String {
    let if_long = if limits.is_step_limit_looms {
        "use another search, since loom allows no more steps"
    } else {
        "raise `Check::max_steps`"
    };
    let advice = if was_idle {
        "a loop keeps yielding, sleeping or timing out, and what it waits for never happens"
            .to_owned()
    } else {
        format!(
            "a loop never blocks or yields; if it waits for another thread, call `yield_now` or \
             `spin_loop` in it, and if it is only long, {if_long}"
        )
    };
    format!("{LIVELOCK} {steps} steps: {advice}")
}

fn describe_divergence(divergence: Divergence, names: &Names<'_>) -> String {
    let evidence = match divergence {
        Divergence::OtherOperation(thread, site) => {
            let place = site.map_or("a choice or its end".to_owned(), ToString::to_string);
            format!("{} got to {place}, and last time it did not", names.thread(thread))
        }
        Divergence::OtherOptions => "other threads were ready than last time".to_owned(),
        Divergence::EndedSooner => "the schedule ended sooner than last time".to_owned(),
    };
    format!(
        "the body is not deterministic: under the same decisions, {evidence}. Look for state kept \
         between schedules, randomness, real time, or the iteration order of a HashMap"
    )
}
