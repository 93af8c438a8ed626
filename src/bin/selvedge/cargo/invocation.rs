//! This command as cargo's runner and its rustdoc, which only record how tests were to be run.
//!
//! So the selection, the environment and the working folder are exactly those of `cargo test`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::terminal::complain;

/// Followed by a platform, and a test executable with its arguments.
const RECORD: &str = "--record-for";
const FOLDER_VARIABLE: &str = "SELVEDGE_RECORD_IN";

#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    pub platform: String,
    pub is_rustdoc: bool,
    /// Empty for rustdoc.
    pub executable: PathBuf,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
}

/// Has a call of `cargo test` record in `folder` what it would have run for `platform`.
pub(super) fn record_in(folder: &Path, platform: &str, cargo: &mut Command) -> io::Result<()> {
    let own = env::current_exe()?;
    cargo.env(FOLDER_VARIABLE, folder);
    match own.to_str().filter(|own| !own.contains(char::is_whitespace)) {
        // A variable replaces the user's runner in either of its forms, but is split at spaces.
        Some(own) => {
            let platform_key = platform.to_uppercase().replace(['-', '.'], "_");
            cargo.env(
                format!("CARGO_TARGET_{platform_key}_RUNNER"),
                format!("{own} {RECORD} {platform}"),
            )
        }
        None => {
            let runner = serde_json::to_string(&(own, RECORD, platform))?;
            cargo.arg(format!("--config=target.{platform:?}.runner={runner}"))
        }
    };
    Ok(())
}

/// Has that call record its calls of rustdoc too.
pub(super) fn record_doctests(cargo: &mut Command) -> io::Result<()> {
    cargo.env("RUSTDOC", env::current_exe()?);
    Ok(())
}

/// In cargo's order. The variables that were `set` for cargo alone are as this process has them.
pub(super) fn recorded(folder: &Path, set: &[OsString]) -> io::Result<Vec<Invocation>> {
    let read = |number: usize| {
        let mut own: Invocation =
            serde_json::from_slice(&fs::read(folder.join(number.to_string()))?)?;
        own.environment.retain(|(name, _)| !set.contains(name));
        own.environment.extend(env::vars_os().filter(|(name, _)| set.contains(name)));
        Ok(own)
    };
    (0..fs::read_dir(folder)?.count()).map(read).collect()
}

/// `None` unless cargo has run this process as its runner, or as rustdoc.
pub fn serve_as_runner() -> Option<ExitCode> {
    let folder = PathBuf::from(env::var_os(FOLDER_VARIABLE)?);
    let words = Vec::from_iter(env::args_os().skip(1));
    let text = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
    // rustdoc is told the runner, and so the platform.
    let place = text.iter().position(|word| word == RECORD)?;
    let is_rustdoc = place > 0;
    let (platform, executable, arguments) = match is_rustdoc {
        true => (text.get(place + 2)?.clone(), PathBuf::new(), text),
        false => (text.get(1)?.clone(), words.get(2)?.into(), text[3..].to_vec()),
    };
    let record = || {
        let (own_folder, environment) = (env::current_dir()?, env::vars_os().collect());
        let invocation = Invocation {
            platform,
            is_rustdoc,
            executable,
            arguments,
            folder: own_folder,
            environment,
        };
        // Cargo runs them one at a time.
        let number = fs::read_dir(&folder)?.count();
        fs::write(folder.join(number.to_string()), serde_json::to_vec(&invocation)?)
    };
    let Err(error) = record() else { return Some(ExitCode::SUCCESS) };
    complain("error", &format!("cannot write to {}: {error}", folder.display()));
    Some(ExitCode::from(2))
}
