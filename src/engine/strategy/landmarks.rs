//! A schedule in terms that outlast edits to the code, and the schedules near it.
//!
//! A token numbers its decisions, so one added operation shifts all that follow. A landmark instead says "the
//! third time that this thread is about to write in this file", counted from the departure before it. Steps of
//! other threads, or in other files, do not shift that. Regression files store landmarks, so a change to a hash
//! here needs a new version of those.

use std::ops::Range;

use fastrand::Rng;

use super::priorities::below;
use super::{Replay, Search, Strategy};
use crate::engine::exec::{
    mix, Cause, Choice, Divergence, Execution, Map, Observations, Semantics, Transition, WakeReason,
};
use crate::engine::wire::wire;

const MOST_EDITS: usize = 2;

/// A decision that did not take its first option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landmark {
    /// A hash of what was to be decided.
    pub decision: u32,
    /// How many with that hash came between the last landmark and this.
    pub skipped: u32,
    /// A hash of the transition that was taken, or the value that was chosen.
    pub taken: u32,
}

wire!(plain Landmark);

fn short(hash: u64) -> u32 {
    (hash >> 48) as u32
}

fn hash_of_option(execution: &Execution, option: Transition) -> u32 {
    let reason = match option.reason {
        WakeReason::Ready => 1,
        WakeReason::Timeout(_) => 2,
        WakeReason::Spurious => 3,
        WakeReason::Idle => 4,
    };
    short(mix(execution.key(option.thread), reason))
}

/// Lines are left out, and so is the folder that has a dependency's version.
fn hash_of_step(execution: &Execution, option: Transition) -> u32 {
    let file = execution.next_op(option.thread).map_or("", |op| op.site.file());
    let name = file.rsplit('/').take(2).flat_map(str::bytes).chain([file.starts_with('/').into()]);
    let accesses = execution.footprint_of(option).map_or(&[][..], |own| own.accesses());
    let start = mix(
        hash_of_option(execution, option).into(),
        accesses.iter().any(|access| access.writes).into(),
    );
    short(name.fold(start, |hash, byte| mix(hash, byte.into())))
}

/// A choice is known by the step that it follows.
fn hash_of_choice(step: u32, choice: Choice) -> u32 {
    let kind = match choice {
        Choice::Value(_) => 1,
        Choice::Spin(_) => 2,
        Choice::Turns(_) => 3,
        Choice::Delay => 4,
        Choice::Weak { .. } => 5,
    };
    short(mix(step.into(), kind))
}

/// A search of one schedule, which finds the landmarks of a replay.
pub struct Survey {
    job: Option<Surveying>,
    landmarks: Vec<Landmark>,
}

pub struct Surveying {
    replay: Replay,
    landmarks: Vec<Landmark>,
    /// Of each kind of decision, since the last landmark.
    counts: Map<u32, u32>,
    step: u32,
}

wire!(struct Surveying { replay, landmarks; default counts, step });

impl Survey {
    pub fn new(replay: Replay) -> Self {
        let job = Surveying { replay, landmarks: Vec::new(), counts: Map::default(), step: 0 };
        Self { job: Some(job), landmarks: Vec::new() }
    }

    pub fn into_landmarks(self) -> Vec<Landmark> {
        self.landmarks
    }
}

impl Search for Survey {
    type Job = Surveying;

    fn next_job(&mut self, _: u64) -> Option<(Surveying, u64)> {
        Some((self.job.take()?, 1))
    }

    fn absorb(&mut self, job: Surveying, _: &Observations) {
        self.landmarks = job.landmarks;
    }
}

impl Surveying {
    fn note(&mut self, decision: u32, taken: Option<u32>) {
        let count = self.counts.entry(decision).or_default();
        let Some(taken) = taken else { return *count += 1 };
        self.landmarks.push(Landmark { decision, skipped: *count, taken });
        self.counts.clear();
    }
}

impl Strategy for Surveying {
    fn begin(&mut self) -> Option<Semantics> {
        self.replay.begin()
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let (option, options) = (self.replay.pick(execution)?, execution.options());
        self.note(
            hash_of_step(execution, options[0]),
            (option > 0).then(|| hash_of_option(execution, options[option])),
        );
        self.step = hash_of_step(execution, options[option]);
        Ok(option)
    }

