//! The order in which tests are searched, and each one's result.
//!
//! Every test first gets a trial, which is enough for one with nothing to reorder. The
//! rest are then searched, and share the cores if they are fewer.

use std::time::Duration;

use selvedge::protocol::test_run::{Request, Verdict, LEAVES_STATE};

use super::assignment::Assignment;
use super::budget::{Budget, Round, Standing};
use super::launch::{Launch, Launcher};
use super::selection::Built;
use super::{failures, regressions};
use crate::report::{Event, Reporter};
use crate::results::{Checked, Kept, Outcome};

pub struct Search<'a> {
    launcher: &'a Launcher<'a>,
    cores: usize,
    reporter: &'a mut dyn Reporter,
    results: Results<'a>,
}

struct Results<'a> {
    suite: &'a Built,
    /// Reports are to leave nothing out.
    is_whole: bool,
    all: Vec<Checked>,
    /// A failure could not be recorded.
    trouble: Result<(), String>,
}

impl<'a> Search<'a> {
    pub fn new(
        launcher: &'a Launcher<'a>,
        suite: &'a Built,
        cores: usize,
        is_whole: bool,
        reporter: &'a mut dyn Reporter,
    ) -> Self {
        Self {
            launcher,
            cores,
            reporter,
            results: Results { suite, is_whole, all: Vec::new(), trouble: Ok(()) },
        }
    }

    pub fn finish(self) -> (Vec<Checked>, Result<(), String>) {
        (self.results.all, self.results.trouble)
    }

    /// Finds the test whose token it is, and runs that schedule.
    pub fn replay<'t>(
        &mut self,
        assignments: &'t [Assignment<'t>],
    ) -> Result<&'t Assignment<'t>, String> {
        for assignment in assignments {
            let launch =
                self.launcher.run(assignment.test, assignment.request.clone(), None, &mut None);
            let Launch { request, outcome, .. } = launch.ok_or("the replay was interrupted")?;
            match outcome.answer.verdict {
                Verdict::OtherTest => {}
                Verdict::BadToken => return Err(outcome.answer.message),
                _ => {
                    self.results.add(assignment, request, outcome, self.reporter);
                    return Ok(assignment);
                }
            }
        }
        Err("the token is from none of the selected tests; pass the same arguments for cargo as when it was found".to_owned())
    }

    pub fn run(&mut self, assignments: &[Assignment<'_>], budget: Option<Duration>) {
        let mut waiting = Vec::new();
        for assignment in assignments {
            match &assignment.skip {
                Some(reason) => self.results.add(
                    assignment,
                    assignment.request.clone(),
                    Outcome::bare(Verdict::Ignored, reason.clone()),
                    self.reporter,
                ),
                None => waiting.push(Standing::new(assignment)),
            }
        }
        let mut budget = budget.map(|length| Budget::begin(length, self.cores));
        if waiting.len() > 1 && !assignments[0].request.is_for_loom {
            let round = budget.as_ref().map(|budget| budget.for_trials(&waiting));
            self.run_round(&mut waiting, true, round);
        }
        let Some(budget) = &mut budget else { return self.run_round(&mut waiting, false, None) };
        while let Some(round) =
            budget.next_round(&mut waiting).filter(|_| !self.launcher.is_interrupted())
        {
            self.run_round(&mut waiting, false, Some(round));
        }
        for standing in waiting
            .into_iter()
            .filter(|standing| standing.has_outcome() || !self.launcher.is_interrupted())
        {
            let (assignment, request, outcome) = standing.into_parts();
            self.results.add(assignment, request, outcome, self.reporter);
        }
    }

    /// Runs those of the tests that the `round` is for, or all. Those that it settles leave the list.
    fn run_round(&mut self, waiting: &mut Vec<Standing<'_>>, is_trial: bool, round: Option<Round>) {
        let Self { launcher, cores, reporter, results } = self;
        let count = round.as_ref().map_or(waiting.len(), Round::tests);
        let chosen = Vec::from_iter(waiting.drain(..count).enumerate());
        let run = |(_, standing): &(usize, Standing<'_>), workers, idle: &mut _| {
            let request = Request { workers, is_trial, ..standing.request().clone() };
            let (request, cutoff) = match &round {
                Some(round) => round
                    .allot(standing, request)
                    .map(|(request, cutoff)| (request, Some(cutoff)))?,
                None => (request, None),
            };
            launcher.run(standing.assignment().test, request, cutoff, idle)
        };
        let mut unsettled = Vec::new();
        launcher.runner().run_all(
            &Vec::from_iter(&chosen),
            *cores,
            *reporter,
            run,
            |(place, before), launch, reporter| {
                let mut standing = before.clone();
                if let Some(mut launch) = launch {
                    // The trial passed with that very schedule.
                    let answer = &launch.outcome.answer;
                    if before.has_passed_once()
                        && (answer.verdict, answer.schedules) == (Verdict::Failed, 1)
                    {
                        launch.outcome =
                            Outcome::bare(Verdict::Unsupported, LEAVES_STATE.to_owned());
                    }
                    if standing.absorb(launch, round.is_some()) {
                        let (assignment, request, outcome) = standing.into_parts();
                        return results.add(assignment, request, outcome, reporter);
                    }
                }
                unsettled.push((*place, standing));
            },
        );
        unsettled.sort_by_key(|(place, _)| *place);
        waiting.extend(unsettled.into_iter().map(|(_, standing)| standing));
    }
}

impl Results<'_> {
    fn add(
        &mut self,
        assignment: &Assignment<'_>,
        request: Request,
        mut outcome: Outcome,
        reporter: &mut dyn Reporter,
    ) {
        let Assignment { test, known_failure, .. } = assignment;
        if outcome.answer.verdict == Verdict::Failed && known_failure.is_some() {
            outcome.answer.verdict = Verdict::Known;
        }
        let mut checked = Checked {
            test: test.name.clone(),
            target: test.target().to_owned(),
            name: self.suite.name_of(test),
            request,
            outcome,
            known_failure: known_failure.clone(),
            kept: Kept::default(),
            is_whole: self.is_whole,
        };
        if !checked.outcome.answer.token.is_empty() {
            failures::keep(self.suite, &mut checked);
        }
        let answer = &checked.outcome.answer;
        if checked.request.records
            && answer.verdict == Verdict::Failed
            && answer.regression.is_empty()
        {
            match answer.token.is_empty() {
                true => checked
                    .outcome
                    .answer
                    .warnings
                    .push("it was not recorded, since no one schedule is at fault".to_owned()),
                false => match regressions::record(&checked, self.suite.folder_of(test)) {
                    Ok(path) => checked.kept.record = Some(path),
                    Err(error) => self.trouble = Err(error),
                },
            }
        }
        reporter.report(&Event::Checked(&checked));
        self.all.push(checked);
    }
}
