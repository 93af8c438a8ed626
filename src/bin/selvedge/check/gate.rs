//! Decides whether a run holds, and whether it proves as much as the baseline.

use std::collections::BTreeSet;

use selvedge::format::report::Coverage;
use selvedge::format::text::{counted, grouped};

use super::baseline::{Baseline, Entry};
use super::libtest::Outcome;
use super::model::{Model, Verdict};
use super::run::{Cause, Loss, Run, TestId};

const SUSPECTS_NAMED: usize = 8;

#[derive(Default)]
pub struct Judgement {
    /// Wrong whatever the baseline says.
    pub failures: Vec<String>,
    /// Wrong until it is blessed.
    pub regressions: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The test targets whose trouble no model's report explains.
    pub unexplained: BTreeSet<String>,
}

pub fn judge(run: &Run, baseline: Option<&Baseline>, denies_warnings: bool) -> Judgement {
    let mut judgement = Judgement::default();
    judgement.find_failures(run);
    for model in &run.models {
        let warnings = model.report.warnings.iter();
        let warnings = warnings.map(|warning| format!("{}: {warning}", run.name_of(model)));
        if denies_warnings {
            judgement.failures.extend(warnings.map(|warning| warning + " (--deny-warnings)"));
        } else {
            judgement.warnings.extend(warnings);
        }
    }
    if let Some(baseline) = baseline.filter(|baseline| !baseline.models.is_empty()) {
        judgement.find_regressions(run, baseline);
    }
    judgement
}

impl Judgement {
    pub fn holds(&self) -> bool {
        self.failures.is_empty() && self.regressions.is_empty()
    }

    fn find_failures(&mut self, run: &Run) {
        for model in &run.models {
            if let Some(failure) = model.unexpected_failure() {
                self.failures.push(format!("{} fails: {}", run.name_of(model), failure.kind));
            } else if model.verdict == Verdict::Unfinished && run.interrupted.is_none() {
                self.failures.push(format!("{} did not finish", run.name_of(model)));
            }
        }
        for (id, outcome) in &run.outcomes {
            if *outcome == Outcome::Failed && !is_explained(run, id) {
                self.failures.push(format!("the test {} fails", run.qualified(&id.0, &id.1)));
                self.unexplained.insert(id.0.clone());
            }
        }
        for loss in &run.losses {
            self.failures.push(describe_loss(run, loss));
            self.unexplained.insert(loss.target.clone());
        }
        if run.interrupted.is_some() {
            return;
        }
        if !run.not_run.is_empty() {
            self.notes.push(format!(
                "{} did not get to run",
                counted(run.not_run.len() as u64, "other test")
            ));
        }
        if run.has_cargo_failed && self.failures.is_empty() {
            self.failures.push("a test process died or failed, outside any test".to_owned());
            self.unexplained.extend(run.outputs.keys().cloned());
        }
        if run.models.is_empty() && run.losses.is_empty() {
            let advice = "no selected test runs a `Check`. Are its features on?";
            self.failures.push(format!("no model ran: {advice}"));
        }
    }

    fn find_regressions(&mut self, run: &Run, baseline: &Baseline) {
        let current = Baseline::of(&run.models).models;
        for before in &baseline.models {
            let name = run.qualified(&before.target, &before.name());
            match current.iter().position(|now| now.identity() == before.identity()) {
                Some(index) if run.models[index].verdict == Verdict::Holds => {
                    let model = &run.models[index];
                    self.compare(&run.name_of(model), before, &current[index], model)
                }
                Some(_) => {}
                None => {
                    self.regressions.extend(absence(run, before).map(|why| format!("{name} {why}")))
                }
            }
        }
        for (now, model) in current.iter().zip(&run.models) {
            if baseline.models.iter().all(|before| before.identity() != now.identity()) {
                self.notes
                    .push(format!("{} is new, and unguarded until blessed", run.name_of(model)));
            }
        }
    }

