//! The baseline file: a stored format. It is JSON, with one sorted line per
//! model, and nothing in it that varies from run to run.
//!
//! `selvedge test` has the same format, with a line for each test. One file is never of both commands.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use selvedge::protocol::{STALE_READS, WEAK_FAILURES};
use selvedge::report_format::Coverage;
use serde::{Deserialize, Serialize};

use crate::results::model::{self, Model};

const VERSION: u64 = 1;

#[derive(Default, Deserialize)]
pub struct Baseline {
    pub models: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub target: String,
    pub test: String,
    /// Counted from 1. A whole test of `selvedge test` has 0.
    pub check: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub engine: String,
    pub coverage: Coverage,
    /// Left out when a time limit decided it, and 1 if every run had the same order.
    pub schedules: Option<u64>,
    pub early_timeouts: u32,
    pub spurious_wakeups: u32,
    pub yields: u32,
    pub allow_blocked: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny_lost_wakeups: bool,
    /// Each of these two is left out if it is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_reads: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weak_failures: Option<u32>,
    /// Left out when a time limit decided it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption_bound: Option<usize>,
    pub reaches: Vec<String>,
    /// The rest are only of whole tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_delay_nanos: Option<u64>,
    /// The paths whose races are accepted, or `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked_races: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_thread: bool,
}

/// The command that a baseline is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Gate,
    Test,
}

impl Entry {
    pub fn of(model: &Model) -> Self {
        let report = &model.report;
        let mut reaches: Vec<_> = report
            .required
            .iter()
            .filter(|point| report.reached.contains(point))
            .cloned()
            .collect();
        reaches.sort();
        reaches.dedup();
        Self {
            target: model.target.clone(),
            test: report.test.clone(),
            check: report.ordinal,
            label: report.label.clone(),
            engine: report.engine.clone(),
            coverage: model.coverage(),
            schedules: if report.is_vacuous() {
                Some(1)
            } else {
                (!report.is_timed()).then_some(report.schedules)
            },
            early_timeouts: report.early_timeouts,
            spurious_wakeups: report.spurious_wakeups,
            yields: report.yields,
            allow_blocked: report.allow_blocked,
            deny_lost_wakeups: report.deny_lost_wakeups,
            stale_reads: report.stale_reads,
            weak_failures: report.weak_failures,
            preemption_bound: report.preemption_bound.filter(|_| !report.is_timed()),
            reaches,
            max_delay_nanos: None,
            unchecked_races: Vec::new(),
            multi_thread: false,
        }
    }

    /// Each way in which the settings are now weaker, in words that follow a name.
    pub fn weakenings(&self, now: &Self) -> Vec<String> {
        let budgets = self
            .budgets()
            .into_iter()
            .zip(now.budgets())
            .filter(|((_, before), (_, now))| now < before);
        let lowered = budgets.map(|((budget, before), (_, now))| {
            format!("had its budget of {budget} lowered from {before} to {now}")
        });
        let unchecked = now
            .unchecked_races
            .iter()
            .filter(|path| !self.unchecked_races.iter().any(|old| old == *path || old == "*"));
        let unchecked = unchecked.map(|path| match &**path {
            "*" => "is no longer checked for data races".to_owned(),
            path => format!("now accepts the data races of {path}"),
        });
        let others = [
            (now.allow_blocked && !self.allow_blocked, "now allows blocked threads"),
            (self.deny_lost_wakeups && !now.deny_lost_wakeups, "now allows lost wake-ups"),
            (now.max_delay_nanos < self.max_delay_nanos, "had its --max-delay lowered"),
            (self.multi_thread && !now.multi_thread, "no longer runs on two workers"),
        ];
        let others =
            others.into_iter().filter(|(is_so, _)| *is_so).map(|(_, words)| words.to_owned());
        lowered.chain(others).chain(unchecked).collect()
    }

    fn budgets(&self) -> [(&'static str, u32); 5] {
        [
            ("early timeouts", self.early_timeouts),
            ("spurious wake-ups", self.spurious_wakeups),
            ("yields", self.yields),
            ("stale reads", self.stale_reads.unwrap_or(STALE_READS)),
            ("weak failures", self.weak_failures.unwrap_or(WEAK_FAILURES)),
        ]
    }

    pub fn identity(&self) -> (&str, &str, u32) {
        (&self.target, &self.test, self.check)
    }

    pub fn name(&self) -> String {
        model::name(&self.test, self.check, self.label.as_deref())
    }
}

impl Baseline {
    pub fn of(models: &[Model]) -> Self {
        Self { models: models.iter().map(Entry::of).collect() }
    }

    pub fn read(path: &Path, owner: Owner, may_be_missing: bool) -> Result<Self, String> {
        let name = path.display();
        match fs::read(path) {
            Ok(bytes) => Self::parse(&bytes, owner)
                .map_err(|problem| format!("the baseline {name} {problem}")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(format!("cannot read the baseline {name}: {error}"))
            }
            Err(_) if may_be_missing => Ok(Self::default()),
            Err(_) => Err(format!("there is no baseline {name}; add --bless to create it")),
        }
    }

    fn parse(bytes: &[u8], owner: Owner) -> Result<Self, String> {
        let damaged = |why: &dyn std::fmt::Display| {
            format!("is damaged: {why}. Restore it, or delete it and bless again")
        };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(damaged(&"it is not UTF-8 text"));
        }
        let outline: serde_json::Value =
            serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        match outline["selvedge_baseline"].as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                return Err(format!("has format version {newer}, which is newer than this selvedge reads ({VERSION}); upgrade selvedge"));
            }
            _ => return Err(damaged(&"it has no valid \"selvedge_baseline\" version")),
        }
        let mut baseline: Self = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        baseline.models.sort_by(|a, b| a.identity().cmp(&b.identity()));
        if let Some([twice, _]) =
            baseline.models.array_windows().find(|[a, b]| a.identity() == b.identity())
        {
            return Err(damaged(&format!("it lists {} twice", twice.name())));
        }
        if baseline.models.is_empty() {
            return Err(damaged(&"it lists no models"));
        }
        match (
            owner,
            baseline.models.iter().find(|entry| (entry.check == 0) != (owner == Owner::Test)),
        ) {
            (_, None) => Ok(baseline),
            (Owner::Test, _) => {
                Err("is one of `selvedge check`; give `selvedge test` a file of its own".to_owned())
            }
            (Owner::Gate, _) => {
                Err("is one of `selvedge test`; give `selvedge check` a file of its own".to_owned())
            }
        }
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path) -> Result<(), String> {
        let write = || -> io::Result<()> {
            let lines =
                self.models.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            replace(
                path,
                &format!(
                    "{{\n\"selvedge_baseline\": {VERSION},\n\"models\": [\n{}\n]\n}}\n",
                    lines.join(",\n")
                ),
            )
        };
        write().map_err(|error| format!("cannot write the baseline {}: {error}", path.display()))
    }
}

/// Writes a file in one step, and makes its folder. Through a symbolic link, it is the target that is replaced.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    fs::create_dir_all(folder)?;
    let mut draft =
        tempfile::Builder::new().make_in(folder, |draft| fs::File::create_new(draft))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|refused| refused.error)
}
