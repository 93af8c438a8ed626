//! The few steps that a short report shows.
//!
//! They are, in this order and while there is room: how the schedule ended; where each lock that is waited for was taken;
//! system calls that failed; interruptions in the user's
//! code, with the steps of others that then used the same objects; whatever else was unusual; and, if nothing was
//! interrupted, the latest conflicts.

use std::collections::BTreeSet;

use super::names::Names;
use crate::engine::exec::{
    Event, EventKind, ObjectId, OpKind, ThreadId, Value, Waiting, WakeReason,
};

const MOST_STEPS: usize = 14;
/// Of each kind of step that may come often.
const MOST_OF_A_KIND: usize = 3;

/// A row that the user can relate to: it is in their code, or is about a file.
struct Step {
    position: usize,
    column: usize,
    /// Each object, and whether it is changed.
    touches: BTreeSet<(ObjectId, bool)>,
    /// It is the user's own operation, and no call into a dependency.
    is_direct: bool,
    is_on_file: bool,
}

impl Step {
    fn conflicts_with(&self, other: &Self) -> bool {
        let conflicts = |&(object, writes): &(ObjectId, bool)| {
            other.touches.contains(&(object, true))
                || (writes && other.touches.contains(&(object, false)))
        };
        self.column != other.column && self.touches.iter().any(conflicts)
    }
}

/// `events` are folded, and `places` says which of them each of the `unfolded` is part of.
pub(super) fn find(
    events: &[Event],
    unfolded: &[Event],
    places: &[usize],
    waiting: &[Waiting],
    names: &Names<'_>,
) -> BTreeSet<usize> {
    let steps = steps(events, unfolded, places, names);
    let latest = |is_wanted: &dyn Fn(&Event) -> bool| {
        Vec::from_iter(
            (0..events.len())
                .rev()
                .filter(|&position| is_wanted(&events[position]))
                .take(MOST_OF_A_KIND),
        )
    };
    let mut groups = vec![latest(&|event| {
        matches!(event.kind, EventKind::Panic(_) | EventKind::Crash | EventKind::Injection)
    })];
    groups.push(latest(&|event| matches!(event.kind, EventKind::Memory(_))));
    let locking = |(lock, holder): (ObjectId, ThreadId)| {
        events.iter().rposition(|event| {
            let takes_lock = matches!(event.kind, EventKind::Op { kind: OpKind::Lock | OpKind::TryLock | OpKind::ReadLock | OpKind::WriteLock, subject, .. } if subject == Some(lock));
            takes_lock && event.thread == holder
        })
    };
    let held = waiting
        .iter()
        .filter_map(|wait| wait.lock.as_ref())
        .flat_map(|(lock, holders)| holders.iter().map(|&holder| (*lock, holder)));
    groups.extend(held.filter_map(locking).map(|position| vec![position]));
    let failed_calls =
        latest(&|event| matches!(event.kind, EventKind::Op { result: Some(Value::Error(_)), .. }));
    groups.extend(failed_calls.into_iter().map(|position| with_neighbours(position, &steps)));
    let interruptions = interruptions(events, &steps, names);
    let is_interrupted = !interruptions.is_empty();
    groups.extend(interruptions);
    let is_users = |event: &Event| {
        names.calls().users_line(event.stack).is_some() && !is_between_polls(event, names)
    };
    for stale in latest(&|event| matches!(event.kind, EventKind::Stale(_)) && is_users(event)) {
        groups.push(vec![stale.saturating_sub(1), stale]);
    }
    groups.push(latest(&|event| is_unusual(event) && is_users(event)));
    if !is_interrupted {
        groups.extend(latest_conflicts(&steps));
    }
    let mut key = BTreeSet::new();
    for group in groups {
        if key.len() + group.iter().filter(|position| !key.contains(*position)).count()
            <= MOST_STEPS
        {
            key.extend(group);
        }
    }
    if key.len() <= 1 {
        key.extend(steps.iter().rev().take(MOST_STEPS / 2).map(|step| step.position));
    }
    key
}

/// A thread that blocks on a future is then in its runtime, whatever line called that.
fn is_between_polls(event: &Event, names: &Names<'_>) -> bool {
    let calls = names.calls();
    calls.task(event.stack).is_none()
        && calls.callee(event.stack).is_some()
        && names.tasks().is_column(event.thread.index())
}

fn is_unusual(event: &Event) -> bool {
    match event.kind {
        EventKind::Op { result: Some(Value::FailedSpuriously), .. } => true,
        EventKind::Op { kind, reason, .. } => kind != OpKind::Sleep && reason != WakeReason::Ready,
        EventKind::HeldUp(_) | EventKind::Choice { .. } | EventKind::Cancelled { .. } => true,
        _ => false,
    }
}

