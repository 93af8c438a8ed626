//! The `selvedge` command, run as a process.

#![cfg(feature = "cli")]

mod endings;
mod gate;
mod records;
mod scratch;
mod stored;
mod workspace;

use std::process::Command;

fn selvedge() -> Command {
    Command::new(env!("CARGO_BIN_EXE_selvedge"))
}

/// The exit code, stdout and stderr.
fn output(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}
