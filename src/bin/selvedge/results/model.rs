//! One check's result: the file that it wrote, and its test's verdict.

use selvedge::report_format::{Coverage, Failure, Report};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    Fails,
    /// The check passed, but its test did not.
    TestFails,
    Died,
    Hung,
    /// The run ended around it, through no known fault of its own.
    Unfinished,
}

pub struct Model {
    /// `PACKAGE/KIND/NAME` of the test target.
    pub target: String,
    /// The test that ran it. The report has its thread's name, which may be another.
    pub owner: String,
    pub report: Report,
    pub verdict: Verdict,
}

impl Model {
    pub fn coverage(&self) -> Coverage {
        self.report.coverage.unwrap_or(Coverage::ExpectedFailure)
    }

    pub fn name(&self) -> String {
        name(&self.report.test, self.report.ordinal, self.report.label.as_deref())
    }

    /// The failure, unless the test expected it.
    pub fn unexpected_failure(&self) -> Option<&Failure> {
        self.report.failure.as_ref().filter(|_| self.verdict == Verdict::Fails)
    }
}

pub fn name(test: &str, ordinal: u32, label: Option<&str>) -> String {
    let ordinal = if ordinal > 1 { format!(" #{ordinal}") } else { String::new() };
    format!("{test}{ordinal}{}", label.map(|label| format!(" [{label}]")).unwrap_or_default())
}

/// Sorts the models by identity, and makes each identity distinct.
pub fn number_in_order(models: &mut [Model]) {
    models.sort_by_cached_key(|Model { target, report, .. }| {
        let Report { test, ordinal, label, engine, schedules, .. } = report;
        (target.clone(), test.clone(), *ordinal, label.clone(), engine.clone(), *schedules)
    });
    // Threads that a test spawns may share a name, and so an ordinal.
    for index in 1..models.len() {
        let (previous, own) = (&models[index - 1], &models[index]);
        if (&previous.target, &previous.report.test) == (&own.target, &own.report.test) {
            models[index].report.ordinal = own.report.ordinal.max(previous.report.ordinal + 1);
        }
    }
}
