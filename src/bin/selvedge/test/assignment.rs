//! What each test is asked, from the flags, the project's settings and the recorded failures.

use std::num::NonZeroU64;
use std::time::Duration;

use selvedge::protocol::test_run::{FaultKinds, Request};
use selvedge::protocol::STALE_READS;
use selvedge::report_format::Coverage;

use super::arguments::{Arguments, TIME_LIMIT};
use super::regressions::Regressions;
use super::selection::{Built, Selection};
use crate::baseline::Baseline;
use crate::cargo::Test;
use crate::results::Gap;
use crate::settings::{Settings, Values};

const MAX_DELAY: Duration = Duration::from_millis(3);
/// `MAX_DELAY` is what bounds them; this only ends a loop of short waits.
const EARLY_TIMEOUTS: u32 = 3;
const SHRINK_LIMIT: Duration = Duration::from_secs(4);

pub struct Assignment<'a> {
    pub test: &'a Test,
    pub request: Request,
    /// Why it is not to run. The reason is empty for a test that libtest ignores.
    pub skip: Option<String>,
    pub known_failure: Option<String>,
    /// The baseline has a proof of it.
    pub was_proved: bool,
}

pub struct Assigner<'a> {
    arguments: &'a Arguments,
    token: String,
    flags: Values,
    /// Those of the run as a whole.
    values: Values,
    settings: Settings,
    regressions: Regressions,
}

impl<'a> Assigner<'a> {
    pub fn new(arguments: &'a Arguments, selection: &Selection) -> Result<Self, String> {
        let (token, flags) = (arguments.token()?, arguments.values()?);
        let settings = selection.settings(arguments.profile().as_deref())?;
        let values = flags.over(settings.for_run(&selection.named_packages()));
        Ok(Self {
            arguments,
            token,
            flags,
            values,
            settings,
            regressions: Regressions::read(selection.workspace())?,
        })
    }

    pub fn detects_races(&self) -> bool {
        // A replay command has every flag that its schedule needs.
        let values = if self.token.is_empty() { &self.values } else { &self.flags };
        values.no_races != Some(true) && !self.arguments.loom
    }

    pub fn budget(&self) -> Option<Duration> {
        self.values.budget.filter(|_| self.token.is_empty())
    }

    pub fn allowed(&self) -> &[Gap] {
        &self.values.allow
    }

    pub fn assign<'t>(
        &self,
        test: &'t Test,
        suite: &Built,
        baseline: Option<&Baseline>,
    ) -> Assignment<'t> {
        let (arguments, is_search) = (self.arguments, self.token.is_empty());
        let values = self.flags.over(self.settings.for_test(test.package(), &test.name));
        let recorded =
            Vec::from_iter(self.regressions.of(test).filter(|_| is_search && !arguments.loom));
        // An override says what the test allows, which no flag changes.
        let overriding = self.settings.overriding(test.package(), &test.name);
        let needs_one_thread = overriding.multi_thread == Some(false);
        let faults = overriding.faults.filter(|kinds| kinds.is_empty()).or(values.faults);
        let injects = is_search && !arguments.loom;
        let is_multi_thread = match is_search {
            true => {
                !needs_one_thread
                    && (values.multi_thread == Some(true)
                        || recorded.iter().any(|own| own.is_multi_thread()))
            }
            false => arguments.multi_thread,
        };
        let has_limit = values.schedules.is_some() || self.budget().is_some() || arguments.loom;
        let known_failure = values.known_failure.filter(|_| is_search);
        let (root, foreign) = suite.sources();
        let request = Request {
            test: test.name.clone(),
            target: test.target().to_owned(),
            time_limit: values
                .time_limit
                .or((!has_limit).then_some(TIME_LIMIT))
                .unwrap_or_default(),
            schedule_limit: values.time_limit.unwrap_or(TIME_LIMIT),
            is_patient: values.time_limit.is_none(),
            schedules: values.schedules.map_or(u64::MAX, NonZeroU64::get),
            may_end_early: values.time_limit.is_none() && values.schedules.is_none(),
            seed: values.seed.unwrap_or(0),
            max_delay: values.max_delay.unwrap_or(MAX_DELAY),
            deny_lost_wakeups: values.deny_lost_wakeups == Some(true),
            stale_reads: values.stale_reads.unwrap_or(STALE_READS),
            is_sequential: values.sequential_consistency == Some(true),
            is_for_loom: arguments.loom,
            early_timeouts: values.early_timeouts.unwrap_or(if arguments.loom {
                0
            } else {
                EARLY_TIMEOUTS
            }),
            spurious_wakeups: values.spurious_wakeups.unwrap_or((!arguments.loom).into()),
            weak_failures: arguments.weak_failures.unwrap_or(0),
            detects_races: self.detects_races(),
            accepted_races: if self.detects_races() { values.accept_races } else { Vec::new() },
            is_multi_thread: is_multi_thread && !arguments.loom,
            needs_one_thread,
            faults: if injects {
                faults.unwrap_or(FaultKinds::TIMEOUTS)
            } else {
                FaultKinds::default()
            },
            has_default_faults: injects && faults.is_none(),
            exempt_faults: values.exempt_faults,
            regressions: recorded.iter().map(|own| own.schedule()).collect(),
            records: arguments.record && known_failure.is_none(),
            shrink_limit: if known_failure.is_some() { Duration::ZERO } else { SHRINK_LIMIT },
            always_forks: arguments.always_fork || arguments.debugger.is_some(),
            workers: 1,
            token: self.token.clone(),
            unfolds: arguments.unfold,
            root,
            foreign,
            ..Request::default()
        };
        let mut entries = baseline.into_iter().flat_map(|baseline| &baseline.models);
        Assignment {
            was_proved: entries.any(|entry| {
                entry.identity() == (test.target(), &test.name, 0)
                    && entry.coverage == Coverage::Exhaustive
            }),
            skip: values.skip.filter(|_| !test.is_forced()).or(test.is_ignored.then(String::new)),
            test,
            request,
            known_failure,
        }
    }

    /// A line for each override and regression file that is for no test. A run of only some tests cannot tell.
    pub fn unused(&self, suite: &Built) -> Vec<String> {
        let mut lines = self.regressions.unused(suite);
        for package in self.settings.owners().filter(|&package| suite.has_every_test(package)) {
            let tests = suite
                .tests()
                .iter()
                .filter(|test| package.is_none_or(|name| test.package() == name));
            let unmatched =
                self.settings.unmatched(package, &Vec::from_iter(tests.map(|test| &*test.name)));
            let owner = package.unwrap_or("the workspace");
            lines.extend(unmatched.iter().map(|pattern| {
                format!("warning: the override for {pattern:?} matches no test of {owner}")
            }));
        }
        lines
    }
}
