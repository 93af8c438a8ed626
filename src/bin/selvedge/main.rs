//! The `selvedge` command: checks a crate's tests and models, and inspects record files.

mod baseline;
mod cargo;
mod gate;
mod process;
mod records;
mod report;
mod results;
mod runner;
mod settings;
mod terminal;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use results::Status;

/// Finds concurrency bugs in a crate's tests, and inspects TFRecord files
#[derive(Parser)]
#[command(name = "selvedge", version)]
enum Command {
    Test(Box<test::Arguments>),
    Check(gate::Arguments),
    /// Verify, print or summarise TFRecord files
    #[command(subcommand)]
    Records(records::Command),
    /// Print a script that completes this command's words in a shell
    Completions {
        shell: clap_complete::Shell,
    },
}

fn print_completions(shell: clap_complete::Shell) -> Result<Status, String> {
    // The library panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "selvedge", &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the script: {error}"))
        }
        _ => Ok(Status::Good),
    }
}

fn main() -> ExitCode {
    if let Some(status) = cargo::serve_as_runner().or_else(test::serve_as_wrapper) {
        return status;
    }
    let result = match Command::parse() {
        Command::Test(arguments) => test::run(&arguments),
        Command::Check(arguments) => gate::run(&arguments),
        Command::Records(command) => Ok(records::run(&command)),
        Command::Completions { shell } => print_completions(shell),
    };
    match result {
        Ok(Status::Good) => ExitCode::SUCCESS,
        Ok(Status::Bad) => ExitCode::from(1),
        Ok(Status::Unchecked) => ExitCode::from(3),
        Ok(Status::Interrupted(signal)) => ExitCode::from(128 + signal),
        Err(message) => {
            terminal::complain("error", &message);
            ExitCode::from(2)
        }
    }
}
