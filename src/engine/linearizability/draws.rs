//! Programs as numbers, from which a strategy gives their operations again.

use super::program::{Place, Program};
use super::{Generator, Model, Subject};
use crate::engine::exec::mix;

/// Where one call's operation comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Draw {
    pub place: Place,
    /// Of the strategy. For one of the last calls, its index among them.
    pub seed: u32,
    /// How it was shrunk: the lengths of runs of simplifying and of complicating, in turn.
    pub runs: Vec<u32>,
}

/// Makes programs of draws.
pub(super) struct Source<'a, M: Model> {
    pub subject: &'a Subject<M>,
    pub generator: &'a Generator<M::Op>,
}

impl Draw {
    /// The same, one step simpler or one step less simple.
    pub fn then(&self, simplifies: bool) -> Self {
        let mut runs = self.runs.clone();
        match (runs.len() % 2 == 1) == simplifies {
            true => *runs.last_mut().expect("shrinking begins by simplifying") += 1,
            false => runs.push(1),
        }
        Self { runs, ..*self }
    }

    fn steps(&self) -> impl Iterator<Item = bool> + '_ {
        let runs = self.runs.iter().zip([true, false].into_iter().cycle());
        runs.flat_map(|(&length, simplifies)| std::iter::repeat_n(simplifies, length as usize))
    }
}

impl<M: Model> Source<'_, M> {
    /// `None` if the strategy cannot be shrunk that way, or there is no such thread or call.
    pub fn op(&self, draw: &Draw) -> Result<Option<M::Op>, String> {
        let thread = match draw.place {
            Place::First => 0,
            Place::Thread(thread) if thread < self.generator.threads => thread,
            Place::Thread(_) => return Ok(None),
            Place::Last => return Ok(self.subject.last.get(draw.seed as usize).cloned()),
        };
        (self.generator.draw)(thread, draw.seed, &mut draw.steps())
    }

    /// `None` if the draws make no program that can run.
    pub fn program(&self, draws: &[Draw]) -> Result<Option<Program<M::Op>>, String> {
        let call = |draw: &Draw| Ok(self.op(draw)?.map(|op| (draw.place, op)));
        let calls = draws.iter().map(call).collect::<Result<Option<Vec<_>>, String>>()?;
        let program = calls.map(|calls| Program::new(self.generator.threads, calls));
        Ok(program.filter(|program| program.can_start(&self.subject.model)))
    }

    /// A program in which each thread, and the part that comes first, has at most `most` calls.
    pub fn generate(&self, seed: u64, most: usize) -> Result<Vec<Draw>, String> {
        let mut count = 0;
        let mut below = |bound: usize| {
            count += 1;
            (mix(mix(seed, count), 0) >> 32) as usize % bound
        };
        let Generator { threads, has_roles, .. } = *self.generator;
        // Each further thread multiplies the schedules, so fewer programs have it.
        let mut used = if has_roles { threads } else { threads.min(2) };
        while used < threads && below(2) == 0 {
            used += 1;
        }
        let mut draws = Vec::new();
        for _ in 0..below(most + 1) {
            draws.push(Draw { place: Place::First, seed: below(1 << 20) as u32, runs: Vec::new() });
            if self.program(&draws)?.is_none() {
                draws.pop();
            }
        }
        for place in (0..used).map(Place::Thread) {
            // A long program holds many short ones.
            for _ in 0..=below(most).max(below(most)) {
                draws.push(Draw { place, seed: below(1 << 20) as u32, runs: Vec::new() });
            }
        }
        let last = |index| Draw { place: Place::Last, seed: index as u32, runs: Vec::new() };
        draws.extend((0..self.subject.last.len()).map(last));
        Ok(draws)
    }
}
