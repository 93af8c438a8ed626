//! An injected fault in words, and the timeouts that a pass has not raced.

use std::collections::BTreeSet;
use std::io;

use super::calls::within_registry;
use super::names::Names;
use super::{source_line, FailureKind};
use crate::engine::exec::{Cause, Injected, LongTimeout, Mishap, Sequel};

/// Such as "its read fails with …".
pub(super) fn what(Injected { mishap, call, .. }: &Injected) -> String {
    let call = call.map_or("wait", |name| *name);
    match mishap {
        Mishap::Timeout => format!("its {call} times out"),
        Mishap::Timeouts => {
            format!("its {call} times out, and a minute passes")
        }
        Mishap::Error(number) => {
            format!("its {call} fails with \"{}\"", io::Error::from_raw_os_error(*number))
        }
        Mishap::Reset => format!("its {call} finds the connection reset"),
        Mishap::Short => format!("its {call} is short"),
        Mishap::Interruption => format!("its {call} is interrupted"),
        Mishap::NoThread => "it cannot start a thread".to_owned(),
    }
}

/// The fault, and then what the test saw: a failure of this `kind`, which has the `message`.
pub(super) fn with_fault(
    injected: &Injected,
    cause: &Cause,
    (kind, message): (FailureKind, String),
    names: &Names<'_>,
) -> (FailureKind, String) {
    let (kind, outcome) = match cause {
        Cause::Unsupported { .. } | Cause::OutOfTime | Cause::Engine(_) => {
            return (kind, format!("{message}, after an injected fault"))
        }
        Cause::Panic { sequel: None, .. } if injected.has_hung => {
            (FailureKind::Deadlock, "the test then hung, until a second timeout ended that:")
        }
        Cause::Panic { sequel: None, .. } => {
            (FailureKind::LostError, "the test reported no error; instead:")
        }
        Cause::Panic { sequel: Some(Sequel::Deadlock | Sequel::Livelock), .. } => {
            (FailureKind::Deadlock, "the test then hung as it unwound:")
        }
        _ => (kind, "then:"),
    };
    let (actor, place) =
        (names.actor(injected.thread, injected.stack), names.calls().place(injected.stack));
    (
        kind,
        format!("a fault was injected in {actor}{place}: {}\n{outcome}\n{message}", what(injected)),
    )
}

/// Of those that have not fired: the user's own lines, and then each dependency or system call once.
pub(crate) fn long_timeouts(timeouts: &[LongTimeout]) -> Vec<String> {
    let name = |&LongTimeout { site, call, .. }: &LongTimeout| match (call, source_line(site)) {
        (Some(call), _) => (true, (*call).to_owned()),
        (None, line) if within_registry(&line) != line => {
            (true, within_registry(&line).split('/').next().unwrap_or_default().to_owned())
        }
        (None, line) => (line.starts_with('/'), line),
    };
    BTreeSet::from_iter(timeouts.iter().filter(|own| !own.has_fired).map(name))
        .into_iter()
        .map(|(_, name)| name)
        .collect()
}