fn steps(events: &[Event], unfolded: &[Event], places: &[usize], names: &Names<'_>) -> Vec<Step> {
    let mut touches = vec![BTreeSet::new(); events.len()];
    for (event, &place) in unfolded.iter().zip(places) {
        if let EventKind::Op { subject: Some(object), writes, .. } = event.kind {
            touches[place].extend((object != ObjectId::CLOCK).then_some((object, writes)));
        }
    }
    let calls = names.calls();
    let step = |(position, (event, touches)): (usize, (&Event, _))| {
        let column = names.column(event.thread, event.stack);
        let is_direct = match event.kind {
            // A lock's own row says enough.
            EventKind::Op { kind: OpKind::Unlock, .. } => return None,
            EventKind::Op { .. } => calls.callee(event.stack).is_none(),
            EventKind::Folded(_) => false,
            _ => return None,
        };
        let is_on_file = calls.file(event.stack).is_some();
        (is_on_file || (calls.users_line(event.stack).is_some() && !is_between_polls(event, names)))
            .then_some(Step { position, column, touches, is_direct, is_on_file })
    };
    events.iter().zip(touches).enumerate().filter_map(step).collect()
}

/// For each: the steps on either side of it, and the first and last between them that conflict with either.
/// Only those of the likeliest kind are given, latest first: one that splits two conflicts is likelier than one
/// that has a single conflict, and one between the user's own operations than one within a dependency's call.
fn interruptions(events: &[Event], steps: &[Step], names: &Names<'_>) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    for (position, event) in
        events.iter().enumerate().filter(|(_, event)| matches!(event.kind, EventKind::Preempted))
    {
        let Some(next) = events[position + 1..].iter().find(|next| next.thread == event.thread)
        else {
            continue;
        };
        let column = names.column(next.thread, next.stack);
        let (earlier, later) =
            steps.split_at(steps.partition_point(|step| step.position < position));
        let Some(resumed) = later.iter().position(|step| step.column == column) else { continue };
        let (before, after) = (earlier.iter().rfind(|step| step.column == column), &later[resumed]);
        let rivals = |own: &Step| {
            let mut rivals = later[..resumed].iter().filter(|other| other.conflicts_with(own));
            Vec::from_iter([rivals.next(), rivals.next_back()].into_iter().flatten())
        };
        let (mut group, of_after) = (before.map(rivals).unwrap_or_default(), rivals(after));
        // An interruption changes something only if the thread's next step comes after a rival's.
        if of_after.is_empty() {
            continue;
        }
        let rank =
            (!group.is_empty(), before.is_some_and(|before| before.is_direct && !group.is_empty()));
        group.extend(before.filter(|_| !group.is_empty()));
        found.push((
            rank,
            group.into_iter().chain(of_after).chain([after]).map(|step| step.position).collect(),
        ));
    }
    let best = found.iter().map(|(rank, _)| *rank).max();
    found
        .into_iter()
        .rev()
        .filter(|(rank, _)| Some(*rank) == best)
        .map(|(_, group)| group)
        .collect()
}

/// A call that failed, and the calls on files on either side of it.
fn with_neighbours(position: usize, steps: &[Step]) -> Vec<usize> {
    let Ok(own) = steps.binary_search_by_key(&position, |step| step.position) else {
        return vec![position];
    };
    let is_on_file = |step: &&Step| step.is_on_file && steps[own].is_on_file;
    let neighbours =
        [steps[..own].iter().rfind(is_on_file), steps[own + 1..].iter().find(is_on_file)];
    neighbours.into_iter().flatten().map(|step| step.position).chain([position]).collect()
}

/// Pairs of steps, latest first. Those of the user's own operations come before the others.
fn latest_conflicts(steps: &[Step]) -> Vec<Vec<usize>> {
    const LOOKED_AT: usize = 500;
    let steps = &steps[steps.len().saturating_sub(LOOKED_AT)..];
    let pair = |later: usize| {
        Some((
            steps[..later].iter().rfind(|other| other.conflicts_with(&steps[later]))?,
            &steps[later],
        ))
    };
    let mut pairs = Vec::from_iter((0..steps.len()).rev().filter_map(pair));
    pairs.sort_by_key(|(earlier, later)| !(earlier.is_direct && later.is_direct));
    pairs
        .into_iter()
        .take(MOST_OF_A_KIND + 1)
        .map(|(earlier, later)| vec![earlier.position, later.position])
        .collect()
}
