//! What a run comes to as a whole: its last lines, and its exit status.

use std::time::Duration;

use clap::ValueEnum;
use selvedge::protocol::test_run::{Answer, Verdict};
use selvedge::protocol::text::{counted, padded, shortened};

use super::{Checked, Status};

const VERDICTS: [Verdict; 7] = [
    Verdict::Passed,
    Verdict::Failed,
    Verdict::Known,
    Verdict::Unfinished,
    Verdict::Unsupported,
    Verdict::Error,
    Verdict::Ignored,
];
const UNSEEN_RACES: &str = "not checked for races: C and its memory, assembly, std's non-generic functions, wide vectors, volatile reads and large or vectored I/O";
const UNSEEN_MISUSES: &str =
    "not checked at all: accesses out of bounds or out of scope, and uninitialised memory";
const ALONE: &str =
    "each test ran alone, on a simulated machine, so this does not replace `cargo test`";
const LONGEST_REASON: usize = 600;

/// A way in which a run can check less than it was asked to.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Gap {
    /// A test's schedule did not end in time
    Unfinished,
    /// A test does something that cannot be simulated
    Unsupported,
    /// No test was selected
    NoTests,
}

/// How much a pass shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Proved,
    Sampled,
    Bounded,
    NothingToReorder,
    /// Under `--loom`, it ran no model or expected one to fail.
    Other,
}

impl Pass {
    const WORDS: [(Self, &str); 5] = [
        (Self::Proved, "proved"),
        (Self::Sampled, "sampled"),
        (Self::Bounded, "bounded"),
        (Self::NothingToReorder, "with nothing to reorder"),
        (Self::Other, "with no model that passed"),
    ];

    pub fn of(answer: &Answer) -> Option<Self> {
        (answer.verdict == Verdict::Passed).then_some(match &*answer.coverage {
            "exhaustive" if (answer.schedules, answer.threads) == (1, 1) => Self::NothingToReorder,
            "exhaustive" => Self::Proved,
            "sampled" => Self::Sampled,
            "bounded" => Self::Bounded,
            _ => Self::Other,
        })
    }
}

pub struct Conclusion<'a> {
    pub results: &'a [Checked],
    pub elapsed: Duration,
    /// The tests that were selected.
    pub expected: usize,
    pub allowed: &'a [Gap],
    /// Lines on the run as a whole, such as what `cargo test` would have run besides.
    pub notes: &'a [String],
    /// How it proves less than its baseline.
    pub regressions: &'a [String],
}

