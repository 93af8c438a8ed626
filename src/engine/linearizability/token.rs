//! The token of a generated program: a stored format. Frozen: a change needs a new version.
//!
//! It is `p1-`, numbers written as in a schedule's token, a full stop, and that token. The
//! numbers are a hash of the calls' `Debug` forms and then, for each call, its place, its seed,
//! how many runs shrank it, and those runs. The place is 0 for first, 1 for last, and otherwise
//! 2 more than the thread.

use super::draws::Draw;
use super::program::Place;
use crate::engine::exec::mix;
use crate::engine::search::token::{decode, encode, split_program};

const VERSION: u32 = 1;
/// It keeps a mistyped token from running for long.
const LONGEST_RUN: u32 = 1 << 10;

pub(super) struct ProgramToken {
    pub hash: u32,
    pub draws: Vec<Draw>,
    pub schedule: String,
}

/// Of a program's key.
pub(super) fn hash(key: &[(Place, String)]) -> u32 {
    let bytes = key.iter().flat_map(|(_, text)| text.bytes().chain([0]));
    (bytes.fold(0, |hash, byte| mix(hash, byte.into())) >> 48) as u32
}

impl ProgramToken {
    pub fn text(&self) -> String {
        let mut numbers = vec![self.hash];
        for Draw { place, seed, runs } in &self.draws {
            let place = match *place {
                Place::First => 0,
                Place::Last => 1,
                Place::Thread(thread) => thread as u32 + 2,
            };
            numbers.extend([place, *seed, runs.len() as u32]);
            numbers.extend(runs);
        }
        format!("p{VERSION}-{}.{}", encode(VERSION, numbers), self.schedule)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (Some(program), schedule) = split_program(text.trim()) else {
            return Err(format!(
                "the replay token {text:?} names no program: a specification's begins with \"p1-\""
            ));
        };
        let Some(digits) = program.strip_prefix("p1-") else {
            return Err(format!(
                "the replay token {text:?} has a program of another version; this selvedge reads \
                 those that begin with \"p1-\""
            ));
        };
        let parsed = decode(VERSION, digits).and_then(|numbers| Self::of(&numbers, schedule));
        parsed.ok_or_else(|| {
            format!("the replay token {text:?} is malformed: part of it is missing or mistyped")
        })
    }

    fn of(numbers: &[u32], schedule: &str) -> Option<Self> {
        let (&hash, mut rest) = numbers.split_first()?;
        let mut draws = Vec::new();
        while !rest.is_empty() {
            let (&[place, seed, count], after) = rest.split_first_chunk()?;
            let runs;
            (runs, rest) = after.split_at_checked(count as usize)?;
            let place = match place {
                0 => Place::First,
                1 => Place::Last,
                thread => Place::Thread(thread as usize - 2),
            };
            draws.push(Draw { place, seed, runs: runs.to_vec() });
        }
        let is_sound = draws.iter().flat_map(|draw| &draw.runs).all(|&run| run <= LONGEST_RUN);
        is_sound.then(|| Self { hash, draws, schedule: schedule.to_owned() })
    }
}
