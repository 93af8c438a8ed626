//! Having cargo build a crate's tests, and say how it would run them.

mod harness;
mod invocation;
mod suite;
mod target;
pub mod words;

use std::io;
use std::process::{Command, Stdio};

use cargo_metadata::{Metadata, MetadataCommand};

pub use invocation::serve_as_runner;
pub use suite::{Build, Suite};
pub use target::{Scope, Test};

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.stdin(Stdio::null());
    command
}

pub fn cannot_run(error: io::Error) -> String {
    format!("cannot run cargo: {error}")
}

/// The workspace that these words for cargo are about.
pub fn workspace(for_cargo: &[String]) -> Result<Metadata, String> {
    let mut command = MetadataCommand::new();
    if let Some(path) = words::values_of("--manifest-path", for_cargo).pop() {
        command.manifest_path(path);
    }
    command.no_deps().exec().map_err(|error| format!("cargo cannot read a package here: {error}"))
}
