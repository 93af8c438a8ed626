//! The calls and results of a specification's program, in the order in which they happened.

use super::Row;
use crate::engine::exec::{Event, EventKind, ObjectKind, OpKind, Scene};

/// A call that another's call or return interrupts has two rows.
pub(super) fn rows(scene: &Scene) -> Vec<Row> {
    let is_history =
        |event: &&Event| matches!(event.kind, EventKind::Call(_) | EventKind::Return(_));
    let mut events = scene.events.iter().filter(is_history).peekable();
    let (mut rows, mut open) = (Vec::new(), Vec::new());
    while let Some(Event { thread, kind, .. }) = events.next() {
        let what = match (kind, events.peek().filter(|next| next.thread == *thread)) {
            (EventKind::Call(op), Some(Event { kind: EventKind::Return(reply), .. })) => {
                events.next();
                format!("{op} -> {reply}")
            }
            (EventKind::Call(op), _) => {
                open.push(thread.index());
                format!("{op} ...")
            }
            (EventKind::Return(reply), _) => {
                open.retain(|&own| own != thread.index());
                format!("... -> {reply}")
            }
            _ => continue,
        };
        rows.push(Row::new(Some(thread.index()), what, None));
    }
    let unreturned = |thread| Row::new(Some(thread), "... no return".to_owned(), None);
    rows.extend(open.into_iter().map(unreturned));
    rows
}

pub(super) fn calls(scene: &Scene) -> u64 {
    scene.events.iter().filter(|event| matches!(event.kind, EventKind::Call(_))).count() as u64
}

/// The events, less those of starting the callers and waiting for them.
pub(super) fn without_set_up(events: &[Event], scene: &Scene) -> Vec<Event> {
    let history = scene.objects.iter().find(|object| object.kind == ObjectKind::History);
    let is_set_up = |event: &Event| {
        matches!(event.kind, EventKind::Op { kind: OpKind::Spawn | OpKind::AwaitOthers, .. })
            && history.is_some_and(|history| history.created == event.site)
    };
    events.iter().filter(|event| !is_set_up(event)).cloned().collect()
}
