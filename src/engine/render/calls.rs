//! Where a step happened, in the user's own lines.
//!
//! Only a schedule of `selvedge test` has stacks. A step inside a dependency then
//! belongs to the user's call that led to it, and a run of such steps is one row.

use std::collections::{BTreeMap, BTreeSet};

use super::source_line;
use crate::engine::exec::{
    Event, EventKind, OpKind, Scene, Stack, StackId, Task, Value, WakeReason,
};
use crate::site::Site;

/// How to read the stacks that a schedule kept.
#[derive(Clone, Copy)]
pub struct Symbols {
    /// The functions at each address, innermost first.
    pub resolve: fn(&[usize]) -> Vec<Vec<Frame>>,
    /// The path of the static at an address.
    pub name_of_static: fn(usize) -> Option<String>,
    /// The path by which the races of an access with this stack can be accepted.
    pub accessor: fn(&[usize]) -> Option<String>,
    /// Each step inside a dependency is shown.
    pub unfolds: bool,
    /// The folder that the user's lines are relative to.
    pub root: &'static str,
}

pub struct Frame {
    /// Its path, with no generic arguments.
    pub function: String,
    /// As `FILE:LINE`. The user's files are relative to the workspace.
    pub line: String,
    pub is_users: bool,
}

/// What one stack says.
#[derive(Clone, Default, PartialEq)]
struct Call {
    /// The user's lines, innermost first.
    users: Vec<String>,
    /// The dependency's function that the first of them called, or its crate if there is none.
    callee: Option<String>,
    /// The innermost line, whoever's it is.
    innermost: Option<String>,
    /// Each function and its line, innermost first. Of a run of dependencies' frames, only the ends.
    frames: Vec<String>,
    task: Option<usize>,
    file: Option<Box<str>>,
}

#[derive(Default)]
pub(super) struct Calls {
    by_address: BTreeMap<usize, Vec<Frame>>,
    by_stack: Vec<Call>,
    unfolds: bool,
}

impl Calls {
    pub fn new(scene: &Scene, Symbols { resolve, unfolds, .. }: Symbols) -> Self {
        if scene.stacks.is_empty() {
            return Self::default();
        }
        let mut addresses =
            BTreeSet::from_iter(scene.stacks.iter().flat_map(|stack| &stack.addresses));
        for Task { function, allocation, first_poll, awaits, .. } in &scene.tasks {
            addresses.extend(
                allocation.iter().flatten().chain(&first_poll.1).chain(awaits).chain([function]),
            );
        }
        let addresses = Vec::from_iter(addresses.into_iter().copied());
        let by_address = BTreeMap::from_iter(addresses.iter().copied().zip(resolve(&addresses)));
        let call = |Stack { addresses, task, file }: &Stack| {
            let frames = addresses.iter().flat_map(|address| &by_address[address]);
            let users: Vec<_> = frames
                .clone()
                .filter(|frame| frame.is_users)
                .map(|frame| frame.line.clone())
                .collect();
            let foreign = frames.clone().take_while(|frame| !frame.is_users);
            // A dependency's macro puts its lines in the user's function.
            let caller = frames
                .clone()
                .find(|frame| frame.is_users)
                .map(|frame| short_path(&frame.function));
            let foreign = foreign.filter(|frame| Some(short_path(&frame.function)) != caller);
            // An inlined function is known by its last name alone.
            let mut paths: Vec<_> = foreign.map(|frame| short_path(&frame.function)).collect();
            let crate_name =
                paths.iter().rev().find(|path| path.len() > 1).map(|path| path[0].to_owned());
            let callee = paths.pop().map(|path| match crate_name {
                Some(name) if users.is_empty() => name,
                Some(name) if path.len() == 1 => format!("{name}::{}", path[0]),
                _ => path.join("::"),
            });
            let innermost = frames.clone().next().map(|frame| frame.line.clone());
            let frames = listed(&Vec::from_iter(frames), unfolds);
            Call { users, callee, innermost, frames, task: *task, file: file.clone() }
        };
        Self { by_stack: scene.stacks.iter().map(call).collect(), by_address, unfolds }
    }

    /// Innermost first. The addresses must be the scene's.
    pub fn frames_at<'a>(&'a self, addresses: &'a [usize]) -> impl Iterator<Item = &'a Frame> {
        addresses.iter().flat_map(|address| &self.by_address[address])
    }

    pub fn task(&self, stack: Option<StackId>) -> Option<usize> {
        self.get(stack)?.task
    }

    pub fn file(&self, stack: Option<StackId>) -> Option<&str> {
        self.get(stack)?.file.as_deref()
    }

