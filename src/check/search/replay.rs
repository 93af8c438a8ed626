//! Running one given schedule.

use std::collections::VecDeque;

use super::{Search, Strategy};
use crate::check::token::short_hash;
use crate::world::{FailureKind, Fault, Move, Observations, Rules, Trail, World};

/// A search of one job, which runs one schedule.
pub(crate) struct Once<J>(pub Option<J>);

impl<J> Search for Once<J> {
    type Job = J;

    fn next_job(&mut self, _: u64) -> Option<(J, u64)> {
        Some((self.0.take()?, 1))
    }

    fn absorb(&mut self, _: J, _: &Observations) {}
}

/// Follows a token exactly, or fails.
pub(crate) struct Replay {
    rules: Rules,
    trail: Trail,
    decisions: u32,
    departures_made: usize,
}

impl Replay {
    pub fn new(rules: Rules, trail: Trail) -> Self {
        Self { rules, trail, decisions: 0, departures_made: 0 }
    }

    pub fn stale() -> Fault {
        let message =
            "the replay token no longer fits: this model does not take the steps that it \
                       records. The code has changed, or the token is from another test. Run the \
                       full check";
        Fault::bare(FailureKind::StaleToken, message)
    }

    /// Whether a schedule that ended with `actual` is the one in `expected`.
    pub fn fits(expected: &Trail, actual: &Trail) -> bool {
        (expected.steps, short_hash(expected.hash), &expected.departures)
            == (actual.steps, short_hash(actual.hash), &actual.departures)
    }

    /// An option that is out of range is not taken, so the trails will differ.
    fn decide(&mut self, options: usize) -> usize {
        if options < 2 {
            return 0;
        }
        self.decisions += 1;
        match self.trail.departures.get(self.departures_made) {
            Some(&(decision, option)) if decision + 1 == self.decisions => {
                self.departures_made += 1;
                Some(option as usize).filter(|&option| option < options).unwrap_or(0)
            }
            _ => 0,
        }
    }
}

impl Strategy for Replay {
    fn begin(&mut self) -> Option<Rules> {
        Some(self.rules)
    }

    fn pick(&mut self, world: &mut World) -> Option<usize> {
        Some(self.decide(world.options.len()))
    }

    fn choose(&mut self, _: &mut World, values: usize) -> usize {
        self.decide(values)
    }

    fn end(&mut self, world: &mut World) {
        if world.fault.is_none() && !Self::fits(&self.trail, &world.pulse.lock().trail) {
            world.fault = Some(Self::stale());
        }
    }
}

/// How far down its list a guide looks for a move that is possible now.
const LOOKAHEAD: usize = 256;

/// Follows an edited list of moves as far as it can, for shrinking.
pub(crate) struct Guide {
    pub rules: Rules,
    pub moves: VecDeque<Move>,
    pub choices: VecDeque<usize>,
}

impl Strategy for Guide {
    fn begin(&mut self) -> Option<Rules> {
        Some(self.rules)
    }

    fn pick(&mut self, world: &mut World) -> Option<usize> {
        let place = |wanted: &Move| world.options.iter().position(|option| option == wanted);
        let next = self
            .moves
            .iter()
            .take(LOOKAHEAD)
            .enumerate()
            .find_map(|(index, wanted)| Some((index, place(wanted)?)));
        Some(next.map_or(0, |(index, option)| {
            self.moves.remove(index);
            option
        }))
    }

    fn choose(&mut self, _: &mut World, values: usize) -> usize {
        self.choices.pop_front().filter(|&value| value < values).unwrap_or(0)
    }

    fn end(&mut self, _: &mut World) {}
}
