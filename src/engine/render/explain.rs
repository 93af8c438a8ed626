//! Putting the parts of an explanation together.

use std::collections::BTreeSet;
use std::path::Path;

use super::message::{message, Limits};
use super::names::Names;
use super::timeline::{self, Detail, Timeline};
use super::{history, Explanation, Row, Symbols};
use crate::engine::exec::{Cause, EventKind, Fault, Scene, Sequel, Waiting, WakeReason};
use crate::protocol::text::counted;

/// A short report lists so many threads that wait.
const MOST_WAITING: usize = 10;

/// One that `is_short` carries the whole one too.
pub(crate) fn explain(
    fault: &Fault,
    limits: &Limits,
    symbols: Option<Symbols>,
    is_short: bool,
) -> Explanation {
    let nothing = Scene::default();
    let (cause, scene) = (&fault.cause, fault.scene.as_deref().unwrap_or(&nothing));
    let names = &Names::new(scene, symbols);
    let timeline = Timeline::new(scene, cause, names);
    let explain = |detail: Detail| {
        let (kind, message) = message(cause, scene, names, limits);
        let (threads, timeline) = (names.columns(), timeline.rows(detail, names));
        let pending = pending_verb(cause, scene)
            .map(|verb| names.tasks().pending(&threads, verb, detail == Detail::Short));
        let waiting = if is_sudden(cause) { Vec::new() } else { waiting(scene, detail, names) };
        let columns =
            BTreeSet::from_iter(timeline.iter().chain(&waiting).filter_map(|row| row.thread));
        let spawn = |column: usize| {
            Some((
                threads[column].clone(),
                format!("the task spawned at {}", names.tasks().spawned_at(column)?),
            ))
        };
        let legend = columns.into_iter().filter_map(spawn).chain(names.legend()).collect();
        Explanation {
            site: site(cause, &timeline, &waiting, names),
            pending: pending.unwrap_or_default(),
            history: history::rows(scene),
            whole: None,
            kind,
            message,
            threads,
            waiting,
            timeline,
            legend,
        }
    };
    match is_short {
        true => {
            Explanation { whole: Some(Box::new(explain(Detail::Whole))), ..explain(Detail::Short) }
        }
        false => explain(Detail::Usual),
    }
}

/// Whether what the other threads were waiting for says nothing of the fault.
fn is_sudden(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::Panic { sequel: None | Some(Sequel::DoublePanic), .. }
            | Cause::Crash { .. }
            | Cause::DataRace { .. }
            | Cause::PlainRace(_)
            | Cause::UseAfterFree(_)
    )
}

/// How the pending tasks are listed, if they are. A panic after a timeout may be a test's way to report a hang.
fn pending_verb(cause: &Cause, scene: &Scene) -> Option<&'static str> {
    let mut events = scene.events.iter();
    match cause {
        Cause::Panic { .. } if is_sudden(cause) => events
            .any(|event| matches!(event.kind, EventKind::Op { reason: WakeReason::Timeout(_), .. }))
            .then_some("was pending at"),
        Cause::Livelock { .. } => Some("is pending at"),
        _ => (!is_sudden(cause)).then_some("is stuck at"),
    }
}

fn waiting(scene: &Scene, detail: Detail, names: &Names<'_>) -> Vec<Row> {
    let (calls, tasks) = (names.calls(), names.tasks());
    let has_tasks = tasks.awaited_lines().next().is_some();
    let is_idle = |wait: &&Waiting| {
        let is_in_runtime =
            calls.users_line(wait.stack).is_none() || tasks.is_pending(wait.thread.index());
        detail == Detail::Short && has_tasks && calls.task(wait.stack).is_none() && is_in_runtime
    };
    let listed = scene.waiting.iter().filter(|wait| !is_idle(wait));
    let most = if detail == Detail::Short { MOST_WAITING } else { usize::MAX };
    let mut rows =
        Vec::from_iter(listed.clone().take(most).map(|wait| timeline::waiting(wait, names)));
    let more = listed.skip(most).count() as u64;
    rows.extend(
        (more > 0).then(|| Row::new(None, format!("and {}", counted(more, "more thread")), None)),
    );
    rows
}

fn site(cause: &Cause, timeline: &[Row], waiting: &[Row], names: &Names<'_>) -> Option<String> {
    let panic = match cause {
        Cause::Panic { panics, .. } => {
            panics.first().and_then(|panic| Some(panic.location.as_ref()?.rsplit_once(':')?.0))
        }
        _ => None,
    };
    let fault = names
        .injected()
        .and_then(|injected| names.calls().users_line(injected.stack))
        .map(String::as_str);
    let steps = timeline.iter().rev().filter_map(|row| row.site.as_deref());
    let waits = waiting.iter().filter_map(|row| row.site.as_deref());
    let stuck = Vec::from_iter(
        names
            .tasks()
            .awaited_lines()
            .map(String::as_str)
            .chain(waits)
            .filter(|_| !is_sudden(cause)),
    );
    // Of the lines at which something is stuck, the one that a key step leads to is the likeliest to be at fault.
    let lines = fault
        .into_iter()
        .chain(panic)
        .chain(steps.clone().filter(|line| stuck.contains(line)))
        .chain(stuck.clone())
        .chain(steps);
    lines.into_iter().find(|line| Path::new(line).is_relative()).map(str::to_owned)
}