    /// The innermost of the user's own.
    pub fn users_line(&self, stack: Option<StackId>) -> Option<&String> {
        self.get(stack)?.users.first()
    }

    fn get(&self, stack: Option<StackId>) -> Option<&Call> {
        self.by_stack.get(stack?.index())
    }

    /// The line that a row shows.
    pub fn line(&self, stack: Option<StackId>, site: Option<Site>) -> Option<String> {
        match self.get(stack) {
            Some(call) if self.unfolds => call.innermost.clone(),
            Some(call) => call.users.first().cloned(),
            None => site.map(source_line),
        }
    }

    /// The dependency's function under which a step is folded.
    pub fn callee(&self, stack: Option<StackId>) -> Option<&str> {
        self.get(stack).filter(|_| !self.unfolds)?.callee.as_deref()
    }

    /// Such as " in flume::Sender::send at src/lib.rs:5".
    pub fn place(&self, stack: Option<StackId>) -> String {
        let Some(call) = self.get(stack) else { return String::new() };
        let callee = call.callee.iter().map(|callee| format!(" in {callee}"));
        callee.chain(call.users.first().map(|line| format!(" at {line}"))).collect()
    }

    pub fn unfolds(&self) -> bool {
        self.unfolds
    }

    pub fn frames(&self, stack: Option<StackId>) -> &[String] {
        self.get(stack).map_or(&[], |call| &call.frames)
    }

    /// Makes each run of one call's steps into one event. Also returns which one each of the `events` is part of.
    pub fn fold(&self, events: &[Event]) -> (Vec<Event>, Vec<usize>) {
        let (mut folded, mut places) = (Vec::<Event>::new(), Vec::new());
        let mut preemptions = Vec::new();
        for event in events {
            let is_ordinary = match event.kind {
                EventKind::Op {
                    result: Some(Value::FailedSpuriously | Value::Error(_)), ..
                } => false,
                EventKind::Op { .. } if self.file(event.stack).is_some() => false,
                EventKind::Op { kind, reason, .. } => {
                    reason == WakeReason::Ready && kind != OpKind::Spawn
                }
                EventKind::SpunAlone(_) => true,
                EventKind::Preempted => {
                    preemptions.push(event.clone());
                    places.push(folded.len());
                    continue;
                }
                _ => false,
            };
            let call = |event: &Event| {
                self.get(event.stack)
                    .map(|call| (event.thread, call.task, &call.users, &call.callee))
            };
            let is_folded = is_ordinary && self.callee(event.stack).is_some();
            match folded.last_mut().filter(|last| is_folded && call(last) == call(event)) {
                // Whoever ran in between did nothing that shows.
                Some(Event { kind: EventKind::Folded(steps), .. }) => *steps += 1,
                _ => {
                    folded.append(&mut preemptions);
                    let kind = if is_folded { EventKind::Folded(1) } else { event.kind.clone() };
                    folded.push(Event { kind, ..*event });
                }
            }
            preemptions.clear();
            places.push(folded.len() - 1);
        }
        (folded, places)
    }
}

/// A registry's folder says nothing that the crate's own does not.
pub(super) fn within_registry(line: &str) -> &str {
    let below = line.split_once("/registry/src/").and_then(|(_, rest)| rest.split_once('/'));
    below.map_or(line, |(_, rest)| rest)
}

/// The user's frames, the innermost frame, and the one that the user's innermost line called.
fn listed(frames: &[&Frame], unfolds: bool) -> Vec<String> {
    let first_own = frames.iter().position(|frame| frame.is_users).unwrap_or(frames.len());
    let is_shown =
        |index: usize| unfolds || frames[index].is_users || index == 0 || index + 1 == first_own;
    let words = |Frame { function, line, .. }: &Frame| {
        let line = within_registry(line);
        match short_path(function).join("::") {
            path if path.is_empty() => format!("at {line}"),
            path => format!("in {path} at {line}"),
        }
    };
    let mut listed = Vec::from_iter(
        (0..frames.len()).filter(|&index| is_shown(index)).map(|index| words(frames[index])),
    );
    listed.dedup();
    listed
}

/// A function's crate, type and name: `["flume", "Sender", "drop"]` for `flume::channel::Sender::drop`.
pub(super) fn short_path(function: &str) -> Vec<&str> {
    let mut path = Vec::from_iter(function.split_terminator("::"));
    if let [_, .., owner, _] = path[..] {
        let kept = if owner.starts_with(char::is_uppercase) { 2 } else { 1 };
        path.drain(1..path.len() - kept);
    }
    path
}
