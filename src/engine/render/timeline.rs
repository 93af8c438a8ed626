//! Which events a report shows, and the row for each.
//!
//! A long timeline keeps both its ends, and every pair of conflicting operations
//! by two threads: what it leaves out cannot be the race. Only if even those are
//! too many does it keep just the ones beside a preemption, and it then says so.

use std::collections::{BTreeMap, BTreeSet};

use super::names::Names;
use super::words::{doing, done};
use super::{history, key_steps, source_line, Row};
use crate::engine::exec::{
    may_race, Cause, Event, EventKind, OpKind, Scene, ThreadId, Value, Waiting, WakeReason,
};
use crate::protocol::text::counted;

/// A timeline up to this long is shown whole.
const SHORT: usize = 60;
const KEPT_AT_EACH_END: usize = 16;
const MOST_RACE_ROWS: usize = 400;
/// A gap this short is no longer than the row that would stand for it.
const SHORTEST_GAP: usize = 3;

/// A timeline up to this long is whole in a short report too.
const ONE_SCREEN: usize = 20;
/// Even the whole of a longer one leaves some out.
const MOST_ROWS: usize = 5_000;

/// How much a report says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Of a model.
    Usual,
    /// Of an unmodified test, at first and on request.
    Short,
    Whole,
}

pub(super) struct Timeline {
    events: Vec<Event>,
    /// Those of the events that may be part of a race, and those that a short report has.
    races: BTreeSet<usize>,
    key_steps: BTreeSet<usize>,
    is_livelock: bool,
}

impl Timeline {
    pub fn new(scene: &Scene, cause: &Cause, names: &Names<'_>) -> Self {
        let mut events = &scene.events[..];
        if let Cause::Panic { sequel: None, .. } = cause {
            // What follows the last panic is only its unwinding.
            let last = events.iter().rposition(|event| matches!(event.kind, EventKind::Panic(_)));
            events = &events[..last.map_or(events.len(), |last| last + 1)];
        }
        let steps = history::without_set_up(events, scene);
        let (events, places) = names.calls().fold(&steps);
        let races = may_race(&steps)
            .into_iter()
            .zip(&places)
            .filter(|(races, _)| *races)
            .map(|(_, &place)| place)
            .collect();
        let key_steps = match scene.stacks.is_empty() {
            true => BTreeSet::new(),
            false => key_steps::find(&events, &steps, &places, &scene.waiting, names),
        };
        Self { events, races, key_steps, is_livelock: matches!(cause, Cause::Livelock { .. }) }
    }

    pub fn rows(&self, detail: Detail, names: &Names<'_>) -> Vec<Row> {
        let Self { events, races, key_steps, is_livelock } = self;
        let row = |position: usize| {
            Some(Row {
                is_key: key_steps.contains(&position),
                ..row(events.get(position)?, names)?
            })
        };
        let shown = match detail {
            Detail::Short if self.length() > ONE_SCREEN && !key_steps.is_empty() => {
                return key_steps.iter().filter_map(|&position| row(position)).collect()
            }
            Detail::Whole => &select(events, races, MOST_ROWS, *is_livelock) | key_steps,
            Detail::Usual | Detail::Short => select(events, races, SHORT, *is_livelock),
        };
        let (mut rows, mut start) = (Vec::new(), 0);
        for position in shown.into_iter().chain([events.len()]) {
            let left_out: usize = events[start..position].iter().map(weight).sum();
            if left_out >= SHORTEST_GAP {
                let has_races = races.range(start..position).next().is_some();
                let remark = if has_races { ", some of which conflict" } else { "" };
                rows.push(Row::new(None, format!("{left_out} more steps{remark}"), None));
            } else {
                rows.extend((start..position).filter_map(row));
            }
            rows.extend(row(position));
            start = position + 1;
        }
        rows
    }

    fn length(&self) -> usize {
        self.events.iter().filter(|event| is_row(event)).count()
    }
}

fn is_row(event: &Event) -> bool {
    !matches!(event.kind, EventKind::Preempted | EventKind::Omitted(_))
}

/// How many rows an event stands for.
fn weight(event: &Event) -> usize {
    match event.kind {
        EventKind::Preempted => 0,
        EventKind::Omitted(count) => count,
        EventKind::Folded(steps) => steps as usize,
        _ => 1,
    }
}

fn select(
    events: &[Event],
    races: &BTreeSet<usize>,
    most: usize,
    is_livelock: bool,
) -> BTreeSet<usize> {
    let all = (0..events.len()).filter(|&position| is_row(&events[position]));
    if all.clone().count() <= most {
        return all.collect();
    }
    let mut shown: BTreeSet<_> = all
        .clone()
        .take(KEPT_AT_EACH_END)
        .chain(all.clone().rev().take(KEPT_AT_EACH_END))
        .collect();
    // A livelock's middle only repeats.
    if is_livelock {
        return shown;
    }
    let is_unusual = |&position: &usize| match events[position].kind {
        EventKind::Op { result: Some(Value::FailedSpuriously | Value::Error(_)), .. } => true,
        EventKind::Op { reason, .. } => reason != WakeReason::Ready,
        EventKind::Panic(_)
        | EventKind::Injection
        | EventKind::Dropped(_)
        | EventKind::Choice { .. }
        | EventKind::Cancelled { .. }
        | EventKind::Call(_)
        | EventKind::Return(_)
        | EventKind::Stale(_)
        | EventKind::Memory(_)
        | EventKind::SpunAlone(_)
        | EventKind::HeldUp(_)
        | EventKind::Log(_) => true,
        _ => false,
    };
    shown.extend(all.filter(is_unusual).rev().take(SHORT));
    if races.len() <= MOST_RACE_ROWS {
        shown.extend(races);
    } else {
        shown.extend(beside_preemptions(events, races).into_iter().rev().take(MOST_RACE_ROWS));
    }
    shown
}

