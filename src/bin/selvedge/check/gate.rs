//! Decides whether a run holds, and whether it proves as much as the baseline.

use super::baseline::{Baseline, Entry};
use super::cargo::Run;
use super::model::{Coverage, Model, Verdict};
use crate::terminal::grouped;

#[derive(Default)]
pub struct Judgement {
    /// Wrong whatever the baseline says.
    pub failures: Vec<String>,
    /// Wrong until it is blessed.
    pub regressions: Vec<String>,
    pub notes: Vec<String>,
    /// The output of test processes whose trouble no model's report explains.
    pub unexplained: Vec<String>,
}

impl Judgement {
    pub fn holds(&self) -> bool {
        self.failures.is_empty() && self.regressions.is_empty()
    }
}

pub fn judge(run: &Run, baseline: Option<&Baseline>) -> Judgement {
    let mut judgement = Judgement::default();
    judgement.find_failures(run);
    let Some(baseline) = baseline.filter(|baseline| !baseline.models.is_empty()) else {
        return judgement;
    };
    let current = Baseline::of(&run.models).models;
    for before in &baseline.models {
        match current.iter().position(|now| now.identity() == before.identity()) {
            Some(index) if run.models[index].verdict == Verdict::Holds => {
                judgement.compare(before, &current[index], &run.models[index])
            }
            Some(_) => {}
            None => {
                let process = run.processes.get(&before.target);
                let fate = match process {
                    Some(process) if process.ignored.contains(&before.test) => "is ignored",
                    Some(process)
                        if process.failed.contains(&before.test) || process.has_died() =>
                    {
                        continue
                    }
                    _ => "has disappeared, or was filtered out",
                };
                judgement.regressions.push(format!("{} {fate}", before.name()));
            }
        }
    }
    let is_new =
        |now: &&Entry| baseline.models.iter().all(|before| before.identity() != now.identity());
    judgement.notes.extend(
        current
            .iter()
            .filter(is_new)
            .map(|now| format!("{} is new, and unguarded until blessed", now.name())),
    );
    judgement
}

impl Judgement {
    fn find_failures(&mut self, run: &Run) {
        for model in &run.models {
            if let Some(failure) = model.unexpected_failure() {
                self.failures.push(format!("{} fails: {}", model.name(), failure.kind));
            } else if model.verdict == Verdict::Died {
                self.failures.push(format!("{} did not finish", model.name()));
            }
        }
        for (target, process) in &run.processes {
            let has_report = |test: &String| {
                let mut failed = run
                    .models
                    .iter()
                    .filter_map(|model| Some((model, model.unexpected_failure()?)));
                // The report explains the test only if it is what the test printed.
                failed.any(|(model, failure)| {
                    (&model.target, &model.report.test) == (target, test)
                        && process.output.contains(failure.text.trim())
                })
            };
            let before = self.failures.len();
            self.failures.extend(
                process
                    .failed
                    .iter()
                    .filter(|test| !has_report(test))
                    .map(|test| format!("the test {test} fails")),
            );
            self.failures
                .extend(process.has_died().then(|| format!("the test process of {target} died")));
            self.unexplained.extend((self.failures.len() > before).then(|| process.output.clone()));
        }
        if run.has_cargo_failed && self.failures.is_empty() {
            self.failures.push("a test process died or failed, outside any test".to_owned());
            self.unexplained.extend(run.processes.values().map(|process| process.output.clone()));
        }
        if run.models.is_empty() {
            self.failures.push(
                "no model ran: no selected test runs a `Check`. Are its features on?".to_owned(),
            );
        }
    }

    fn compare(&mut self, before: &Entry, now: &Entry, model: &Model) {
        let name = now.name();
        let change =
            format!("{name} was {}, and is now {}", before.coverage.name(), now.coverage.name());
        // Neither of bounded and sampled is stronger than the other.
        let is_lost =
            before.coverage == Coverage::Exhaustive || now.coverage == Coverage::ExpectedFailure;
        if now.coverage < before.coverage && is_lost {
            self.regressions.push(change);
        } else if now.coverage != before.coverage {
            self.notes.push(change);
        }
        let budgets = [
            ("early timeouts", before.early_timeouts, now.early_timeouts),
            ("spurious wake-ups", before.spurious_wakeups, now.spurious_wakeups),
            ("yields", before.yields, now.yields),
        ];
        let lowered = budgets.into_iter().filter(|(_, before, now)| now < before);
        self.regressions.extend(lowered.map(|(budget, before, now)| {
            format!("{name} had its budget of {budget} lowered from {before} to {now}")
        }));
        if now.allow_blocked && !before.allow_blocked {
            self.regressions.push(format!("{name} now allows blocked threads"));
        }
        let missed = before.reaches.iter().filter(|point| !model.report.reached.contains(point));
        self.regressions.extend(missed.map(|point| format!("{name} no longer reaches {point:?}")));
        if let Some((before, now)) =
            before.schedules.zip(now.schedules).filter(|(before, now)| before != now)
        {
            self.notes.push(format!(
                "{name} went from {} to {} schedules",
                grouped(before),
                grouped(now)
            ));
        }
    }
}