    fn compare(&mut self, name: &str, before: &Entry, now: &Entry, model: &Model) {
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
        let budgets = before.budgets().into_iter().zip(now.budgets());
        let lowered = budgets.filter(|((_, before), (_, now))| now < before);
        self.regressions.extend(lowered.map(|((budget, before), (_, now))| {
            format!("{name} had its budget of {budget} lowered from {before} to {now}")
        }));
        if now.allow_blocked && !before.allow_blocked {
            self.regressions.push(format!("{name} now allows blocked threads"));
        }
        if before.deny_lost_wakeups && !now.deny_lost_wakeups {
            self.regressions.push(format!("{name} now allows lost wake-ups"));
        }
        let has_fallen = now.coverage != Coverage::Exhaustive
            && model.report.preemption_bound < before.preemption_bound;
        if let Some(most) = before.preemption_bound.filter(|_| has_fallen) {
            self.regressions.push(format!(
                "{name} no longer covers every schedule with up to {}",
                counted(most as u64, "preemption")
            ));
        }
        let missed = before.reaches.iter().filter(|point| !model.report.reached.contains(point));
        self.regressions.extend(missed.map(|point| format!("{name} no longer reaches {point:?}")));

        let had_several = before.coverage != Coverage::ExpectedFailure
            && before.schedules.is_none_or(|count| count > 1);
        if had_several && now.schedules == Some(1) && !model.report.warnings.is_empty() {
            let before = before.schedules.map_or("several".to_owned(), grouped);
            self.regressions.push(format!(
                "{name} fell from {before} schedules to 1, with a warning, so it may prove nothing"
            ));
        } else if let Some((before, now)) =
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

/// A check's report explains its test's failure only if it is what the test printed.
fn is_explained(run: &Run, (target, test): &TestId) -> bool {
    let own =
        run.models.iter().filter(|model| model.target == *target && model.report.test == *test);
    let output = run.outputs.get(target).map_or("", String::as_str);
    own.filter_map(Model::unexpected_failure).any(|failure| output.contains(failure.text.trim()))
}

fn describe_loss(run: &Run, loss: &Loss) -> String {
    let Loss { target, suspects, .. } = loss;
    let subject = match loss.test() {
        Some(test) => format!("the test {}", run.qualified(target, test)),
        None => format!("the test process of {target}"),
    };
    let mut text = match &loss.cause {
        Cause::Hung(timeout) => {
            format!("{subject} hung: it was still running after the --timeout of {timeout:?}")
        }
        Cause::Died { signal: Some(signal) } => format!("{subject} died of {signal}"),
        Cause::Died { signal: None } => {
            format!("{subject} died: the process exited before its tests were done")
        }
    };
    if suspects.len() > 1 {
        let named = suspects[..suspects.len().min(SUSPECTS_NAMED)].join(", ");
        let more = if suspects.len() > SUSPECTS_NAMED { " and more" } else { "" };
        text +=
            &format!(", with {named}{more} unfinished; it did not die when they ran one at a time");
    }
    let is_in_check = run.models.iter().any(|model| {
        model.verdict == Verdict::Died
            && model.target == *target
            && loss.test() == Some(&model.report.test)
    });
    let is_bad_access = matches!(&loss.cause, Cause::Died { signal: Some(signal) } if signal == "SIGSEGV" || signal == "SIGBUS");
    if is_in_check && is_bad_access {
        text += ", inside a check. That is usually a stack overflow in a model thread: raise `Check::stack_size`";
    }
    text
}

/// Why a model of the baseline did not run, unless something else explains it.
fn absence(run: &Run, entry: &Entry) -> Option<&'static str> {
    let id = (entry.target.clone(), entry.test.clone());
    match run.outcomes.get(&id) {
        Some(Outcome::Ignored) => Some("is ignored"),
        Some(Outcome::Failed) => None,
        None if run.interrupted.is_some()
            || run.not_run.contains(&id)
            || run.loss_of(&id).is_some() =>
        {
            None
        }
        _ => Some("has disappeared, or was filtered out"),
    }
}