/// For each preemption: the interrupted thread's operations on either side of
/// it, and the conflicts nearest to each.
fn beside_preemptions(events: &[Event], races: &BTreeSet<usize>) -> BTreeSet<usize> {
    const NEAREST: usize = 4;
    let mut positions = BTreeSet::new();
    let mut latest = BTreeMap::<ThreadId, usize>::new();
    let mut interrupted = BTreeSet::new();
    for (position, event) in events.iter().enumerate() {
        match event.kind {
            EventKind::Preempted => {
                interrupted.insert(event.thread);
                positions.extend(
                    latest
                        .get(&event.thread)
                        .into_iter()
                        .chain(races.range(position..).take(NEAREST)),
                );
            }
            EventKind::Op { .. } | EventKind::Folded(_) => {
                latest.insert(event.thread, position);
                if interrupted.remove(&event.thread) {
                    positions
                        .extend(races.range(..position).rev().take(NEAREST).chain([&position]));
                }
            }
            _ => {}
        }
    }
    positions
}

fn row(event: &Event, names: &Names<'_>) -> Option<Row> {
    let what = match &event.kind {
        EventKind::Op { kind: OpKind::Sleep, reason: WakeReason::Timeout(_), .. } => {
            "wakes from sleep".to_owned()
        }
        EventKind::Op { reason: WakeReason::Timeout(_), .. } => {
            match names.calls().callee(event.stack) {
                Some(callee) => format!("TIMEOUT in {callee}"),
                None => "TIMEOUT: its deadline passes".to_owned(),
            }
        }
        EventKind::Op { kind: kind @ OpKind::AwaitWake { .. }, reason, .. } => match reason {
            WakeReason::Spurious => "is polled SPURIOUSLY".to_owned(),
            _ => done(*kind).to_owned(),
        },
        EventKind::Op { reason: WakeReason::Spurious, .. } => "SPURIOUS wake-up".to_owned(),
        EventKind::Op { kind, subject, result, .. } => {
            let result = result.map(|value| format!(" -> {}", names.value(value)));
            let file = names.calls().file(event.stack).map(|file| format!(" on {file}"));
            names.phrase(*kind, done(*kind), *subject)
                + &file.unwrap_or_default()
                + &result.unwrap_or_default()
        }
        EventKind::Choice { value, values } => format!("chooses {value} of 0..{values}"),
        EventKind::Cancelled { polls: 0 } => "CANCELS the future before its first poll".to_owned(),
        EventKind::Cancelled { polls } => {
            format!("CANCELS the future after {}", counted((*polls).into(), "poll"))
        }
        EventKind::Call(op) => format!("CALL {op}"),
        EventKind::Return(reply) => format!("RETURN {reply}"),
        EventKind::Stale(miss) => super::memory::miss_row(miss, names),
        EventKind::SpunAlone(yields) => format!("yields {yields} more times, alone"),
        EventKind::Folded(steps) => {
            format!("{}: {}", names.calls().callee(event.stack)?, counted(*steps, "step"))
        }
        EventKind::HeldUp(delay) => format!("is HELD UP for {delay:.1?}"),
        EventKind::Memory(kind) => super::misuse::row(*kind).to_owned(),
        EventKind::Injection => format!("FAULT: {}", super::injection::what(names.injected()?)),
        EventKind::Crash => "CRASH".to_owned(),
        EventKind::Log(line) => format!("log: {line}"),
        EventKind::Print(text) => text.to_string(),
        EventKind::Panic(line) => format!("PANIC: {line}"),
        EventKind::Dropped(value) => format!("DROPS the tracked value {value}"),
        EventKind::Preempted | EventKind::Omitted(_) => return None,
    };
    // A waker is called through a table, which does not say from where.
    let site =
        event.site.filter(|_| !matches!(event.kind, EventKind::Op { kind: OpKind::Wake, .. }));
    Some(Row::new(
        Some(names.column(event.thread, event.stack)),
        what,
        names.calls().line(event.stack, site),
    ))
}

/// What an unfinished thread waits for.
pub(super) fn waiting(wait: &Waiting, names: &Names<'_>) -> Row {
    if let OpKind::AwaitWake { .. } = wait.op.kind {
        let awaited = wait.subject.map(|task| format!("awaits {}", names.object(task)));
        let what = awaited.unwrap_or_else(|| doing(wait.op.kind).to_owned());
        return Row::new(Some(wait.thread.index()), what, Some(source_line(wait.op.site)));
    }
    let subject = wait.subject.filter(|_| wait.op.kind != OpKind::Silent || wait.lock.is_some());
    let verb = doing(if wait.op.kind == OpKind::Silent && wait.lock.is_some() {
        OpKind::Lock
    } else {
        wait.op.kind
    });
    let callee = names.calls().callee(wait.stack).map(|callee| format!("waits in {callee}"));
    let mut what = wait
        .description
        .clone()
        .or(callee)
        .unwrap_or_else(|| names.phrase(wait.op.kind, verb, subject));
    if let Some((lock, holders)) = &wait.lock {
        if wait.subject != Some(*lock) {
            what += &format!(", and was woken but needs {}", names.object(*lock));
        }
        if !holders.is_empty() {
            let holders: Vec<_> = holders.iter().map(|&holder| names.thread(holder)).collect();
            what += &format!(", held by {}", holders.join(" and "));
        }
    }
    Row::new(
        Some(names.column(wait.thread, wait.stack)),
        what,
        names.calls().line(wait.stack, Some(wait.op.site)),
    )
}
