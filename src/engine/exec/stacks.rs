//! Call stacks, by which a report finds the user's line behind a dependency's step.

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

pub struct Stacks {
    /// Gives the calling thread's return addresses, innermost first.
    capture: fn() -> Box<[usize]>,
    steps_expected: u32,
    known: Map<Box<[usize]>, StackId>,
}

impl Stacks {
    pub fn new(capture: fn() -> Box<[usize]>, steps_expected: u32) -> Self {
        Self { capture, steps_expected, known: Map::default() }
    }

    pub(super) fn capture(&mut self, step: u32, is_needed: bool) -> Option<StackId> {
        let from_an_end = step.min(self.steps_expected.saturating_sub(step));
        let next = StackId(self.known.len() as u32);
        (is_needed || from_an_end < STEPS_AT_EACH_END)
            .then(|| *self.known.entry((self.capture)()).or_insert(next))
    }

    pub(super) fn into_list(self) -> Vec<Box<[usize]>> {
        let mut stacks = vec![Box::default(); self.known.len()];
        self.known.into_iter().for_each(|(stack, id)| stacks[id.index()] = stack);
        stacks
    }
}
