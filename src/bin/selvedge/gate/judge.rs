//! Decides whether a run holds, and whether it proves as much as the baseline.

use selvedge::protocol::text::{counted, grouped};
use selvedge::protocol::ONLY_SIM;
use selvedge::report_format::Coverage;

use crate::baseline::{Baseline, Entry};
use crate::cargo::Scope;
use crate::results::model::{Model, Verdict};
use crate::results::run::{Ending, Judgement, Run, TestEnd, TestId};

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
    if run.models.iter().any(|model| model.verdict == Verdict::Holds) {
        judgement.notes.push(ONLY_SIM.to_owned());
    }
    judgement
}

impl Judgement {
    fn find_failures(&mut self, run: &Run) {
        for model in &run.models {
            if let Some(failure) = model.unexpected_failure() {
                self.failures.push(format!("{} fails: {}", run.name_of(model), failure.kind));
            } else if model.verdict == Verdict::Unfinished && run.interrupted.is_none() {
                self.failures.push(format!("{} did not finish", run.name_of(model)));
            }
        }
        for (id, end) in &run.tests {
            if let Some(trouble) = describe_trouble(run, id, end) {
                self.failures.push(trouble);
                self.unexplained.push(end.output.clone());
            }
        }
        let is_lost = |end: &TestEnd| matches!(end.ending, Ending::Died { .. } | Ending::Hung(_));
        if run.models.is_empty() && run.interrupted.is_none() && !run.tests.values().any(is_lost) {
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
        // Earlier releases called one order of threads that share nothing exhaustive.
        let is_renamed = before.schedules == Some(1) && model.report.is_vacuous();
        if now.coverage < before.coverage && is_lost && !is_renamed {
            self.regressions.push(change);
        } else if now.coverage != before.coverage {
            self.notes.push(change);
        }
        self.regressions
            .extend(before.weakenings(now).iter().map(|words| format!("{name} {words}")));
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

/// What went wrong with a test, unless a check's report explains it.
fn describe_trouble(run: &Run, (target, test): &TestId, end: &TestEnd) -> Option<String> {
    let mut own = run.models.iter().filter(|model| model.target == *target && model.owner == *test);
    let subject = match end.scope {
        Scope::One => format!("the test {}", run.qualified(target, test)),
        Scope::Target => format!("the target {target}"),
        Scope::Doctests => format!("a doctest of {target}"),
    };
    Some(match end.ending {
        Ending::Passed | Ending::Ignored | Ending::Interrupted => return None,
        Ending::Failed => {
            // The report must be what the test printed.
            let mut failures = own.filter_map(Model::unexpected_failure);
            (!failures.any(|failure| end.output.contains(failure.text.trim())))
                .then(|| format!("{subject} fails"))?
        }
        Ending::Hung(timeout) => {
            format!("{subject} hung: it was still running after the --timeout of {timeout:?}")
        }
        Ending::Died { signal: None } => {
            format!("{subject} died: the process exited before its tests were done")
        }
        Ending::Died { signal: Some(signal) } => {
            let name = signal_hook::low_level::signal_name(signal)
                .map_or(format!("signal {signal}"), str::to_owned);
            let is_overflow = ["SIGSEGV", "SIGBUS"].contains(&&*name)
                && own.any(|model| model.verdict == Verdict::Died);
            let advice = ", inside a check. That is usually a stack overflow in a model thread: raise `Check::stack_size`";
            format!("{subject} died of {name}{}", if is_overflow { advice } else { "" })
        }
    })
}

/// Why a model of the baseline did not run, unless something else explains it.
fn absence(run: &Run, entry: &Entry) -> Option<&'static str> {
    let end = |test: &String| run.tests.get(&(entry.target.clone(), test.clone()));
    match end(&entry.test).or(end(&entry.target)).map(|end| end.ending) {
        Some(Ending::Ignored) => Some("is ignored"),
        None if run.interrupted.is_some() => None,
        None | Some(Ending::Passed) => Some("has disappeared, or was filtered out"),
        Some(_) => None,
    }
}
