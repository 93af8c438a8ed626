//! This command as cargo runs it: in front of rustc, and in front of each test executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use super::stand_ins::LIBRARIES;
use crate::terminal::complain;
use crate::words::values_of;

/// The stand-ins' folder. It is set only for cargo.
pub const FOLDER_VARIABLE: &str = "SELVEDGE_STAND_INS";
/// The user's own `RUSTC_WRAPPER`, which goes between this and rustc.
pub const NEXT_VARIABLE: &str = "SELVEDGE_NEXT_WRAPPER";
/// Followed by a folder to record in, and a test executable with its arguments.
pub const RECORD: &str = "--record-in";
/// Of an empty file beside each executable that was built on libtest and the stand-ins.
pub const MARKER: &str = "checked";

/// How cargo would have run a test executable.
#[derive(Serialize, Deserialize)]
pub struct Invocation {
    pub executable: PathBuf,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
}

/// `None` unless cargo has run this process.
pub fn serve_cargo() -> Option<ExitCode> {
    let stand_ins = PathBuf::from(env::var_os(FOLDER_VARIABLE)?);
    let words: Vec<_> =
        env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let result = match &words[..] {
        [flag, folder, executable, arguments @ ..] if flag == RECORD => {
            record(folder.as_ref(), executable, arguments)
        }
        _ => compile(&stand_ins, &words),
    };
    Some(result.unwrap_or_else(|error| {
        complain(
            "error",
            &format!("cannot run {}: {error}", words.first().map_or("rustc", String::as_str)),
        );
        ExitCode::from(2)
    }))
}

fn record(folder: &Path, executable: &str, arguments: &[String]) -> io::Result<ExitCode> {
    let is_ours = |name: &OsString| {
        [FOLDER_VARIABLE, NEXT_VARIABLE, "RUSTC_WRAPPER"].iter().any(|ours| name == ours)
    };
    let invocation = Invocation {
        executable: executable.into(),
        arguments: arguments.to_vec(),
        folder: env::current_dir()?,
        environment: env::vars_os().filter(|(name, _)| !is_ours(name)).collect(),
    };
    // Cargo runs them one at a time.
    let number = fs::read_dir(folder)?.count();
    fs::write(folder.join(number.to_string()), serde_json::to_vec(&invocation)?)?;
    Ok(ExitCode::SUCCESS)
}

fn compile(stand_ins: &Path, words: &[String]) -> io::Result<ExitCode> {
    let next = env::var_os(NEXT_VARIABLE).filter(|next| !next.is_empty());
    let mut line = next.into_iter().chain(env::args_os().skip(1));
    let mut command = Command::new(line.next().ok_or(io::ErrorKind::InvalidInput)?);
    command.args(line);
    // Build scripts and procedural macros are built without `--target`, on the real std.
    if !values_of("--target", words).is_empty() && values_of("--print", words).is_empty() {
        command.args(additions(stand_ins, words)?);
    }
    Ok(ExitCode::from(command.status()?.code().map_or(1, |code| code as u8)))
}

fn additions(stand_ins: &Path, words: &[String]) -> io::Result<Vec<String>> {
    let option = |name: &str| {
        values_of("-C", words).into_iter().rev().find_map(|value| value.strip_prefix(name))
    };
    let name = values_of("--crate-name", words).pop().unwrap_or_default();
    let mut added = Vec::from(
        LIBRARIES.map(|(name, file)| format!("--extern={name}={}", stand_ins.join(file).display())),
    );
    added.push(format!("-Ldependency={}", stand_ins.join("deps").display()));
    // Reports need lines and function names.
    added.extend(
        (!matches!(option("debuginfo="), Some("2" | "full"))).then(|| "-Cdebuginfo=1".to_owned()),
    );
    added.extend(["-Cstrip=none", "-Csplit-debuginfo=off"].map(str::to_owned));
    // The runtime then hears what std's `Arc` orders.
    added.extend(
        ["-Cpasses=tsan", "-Cllvm-args=-tsan-instrument-func-entry-exit=0"].map(str::to_owned),
    );
    // A stand-in need not raise the same lints as std.
    added
        .extend(values_of("--cap-lints", words).is_empty().then(|| "--cap-lints=allow".to_owned()));
    added.extend((name == "selvedge").then(|| "--cfg=selvedge_hosted".to_owned()));
    if let Some(folder) =
        values_of("--out-dir", words).pop().filter(|_| words.iter().any(|word| word == "--test"))
    {
        // Statics are then at the same addresses in every process. Some locks hash them.
        added.push("-Crelocation-model=static".to_owned());
        // The runtime can then put all the code in huge pages, and a fork has less to copy.
        added.push("-Clink-arg=-Wl,-zmax-page-size=0x200000,-znorelro".to_owned());
        let suffix = option("extra-filename=").unwrap_or_default();
        fs::write(Path::new(folder).join(format!("{name}{suffix}.{MARKER}")), "")?;
    }
    Ok(added)
}
