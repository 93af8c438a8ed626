//! The `selvedge` command: checks a crate's tests and models, and inspects record files.

mod check;
mod child;
mod markdown;
mod records;
mod summary_file;
mod terminal;
mod test;
mod words;

use std::process::ExitCode;

use clap::Parser;

/// Model checks for threaded Rust, and tools for TFRecord files
#[derive(Parser)]
#[command(name = "selvedge", version)]
enum Command {
    Test(test::Arguments),
    Check(check::Arguments),
    /// Verify, print or summarise TFRecord files
    #[command(subcommand)]
    Records(records::Command),
}

/// How a command ended, short of a usage error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Good,
    Bad,
    /// Nothing failed, but not everything was checked.
    Unchecked,
    /// By the signal with this number.
    Interrupted(u8),
}

fn main() -> ExitCode {
    if let Some(status) = test::serve_cargo() {
        return status;
    }
    let result = match Command::parse() {
        Command::Test(arguments) => test::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Records(command) => Ok(records::run(&command)),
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
