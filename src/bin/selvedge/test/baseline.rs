//! Whether a run of `selvedge test` proves as much as its baseline.
//!
//! A baseline lists each test that passed and had something to reorder.

use std::path::Path;

use selvedge::protocol::test_run::Verdict;
use selvedge::protocol::text::{counted, grouped};
use selvedge::protocol::STALE_READS;
use selvedge::report_format::Coverage;

use super::selection::Built;
use crate::baseline::{Baseline, Entry};
use crate::results::{Checked, Pass};

/// Of the tests that are new, so many are named.
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Changes {
    pub regressions: Vec<String>,
    pub notes: Vec<String>,
}

fn entry(checked: &Checked) -> Option<Entry> {
    let (request, answer) = (&checked.request, &checked.outcome.answer);
    let coverage = match Pass::of(answer)? {
        Pass::Proved => Coverage::Exhaustive,
        Pass::Sampled => Coverage::Sampled,
        Pass::Bounded => Coverage::Bounded,
        Pass::NothingToReorder | Pass::Other => return None,
    };
    Some(Entry {
        target: checked.target.clone(),
        test: checked.test.clone(),
        check: 0,
        label: None,
        engine: if request.is_for_loom { "test --loom" } else { "test" }.to_owned(),
        coverage,
        schedules: (coverage == Coverage::Exhaustive).then_some(answer.schedules),
        early_timeouts: request.early_timeouts,
        spurious_wakeups: request.spurious_wakeups,
        yields: 0,
        allow_blocked: false,
        deny_lost_wakeups: request.deny_lost_wakeups,
        stale_reads: Some(if request.is_sequential { 0 } else { request.stale_reads })
            .filter(|&budget| budget != STALE_READS),
        weak_failures: request.is_for_loom.then_some(request.weak_failures),
        preemption_bound: None,
        reaches: Vec::new(),
        max_delay_nanos: u64::try_from(request.max_delay.as_nanos())
            .ok()
            .filter(|_| !request.is_for_loom),
        unchecked_races: checked.accepted_races().map_or(vec!["*".to_owned()], <[_]>::to_vec),
        multi_thread: answer.is_on_workers,
    })
}

/// Fails if to bless this selection could drop a test that it has only left out.
pub fn expect_whole(baseline: &Baseline, suite: &Built) -> Result<(), String> {
    let is_here = |entry: &Entry| {
        suite.tests().iter().any(|test| entry.identity() == (test.target(), &test.name, 0))
    };
    match baseline.models.iter().find(|entry| !is_here(entry) && !suite.would_have(&entry.target)) {
        Some(Entry { target, test, .. }) => Err(format!(
            "--bless would drop {target} {test}, which this selection may only have left out. Select every test, or delete the baseline to start afresh"
        )),
        None => Ok(()),
    }
}

pub fn compare(baseline: &Baseline, results: &[Checked], suite: &Built) -> Changes {
    let mut changes = Changes::default();
    let is_of =
        |entry: &Entry, checked: &Checked| entry.identity() == (&checked.target, &checked.test, 0);
    for before in &baseline.models {
        match results.iter().find(|checked| is_of(before, checked)) {
            Some(checked) => changes.compare(before, checked),
            // It is in another share.
            None if suite
                .tests()
                .iter()
                .any(|test| before.identity() == (test.target(), &test.name, 0)) => {}
            None => changes.regressions.push(format!(
                "{} {} has disappeared, or was filtered out",
                before.target, before.test
            )),
        }
    }
    let new = results.iter().filter(|checked| {
        entry(checked).is_some() && !baseline.models.iter().any(|before| is_of(before, checked))
    });
    let mut new = Vec::from_iter(new.map(|checked| &*checked.name));
    new.sort_unstable();
    if !new.is_empty() && !baseline.models.is_empty() {
        let more = if new.len() > MOST_NAMED {
            format!(" and {} more", new.len() - MOST_NAMED)
        } else {
            String::new()
        };
        changes.notes.push(format!(
            "new, and unguarded until blessed: {}{more}",
            new[..new.len().min(MOST_NAMED)].join(", ")
        ));
    }
    changes
}

impl Changes {
    fn compare(&mut self, before: &Entry, checked: &Checked) {
        let (name, was) = (&checked.name, before.coverage.name());
        let Some(now) = entry(checked) else {
            let now = match checked.outcome.answer.verdict {
                Verdict::Failed | Verdict::Error => return,
                Verdict::Passed => "has nothing to reorder now".to_owned(),
                Verdict::Known => "is now a known failure".to_owned(),
                verdict => format!("is now {}", verdict.name()),
            };
            return self.regressions.push(format!("{name} was {was}, and {now}"));
        };
        let change = format!("{name} was {was}, and is now {}", now.coverage.name());
        match (before.coverage, before.schedules.zip(now.schedules)) {
            (Coverage::Exhaustive, _) if now.coverage != Coverage::Exhaustive => {
                self.regressions.push(change)
            }
            (coverage, _) if now.coverage != coverage => self.notes.push(change),
            (_, Some((before, now))) if before != now => self.notes.push(format!(
                "{name} went from {} to {} schedules",
                grouped(before),
                grouped(now)
            )),
            _ => {}
        }
        self.regressions
            .extend(before.weakenings(&now).iter().map(|words| format!("{name} {words}")));
    }
}

/// Writes the baseline, if the run `holds`. Returns a line that says which.
pub fn bless(path: &Path, results: &[Checked], holds: bool) -> Result<String, String> {
    let mut models = Vec::from_iter(results.iter().filter_map(entry));
    models.sort_by(|a, b| a.identity().cmp(&b.identity()));
    let count = counted(models.len() as u64, "test");
    match (holds, models.is_empty()) {
        (false, _) => Ok(format!(
            "refusing to bless a run that did not pass; {} is unchanged",
            path.display()
        )),
        (true, true) => Err(format!(
            "no test had anything to reorder, so there is nothing to bless; {} is unchanged",
            path.display()
        )),
        (true, false) => Baseline { models }
            .write(path)
            .map(|()| format!("blessed {count} in {}", path.display())),
    }
}
