//! `selvedge test`: builds a crate's tests on stand-ins for std and core, and has
//! each test's process search its schedules.

mod arguments;
mod assignment;
mod baseline;
mod budget;
mod cargo_settings;
mod diagnostics;
mod failures;
mod launch;
mod regressions;
mod search;
mod selection;
mod server;
mod stand_ins;
mod wrapper;

use std::num::NonZeroUsize;
use std::thread;
use std::time::Instant;

pub use arguments::Arguments;
pub use wrapper::serve_as_wrapper;

use crate::baseline::{Baseline, Owner};
use crate::process::Signals;
use crate::report::{resolved, Event, Format, Reporter, Reporters, ResultFile};
use crate::results::{Conclusion, Status};
use assignment::Assigner;
use launch::Launcher;
use search::Search;
use selection::Selection;
use stand_ins::{Replaced, StandIns};
use wrapper::Accesses;

/// An `Err` is an error in usage, in the build or in selvedge.
pub fn run(arguments: &Arguments) -> Result<Status, String> {
    let [summary, junit, baseline] =
        [&arguments.summary, &arguments.junit, &arguments.baseline].map(Option::as_deref);
    if summary.is_some() && summary.map(resolved) == junit.map(resolved) {
        return Err("--summary and --junit name the same file".to_owned());
    }
    ResultFile::around(Format::Summary, summary, baseline, |summary| {
        ResultFile::around(Format::Junit, junit, baseline, |junit| {
            test(arguments, &Vec::from_iter(summary.into_iter().chain(junit)))
        })
    })
}

fn test(arguments: &Arguments, files: &[&ResultFile<'_>]) -> Result<Status, String> {
    // All that can be wrong with the user's files is found before the build.
    let baseline = arguments
        .baseline
        .as_deref()
        .map(|path| Baseline::read(path, Owner::Test, arguments.bless))
        .transpose()?;
    let signals = Signals::catch()?;
    let selection = Selection::new(&arguments.cargo_test_args)?;
    let assigner = Assigner::new(arguments, &selection)?;
    let lists = arguments.list || selection.lists();
    if lists
        && (arguments.replay.is_some()
            || !files.is_empty()
            || baseline.is_some()
            || arguments.record)
    {
        return Err("--list runs no test, so it takes neither --replay nor --summary, nor any other flag for results".to_owned());
    }
    let cores =
        arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let cores = cores.min(selection.test_threads());
    let replaced = if arguments.loom { Replaced::Loom } else { Replaced::Std };
    let accesses = match (assigner.detects_races(), &arguments.debugger) {
        (false, _) => Accesses::None,
        (true, None) => Accesses::Reachable,
        (true, Some(_)) => Accesses::All,
    };
    let built = StandIns::obtain(replaced, &signals)
        .and_then(|stand_ins| selection.build(&stand_ins, accesses, &signals));
    if let Some(signal) = signals.received() {
        return Ok(Status::Interrupted(signal));
    }
    let suite = built?;
    let (share, shares) = arguments.partition.unwrap_or((1, 1));
    let tests: Vec<_> = suite.tests().iter().skip(share - 1).step_by(shares).collect();
    let mut reporters =
        Reporters::new(arguments.json, files.iter().copied()).annotating(suite.root());
    if lists {
        tests.iter().for_each(|test| reporters.report(&Event::Listed(test, &suite.name_of(test))));
        return Ok(Status::Good);
    }
    if let Some(baseline) = baseline.as_ref().filter(|_| arguments.bless) {
        baseline::expect_whole(baseline, &suite)?;
    }
    let assignments =
        Vec::from_iter(tests.iter().map(|test| assigner.assign(test, &suite, baseline.as_ref())));
    let exchange = tempfile::tempdir_in(suite.folder())
        .map_err(|error| format!("cannot write to {}: {error}", suite.folder().display()))?;
    let (launcher, started) = (Launcher::new(&suite, &signals, exchange.path()), Instant::now());
    let expected = if arguments.replay.is_some() { 1 } else { tests.len() };
    reporters.report(&Event::Began(expected));
    let mut search = Search::new(
        &launcher,
        &suite,
        cores,
        arguments.timeline || arguments.unfold,
        &mut reporters,
    );
    let replayed = arguments.replay.is_some().then(|| search.replay(&assignments)).transpose()?;
    if replayed.is_none() {
        search.run(&assignments, assigner.budget());
    }
    let (results, trouble) = search.finish();

    let mut notes = Vec::from_iter(suite.left_out().iter().map(|what| format!("left out: {what}")));
    notes.extend(assigner.unused(&suite));
    let mut regressions = Vec::new();
    if let Some(baseline) = baseline.filter(|_| signals.received().is_none()) {
        let changes = baseline::compare(&baseline, &results, &suite);
        notes.extend(changes.notes);
        if arguments.bless { &mut notes } else { &mut regressions }.extend(changes.regressions);
    }
    let (elapsed, allowed) = (started.elapsed(), assigner.allowed());
    let mut conclusion = Conclusion {
        results: &results,
        elapsed,
        expected,
        allowed,
        notes: &[],
        regressions: &regressions,
    };
    let status = conclusion.status();
    if let Some(path) = arguments.baseline.as_deref().filter(|_| arguments.bless) {
        notes.push(baseline::bless(
            path,
            &results,
            status == Ok(Status::Good) && signals.received().is_none(),
        )?);
    }
    conclusion.notes = &notes;
    reporters.report(&Event::Concluded(&conclusion));
    reporters.finish().and(trouble)?;
    if let Some((assignment, debugger)) = replayed.zip(arguments.debugger.as_deref()) {
        launcher.debug(assignment, debugger)?;
    } else if let Some(signal) = signals.received() {
        return Ok(Status::Interrupted(signal));
    }
    status
}
