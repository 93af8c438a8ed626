//! Running one given schedule.

use std::collections::VecDeque;

use super::{Search, Strategy};
use crate::engine::exec::{
    Cause, Choice, DecisionLog, Divergence, Execution, Observations, Semantics, Transition,
};
use crate::engine::wire::wire;

/// A search of one job, which runs one schedule.
pub struct Once<J>(pub Option<J>);

impl<J> Search for Once<J> {
    type Job = J;

    fn next_job(&mut self, _: u64) -> Option<(J, u64)> {
        Some((self.0.take()?, 1))
    }

    fn absorb(&mut self, _: J, _: &Observations) {}
}

/// Follows a decision log exactly, or fails.
pub struct Replay {
    semantics: Semantics,
    log: DecisionLog,
    decisions: u32,
    departures_made: usize,
}

wire!(struct Replay { semantics, log, decisions, departures_made });

impl Replay {
    pub fn new(semantics: Semantics, log: DecisionLog) -> Self {
        Self { semantics, log, decisions: 0, departures_made: 0 }
    }

    /// An option that is out of range is not taken, so the logs will differ.
    fn decide(&mut self, options: usize) -> usize {
        if options < 2 {
            return 0;
        }
        self.decisions += 1;
        match self.log.departures().get(self.departures_made) {
            Some(&(decision, option)) if decision + 1 == self.decisions => {
                self.departures_made += 1;
                Some(option as usize).filter(|&option| option < options).unwrap_or(0)
            }
            _ => 0,
        }
    }
}

impl Strategy for Replay {
    fn begin(&mut self) -> Option<Semantics> {
        Some(self.semantics)
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        Ok(self.decide(execution.options().len()))
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        Ok(self.decide(choice.values()))
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        self.log.matches(&execution.log()).then_some(()).ok_or(Cause::StaleToken)
    }
}

/// How far down its list a lenient replay looks for a transition that is possible now.
const LOOKAHEAD: usize = 256;

/// Follows an edited list of transitions as far as it can, for shrinking.
pub struct LenientReplay {
    semantics: Semantics,
    transitions: VecDeque<Transition>,
    choices: VecDeque<usize>,
}

wire!(struct LenientReplay { semantics, transitions, choices });

impl LenientReplay {
    pub fn new(semantics: Semantics, transitions: Vec<Transition>, choices: Vec<usize>) -> Self {
        Self { semantics, transitions: transitions.into(), choices: choices.into() }
    }
}

impl Strategy for LenientReplay {
    fn begin(&mut self) -> Option<Semantics> {
        Some(self.semantics)
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let place =
            |wanted: &Transition| execution.options().iter().position(|option| option == wanted);
        let mut upcoming = self.transitions.iter().take(LOOKAHEAD).enumerate();
        let Some((index, option)) =
            upcoming.find_map(|(index, wanted)| Some((index, place(wanted)?)))
        else {
            return Ok(0);
        };
        self.transitions.remove(index);
        Ok(option)
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        Ok(self.choices.pop_front().filter(|&value| value < choice.values()).unwrap_or(0))
    }
}
