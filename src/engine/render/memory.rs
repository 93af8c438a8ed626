//! Stale reads, data races and leaks in words.

use super::calls::within_registry;
use super::names::Names;
use super::words::doing;
use crate::engine::exec::{
    Cause, Event, EventKind, Miss, ObjectId, ObjectKind, Rules, Scene, StackId, Touch,
};
use crate::site::Site;

/// A message explains only the latest ones.
const MOST_MISSES: usize = 4;

const UNSEEN_ARC: &str = "if the model relies on an `Arc` to order these, use \
                          `sim::sync::counted::Arc`: the search cannot see std's";

const UNSEEN_ORDER: &str = "this is a false alarm only if C's atomics order these, or the method \
    `read_volatile` does, on a type of an odd size; in place of that, call `ptr::read_volatile`";

const REUSE: &str =
    "in this schedule the address of freed memory is given out again at once, as real \
                     allocators do, so two equal pointers may be to different objects";

fn place(site: Option<Site>, stack: Option<StackId>, names: &Names<'_>) -> String {
    let own = site
        .map(|site| format!(" at {}", within_registry(&super::source_line(site))))
        .unwrap_or_default();
    match names.calls().callee(stack) {
        Some(_) => format!("{own},{}", names.calls().place(stack)),
        None => own,
    }
}

/// The row that follows the operation's own.
pub(super) fn miss_row(miss: &Miss, names: &Names<'_>) -> String {
    let whose =
        miss.origin.map(|origin| format!("{}'s ", names.actor(origin.thread, origin.stack)));
    let verb = if miss.read.is_some() { "STALE: misses" } else { "OVERWRITTEN: comes before" };
    format!("{verb} {}store of {}", whose.unwrap_or_default(), names.value(miss.newer))
}

fn miss_lines(event: &Event, miss: &Miss, names: &Names<'_>) -> String {
    let (thread, object) = (names.actor(event.thread, event.stack), names.object(miss.object));
    let (order, at) = (miss.order, place(event.site, event.stack, names));
    let own = match miss.read {
        Some(value) => format!(
            "{thread} read a stale {} from {object} ({order:?}){at}\n  it missed",
            names.value(value).trim_start_matches("a ")
        ),
        None => format!("{thread} stored to {object} ({order:?}){at}\n  that came before"),
    };
    let newer = names.value(miss.newer);
    match miss.origin {
        Some(origin) => format!(
            "{own} the store of {newer} by {} ({:?}){}",
            names.actor(origin.thread, origin.stack),
            origin.order,
            place(Some(origin.site), origin.stack, names)
        ),
        None => format!("{own} the store of {newer}"),
    }
}

/// What a failure's message goes on to say about memory, each line after a line break.
pub(super) fn sequel(scene: &Scene, cause: &Cause, names: &Names<'_>) -> String {
    let misses = scene.events.iter().filter_map(|event| match &event.kind {
        EventKind::Stale(miss) => Some((event, miss)),
        _ => None,
    });
    let misses: Vec<_> = misses.collect();
    let latest = &misses[misses.len().saturating_sub(MOST_MISSES)..];
    let mut lines: Vec<_> =
        latest.iter().map(|(event, miss)| miss_lines(event, miss, names)).collect();
    let is_weak = !lines.is_empty() || matches!(cause, Cause::DataRace { .. });
    if is_weak && scene.semantics.rules == Rules::Model && !scene.has_counted_arc() {
        lines.push(UNSEEN_ARC.to_owned());
    }
    lines.extend(
        (!misses.is_empty() && scene.semantics.rules.sees_std()).then(|| UNSEEN_ORDER.to_owned()),
    );
    let may_need_reuse =
        scene.semantics.reuses_addresses && !matches!(cause, Cause::Unsupported { .. });
    lines.extend(may_need_reuse.then(|| REUSE.to_owned()));
    lines.iter().map(|line| format!("\n{line}")).collect()
}

pub(super) fn data_race(object: ObjectId, accesses: [&Touch; 2], names: &Names<'_>) -> String {
    let [earlier, later] = accesses.map(|Touch { thread, op, stack, .. }| {
        let at = place(Some(op.site), *stack, names);
        format!("{} {} it{at}", names.thread(*thread), doing(op.kind))
    });
    format!(
        "neither of two accesses to {} happens before the other\n  {earlier}\n  {later}",
        names.object(object)
    )
}

pub(super) fn leak(object: ObjectId, names: &Names<'_>) -> String {
    let what = if names.kind(object) == ObjectKind::Channel { "a message" } else { "an owner" };
    format!(
        "{} still has {what}, though every thread has finished: look for a cycle, a \
         `mem::forget`, an `into_raw` or a static",
        names.object(object)
    )
}
