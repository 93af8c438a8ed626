//! This command as cargo's wrapper of rustc, which builds each crate on the stand-ins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

use super::stand_ins::{Replaced, StandIns};
use crate::cargo::words::values_of;
use crate::terminal::complain;

/// The stand-ins' folder. These three are set only for cargo.
const FOLDER_VARIABLE: &str = "SELVEDGE_STAND_INS";
const REPLACED_VARIABLE: &str = "SELVEDGE_REPLACED";
/// The user's own `RUSTC_WRAPPER`, which goes between this and rustc.
const NEXT_VARIABLE: &str = "SELVEDGE_NEXT_WRAPPER";

pub const LOOM_FLAG: &str = "--cfg=loom";

/// Has `cargo` run rustc through this command, which is at `own`.
pub fn put_in_front(own: &Path, stand_ins: &StandIns, cargo: &mut Command) {
    cargo.env(FOLDER_VARIABLE, &stand_ins.folder).env(REPLACED_VARIABLE, stand_ins.replaced.name());
    cargo
        .env(NEXT_VARIABLE, env::var_os("RUSTC_WRAPPER").unwrap_or_default())
        .env("RUSTC_WRAPPER", own);
}

/// `None` unless cargo has run this process as its wrapper.
pub fn serve_as_wrapper() -> Option<ExitCode> {
    let stand_ins = PathBuf::from(env::var_os(FOLDER_VARIABLE)?);
    let words: Vec<_> =
        env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    Some(compile(&stand_ins, &words).unwrap_or_else(|error| {
        complain(
            "error",
            &format!("cannot run {}: {error}", words.first().map_or("rustc", String::as_str)),
        );
        ExitCode::from(2)
    }))
}

fn compile(stand_ins: &Path, words: &[String]) -> io::Result<ExitCode> {
    let mut line: Vec<_> = env::args_os().skip(1).collect();
    // Build scripts and procedural macros are built without `--target`, on the real std.
    if !values_of("--target", words).is_empty() && values_of("--print", words).is_empty() {
        if env::var(REPLACED_VARIABLE).is_ok_and(|name| name == Replaced::Loom.name()) {
            line.iter_mut().for_each(|word| replace_loom(stand_ins, word));
            line.push(LOOM_FLAG.into());
        } else {
            line.extend(additions_for_std(stand_ins, words).into_iter().map(OsString::from));
        }
        line.push(format!("-Ldependency={}", stand_ins.join("deps").display()).into());
        // A stand-in need not raise the same lints as what it replaces.
        line.extend(values_of("--cap-lints", words).is_empty().then(|| "--cap-lints=allow".into()));
    }
    let next = env::var_os(NEXT_VARIABLE).filter(|next| !next.is_empty());
    let mut line = next.into_iter().chain(line);
    let mut command = Command::new(line.next().ok_or(io::ErrorKind::InvalidInput)?);
    let status = command.args(line).status()?;
    if !status.success() && is_selvedge(words) {
        explain_versions();
    }
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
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

fn is_selvedge(words: &[String]) -> bool {
    values_of("--crate-name", words).pop() == Some("selvedge")
}

/// The user's copy of the library calls this command's engine, which another version may not fit.
fn explain_versions() {
    let (own, theirs) =
        (env!("CARGO_PKG_VERSION"), env::var("CARGO_PKG_VERSION").unwrap_or_default());
    if own != theirs {
        complain("note", &format!("this crate uses selvedge {theirs}, and this command is {own}; use one version of both"));
    }
}

fn additions_for_std(stand_ins: &Path, words: &[String]) -> Vec<String> {
    let mut flags = vec!["-Cstrip=none", "-Csplit-debuginfo=off"];
    // Reports need lines and function names.
    let has_all = matches!(codegen_option("debuginfo=", words), Some("2" | "full"));
    flags.extend((!has_all).then_some("-Cdebuginfo=1"));
    // The host then hears what std's `Arc` orders.
    flags.extend(["-Cpasses=tsan", "-Cllvm-args=-tsan-instrument-func-entry-exit=0"]);
    flags.extend(is_selvedge(words).then_some("--cfg=selvedge_hosted"));
    if is_test(words) {
        // Statics are then at the same addresses in every process. Some locks hash them.
        flags.push("-Crelocation-model=static");
        flags.push("-Clink-arg=-Wl,--compress-debug-sections=none");
        // The host can then put all the code in huge pages, and a fork has less to copy.
        flags.push("-Clink-arg=-Wl,-zmax-page-size=0x200000,-znorelro");
    }
    let library =
        |(name, file): &(&str, &str)| format!("--extern={name}={}", stand_ins.join(file).display());
    let libraries = Replaced::Std.libraries().iter().map(library);
    libraries.chain(flags.into_iter().map(str::to_owned)).collect()
}