impl Conclusion<'_> {
    fn with(&self, verdict: Verdict) -> impl Iterator<Item = (&String, &Answer)> {
        let results = self.results.iter().map(|checked| (&checked.name, &checked.outcome.answer));
        results.filter(move |(_, answer)| answer.verdict == verdict)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Checked> {
        self.results.iter().filter(|checked| checked.outcome.answer.verdict == Verdict::Failed)
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.with(verdict).count()
    }

    fn has_no_tests(&self) -> bool {
        self.count(Verdict::Ignored) == self.expected
    }

    /// Those that the run has, and that were not allowed.
    fn gaps(&self) -> Vec<Gap> {
        let gaps = [
            (Gap::Unfinished, self.count(Verdict::Unfinished) > 0),
            (Gap::Unsupported, self.count(Verdict::Unsupported) > 0),
            (Gap::NoTests, self.has_no_tests()),
        ];
        let counts = |&(gap, is_there): &(Gap, bool)| is_there && !self.allowed.contains(&gap);
        gaps.into_iter().filter(counts).map(|(gap, _)| gap).collect()
    }

    pub fn status(&self) -> Result<Status, String> {
        match self.count(Verdict::Error) {
            0 if self.count(Verdict::Failed) > 0 || !self.regressions.is_empty() => Ok(Status::Bad),
            0 if self.gaps().is_empty() => Ok(Status::Good),
            0 => Ok(Status::Unchecked),
            errors => {
                let (name, answer) = self.with(Verdict::Error).next().expect("it was counted");
                let tests = counted(errors as u64, "test");
                Err(format!("selvedge could not check {tests}, such as {name}: {}", answer.message))
            }
        }
    }

    /// Such as "3 passed (1 proved, 2 with nothing to reorder), 0 failed in 1.2 s".
    pub fn counts(&self) -> String {
        let passes = Pass::WORDS.into_iter().filter_map(|(pass, words)| {
            let count = self
                .with(Verdict::Passed)
                .filter(|(_, answer)| Pass::of(answer) == Some(pass))
                .count();
            (count > 0).then(|| format!("{count} {words}"))
        });
        let passes = Vec::from_iter(passes).join(", ");
        let part = |verdict: Verdict| match (verdict, self.count(verdict)) {
            (Verdict::Passed, count @ 1..) => Some(format!("{count} passed ({passes})")),
            (Verdict::Known, count @ 1..) => Some(counted(count as u64, "known failure")),
            (Verdict::Error, count @ 1..) => Some(counted(count as u64, "error")),
            (Verdict::Passed | Verdict::Failed, count) | (_, count @ 1..) => {
                Some(format!("{count} {}", verdict.name()))
            }
            _ => None,
        };
        let left = self.expected - self.results.len();
        let left = (left > 0).then(|| format!("{left} not run"));
        let parts = Vec::from_iter(VERDICTS.into_iter().filter_map(part).chain(left));
        format!("{} in {:.1} s", parts.join(", "), self.elapsed.as_secs_f64())
    }

    /// The lines after the counts: what was not checked, why, and how to accept that.
    pub fn remarks(&self) -> Vec<String> {
        let mut lines = self.notes.to_vec();
        let passes =
            self.results.iter().filter(|checked| checked.outcome.answer.verdict == Verdict::Passed);
        lines.extend(passes.clone().filter_map(|checked| {
            let reason = checked.known_failure.as_ref()?;
            Some(format!(
                "{} passed, but is a known failure ({reason}); if it is fixed, remove that setting",
                checked.name
            ))
        }));
        let warned =
            passes.clone().filter(|checked| !checked.outcome.answer.warnings.is_empty()).count();
        lines.extend(
            (warned > 0)
                .then(|| format!("{} passed with a warning", counted(warned as u64, "test"))),
        );
        lines.extend(passes.clone().next().map(|_| ALONE.to_owned()));
        let has_raced =
            |checked: &Checked| checked.request.detects_races && checked.outcome.answer.threads > 1;
        if passes.clone().any(has_raced) {
            lines.extend([UNSEEN_RACES, UNSEEN_MISUSES].map(str::to_owned));
        }
        let on_one_thread = passes
            .clone()
            .filter(|checked| {
                checked.outcome.answer.has_one_order_of_tasks && !checked.request.needs_one_thread
            })
            .count();
        lines.extend((on_one_thread > 0).then(|| {
            format!(
                "the tasks of {} ran on one thread, in one order; --multi-thread tries others",
                counted(on_one_thread as u64, "test")
            )
        }));
        let wants_workers = self.results.iter().any(|checked| checked.request.is_multi_thread);
        let has_workers = self.results.iter().any(|checked| checked.outcome.answer.is_on_workers);
        lines.extend((wants_workers && !has_workers).then(|| "--multi-thread changed no test: none is a default #[tokio::test] that can have workers".to_owned()));
        let unraced = passes
            .filter(|checked| {
                checked.request.has_default_faults
                    && !checked.outcome.answer.long_timeouts.is_empty()
            })
            .count();
        lines.extend((unraced > 0).then(|| {
            format!(
                "{} waited with long timeouts, which were not raced; --faults fires those outside the test function",
                counted(unraced as u64, "test")
            )
        }));
        lines.extend(self.regressions.iter().map(|regression| format!("REGRESSION  {regression}")));
        lines.extend(
            (!self.regressions.is_empty()).then(|| "to accept that, add --bless".to_owned()),
        );
        let gaps = self.gaps();
        for (gap, verdict) in
            [(Gap::Unfinished, Verdict::Unfinished), (Gap::Unsupported, Verdict::Unsupported)]
        {
            lines.extend(self.with(verdict).filter(|_| gaps.contains(&gap)).map(
                |(name, answer)| {
                    let reason = shortened(&answer.message, LONGEST_REASON);
                    format!("{}{name}: {reason}", padded(verdict.name(), 12))
                },
            ));
        }
        lines.extend(self.has_no_tests().then(|| match self.expected {
            0 => "no test was selected, so nothing was checked".to_owned(),
            _ => "every selected test is ignored, so nothing was checked".to_owned(),
        }));
        if !gaps.is_empty() {
            let wanted = Gap::value_variants()
                .iter()
                .filter(|gap| gaps.contains(gap) || self.allowed.contains(gap));
            let names =
                wanted.filter_map(|gap| Some(gap.to_possible_value()?.get_name().to_owned()));
            let names = Vec::from_iter(names).join(",");
            lines.push(format!("not everything was checked; to accept that, pass --allow {names}"));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Outcome;

    fn exit_code(verdicts: &[Verdict], allowed: &[Gap]) -> u8 {
        let checked = |&verdict: &Verdict| {
            let (test, target, name, request, known_failure, kept, is_whole) = Default::default();
            Checked {
                test,
                target,
                name,
                request,
                outcome: Outcome::bare(verdict, String::new()),
                known_failure,
                kept,
                is_whole,
            }
        };
        let (results, elapsed) = (&Vec::from_iter(verdicts.iter().map(checked)), Duration::ZERO);
        match (Conclusion {
            results,
            elapsed,
            expected: verdicts.len(),
            allowed,
            notes: &[],
            regressions: &[],
        })
        .status()
        {
            Ok(Status::Good) => 0,
            Ok(Status::Bad) => 1,
            Err(_) => 2,
            Ok(Status::Unchecked | Status::Interrupted(_)) => 3,
        }
    }

    #[test]
    fn only_a_run_that_checked_all_it_was_asked_to_succeeds() {
        use Verdict::*;
        let runs: [&[Verdict]; 7] = [
            &[Passed, Ignored, Known],
            &[Failed, Unsupported],
            &[Failed, Error],
            &[Passed, Unfinished],
            &[Passed, Unsupported],
            &[Ignored],
            &[],
        ];
        assert_eq!(runs.map(|run| exit_code(run, &[])), [0, 1, 2, 3, 3, 3, 3]);
        assert_eq!(
            runs.map(|run| exit_code(run, &[Gap::Unsupported, Gap::NoTests])),
            [0, 1, 2, 3, 0, 0, 0]
        );
    }
}
