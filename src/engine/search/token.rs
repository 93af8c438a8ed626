//! Replay tokens: a stored format.
//!
//! A token is its version's prefix and then base-32 numbers, each written four
//! bits at a time, low bits first, in a digit whose fifth bit says that more follow.
//! The version names the rules under which its decisions were made. Tokens of every
//! version are read, and only the present one is written.
//!
//! | Numbers | `s1-` | `s2-`, `s3-` |
//! |---|---|---|
//! | The check's identity, flags that include its rules, and budgets of early timeouts, spurious wake-ups and yields | Yes | Yes |
//! | The budget of new turns, and one more than that of hidden switches | | Yes |
//! | Whether the step limit was reached | 0 or 1 | 0, or the limit |
//! | If their flags say so, the longest delay in seconds and nanoseconds, the time slice (in `s2-` alone), the budgets of stale reads and weak failures, and, from `s3-` on, the seed of random bytes and the fault to inject | | Yes |
//! | The steps, and their hash | Yes | Yes |
//! | A (gap, option) pair for each departure, and a checksum of all that | Yes | Yes |

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::engine::exec::{mix, DecisionLog, Fault, Injection, Refinements, Rules, Semantics};
use crate::protocol::{split_token, STALE_READS, WEAK_FAILURES};

/// Of today's rules.
const VERSION: u32 = 3;
/// The budget that every token of version 1 had.
const FIRST_NEW_TURNS: u32 = 8;
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

const EAGER: u32 = 1;
const RELEASE_STEPS: u32 = 2;
const ALLOW_BLOCKED: u32 = 4;
const CLOCK_STEPS: u32 = 8;
const ALLOW_DETACHED_PANICS: u32 = 16;
const MAX_DELAY: u32 = 32;
const UNMODIFIED: u32 = 64;
const DENY_LOST_WAKEUPS: u32 = 128;
const IDENTICAL_THREADS: u32 = 256;
const TIMEOUT_RESULTS: u32 = 512;
const USUAL_TIMING: u32 = 1024;
const WEAK_MEMORY: u32 = 2048;
const EVERY_STALE_READ: u32 = 4096;
const SEQUENTIAL: u32 = 8192;
const ENDS_COMPUTING: u32 = 16384;
const LOOM: u32 = 32768;
const OUTPUT_STEPS: u32 = 1 << 16;
const RANDOM_SEED: u32 = 1 << 17;
const DETECTS_RACES: u32 = 1 << 18;
const REUSES_ADDRESSES: u32 = 1 << 19;
const COUNT_STEPS: u32 = 1 << 20;
const DROP_STEPS: u32 = 1 << 21;
const CLONE_STEPS: u32 = 1 << 22;
const INJECTION: u32 = 1 << 23;
const FIRST_UNKNOWN_FLAG: u32 = 1 << 24;

#[derive(Clone, Debug)]
pub(crate) struct Token {
    version: u32,
    /// Of the check that failed: see `Identity::hash`.
    pub check: u32,
    pub semantics: Semantics,
    /// The limit matters only to a schedule that ran into it.
    pub has_reached_step_limit: bool,
    /// After the last step, a thread computes for ever.
    pub ends_computing: bool,
    pub log: DecisionLog,
}

fn checksum(version: u32, numbers: &[u32]) -> u32 {
    (numbers.iter().fold(version.into(), |hash, &number| mix(hash, number.into())) >> 48) as u32
}

impl Token {
    /// `None` if no single schedule is at fault.
    pub fn of(fault: &Fault, check: u32) -> Option<Self> {
        let scene = fault.scene.as_deref()?;
        Some(Self {
            version: VERSION,
            check,
            semantics: scene.semantics,
            has_reached_step_limit: scene.has_reached_step_limit,
            ends_computing: fault.ends_computing(),
            log: scene.log.clone(),
        })
    }

    /// Whether its decisions were made under today's rules.
    pub fn is_current(&self) -> bool {
        self.version == VERSION
    }

