//! The schedules near one whose decisions were made under other rules.
//!
//! A change of rules adds or removes decisions and options, so the departures from the first
//! option are still roughly right. The first schedule follows them as they are, and each later
//! one follows them after a few random edits.

use std::ops::Range;

use fastrand::Rng;

use super::priorities::below;
use super::{Search, Strategy};
use crate::engine::exec::{
    mix, sorted_by, Cause, Choice, Divergence, Execution, Observations, Semantics,
};
use crate::engine::wire::wire;

const SCHEDULES_PER_JOB: u64 = 50;
const MOST_EDITS: usize = 3;
const LONGEST_SHIFT: usize = 4;
const MOST_OPTIONS: usize = 4;

/// The number of a decision, and the option that it takes.
type Departure = (u32, u32);

pub struct Around {
    semantics: Semantics,
    departures: Vec<Departure>,
    issued: u64,
}

pub struct Neighbours {
    semantics: Semantics,
    original: Vec<Departure>,
    numbers: Range<u64>,
    /// This schedule's departures that are still to come, latest first.
    upcoming: Vec<Departure>,
    decisions: u32,
}

wire!(struct Neighbours { semantics, original, numbers, upcoming, decisions });

impl Around {
    pub fn new(semantics: Semantics, departures: &[Departure]) -> Self {
        Self { semantics, departures: departures.to_vec(), issued: 0 }
    }
}

impl Search for Around {
    type Job = Neighbours;

    fn next_job(&mut self, available: u64) -> Option<(Neighbours, u64)> {
        let count = available.min(SCHEDULES_PER_JOB);
        let numbers = self.issued..self.issued + count;
        self.issued += count;
        let (semantics, original) = (self.semantics, self.departures.clone());
        let job = Neighbours { semantics, original, numbers, upcoming: Vec::new(), decisions: 0 };
        Some((job, count))
    }

    fn absorb(&mut self, _: Neighbours, _: &Observations) {}
}

/// `decisions` is about how many a schedule has.
fn edit(departures: &mut Vec<Departure>, decisions: u32, rng: &mut Rng) {
    let option = 1 + below(rng, MOST_OPTIONS) as u32;
    let shift = 1 + below(rng, LONGEST_SHIFT) as u32;
    let place = below(rng, departures.len().max(1));
    match (below(rng, 5), &mut departures[place..]) {
        (0, later @ [_, ..]) => later.iter_mut().for_each(|(at, _)| *at = at.saturating_add(shift)),
        (1, later @ [_, ..]) => later.iter_mut().for_each(|(at, _)| *at = at.saturating_sub(shift)),
        (2, [(_, taken), ..]) => *taken = option,
        (3, [_, ..]) => _ = departures.remove(place),
        _ => departures.push((below(rng, decisions as usize + 1) as u32, option)),
    }
    *departures = sorted_by(std::mem::take(departures), |&(decision, _)| decision.into());
}

impl Neighbours {
    fn decide(&mut self, options: usize) -> usize {
        if options < 2 {
            return 0;
        }
        self.decisions += 1;
        let due = self.upcoming.pop_if(|(decision, _)| *decision < self.decisions);
        due.map_or(0, |(_, option)| (option as usize).min(options - 1))
    }
}

impl Strategy for Neighbours {
    fn begin(&mut self) -> Option<Semantics> {
        let number = self.numbers.next()?;
        let mut rng = Rng::with_seed(mix(1, number));
        self.upcoming.clone_from(&self.original);
        let last = self.original.last().map_or(0, |&(decision, _)| decision);
        let edits = if number == 0 { 0 } else { 1 + below(&mut rng, MOST_EDITS) };
        (0..edits).for_each(|_| edit(&mut self.upcoming, self.decisions.max(last), &mut rng));
        self.upcoming.reverse();
        self.decisions = 0;
        Some(self.semantics)
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        Ok(self.decide(execution.options().len()))
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        Ok(self.decide(choice.values()))
    }

    fn end(&mut self, execution: &Execution) -> Result<(), Cause> {
        self.semantics.refinements = execution.needed_semantics().refinements;
        Ok(())
    }
}
