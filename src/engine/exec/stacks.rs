//! Call stacks, by which a report finds the user's line behind a dependency's step.

use super::fault::Panic;
use super::ids::ThreadId;
use super::map::Map;

/// Taking a stack is slow, so of a long schedule only this many steps at each end have one.
const STEPS_AT_EACH_END: u32 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackId(u32);

impl StackId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Return addresses, innermost first.
    pub addresses: Box<[usize]>,
    /// The task that the thread was polling, as an index into the scene's.
    pub task: Option<usize>,
    /// The file that its system call names.
    pub file: Option<Box<str>>,
}

/// A future that a runtime polls by itself, or that a thread blocks on. Only addresses are known of it.
#[derive(Clone, Debug)]
pub struct Task {
    /// Within its `async` function or block. That is the first of the user's to be polled, if any was.
    pub function: usize,
    pub is_block: bool,
    /// A runtime is known to have it as a task of its own.
    pub is_spawned: bool,
    /// The stack that allocated it. It has none if it is on a thread's stack.
    pub allocation: Option<Box<[usize]>>,
    /// The thread and the stack of its first poll.
    pub first_poll: (ThreadId, Box<[usize]>),
    /// If it was pending at the fault, its innermost `.await`s of the user's, or else its outermost.
    pub awaits: Vec<usize>,
}

/// A panic that ended in a `catch_unwind`.
#[derive(Clone, Debug)]
pub struct CaughtPanic {
    pub panic: Panic,
    /// The stacks that caught it, and that dropped its payload.
    pub catcher: Box<[usize]>,
    pub dropper: Option<Box<[usize]>>,
}

pub struct Stacks {
    /// Gives the calling thread's.
    capture: fn() -> Stack,
    steps_expected: u32,
    known: Map<Stack, StackId>,
}

impl Stacks {
    pub fn new(capture: fn() -> Stack, steps_expected: u32) -> Self {
        Self { capture, steps_expected, known: Map::default() }
    }

    pub(super) fn capture(&mut self, step: u32, is_needed: bool) -> Option<StackId> {
        let from_an_end = step.min(self.steps_expected.saturating_sub(step));
        (is_needed || from_an_end < STEPS_AT_EACH_END).then(|| self.add((self.capture)()))
    }

    pub(super) fn capture_with(&mut self, file: Box<str>) -> StackId {
        self.add(Stack { file: Some(file), ..(self.capture)() })
    }

    fn add(&mut self, stack: Stack) -> StackId {
        let next = StackId(self.known.len() as u32);
        *self.known.entry(stack).or_insert(next)
    }

    pub(super) fn into_list(self) -> Vec<Stack> {
        let mut stacks = vec![Stack::default(); self.known.len()];
        self.known.into_iter().for_each(|(stack, id)| stacks[id.index()] = stack);
        stacks
    }
}
