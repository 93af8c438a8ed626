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
/// The real one, which a build script that runs `$RUSTDOC` is given.
const RUSTDOC_VARIABLE: &str = "SELVEDGE_RUSTDOC";

#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    pub platform: String,
    /// `None` for rustdoc.
    pub executable: Option<PathBuf>,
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
pub(super) fn record_doctests(rustdoc: &Path, cargo: &mut Command) -> io::Result<()> {
    cargo.env("RUSTDOC", env::current_exe()?).env(RUSTDOC_VARIABLE, rustdoc);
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
    let Some(place) = text.iter().position(|word| word == RECORD) else {
        let status = Command::new(env::var_os(RUSTDOC_VARIABLE)?).args(words).status();
        return Some(ExitCode::from(
            status.ok().and_then(|status| status.code()).unwrap_or(1) as u8
        ));
    };
    let (platform, executable, arguments) = match place {
        0 => (text.get(1)?.clone(), Some(words.get(2)?.into()), text[3..].to_vec()),
        _ => (text.get(place + 2)?.clone(), None, text),
    };
    let record = || {
        let (own_folder, environment) = (env::current_dir()?, env::vars_os().collect());
        let invocation =
            Invocation { platform, executable, arguments, folder: own_folder, environment };
        // Cargo runs them one at a time.
        let number = fs::read_dir(&folder)?.count();
        fs::write(folder.join(number.to_string()), serde_json::to_vec(&invocation)?)
    };
    let Err(error) = record() else { return Some(ExitCode::SUCCESS) };
    complain("error", &format!("cannot write to {}: {error}", folder.display()));
    Some(ExitCode::from(2))
}
