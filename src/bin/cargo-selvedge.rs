//! `cargo selvedge`: runs the `selvedge` that was installed beside it.

use std::env;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let name = format!("selvedge{}", env::consts::EXE_SUFFIX);
    let mut command = Command::new(env::current_exe().unwrap_or_default().with_file_name(name));
    // Cargo passes the subcommand's name first.
    let mut arguments = env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "selvedge");
    command.args(arguments);
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = match command.status() {
        Ok(status) => return ExitCode::from(status.code().unwrap_or(2) as u8),
        Err(error) => error,
    };
    eprintln!("error: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(2)
}
