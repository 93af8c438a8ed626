//! `selvedge check`: runs `cargo test`, gathers the report that each check
//! writes, and guards the result against a baseline.

mod baseline;
mod cargo;
mod gate;
mod libtest;
mod model;
mod plan;
mod run;
mod summary;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use selvedge::format::text::counted;

use crate::summary_file::SummaryFile;
use crate::terminal::complain;
use crate::Status;
use baseline::Baseline;
use plan::Plan;
use run::Run;

/// Run this crate's model checks, and tabulate what they proved
///
/// Exits 0 if all hold; 1 on a failure, a regression, or if no model ran; and 2
/// on a usage or build error. Ctrl-C or SIGTERM ends the tests, and shows what
/// had finished.
#[derive(clap::Args)]
pub struct Arguments {
    /// Fail if any model in this file now proves less
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the baseline from this run, unless something failed
    #[arg(long, requires = "baseline")]
    bless: bool,
    /// Write the results as Markdown, for a CI job page
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Fail if any check warns
    #[arg(long)]
    deny_warnings: bool,
    /// Take a test to be hung once none has finished for this long: 90, 90s or 5m
    #[arg(long, value_name = "SECONDS", value_parser = crate::words::positive_duration)]
    timeout: Option<Duration>,
    /// For `cargo test` [default: `cargo-test-args` under [package.metadata.selvedge]
    /// or [workspace.metadata.selvedge]]
    ///
    /// Unless they choose features, each tested package's `loom` or `shuttle`
    /// feature is turned on, if it has one.
    #[arg(last = true, value_name = "CARGO_TEST_ARGS")]
    cargo_test_args: Vec<String>,
}

/// An `Err` is a usage or build error.
pub fn run(arguments: &Arguments) -> Result<Status, String> {
    let (summary, baseline) = (arguments.summary.as_deref(), arguments.baseline.as_deref());
    SummaryFile::around(summary, baseline, |summary| check(arguments, summary))
}

fn check(arguments: &Arguments, summary: Option<&SummaryFile<'_>>) -> Result<Status, String> {
    // Read first, so that a bad file costs no test run.
    let baseline = arguments
        .baseline
        .as_deref()
        .map(|path| Baseline::read(path, arguments.bless))
        .transpose()?;
    let run = Run::execute(&Plan::new(&arguments.cargo_test_args)?, arguments.timeout)?;
    let mut judgement = gate::judge(&run, baseline.as_ref(), arguments.deny_warnings);
    if arguments.bless {
        judgement.notes.append(&mut judgement.regressions);
    }
    // The exit code must tell the truth even if nobody is reading.
    let _ = io::stdout().write_all(table::render(&run, &judgement).as_bytes());
    if let Some(summary) = summary {
        summary.write(&summary::render(&run, &judgement))?;
    }
    if let Some(signal) = run.interrupted {
        return Ok(Status::Interrupted(signal));
    }
    if let Some(path) = arguments.baseline.as_deref().filter(|_| arguments.bless) {
        if judgement.holds() {
            Baseline::of(&run.models).write(path)?;
            let _ = writeln!(
                io::stdout(),
                "blessed {} in {}",
                counted(run.models.len() as u64, "model"),
                path.display()
            );
        } else {
            complain(
                "error",
                &format!("refusing to bless a failure; {} is unchanged", path.display()),
            );
        }
    }
    Ok(if judgement.holds() { Status::Good } else { Status::Bad })
}
