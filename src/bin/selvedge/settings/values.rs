//! The keys of the project's settings, and their values.

use std::num::NonZeroU64;
use std::time::Duration;

use clap::ValueEnum;
use selvedge::protocol::test_run::FaultKinds;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cargo::words::positive_duration;
use crate::results::Gap;

/// What a test is searched with. Each key is the flag of the same name.
pub const OF_SEARCH: [&str; 13] = [
    "time-limit",
    "schedules",
    "seed",
    "max-delay",
    "deny-lost-wakeups",
    "stale-reads",
    "sequential-consistency",
    "early-timeouts",
    "spurious-wakeups",
    "accept-races",
    "multi-thread",
    "faults",
    "exempt-faults",
];
/// These are flags too, but hold for a whole run.
pub const OF_RUN: [&str; 3] = ["budget", "allow", "no-races"];
pub const OF_OVERRIDE: [&str; 2] = ["skip", "known-failure"];

/// Those that one place gives.
#[derive(Clone, Default)]
pub struct Values {
    pub time_limit: Option<Duration>,
    pub schedules: Option<NonZeroU64>,
    pub seed: Option<u64>,
    pub max_delay: Option<Duration>,
    pub deny_lost_wakeups: Option<bool>,
    pub stale_reads: Option<u32>,
    pub sequential_consistency: Option<bool>,
    pub early_timeouts: Option<u32>,
    pub spurious_wakeups: Option<u32>,
    pub accept_races: Vec<String>,
    pub multi_thread: Option<bool>,
    pub faults: Option<FaultKinds>,
    pub exempt_faults: Vec<String>,
    pub budget: Option<Duration>,
    pub allow: Vec<Gap>,
    pub no_races: Option<bool>,
    /// Each is a reason.
    pub skip: Option<String>,
    pub known_failure: Option<String>,
}

/// A bare number could be meant in any unit.
pub fn delay(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .or(Err("expected a time with its unit, such as 500us, 3ms or 1s"))
}

/// A package's name may have a dash where its crate's has an underscore.
pub fn item_path(text: &str) -> Result<String, &'static str> {
    let path = text.trim().replace('-', "_");
    let is_name = |part: &str| {
        !part.is_empty() && part.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    match path.split("::").all(is_name) && !path.starts_with("crate::") {
        true => Ok(path),
        false => Err("expected a path that begins with a crate's name and has no generic arguments, such as my_crate::Cache::peek"),
    }
}

/// The `text` is a list, with commas.
pub fn fault_kinds(text: &str) -> Result<FaultKinds, &'static str> {
    text.split(',').try_fold(FaultKinds::default(), |mut kinds, name| {
        let known = FaultKinds::NAMES.iter().find(|(known, _)| *known == name.trim());
        kinds.include(
            known
                .ok_or(
                    "expected all, none, or any of timeouts, errors, short, interrupts and spawns",
                )?
                .1,
        );
        Ok(kinds)
    })
}

pub(super) fn typed<T: DeserializeOwned>(
    value: &Value,
    expected: &'static str,
) -> Result<T, &'static str> {
    serde_json::from_value(value.clone()).or(Err(expected))
}

fn list<T>(
    value: &Value,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<Vec<T>, &'static str> {
    typed::<Vec<String>>(value, "expected a list of strings")?
        .iter()
        .map(|text| parse(text))
        .collect()
}

impl Values {
    /// The `key` must be one of those above.
    pub(super) fn set(&mut self, key: &str, value: &Value) -> Result<(), &'static str> {
        const NUMBER: &str = "expected a whole number";
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let flag = || typed(value, "expected true or false").map(Some);
        let reason = || {
            let reason = value.as_str().filter(|reason| !reason.trim().is_empty());
            reason.map(|reason| Some(reason.to_owned())).ok_or("expected the reason, as a string")
        };
        let gap = |text: &str| {
            Gap::from_str(text, false)
                .or(Err("expected any of unfinished, unsupported and no-tests"))
        };
        match key {
            "time-limit" => self.time_limit = Some(positive_duration(&text)?),
            "schedules" => {
                self.schedules = Some(typed(value, "expected a whole number above zero")?)
            }
            "seed" => self.seed = Some(typed(value, NUMBER)?),
            "max-delay" => self.max_delay = Some(delay(&text)?),
            "deny-lost-wakeups" => self.deny_lost_wakeups = flag()?,
            "stale-reads" => self.stale_reads = Some(typed(value, NUMBER)?),
            "sequential-consistency" => self.sequential_consistency = flag()?,
            "early-timeouts" => self.early_timeouts = Some(typed(value, NUMBER)?),
            "spurious-wakeups" => self.spurious_wakeups = Some(typed(value, NUMBER)?),
            "accept-races" => self.accept_races = list(value, item_path)?,
            "multi-thread" => self.multi_thread = flag()?,
            "faults" => {
                self.faults = Some(match value.as_bool() {
                    Some(is_on) => fault_kinds(if is_on { "all" } else { "none" })?,
                    None => fault_kinds(
                        &[
                            vec!["none".to_owned()],
                            typed(value, "expected true, false or a list of kinds")?,
                        ]
                        .concat()
                        .join(","),
                    )?,
                })
            }
            "exempt-faults" => self.exempt_faults = list(value, item_path)?,
            "budget" => self.budget = Some(positive_duration(&text)?),
            "allow" => self.allow = list(value, gap)?,
            "no-races" => self.no_races = flag()?,
            "skip" => self.skip = reason()?,
            "known-failure" => self.known_failure = reason()?,
            _ => unreachable!("{key} is no key"),
        }
        Ok(())
    }

    /// These, and whatever only the `lower` ones give. Lists are joined.
    pub fn over(&self, lower: Self) -> Self {
        let own = self.clone();
        let mut accept_races = lower.accept_races;
        for path in own.accept_races {
            if !accept_races.contains(&path) {
                accept_races.push(path);
            }
        }
        Self {
            time_limit: own.time_limit.or(lower.time_limit),
            schedules: own.schedules.or(lower.schedules),
            seed: own.seed.or(lower.seed),
            max_delay: own.max_delay.or(lower.max_delay),
            deny_lost_wakeups: own.deny_lost_wakeups.or(lower.deny_lost_wakeups),
            stale_reads: own.stale_reads.or(lower.stale_reads),
            // To give a budget of stale reads is to ask for weak memory.
            sequential_consistency: own
                .sequential_consistency
                .or(own.stale_reads.map(|_| false))
                .or(lower.sequential_consistency),
            early_timeouts: own.early_timeouts.or(lower.early_timeouts),
            spurious_wakeups: own.spurious_wakeups.or(lower.spurious_wakeups),
            accept_races,
            multi_thread: own.multi_thread.or(lower.multi_thread),
            faults: own.faults.or(lower.faults),
            exempt_faults: [lower.exempt_faults, own.exempt_faults].concat(),
            budget: own.budget.or(lower.budget),
            allow: [lower.allow, own.allow].concat(),
            no_races: own.no_races.or(lower.no_races),
            skip: own.skip.or(lower.skip),
            known_failure: own.known_failure.or(lower.known_failure),
        }
    }
}