    fn to_numbers(&self) -> Vec<u32> {
        let Self { check, semantics, has_reached_step_limit, log, .. } = self;
        let Refinements { weak_memory, every_stale_read, .. } = semantics.refinements;
        let flags = [
            (WEAK_MEMORY, weak_memory),
            (EVERY_STALE_READ, weak_memory && every_stale_read),
            (SEQUENTIAL, semantics.is_sequential),
            (ENDS_COMPUTING, self.ends_computing),
            (EAGER, semantics.eager),
            (OUTPUT_STEPS, semantics.refinements.output_steps),
            (RANDOM_SEED, semantics.random_seed != 0),
            (INJECTION, semantics.injection.is_some()),
            (DETECTS_RACES, semantics.detects_races),
            (REUSES_ADDRESSES, semantics.reuses_addresses),
            (COUNT_STEPS, semantics.refinements.count_steps),
            (CLONE_STEPS, semantics.refinements.clone_steps),
            (DROP_STEPS, semantics.refinements.drop_steps),
            (RELEASE_STEPS, semantics.refinements.release_steps),
            (ALLOW_BLOCKED, semantics.allow_blocked),
            (CLOCK_STEPS, semantics.refinements.clock_steps),
            (ALLOW_DETACHED_PANICS, semantics.allow_detached_panics),
            (MAX_DELAY, semantics.max_delay.is_some()),
            (UNMODIFIED, semantics.rules == Rules::Unmodified),
            (LOOM, semantics.rules == Rules::Loom),
            (DENY_LOST_WAKEUPS, semantics.deny_lost_wakeups),
            (TIMEOUT_RESULTS, semantics.refinements.timeout_results),
            (USUAL_TIMING, semantics.refinements.usual_timing),
            (IDENTICAL_THREADS, !semantics.refinements.distinct_threads),
        ];
        let flags = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
        let mut numbers = vec![
            *check,
            flags,
            semantics.early_timeouts,
            semantics.spurious_wakeups,
            semantics.yields,
            semantics.new_turns,
            semantics.hidden_switches.wrapping_add(1),
            if *has_reached_step_limit { semantics.max_steps } else { 0 },
        ];
        if let Some(delay) = semantics.max_delay {
            numbers.extend([delay.as_secs() as u32, delay.subsec_nanos()]);
        }
        if weak_memory {
            numbers.extend([semantics.stale_reads, semantics.weak_failures]);
        }
        numbers.extend(Some(semantics.random_seed).filter(|&seed| seed != 0));
        if let Some(Injection { thread, chance, mishap, usual_millis }) = semantics.injection {
            numbers.extend([thread, chance, mishap, usual_millis]);
        }
        numbers.extend([log.steps(), log.short_hash()]);
        let mut next = 0;
        for &(decision, option) in log.departures() {
            numbers.extend([decision - next, option]);
            next = decision + 1;
        }
        numbers
    }

