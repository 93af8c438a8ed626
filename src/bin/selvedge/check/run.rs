//! A whole run of the tests, with a verdict for each check.
//!
//! A test process that dies or hangs does not say in which test, and takes its
//! other tests with it. Tests start in the order of `--list`, so the first
//! unfinished one was running: it is the one that hung. After a death the
//! unfinished tests are run again one at a time, which makes the same true of
//! the one that dies.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use selvedge::format::report::{Report, State};

use super::cargo::{Attempt, Cargo};
use super::libtest::{is_doctests, Outcome, Process};
use super::model::{number_in_order, Model, Verdict};
use super::plan::Plan;
use crate::child::{Ending, Signals};

/// Each costs another call of cargo, and perhaps another timeout.
const MOST_RERUNS: usize = 6;

/// A test target, and a test in it.
pub type TestId = (String, String);

#[derive(Default)]
pub struct Run {
    /// In order of identity.
    pub models: Vec<Model>,
    pub outcomes: BTreeMap<TestId, Outcome>,
    /// What each test target printed, less its passing tests.
    pub outputs: BTreeMap<String, String>,
    pub losses: Vec<Loss>,
    /// The tests that a loss kept from finishing, and that were not run again.
    pub not_run: BTreeSet<TestId>,
    pub has_cargo_failed: bool,
    /// The signal that ended the run early.
    pub interrupted: Option<u8>,
    pub is_virtual: bool,
    pub seconds: f64,
}

/// A test process that did not get to its end.
pub struct Loss {
    pub target: String,
    pub cause: Cause,
    /// The test at fault, or else those that might be.
    pub suspects: Vec<String>,
}

pub enum Cause {
    Died { signal: Option<String> },
    Hung(Duration),
}

impl Loss {
    pub fn test(&self) -> Option<&str> {
        match &self.suspects[..] {
            [test] => Some(test),
            _ => None,
        }
    }
}

impl Run {
    pub fn execute(plan: &Plan, timeout: Option<Duration>) -> Result<Self, String> {
        let signals = Signals::catch().map_err(|error| format!("cannot catch signals: {error}"))?;
        let cargo = Cargo::build(plan, &signals, timeout)?;
        let mut run = Self { is_virtual: plan.is_virtual, ..Self::default() };
        if signals.received().is_none() {
            let first = cargo.run(&plan.for_tests)?;
            if let Some(process) =
                first.processes.values().find(|process| process.has_refused_its_arguments())
            {
                return Err(format!("the tests refused their arguments:\n{}", process.output));
            }
            run.has_cargo_failed = first.ending == Ending::Failed;
            run.complete(first, &cargo, plan, timeout.unwrap_or_default())?;
        }
        number_in_order(&mut run.models);
        run.interrupted = signals.received();
        run.seconds = cargo.elapsed().as_secs_f64();
        Ok(run)
    }

    /// Takes in the first attempt, and reruns whatever it left unfinished.
    fn complete(
        &mut self,
        first: Attempt,
        cargo: &Cargo<'_>,
        plan: &Plan,
        timeout: Duration,
    ) -> Result<(), String> {
        let is_interrupted = |attempt: &Attempt| matches!(attempt.ending, Ending::Interrupted(_));
        let is_cut_short = first.hung.is_some() || first.processes.values().any(Process::has_died);
        let listed =
            if is_cut_short && !is_interrupted(&first) { cargo.list()? } else { BTreeMap::new() };
        let tests = listed
            .iter()
            .flat_map(|(target, tests)| tests.iter().map(|test| (target.clone(), test.clone())));
        self.not_run = tests.collect();

        let (mut attempt, mut is_serial) = (first, false);
        for rerun in 0..=MOST_RERUNS {
            let awaited = self.not_run.clone();
            self.take_outcomes(&attempt, rerun == 0);
            if !is_interrupted(&attempt) {
                self.take_losses(&attempt, &listed, is_serial, timeout);
            }
            let is_ended_early = is_interrupted(&attempt);
            let is_last = is_ended_early || rerun == MOST_RERUNS;
            let again = if is_last { BTreeSet::new() } else { self.to_run_again(&attempt) };
            for (target, report) in attempt.reports {
                let id = (target, report.test.clone());
                let is_new = rerun == 0 || awaited.contains(&id);
                if is_new && (again.is_empty() || !self.not_run.contains(&id)) {
                    let has_finished =
                        attempt.processes.get(&id.0).is_some_and(|process| process.has_finished);
                    let verdict = match self.verdict(&id, &report, has_finished) {
                        Verdict::Fails if is_ended_early && !self.outcomes.contains_key(&id) => {
                            Verdict::Unfinished
                        }
                        verdict => verdict,
                    };
                    self.models.push(Model { target: id.0, report, verdict });
                }
            }
            if again.is_empty() {
                break;
            }
            is_serial = self.losses.iter().any(|loss| loss.suspects.len() > 1);
            attempt = cargo.run(&plan.selecting(again.into_iter(), is_serial))?;
        }
        Ok(())
    }