    fn choose(&mut self, execution: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let value = self.replay.choose(execution, choice)?;
        self.note(hash_of_choice(self.step, choice), (value > 0).then_some(value as u32));
        Ok(value)
    }
}

/// The first schedule follows the landmarks as they are, and each later one after a few random edits.
pub struct ByLandmarks {
    semantics: Semantics,
    landmarks: Vec<Landmark>,
    issued: u64,
}

pub struct Following {
    semantics: Semantics,
    original: Vec<Landmark>,
    numbers: Range<u64>,
    /// Those that this schedule has not come to, latest first.
    upcoming: Vec<Landmark>,
    /// How many the first schedule passed. An edit to the code most likely matters where that one got lost.
    passed: Option<usize>,
    step: u32,
}

wire!(struct Following { semantics, original, numbers, upcoming, passed, step });

impl ByLandmarks {
    pub fn new(semantics: Semantics, landmarks: &[Landmark]) -> Self {
        Self { semantics, landmarks: landmarks.to_vec(), issued: 0 }
    }
}

impl Search for ByLandmarks {
    type Job = Following;

    fn next_job(&mut self, available: u64) -> Option<(Following, u64)> {
        let (semantics, original) = (self.semantics, self.landmarks.clone());
        let numbers = self.issued..self.issued + available;
        self.issued = numbers.end;
        Some((
            Following { semantics, original, numbers, upcoming: Vec::new(), passed: None, step: 0 },
            available,
        ))
    }

    fn absorb(&mut self, _: Following, _: &Observations) {}
}

impl Following {
    /// What to take, if this decision is the next landmark.
    fn arrive(&mut self, decision: u32) -> Option<u32> {
        let next = self.upcoming.last_mut().filter(|next| next.decision == decision)?;
        match next.skipped.checked_sub(1) {
            Some(left) => next.skipped = left,
            None => return self.upcoming.pop().map(|landmark| landmark.taken),
        }
        None
    }

    fn edit(&mut self, rng: &mut Rng) {
        let length = self.upcoming.len();
        let place = match self.passed.filter(|&passed| passed < length && rng.bool()) {
            Some(passed) => passed.saturating_sub(below(rng, 2)),
            None => below(rng, length.max(1)),
        };
        let Some(Landmark { skipped, .. }) = self.upcoming.get_mut(place) else { return };
        let shift = 1 + below(rng, 2) as u32;
        match below(rng, 3) {
            0 => *skipped = skipped.saturating_add(shift),
            1 if *skipped > 0 => *skipped = skipped.saturating_sub(shift),
            _ => _ = self.upcoming.remove(place),
        }
    }
}

impl Strategy for Following {
    fn begin(&mut self) -> Option<Semantics> {
        let number = self.numbers.next()?;
        let mut rng = Rng::with_seed(mix(1, number));
        self.upcoming.clone_from(&self.original);
        let edits = if number == 0 { 0 } else { 1 + below(&mut rng, MOST_EDITS) };
        (0..edits).for_each(|_| self.edit(&mut rng));
        self.upcoming.reverse();
        self.step = 0;
        Some(self.semantics)
    }

    fn pick(&mut self, execution: &Execution) -> Result<usize, Divergence> {
        let options = execution.options();
        let taken = self.arrive(hash_of_step(execution, options[0]));
        let option = taken.and_then(|taken| {
            options.iter().position(|&option| hash_of_option(execution, option) == taken)
        });
        self.step = hash_of_step(execution, options[option.unwrap_or(0)]);
        Ok(option.unwrap_or(0))
    }

    fn choose(&mut self, _: &Execution, choice: Choice) -> Result<usize, Divergence> {
        let taken = self.arrive(hash_of_choice(self.step, choice));
        Ok(taken.map_or(0, |value| (value as usize).min(choice.values() - 1)))
    }

    fn end(&mut self, _: &Execution) -> Result<(), Cause> {
        self.passed.get_or_insert(self.original.len() - self.upcoming.len());
        Ok(())
    }
}