    fn from_numbers(version: u32, numbers: &[u32]) -> Option<Self> {
        let (&[check, flags, early_timeouts, spurious_wakeups, yields], rest) =
            numbers.split_first_chunk()?;
        let (&[new_turns, hidden_switches], rest) = match version {
            1 => (&[FIRST_NEW_TURNS, 1], rest),
            _ => rest.split_first_chunk()?,
        };
        let (&limit, rest) = rest.split_first()?;
        let (delay, rest) = rest.split_at_checked(if flags & MAX_DELAY != 0 { 2 } else { 0 })?;
        let rest = rest.get(usize::from(version == 2 && flags & UNMODIFIED != 0)..)?;
        let (&[stale_reads, weak_failures], rest) = match flags & WEAK_MEMORY {
            0 => (&[STALE_READS, WEAK_FAILURES], rest),
            _ => rest.split_first_chunk()?,
        };
        let (&[random_seed], rest) = match flags & RANDOM_SEED {
            0 => (&[0], rest),
            _ => rest.split_first_chunk()?,
        };
        let (injection, rest) =
            rest.split_at_checked(if flags & INJECTION != 0 { 4 } else { 0 })?;
        let (&[steps, hash], pairs) = rest.split_first_chunk()?;
        let (pairs, []) = pairs.as_chunks() else { return None };
        let (mut departures, mut next) = (Vec::new(), 0u32);
        for &[gap, option] in pairs {
            let decision = next.checked_add(gap)?;
            departures.push((decision, option));
            next = decision.checked_add(1)?;
        }
        let semantics = Semantics {
            rules: match flags & (UNMODIFIED | LOOM) {
                0 => Rules::Model,
                UNMODIFIED => Rules::Unmodified,
                LOOM => Rules::Loom,
                _ => return None,
            },
            early_timeouts,
            spurious_wakeups,
            stale_reads,
            weak_failures,
            is_sequential: flags & SEQUENTIAL != 0,
            skips_weak_outcomes: false,
            yields,
            new_turns,
            hidden_switches: hidden_switches.wrapping_sub(1),
            max_steps: match (limit, version) {
                // One step more than the token has is enough to know that it is stale.
                (0, _) => steps.checked_add(1)?,
                (_, 1) => steps,
                (limit, _) => limit,
            },
            max_delay: delay
                .first_chunk()
                .map(|&[seconds, nanoseconds]| Duration::new(seconds.into(), nanoseconds)),
            allow_blocked: flags & ALLOW_BLOCKED != 0,
            allow_detached_panics: flags & ALLOW_DETACHED_PANICS != 0,
            deny_lost_wakeups: flags & DENY_LOST_WAKEUPS != 0,
            eager: flags & EAGER != 0,
            random_seed,
            detects_races: flags & DETECTS_RACES != 0,
            reuses_addresses: flags & REUSES_ADDRESSES != 0,
            injection: injection.first_chunk().map(|&[thread, chance, mishap, usual_millis]| {
                Injection { thread, chance, mishap, usual_millis }
            }),
            injects: Default::default(),
            refinements: Refinements {
                release_steps: flags & RELEASE_STEPS != 0,
                clock_steps: flags & CLOCK_STEPS != 0,
                timeout_results: flags & TIMEOUT_RESULTS != 0,
                weak_memory: flags & WEAK_MEMORY != 0,
                every_stale_read: flags & EVERY_STALE_READ != 0,
                output_steps: flags & OUTPUT_STEPS != 0,
                count_steps: flags & COUNT_STEPS != 0,
                clone_steps: flags & CLONE_STEPS != 0,
                drop_steps: flags & DROP_STEPS != 0,
                usual_timing: flags & USUAL_TIMING != 0,
                distinct_threads: flags & IDENTICAL_THREADS == 0,
            },
        };
        let log = DecisionLog::from_parts(departures, steps, hash);
        (flags < FIRST_UNKNOWN_FLAG).then_some(Self {
            version,
            check,
            semantics,
            has_reached_step_limit: limit != 0,
            ends_computing: flags & ENDS_COMPUTING != 0,
            log,
        })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{VERSION}-{}", encode(VERSION, self.to_numbers()))
    }
}

/// The digits of the numbers, and of their checksum.
pub(crate) fn encode(version: u32, mut numbers: Vec<u32>) -> String {
    numbers.push(checksum(version, &numbers));
    let mut digits = String::new();
    for mut number in numbers {
        while number >= 16 {
            digits.push(DIGITS[16 + number as usize % 16].into());
            number /= 16;
        }
        digits.push(DIGITS[number as usize].into());
    }
    digits
}

/// The part of a specification's token that gives its program, and the schedule's token.
pub(crate) fn split_program(text: &str) -> (Option<&str>, &str) {
    match text.split_once('.').filter(|_| text.starts_with('p')) {
        Some((program, schedule)) => (Some(program), schedule),
        None => (None, text),
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if split_program(text).0.is_some() {
            return Err(format!(
                "the replay token {text:?} is of a generated program: give this check to \
                 `Spec::check`, and call `Spec::run`"
            ));
        }
        let Some((version, digits)) = split_token(text) else {
            return Err(format!(
                "the replay token {text:?} is malformed: a token begins with \"s{VERSION}-\""
            ));
        };
        if !(1..=VERSION).contains(&version) {
            return Err(format!(
                "the replay token {text:?} has version {version}; this selvedge reads versions 1 to {VERSION}"
            ));
        }
        let token =
            decode(version, digits).and_then(|numbers| Self::from_numbers(version, &numbers));
        token.ok_or_else(|| {
            format!("the replay token {text:?} is malformed: part of it is missing or mistyped")
        })
    }
}

