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

use std::process::ExitCode;

use clap::Parser;

use results::Status;

/// Model checks for threaded Rust, and tools for TFRecord files
#[derive(Parser)]
#[command(name = "selvedge", version)]
enum Command {
    Test(Box<test::Arguments>),
    Check(gate::Arguments),
    /// Verify, print or summarise TFRecord files
    #[command(subcommand)]
    Records(records::Command),
}

fn main() -> ExitCode {
    if let Some(status) = cargo::serve_as_runner().or_else(test::serve_as_wrapper) {
        return status;
    }
    let result = match Command::parse() {
        Command::Test(arguments) => test::run(&arguments),
        Command::Check(arguments) => gate::run(&arguments),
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