    fn take_outcomes(&mut self, attempt: &Attempt, is_first: bool) {
        for (target, process) in &attempt.processes {
            if is_first
                || process.has_died()
                || process.outcomes.values().any(|outcome| *outcome == Outcome::Failed)
            {
                *self.outputs.entry(target.clone()).or_default() += &process.output;
            }
            for (test, &outcome) in &process.outcomes {
                let id = (target.clone(), test.clone());
                if self.not_run.remove(&id) || is_first {
                    self.outcomes.insert(id, outcome);
                }
            }
            // Output can garble a verdict, but this process ran all that it had.
            if process.has_finished {
                self.not_run.retain(|(unfinished, _)| unfinished != target);
            }
        }
    }

    fn take_losses(
        &mut self,
        attempt: &Attempt,
        listed: &BTreeMap<String, Vec<String>>,
        is_serial: bool,
        timeout: Duration,
    ) {
        let died = attempt.processes.iter().filter(|(target, process)| {
            process.has_died() && attempt.hung.as_ref() != Some(target)
        });
        let died =
            died.map(|(target, process)| (target, Cause::Died { signal: process.signal.clone() }));
        for (target, cause) in
            died.chain(attempt.hung.iter().map(|target| (target, Cause::Hung(timeout))))
        {
            let is_unfinished =
                |test: &&String| self.not_run.contains(&(target.clone(), (*test).clone()));
            let mut suspects: Vec<_> =
                listed.get(target).into_iter().flatten().filter(is_unfinished).cloned().collect();
            if is_serial || matches!(cause, Cause::Hung(_)) {
                suspects.truncate(1);
            }
            let loss = Loss { target: target.clone(), cause, suspects };
            if let Some(test) = loss.test() {
                self.not_run.remove(&(target.clone(), test.to_owned()));
            }
            // It explains an earlier death in this target, or repeats an earlier loss.
            let is_death = matches!(loss.cause, Cause::Died { .. });
            let is_replaced = |earlier: &Loss| {
                let both_name_no_test = earlier.suspects.is_empty() && loss.suspects.is_empty();
                earlier.target == *target
                    && (both_name_no_test || (is_death && earlier.suspects.len() > 1))
            };
            self.losses.retain(|earlier| !is_replaced(earlier));
            self.losses.push(loss);
        }
    }

    /// The unfinished tests, and the failed ones whose output was lost with their process.
    fn to_run_again(&self, attempt: &Attempt) -> BTreeSet<String> {
        let lost = attempt.processes.iter().filter(|(_, process)| process.has_died());
        let lost = lost.flat_map(|(target, process)| {
            let failed =
                process.outcomes.iter().filter(|(_, outcome)| **outcome == Outcome::Failed);
            failed.map(move |(test, _)| (target, test))
        });
        let tests = self.not_run.iter().map(|(target, test)| (target, test)).chain(lost);
        // rustdoc splits a name at its spaces, so a doctest cannot be selected.
        tests.filter(|(target, _)| !is_doctests(target)).map(|(_, test)| test.clone()).collect()
    }

    fn verdict(&self, id: &TestId, report: &Report, has_process_finished: bool) -> Verdict {
        let loss = self.loss_of(id);
        let outcome = self.outcomes.get(id).copied();
        let has_test_failed = outcome == Some(Outcome::Failed) || loss.is_some();
        match (report.state, loss.map(|loss| &loss.cause)) {
            (State::Running, Some(Cause::Hung(_))) => Verdict::Hung,
            (State::Running, Some(Cause::Died { .. })) => Verdict::Died,
            (State::Running, None) => Verdict::Unfinished,
            (State::Passed, _) if has_test_failed => Verdict::TestFails,
            (State::Failed, _) if has_test_failed => Verdict::Fails,
            // Without the test harness's word, a failure is not known to be expected.
            (State::Failed, _) if outcome.is_none() && !has_process_finished => Verdict::Fails,
            _ => Verdict::Holds,
        }
    }

    /// How this test died or hung, if it did.
    pub fn loss_of(&self, (target, test): &TestId) -> Option<&Loss> {
        self.losses.iter().find(|loss| loss.target == *target && loss.test() == Some(test))
    }

    /// `name`, after as much of its target as it takes to tell which is meant.
    pub fn qualified(&self, target: &str, name: &str) -> String {
        let parts = |target: &str| {
            Some((target.split_once('/')?.0.to_owned(), target.rsplit_once('/')?.1.to_owned()))
        };
        let Some((package, short)) = parts(target) else { return name.to_owned() };
        let mut others = self.models.iter().filter(|model| model.target != target).peekable();
        let is_alone = others.peek().is_none();
        if self.is_virtual || others.any(|model| model.target.split('/').next() != Some(&package)) {
            format!("{package}/{short}: {name}")
        } else if is_alone {
            name.to_owned()
        } else {
            format!("{short}: {name}")
        }
    }

    pub fn name_of(&self, model: &Model) -> String {
        self.qualified(&model.target, &model.name())
    }
}