/// The numbers, less their checksum, if that holds.
pub(crate) fn decode(version: u32, digits: &str) -> Option<Vec<u32>> {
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
    (scale == 1 && numbers.pop()? == checksum(version, &numbers)).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(semantics: Semantics) -> Token {
        let log = DecisionLog::from_parts(vec![(0, 1), (17, 3), (70_000, 2)], 90_000, 0xabcdef);
        Token {
            version: VERSION,
            check: 77,
            semantics,
            has_reached_step_limit: true,
            ends_computing: false,
            log,
        }
    }

    fn usual() -> Semantics {
        let (stale_reads, weak_failures) = (STALE_READS, WEAK_FAILURES);
        Semantics { stale_reads, weak_failures, max_steps: 90_000, ..Semantics::default() }
    }

    /// The pattern has no `..`, so a new rule must come here, and so into the token.
    #[test]
    fn every_rule_comes_back_from_its_token() {
        let Semantics {
            rules: _,
            early_timeouts: _,
            spurious_wakeups: _,
            stale_reads: _,
            weak_failures: _,
            is_sequential: _,
            yields: _,
            new_turns: _,
            hidden_switches: _,
            max_steps: _,
            max_delay: _,
            allow_blocked: _,
            allow_detached_panics: _,
            deny_lost_wakeups: _,
            eager: _,
            random_seed: _,
            detects_races: _,
            reuses_addresses: _,
            injection: _,
            // These pick among the options, and change none.
            injects: _,
            skips_weak_outcomes: _,
            refinements:
                Refinements {
                    release_steps: _,
                    clock_steps: _,
                    timeout_results: _,
                    distinct_threads: _,
                    usual_timing: _,
                    weak_memory: _,
                    every_stale_read: _,
                    output_steps: _,
                    count_steps: _,
                    drop_steps: _,
                    clone_steps: _,
                },
        } = usual();
        let changes: [fn(&mut Semantics); 30] = [
            |own| {
                own.injection =
                    Some(Injection { thread: u32::MAX, chance: 2, mishap: 1, usual_millis: 9 })
            },
            |own| own.refinements.clone_steps = true,
            |own| own.detects_races = true,
            |own| own.reuses_addresses = true,
            |own| own.refinements.count_steps = true,
            |own| own.refinements.drop_steps = true,
            |own| own.random_seed = 77,
            |own| own.refinements.output_steps = true,
            |own| own.rules = Rules::Unmodified,
            |own| own.rules = Rules::Loom,
            |own| own.early_timeouts = 3,
            |own| own.spurious_wakeups = 3,
            |own| (own.stale_reads, own.refinements.weak_memory) = (9, true),
            |own| (own.weak_failures, own.refinements.weak_memory) = (9, true),
            |own| own.is_sequential = true,
            |own| own.yields = 3,
            |own| own.new_turns = u32::MAX,
            |own| own.hidden_switches = u32::MAX,
            |own| own.max_steps += 1,
            |own| own.max_delay = Some(Duration::new(5, 6)),
            |own| own.allow_blocked = true,
            |own| own.allow_detached_panics = true,
            |own| own.deny_lost_wakeups = true,
            |own| own.eager = true,
            |own| own.refinements.release_steps = true,
            |own| own.refinements.clock_steps = true,
            |own| own.refinements.timeout_results = true,
            |own| own.refinements.distinct_threads = true,
            |own| own.refinements.usual_timing = true,
            |own| (own.refinements.every_stale_read, own.refinements.weak_memory) = (true, true),
        ];
        for change in changes {
            let mut written = token(usual());
            change(&mut written.semantics);
            let read: Token = written.to_string().parse().unwrap();
            assert_eq!((read.semantics, read.check), (written.semantics, 77));
            assert!(read.log.matches(&written.log));
        }
    }

    #[test]
    fn a_token_that_is_cut_short_or_has_a_wrong_digit_is_refused() {
        let text = token(usual()).to_string();
        for place in 3..text.len() {
            let other = if &text[place..=place] == "1" { "2" } else { "1" };
            for damaged in
                [text[..place].to_owned(), [&text[..place], other, &text[place + 1..]].concat()]
            {
                assert!(damaged.parse::<Token>().unwrap_err().contains("mistyped"), "{damaged}");
            }
        }
    }

    #[test]
    fn a_later_version_is_named() {
        assert!("s4-00".parse::<Token>().unwrap_err().contains("has version 4"));
    }
}
