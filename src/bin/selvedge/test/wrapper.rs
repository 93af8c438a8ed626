//! This command as cargo runs it: in front of rustc, and in front of each test executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use super::stand_ins::Replaced;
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

pub const LOOM_FLAG: &str = "--cfg=loom";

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
    let mut line: Vec<_> = env::args_os().skip(1).collect();
    // Build scripts and procedural macros are built without `--target`, on the real std.
    if !values_of("--target", words).is_empty() && values_of("--print", words).is_empty() {
        let added = match Replaced::by(stand_ins) {
            Replaced::Std => additions_for_std(stand_ins, words),
            Replaced::Loom => {
                line.iter_mut().for_each(|word| replace_loom(stand_ins, word));
                vec![LOOM_FLAG.to_owned()]
            }
        };
        line.extend(added.into_iter().chain(additions(stand_ins, words)?).map(OsString::from));
    }
    let next = env::var_os(NEXT_VARIABLE).filter(|next| !next.is_empty());
    let mut line = next.into_iter().chain(line);
    let mut command = Command::new(line.next().ok_or(io::ErrorKind::InvalidInput)?);
    Ok(ExitCode::from(command.args(line).status()?.code().map_or(1, |code| code as u8)))
}

/// A value of `--extern` is `NAME=PATH`, and a crate may know loom by any name.
fn replace_loom(stand_ins: &Path, word: &mut OsString) {
    let is_loom = |path: &str| {
        Path::new(path)
            .file_name()
            .is_some_and(|file| file.to_string_lossy().starts_with("libloom-"))
    };
    let parts = word.to_str().and_then(|word| word.split_once('='));
    if let Some((name, _)) = parts.filter(|(_, path)| is_loom(path)) {
        let library = stand_ins.join(Replaced::Loom.libraries()[0].1);
        *word = format!("{name}={}", library.display()).into();
    }
}

fn codegen_option<'a>(name: &str, words: &'a [String]) -> Option<&'a str> {
    values_of("-C", words).into_iter().rev().find_map(|value| value.strip_prefix(name))
}

fn is_test(words: &[String]) -> bool {
    words.iter().any(|word| word == "--test")
}

fn additions(stand_ins: &Path, words: &[String]) -> io::Result<Vec<String>> {
    let mut added = vec![format!("-Ldependency={}", stand_ins.join("deps").display())];
    // A stand-in need not raise the same lints as what it replaces.
    added
        .extend(values_of("--cap-lints", words).is_empty().then(|| "--cap-lints=allow".to_owned()));
    if let Some(folder) = values_of("--out-dir", words).pop().filter(|_| is_test(words)) {
        let name = values_of("--crate-name", words).pop().unwrap_or_default();
        let suffix = codegen_option("extra-filename=", words).unwrap_or_default();
        fs::write(Path::new(folder).join(format!("{name}{suffix}.{MARKER}")), "")?;
    }
    Ok(added)
}

fn additions_for_std(stand_ins: &Path, words: &[String]) -> Vec<String> {
    let mut flags = vec!["-Cstrip=none", "-Csplit-debuginfo=off"];
    // Reports need lines and function names.
    let has_all = matches!(codegen_option("debuginfo=", words), Some("2" | "full"));
    flags.extend((!has_all).then_some("-Cdebuginfo=1"));
    // The runtime then hears what std's `Arc` orders.
    flags.extend(["-Cpasses=tsan", "-Cllvm-args=-tsan-instrument-func-entry-exit=0"]);
    let is_selvedge = values_of("--crate-name", words).pop() == Some("selvedge");
    flags.extend(is_selvedge.then_some("--cfg=selvedge_hosted"));
    if is_test(words) {
        // Statics are then at the same addresses in every process. Some locks hash them.
        flags.push("-Crelocation-model=static");
        // The runtime can then put all the code in huge pages, and a fork has less to copy.
        flags.push("-Clink-arg=-Wl,-zmax-page-size=0x200000,-znorelro");
    }
    let library =
        |(name, file): &(&str, &str)| format!("--extern={name}={}", stand_ins.join(file).display());
    let libraries = Replaced::Std.libraries().iter().map(library);
    libraries.chain(flags.into_iter().map(str::to_owned)).collect()
}
