//! The `selvedge` command: runs a crate's model checks, and inspects record files.

mod check;
mod records;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Model checks for threaded Rust, and tools for TFRecord files
#[derive(Parser)]
#[command(name = "selvedge", version)]
enum Command {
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
    /// By the signal with this number.
    Interrupted(u8),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Check(arguments) => check::run(&arguments),
        Command::Records(command) => Ok(records::run(&command)),
    };
    match result {
        Ok(Status::Good) => ExitCode::SUCCESS,
        Ok(Status::Bad) => ExitCode::from(1),
        Ok(Status::Interrupted(signal)) => ExitCode::from(128 + signal),
        Err(message) => {
            terminal::complain("error", &message);
            ExitCode::from(2)
        }
    }
}
