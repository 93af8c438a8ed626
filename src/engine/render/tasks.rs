//! The tasks of an unmodified test: their names, and the `.await`s at which they are stuck.

use std::path::Path;

use super::calls::{short_path, within_registry, Calls};
use super::{source, Frame, Pending, Symbols};
use crate::engine::exec::{CaughtPanic, Panic, Scene, Task, ThreadId};
use crate::protocol::text::counted;

/// A short report lists so many `.await`s.
const MOST_PENDING: usize = 8;

#[derive(Default)]
pub(super) struct Tasks {
    /// By the scene's index.
    all: Vec<Known>,
    /// Of those that were spawned. Their columns follow the threads'.
    names: Vec<String>,
    root: &'static str,
}

struct Known {
    /// A future that a thread blocks on has that thread's.
    column: usize,
    /// Its function, and the user's line that spawned it.
    origin: (String, Option<String>),
    /// Each line, and whether it is the user's.
    awaits: Vec<(String, bool)>,
}

fn users_lines<'a>(calls: &'a Calls, stack: &'a [usize]) -> Vec<&'a String> {
    calls.frames_at(stack).filter(|frame| frame.is_users).map(|frame| &frame.line).collect()
}

/// The thread that blocks on it. That is so if it is on a stack, or if the call that allocated it polls it too.
fn owner(
    Task { is_spawned, allocation, first_poll: (thread, poll), .. }: &Task,
    calls: &Calls,
) -> Option<ThreadId> {
    let Some(allocation) = allocation else { return Some(*thread) };
    let (allocating, polling) = (users_lines(calls, allocation), users_lines(calls, poll));
    (!is_spawned && !allocating.is_empty() && allocating == polling).then_some(*thread)
}

fn function_of(task: &Task, calls: &Calls) -> String {
    match calls.frames_at(std::slice::from_ref(&task.function)).next() {
        Some(Frame { line, is_users: true, .. }) if task.is_block => {
            format!("async@{}", line.rsplit('/').next().unwrap_or_default())
        }
        Some(Frame { function, is_users: true, .. }) => {
            function.rsplit("::").next().unwrap_or_default().to_owned()
        }
        Some(Frame { function, .. }) => short_path(function).join("::"),
        None => "task".to_owned(),
    }
}

