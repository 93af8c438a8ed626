//! Which events a report shows, and the row for each.
//!
//! A long timeline keeps both its ends, and every pair of conflicting operations
//! by two threads: what it leaves out cannot be the race. Only if even those are
//! too many does it keep just the ones beside a preemption, and it then says so.

use std::collections::{BTreeMap, BTreeSet};

use super::names::Names;
use super::words::{doing, done};
use super::{history, source_line, Row};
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

pub(super) fn rows(scene: &Scene, cause: &Cause, names: &Names<'_>) -> Vec<Row> {
    let mut events = &scene.events[..];
    if let Cause::Panic { sequel: None, .. } = cause {
        // What follows the last panic is only its unwinding.
        let last = events.iter().rposition(|event| matches!(event.kind, EventKind::Panic(_)));
        events = &events[..last.map_or(events.len(), |last| last + 1)];
    }
    let events = history::without_set_up(events, scene);
    let (events, races) = names.calls().fold(&events, &may_race(&events));
    let events = &events[..];
    let shown = select(events, &races, matches!(cause, Cause::Livelock { .. }));

    let mut rows = Vec::new();
    let mut start = 0;
    for position in shown.into_iter().chain([events.len()]) {
        let gap = &events[start..position];
        let left_out: usize = gap.iter().map(weight).sum();
        if left_out >= SHORTEST_GAP {
            let has_races = races.range(start..position).next().is_some();
            let remark = if has_races { ", some of which conflict" } else { "" };
            rows.push(Row {
                thread: None,
                what: format!("{left_out} more steps{remark}"),
                site: None,
            });
        } else {
            rows.extend(gap.iter().filter_map(|event| row(event, names)));
        }
        rows.extend(events.get(position).and_then(|event| row(event, names)));
        start = position + 1;
    }
    rows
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

fn select(events: &[Event], races: &BTreeSet<usize>, is_livelock: bool) -> BTreeSet<usize> {
    let is_row = |&position: &usize| {
        !matches!(events[position].kind, EventKind::Preempted | EventKind::Omitted(_))
    };
    let all = (0..events.len()).filter(is_row);
    if all.clone().count() <= SHORT {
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
        EventKind::Op { result: Some(Value::FailedSpuriously), .. } => true,
        EventKind::Op { reason, .. } => reason != WakeReason::Ready,
        EventKind::Panic(_)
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
            names.phrase(*kind, done(*kind), *subject) + &result.unwrap_or_default()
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
    Some(Row {
        thread: Some(event.thread.index()),
        what,
        site: names.calls().line(event.stack, site),
    })
}

/// What an unfinished thread waits for.
pub(super) fn waiting(wait: &Waiting, names: &Names<'_>) -> Row {
    if let OpKind::AwaitWake { .. } = wait.op.kind {
        let awaited = wait.subject.map(|task| format!("awaits {}", names.object(task)));
        return Row {
            thread: Some(wait.thread.index()),
            what: awaited.unwrap_or_else(|| doing(wait.op.kind).to_owned()),
            site: Some(source_line(wait.op.site)),
        };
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
    Row {
        thread: Some(wait.thread.index()),
        what,
        site: names.calls().line(wait.stack, Some(wait.op.site)),
    }
}
