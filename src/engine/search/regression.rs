//! A failure that was recorded, and looking for it again after the code has changed.

use super::token::{decode, encode, Token};
use crate::engine::exec::Semantics;
use crate::engine::executor::{explore, Expected, Outcome, Plan, Portable};
use crate::engine::strategy::{Around, ByLandmarks, Landmark, Replay, Search, Survey};

/// Of the checksum of the landmarks. It is that of the regression file.
const VERSION: u32 = 1;
/// The schedules around the landmarks, and around the token's own decisions.
const BY_LANDMARKS: u64 = 20;
const BY_DECISIONS: u64 = 4;

pub(crate) struct Regression {
    token: Token,
    landmarks: Vec<Landmark>,
}

/// The landmarks of a token's schedule, as a regression file has them.
pub(crate) fn landmarks_of(token: &Token, plan: &Plan<'_>) -> String {
    let mut survey = Survey::new(Replay::new(token.semantics, token.log.clone()));
    let expected =
        Expected::Repeat { steps: token.log.steps(), ends_computing: token.ends_computing };
    explore(
        &mut survey,
        &Plan { deadline: None, workers: 1, max_schedules: 1, expected, ..plan.clone() },
    );
    let numbers =
        survey.into_landmarks().into_iter().flat_map(|own| [own.decision, own.skipped, own.taken]);
    encode(VERSION, numbers.collect())
}

impl Regression {
    pub fn parse(token: &str, landmarks: &str) -> Result<Self, String> {
        let numbers = decode(VERSION, landmarks).filter(|numbers| numbers.len().is_multiple_of(3));
        let numbers = numbers.ok_or("part of its landmarks is missing or mistyped")?;
        let landmark =
            |&[decision, skipped, taken]: &[u32; 3]| Landmark { decision, skipped, taken };
        Ok(Self {
            token: token.parse()?,
            landmarks: numbers.as_chunks().0.iter().map(landmark).collect(),
        })
    }

    pub fn has_fault(&self) -> bool {
        self.token.semantics.injection.is_some()
    }

    /// Runs its schedule and those around it, until one fails. They have the settings that it was found with,
    /// but the limit on steps and the race detector are as `today`.
    pub fn revisit(&self, today: &Semantics, plan: &Plan<'_>) -> Outcome {
        let Semantics { rules, max_steps, detects_races, .. } = *today;
        let semantics = Semantics { rules, max_steps, detects_races, ..self.token.semantics };
        let mut outcome = Outcome::default();
        let mut decisions = Around::new(semantics, self.token.log.departures());
        go_on(&mut outcome, &mut decisions, 1, plan);
        go_on(&mut outcome, &mut ByLandmarks::new(semantics, &self.landmarks), BY_LANDMARKS, plan);
        go_on(&mut outcome, &mut decisions, BY_DECISIONS, plan);
        outcome
    }
}

/// The time limit does not apply, since a recorded failure must be found again on a slow machine too.
fn go_on(
    outcome: &mut Outcome,
    search: &mut impl Search<Job: Portable>,
    most: u64,
    plan: &Plan<'_>,
) {
    let max_schedules = most.min(plan.max_schedules - outcome.schedules);
    if outcome.fault.is_none() && max_schedules > 0 {
        let round =
            explore(search, &Plan { max_schedules, workers: 1, deadline: None, ..plan.clone() });
        outcome.schedules += round.schedules;
        outcome.seen.absorb(round.seen);
        outcome.fault = round.fault;
    }
}