impl Tasks {
    pub fn new(scene: &Scene, calls: &Calls, root: &'static str) -> Self {
        let mut tasks = Self { root, ..Self::default() };
        let mut taken = Vec::from_iter(
            scene.threads.iter().flatten().map(|name| name.to_string()).chain(["main".to_owned()]),
        );
        for task in &scene.tasks {
            let (function, owner) = (function_of(task, calls), owner(task, calls));
            let column = owner.map_or(scene.threads.len() + tasks.names.len(), ThreadId::index);
            if owner.is_none() {
                tasks.names.push(match taken.iter().filter(|&name| *name == function).count() {
                    0 => function.clone(),
                    count => format!("{function}#{}", count + 1),
                });
                taken.push(function.clone());
            }
            let allocation = task.allocation.as_deref().filter(|_| owner.is_none());
            let spawned =
                allocation.and_then(|stack| Some((*users_lines(calls, stack).first()?).clone()));
            let line = |address| {
                let frame = calls.frames_at(std::slice::from_ref(address)).next()?;
                // A thread that blocks on a dependency's future waits at the user's line that called it.
                let caller = users_lines(calls, &task.first_poll.1)
                    .first()
                    .copied()
                    .filter(|_| owner.is_some() && !frame.is_users);
                Some((caller.unwrap_or(&frame.line).clone(), frame.is_users || caller.is_some()))
            };
            tasks.all.push(Known {
                column,
                origin: (function, spawned),
                awaits: task.awaits.iter().filter_map(line).collect(),
            });
        }
        tasks
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn column(&self, task: usize) -> Option<usize> {
        Some(self.all.get(task)?.column)
    }

    pub fn spawned_at(&self, column: usize) -> Option<&String> {
        self.all.iter().find(|task| task.column == column)?.origin.1.as_ref()
    }

    /// Whether this is the column of a task, or of a thread that blocks on one.
    pub fn is_column(&self, column: usize) -> bool {
        self.all.iter().any(|task| task.column == column)
    }

    /// Whether this is the column of a pending task, or of a thread that blocks on one.
    pub fn is_pending(&self, column: usize) -> bool {
        self.all.iter().any(|task| task.column == column && !task.awaits.is_empty())
    }

    /// The user's lines at which tasks are pending.
    pub fn awaited_lines(&self) -> impl Iterator<Item = &String> {
        self.all
            .iter()
            .flat_map(|task| &task.awaits)
            .filter(|(_, is_users)| *is_users)
            .map(|(line, _)| line)
    }

    /// Tasks that differ only in their number share an entry. The user's come first.
    pub fn pending(&self, columns: &[String], verb: &str, is_short: bool) -> Vec<Pending> {
        let mut groups: Vec<(&Known, &(String, bool), u64)> = Vec::new();
        for task in &self.all {
            for line in &task.awaits {
                let is_alike = |(first, known, _): &&mut (&Known, _, _)| {
                    (&first.origin, *known) == (&task.origin, line)
                        && (first.origin.1.is_some() || first.column == task.column)
                };
                match groups.iter_mut().find(is_alike) {
                    Some((first, _, count)) => *count += u64::from(first.column != task.column),
                    None => groups.push((task, line, 0)),
                }
            }
        }
        groups.sort_by_key(|(_, (_, is_users), _)| !is_users);
        let entry = |&(task, (line, _), others): &(&Known, &(String, bool), u64)| {
            let spawned = task.origin.1.as_ref().map(|line| format!(", spawned at {line},"));
            let others = (others > 0).then(|| format!(" (and {others} more like it)"));
            let (name, place) = (&columns[task.column], within_registry(line));
            Pending {
                words: format!(
                    "{name}{} {verb} {place}{}",
                    spawned.unwrap_or_default(),
                    others.unwrap_or_default()
                ),
                source: source::text_in(Path::new(self.root), line),
            }
        };
        let (listed, rest) =
            groups.split_at(if is_short { groups.len().min(MOST_PENDING) } else { groups.len() });
        let more = rest.iter().map(|(.., others)| others + 1).sum();
        let more = (more > 0).then(|| Pending {
            words: format!("and {}", counted(more, "other pending task")),
            source: None,
        });
        listed.iter().map(entry).chain(more).collect()
    }
}

/// The panics that a runtime caught in a task, and then dropped itself or never gave to anyone.
pub(crate) fn unawaited_panics(caught: &[CaughtPanic], symbols: Symbols) -> Vec<&Panic> {
    if caught.is_empty() {
        return Vec::new();
    }
    let stacks = caught.iter().flat_map(|own| [Some(&own.catcher), own.dropper.as_ref()]).flatten();
    let addresses = Vec::from_iter(stacks.flatten().copied());
    let frames =
        std::collections::BTreeMap::from_iter(addresses.iter().zip((symbols.resolve)(&addresses)));
    let innermost = |stack: &[usize]| stack.iter().flat_map(|address| &frames[address]).next();
    let is_in_runtime =
        |frame: &Frame| !frame.is_users && frame.function.to_lowercase().contains("task");
    let crate_of = |frame: &Frame| frame.function.split("::").next().map(str::to_owned);
    let is_unawaited = |own: &&CaughtPanic| {
        innermost(&own.catcher).filter(|frame| is_in_runtime(frame)).is_some_and(|catcher| {
            match &own.dropper {
                Some(dropper) => innermost(dropper)
                    .is_some_and(|frame| !frame.is_users && crate_of(frame) == crate_of(catcher)),
                None => true,
            }
        })
    };
    let mut panics = Vec::from_iter(caught.iter().filter(is_unawaited).map(|own| &own.panic));
    panics.sort_by_key(|panic| &panic.location);
    panics.dedup_by_key(|panic| &panic.location);
    panics
}
