//! Replay tokens: a stored format.
//!
//! `s1-` or `s2-`, the version of the rules, and then base-32 numbers, each written four bits at a time, low bits
//! first, in a digit whose fifth bit says that more follow: the check's
//! identity, flags, the three budgets, the step limit, the steps, their hash,
//! a (gap, option) pair for each departure, and a checksum of all those.

use std::fmt;
use std::str::FromStr;

use crate::world::{mix, Detail, Rules, Trail, Version};

const PREFIXES: [(Version, &str); 2] = [(Version::V1, "s1-"), (Version::V2, "s2-")];
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Token {
    /// Of the check that failed: see `Identity::hash`.
    pub check: u32,
    pub rules: Rules,
    pub trail: Trail,
}

/// The part of a trail's hash that a token keeps.
pub(super) fn short_hash(hash: u64) -> u32 {
    (hash >> 40) as u32
}

fn checksum(version: Version, numbers: &[u32]) -> u32 {
    (numbers.iter().fold(version as u64 + 1, |hash, &number| mix(hash, number.into())) >> 48) as u32
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, rules, trail } = self;
        let flags = u32::from(rules.eager)
            | u32::from(rules.detail.gated_releases) << 1
            | u32::from(rules.allow_blocked) << 2
            | u32::from(rules.detail.shared_clock) << 3;
        let mut numbers =
            vec![*check, flags, rules.early_timeouts, rules.spurious_wakeups, rules.yields];
        // The limit matters only to a schedule that ran into it.
        numbers.push(u32::from(trail.steps >= rules.max_steps));
        numbers.extend([trail.steps, short_hash(trail.hash)]);
        let mut next = 0;
        for &(decision, option) in &trail.departures {
            numbers.extend([decision - next, option]);
            next = decision + 1;
        }
        numbers.push(checksum(rules.version, &numbers));
        f.write_str(PREFIXES[rules.version as usize].1)?;
        for mut number in numbers {
            while number >= 16 {
                write!(f, "{}", char::from(DIGITS[16 + number as usize % 16]))?;
                number /= 16;
            }
            write!(f, "{}", char::from(DIGITS[number as usize]))?;
        }
        Ok(())
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let decoded = |&(version, prefix)| decode(version, text.strip_prefix::<&str>(prefix)?);
        if let Some(token) = PREFIXES.iter().find_map(decoded) {
            return Ok(token);
        }
        let version =
            text.strip_prefix('s').and_then(|rest| rest.split_once('-')?.0.parse::<u32>().ok());
        Err(match version {
            Some(1 | 2) => {
                format!("the replay token {text:?} is malformed: part of it is missing or mistyped")
            }
            Some(version) => format!(
                "the replay token {text:?} has version {version}; this selvedge reads versions 1 and 2"
            ),
            None => {
                format!("the replay token {text:?} is malformed: a token begins with \"s2-\" or \"s1-\"")
            }
        })
    }
}

fn decode(version: Version, digits: &str) -> Option<Token> {
    let mut numbers = Vec::new();
    let (mut number, mut scale) = (0u32, 1u32);
    for byte in digits.bytes() {
        let digit = DIGITS.iter().position(|&digit| digit == byte)? as u32;
        number = number.checked_add(scale.checked_mul(digit % 16)?)?;
        if digit < 16 {
            numbers.push(std::mem::take(&mut number));
            scale = 1;
        } else {
            scale = scale.checked_mul(16)?;
        }
    }
    if scale != 1 || numbers.pop()? != checksum(version, &numbers) {
        return None;
    }
    let (&[check, flags, early_timeouts, spurious_wakeups, yields, hit_limit, steps, hash], pairs) =
        numbers.split_first_chunk()?;
    let (pairs, []) = pairs.as_chunks() else { return None };
    let mut trail = Trail { steps, hash: u64::from(hash) << 40, ..Trail::default() };
    for &[gap, option] in pairs {
        let decision = trail.decisions.checked_add(gap)?;
        trail.departures.push((decision, option));
        trail.decisions = decision.checked_add(1)?;
    }
    let rules = Rules {
        version,
        early_timeouts,
        spurious_wakeups,
        yields,
        // One step more than the token has is enough to know that it is stale.
        max_steps: if hit_limit == 1 { steps } else { steps.checked_add(1)? },
        eager: flags & 1 != 0,
        detail: Detail { gated_releases: flags & 2 != 0, shared_clock: flags & 8 != 0 },
        allow_blocked: flags & 4 != 0,
    };
    Some(Token { check, rules, trail })
}
