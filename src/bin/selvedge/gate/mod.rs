//! `selvedge check`: runs a crate's tests, gathers the report that each check
//! writes, and guards the result against a baseline.

mod judge;
mod plan;
mod run;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use selvedge::protocol::text::counted;

use crate::baseline::{Baseline, Owner};
use crate::report::{Event, Format, Reporter, Reporters, ResultFile};
use crate::results::Status;
use crate::terminal::complain;
use plan::Plan;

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
    /// Print one JSON object for each model, and nothing else on stdout
    #[arg(long)]
    json: bool,
    /// Fail if any check warns
    #[arg(long)]
    deny_warnings: bool,
    /// Take a test to be hung once none has finished for this long: 90, 90s or 5m
    #[arg(long, value_name = "SECONDS", value_parser = crate::cargo::words::positive_duration)]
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
    ResultFile::around(Format::Summary, summary, baseline, |summary| check(arguments, summary))
}

fn check(arguments: &Arguments, summary: Option<&ResultFile<'_>>) -> Result<Status, String> {
    // Read first, so that a bad file costs no test run.
    let baseline = arguments
        .baseline
        .as_deref()
        .map(|path| Baseline::read(path, Owner::Gate, arguments.bless))
        .transpose()?;
    let mut reporters = Reporters::new(arguments.json, summary);
    let run =
        run::execute(&Plan::new(&arguments.cargo_test_args)?, arguments.timeout, &mut reporters)?;
    let mut judgement = judge::judge(&run, baseline.as_ref(), arguments.deny_warnings);
    if arguments.bless {
        judgement.notes.append(&mut judgement.regressions);
    }
    reporters.report(&Event::Judged(&run, &judgement));
    reporters.finish()?;
    if let Some(signal) = run.interrupted {
        return Ok(Status::Interrupted(signal));
    }
    if let Some(path) = arguments.baseline.as_deref().filter(|_| arguments.bless) {
        if judgement.holds() {
            Baseline::of(&run.models).write(path)?;
            let line = format!(
                "blessed {} in {}\n",
                counted(run.models.len() as u64, "model"),
                path.display()
            );
            let mut output: Box<dyn Write> =
                if arguments.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
            let _ = output.write_all(line.as_bytes());
        } else {
            complain(
                "error",
                &format!("refusing to bless a failure; {} is unchanged", path.display()),
            );
        }
    }
    Ok(if judgement.holds() { Status::Good } else { Status::Bad })
}
