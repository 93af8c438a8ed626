//! `selvedge check`: runs `cargo test`, gathers the report that each check
//! writes, and guards the result against a baseline.

mod baseline;
mod cargo;
mod gate;
mod libtest;
mod model;
mod summary;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;

use crate::terminal::{complain, counted};
use crate::Status;
use baseline::Baseline;

/// Run this crate's model checks, and tabulate what they proved
///
/// Exits 0 if all hold; 1 on a failure, a regression, or if no model ran; and 2
/// on a usage or build error.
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
    /// For `cargo test` [default: `cargo-test-args` under [package.metadata.selvedge]]
    ///
    /// Unless they choose features, the package's `loom` or `shuttle` feature is
    /// turned on, if it has one.
    #[arg(last = true, value_name = "CARGO_TEST_ARGS")]
    cargo_test_args: Vec<String>,
}

/// An `Err` is a usage or build error.
pub fn run(arguments: &Arguments) -> Result<Status, String> {
    // Read first, so that a bad file costs no test run.
    let baseline = arguments
        .baseline
        .as_deref()
        .map(|path| Baseline::read(path, arguments.bless))
        .transpose()?;
    let run = cargo::test(&arguments.cargo_test_args)?;
    let mut judgement = gate::judge(&run, baseline.as_ref());
    if arguments.bless {
        judgement.notes.append(&mut judgement.regressions);
    }
    // The exit code must tell the truth even if nobody is reading.
    let _ = io::stdout().write_all(table::render(&run, &judgement).as_bytes());
    if let Some(path) = &arguments.summary {
        let written = std::fs::write(path, summary::render(&run, &judgement));
        written.map_err(|error| format!("cannot write the summary {}: {error}", path.display()))?;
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
