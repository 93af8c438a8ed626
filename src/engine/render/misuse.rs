//! A data race on plain memory, or a use after free, in words.

use super::names::Names;
use super::source_line;
use crate::engine::exec::{Link, Misuse, Origin, Region, Use, UseKind};
use crate::protocol::text::counted;

/// Of each stack.
const MOST_FRAMES: usize = 6;

pub(super) fn row(kind: UseKind) -> &'static str {
    match kind {
        UseKind::Allocation => "allocates the memory",
        UseKind::Read | UseKind::AtomicRead => "READS the memory",
        UseKind::Write | UseKind::AtomicWrite => "WRITES the memory",
        UseKind::Free => "FREES the memory",
    }
}

fn past(kind: UseKind) -> &'static str {
    match kind {
        UseKind::Allocation => "allocated it",
        UseKind::Read => "read it",
        UseKind::Write => "wrote it",
        UseKind::AtomicRead => "read it as an atomic",
        UseKind::AtomicWrite => "wrote it as an atomic",
        UseKind::Free => "freed it",
    }
}

fn memory(misuse: &Misuse, names: &Names<'_>) -> String {
    match misuse.region {
        Region::Heap { size, offset } => {
            let block = format!("a heap block of {}", counted(size as u64, "byte"));
            if offset == 0 {
                block
            } else {
                format!("offset {offset} of {block}")
            }
        }
        Region::Stack(thread) => format!("a variable on the stack of {}", names.thread(thread)),
        Region::ThreadLocals(thread) => format!("a thread-local of {}", names.thread(thread)),
        Region::Statics => match names.of_static(misuse.watch.address) {
            Some(name) => format!("the static {name}"),
            None => "a static".to_owned(),
        },
    }
}

/// Each use with its stack, each line after a line break.
fn uses(misuse: &Misuse, names: &Names<'_>) -> String {
    let lines = |Use { thread, kind, stack }: Use| {
        let frames = names.calls().frames(stack).iter();
        let most = if names.calls().unfolds() { usize::MAX } else { MOST_FRAMES };
        let frames = String::from_iter(frames.take(most).map(|frame| format!("\n      {frame}")));
        format!("\n  {} {}{frames}", names.actor(thread, stack), past(kind))
    };
    [misuse.allocation, misuse.earlier, Some(misuse.later)]
        .into_iter()
        .flatten()
        .map(lines)
        .collect()
}

fn link(link @ Link { store, read, was_released, is_update }: &Link, names: &Names<'_>) -> String {
    let describe = |origin: &Origin, noun| {
        let place = names.calls().frames(origin.stack).first().cloned();
        let place = place.unwrap_or_else(|| format!("at {}", source_line(origin.site)));
        format!("{}'s {:?} {noun} {place}", names.actor(origin.thread, origin.stack), origin.order)
    };
    let noun = if *is_update { "update" } else { "load" };
    let need = match (was_released, link.needs_acquire()) {
        (true, _) => format!("the {noun} needs Acquire"),
        (false, true) => format!("the {noun} needs Acquire, and the store needs Release"),
        (false, false) => "the store needs Release".to_owned(),
    };
    format!("\n  {}\n    read {}\n    {need}", describe(read, noun), describe(store, "store"))
}

fn missing_order(race: &Misuse, names: &Names<'_>) -> String {
    let chain = |chain: &Vec<Link>| String::from_iter(chain.iter().map(|own| link(own, names)));
    match &race.chains[..] {
        // Without a stack the schedule was not watched, and nothing is known.
        [] if race.earlier.is_none_or(|earlier| earlier.stack.is_none()) => String::new(),
        [] => "\nthe second thread read nothing that the first wrote after its access, so they need a \
               lock, a channel, a join or an atomic flag between them"
            .to_owned(),
        chains => format!(
            "\nthis would have ordered them, but is too weak:{}",
            Vec::from_iter(chains.iter().map(chain)).join("\nor this:")
        ),
    }
}

pub(super) fn race(race: &Misuse, names: &Names<'_>) -> String {
    // It is the reader of a race that is made on purpose who knows to distrust the value.
    let accesses = race.earlier.into_iter().chain([race.later]);
    let reader =
        accesses.clone().find(|access| matches!(access.kind, UseKind::Read | UseKind::AtomicRead));
    let accessor =
        reader.into_iter().chain(accesses).find_map(|access| names.accessor(access.stack));
    let advice =
        accessor.map(|path| format!("\nif this race is meant, `--accept-races {path}` accepts it"));
    format!(
        "neither of two accesses to {} happens before the other{}{}{}",
        memory(race, names),
        uses(race, names),
        missing_order(race, names),
        advice.unwrap_or_default()
    )
}

pub(super) fn use_after_free(misuse: &Misuse, names: &Names<'_>) -> String {
    let (thread, memory) =
        (names.actor(misuse.later.thread, misuse.later.stack), memory(misuse, names));
    let what = match misuse.later.kind {
        UseKind::Free => format!("freed {memory} twice (a double free)"),
        _ => format!("used {memory} after it was freed"),
    };
    format!("{thread} {what}{}", uses(misuse, names))
}
