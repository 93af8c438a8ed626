//! This command as cargo's wrapper of rustc, which builds each crate on the stand-ins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::{env, io};

use super::cargo_settings::CargoSettings;
use super::diagnostics;
use super::stand_ins::{Replaced, StandIns, FRAME_POINTERS};
use crate::cargo::words::values_of;
use crate::terminal::complain;

/// The C functions whose calls go to the host's `memory/hooks.rs` or `system/noted.rs` first.
const WRAPPED: &str =
    "-Clink-arg=-Wl,--wrap=bcmp,--wrap=memcmp,--wrap=memcpy,--wrap=malloc,--wrap=calloc,\
    --wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=memalign,--wrap=reallocarray,\
    --wrap=strdup,--wrap=strndup,--wrap=mmap,--wrap=mmap64,--wrap=setenv,--wrap=unsetenv,\
    --wrap=putenv,--wrap=atexit,--wrap=__cxa_atexit,--wrap=on_exit,--wrap=main";
/// The stand-ins' folder. These are set only for cargo.
const FOLDER_VARIABLE: &str = "SELVEDGE_STAND_INS";
const REPLACED_VARIABLE: &str = "SELVEDGE_REPLACED";
const ACCESSES_VARIABLE: &str = "SELVEDGE_ACCESSES";
/// The user's own wrapper, which goes between this and rustc.
const NEXT_VARIABLE: &str = "SELVEDGE_NEXT_WRAPPER";
/// The flags for build scripts and procedural macros, with [`SEPARATOR`] after each.
const HOST_FLAGS_VARIABLE: &str = "SELVEDGE_HOST_FLAGS";
const SEPARATOR: char = '\x1f';

/// Most of a debug build's accesses are to variables that it only lends to a small function of std's. These
/// passes inline such functions, and take the variables out of memory. They must follow the removal of dead
/// code, since a value that is only put in a variable has still been read.
const FEWER_ACCESSES: [&str; 4] = [
    "-Cpasses=function(sroa),cgscc(inline,function(sroa))",
    // Only what is marked `#[inline]`,
    "-Cllvm-args=-inline-threshold=-20000",
    "-Cllvm-args=-inlinehint-threshold=325",
    // and has no variable left in memory, which would enlarge its caller's frame.
    "-Cllvm-args=-inline-max-stacksize=0",
];

pub const LOOM_FLAG: &str = "--cfg=loom";

/// Which accesses to plain memory the code reports to the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accesses {
    None,
    /// Variables that no other thread can reach are first taken out of memory.
    Reachable,
    /// Every variable stays in memory, where a debugger finds it.
    All,
}

impl Accesses {
    /// Cargo cannot tell that the wrapper's flags have changed, so this ends the name of the build's folder.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "-no-races",
            Self::Reachable => "",
            Self::All => "-debugger",
        }
    }

    fn of_this_build() -> Self {
        let suffix = env::var(ACCESSES_VARIABLE).unwrap_or_default();
        [Self::None, Self::All]
            .into_iter()
            .find(|own| own.suffix() == suffix)
            .unwrap_or(Self::Reachable)
    }
}

/// Has `cargo` run rustc through this command, which is at `own`.
pub fn put_in_front(
    own: &Path,
    stand_ins: &StandIns,
    settings: &CargoSettings,
    accesses: Accesses,
    cargo: &mut Command,
) {
    cargo.env(ACCESSES_VARIABLE, accesses.suffix());
    cargo.env(FOLDER_VARIABLE, &stand_ins.folder).env(REPLACED_VARIABLE, stand_ins.replaced.name());
    cargo.env(NEXT_VARIABLE, settings.wrapper().unwrap_or(Path::new(""))).env("RUSTC_WRAPPER", own);
    let flags = settings.host_flags().iter().map(|flag| format!("{flag}{SEPARATOR}"));
    cargo.env(HOST_FLAGS_VARIABLE, String::from_iter(flags));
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
    let is_build =
        values_of("--print", words).is_empty() && !values_of("--crate-name", words).is_empty();
    // Build scripts and procedural macros are built without `--target`, on the real std.
    if is_build && values_of("--target", words).is_empty() {
        let flags = env::var(HOST_FLAGS_VARIABLE).unwrap_or_default();
        line.extend(flags.split_terminator(SEPARATOR).map(OsString::from));
    } else if values_of("--print", words).is_empty() && !values_of("--target", words).is_empty() {
        line.push(format!("-Ldependency={}", stand_ins.join("deps").display()).into());
        line.push("--cfg=selvedge".into());
        // A stand-in need not raise the same lints as what it replaces.
        line.extend(values_of("--cap-lints", words).is_empty().then(|| "--cap-lints=allow".into()));
        if !env::var(REPLACED_VARIABLE).is_ok_and(|name| name == Replaced::Loom.name()) {
            return compile_on_std(stand_ins, words, &line);
        }
        line.iter_mut().for_each(|word| replace_loom(stand_ins, word));
        line.push(LOOM_FLAG.into());
    }
    rustc(&line)?.status().map(exit_code)
}

fn rustc(line: &[OsString]) -> io::Result<Command> {
    let next = env::var_os(NEXT_VARIABLE).filter(|next| !next.is_empty());
    let mut line = next.iter().chain(line);
    let mut command = Command::new(line.next().ok_or(io::ErrorKind::InvalidInput)?);
    command.args(line);
    Ok(command)
}

fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().map_or(1, |code| code as u8))
}

fn compile_on_std(stand_ins: &Path, words: &[String], line: &[OsString]) -> io::Result<ExitCode> {
    // A crate may have a dependency of its own by one of these names.
    let externs = values_of("--extern", words);
    let mut taken = Vec::from_iter(externs.iter().flat_map(|value| value.split('=').next()));
    loop {
        let mut command = rustc(line)?;
        command.args(additions_for_std(stand_ins, words, &taken)).stderr(Stdio::piped());
        if Accesses::of_this_build() != Accesses::None {
            forbid_shared_generics(&mut command, words);
        }
        let mut child = command.spawn()?;
        let found = diagnostics::pass_on(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?)?;
        let status = child.wait()?;
        match found.renamed.filter(|name| !taken.contains(name)) {
            Some(name) => taken.push(name),
            None => {
                let versions =
                    (!status.success() && is_selvedge(words)).then(other_version).flatten();
                found.notes.into_iter().chain(versions).for_each(|note| complain("note", &note));
                return Ok(exit_code(status));
            }
        }
    }
}

/// An unoptimised crate would use std's own copy of a generic function such as `<[u8]>::copy_from_slice`,
/// which is not instrumented. Only an unstable flag prevents that, so it is allowed for this one crate.
/// A build script's probe is no crate of cargo's, and must still find that the compiler is stable.
fn forbid_shared_generics(rustc: &mut Command, words: &[String]) {
    let name = env::var("CARGO_CRATE_NAME").ok();
    if let Some(name) = name.filter(|name| values_of("--crate-name", words) == [name]) {
        if env::var("RUSTC_BOOTSTRAP").as_deref() != Ok("1") {
            rustc.env("RUSTC_BOOTSTRAP", name);
        }
        rustc.arg("-Zshare-generics=no");
    }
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
fn other_version() -> Option<String> {
    let (own, theirs) = (env!("CARGO_PKG_VERSION"), env::var("CARGO_PKG_VERSION").ok()?);
    (own != theirs).then(|| {
        format!(
            "this crate uses selvedge {theirs}, and this command is {own}; use one version of both"
        )
    })
}

/// The stand-ins are passed by every name of theirs that is not `taken`.
fn additions_for_std(stand_ins: &Path, words: &[String], taken: &[&str]) -> Vec<String> {
    let mut flags = vec!["-Cstrip=none", "-Csplit-debuginfo=off"];
    // Reports need lines and function names.
    let has_all = matches!(codegen_option("debuginfo=", words), Some("2" | "full"));
    flags.extend((!has_all).then_some("-Cdebuginfo=1"));
    let accesses = Accesses::of_this_build();
    if accesses != Accesses::None {
        // The pass reports the loads and stores of only those functions that ask, and this makes them all ask.
        flags.extend(["-Cpasses=forceattrs", "-Cllvm-args=-force-attribute=sanitize_thread"]);
        // To find which variant an enum is, a debug build also loads its field, which may be an atomic.
        flags.push("-Cpasses=dce");
        if accesses == Accesses::Reachable
            && matches!(codegen_option("opt-level=", words), None | Some("0"))
        {
            flags.extend(FEWER_ACCESSES);
        }
        flags.extend(["-Cllvm-args=-tsan-distinguish-volatile", FRAME_POINTERS]);
    }
    flags.push(WRAPPED);
    // It always reports atomic instructions, so the host hears of `Arc`'s.
    flags.extend(["-Cpasses=tsan", "-Cllvm-args=-tsan-instrument-func-entry-exit=0"]);
    flags.extend(is_selvedge(words).then_some("--cfg=selvedge_hosted"));
    if is_test(words) {
        // Statics are then at the same addresses in every process. Some locks hash them.
        flags.extend(["-Crelocation-model=static", "-Clink-arg=-no-pie"]);
        flags.push("-Clink-arg=-Wl,--compress-debug-sections=none");
        // The host can then put all the code in huge pages, and a fork has less to copy.
        flags.push("-Clink-arg=-Wl,-zmax-page-size=0x200000,-znorelro");
    }
    let library =
        |(name, file): &(&str, &str)| format!("--extern={name}={}", stand_ins.join(file).display());
    let libraries = Replaced::Std.libraries();
    let for_macros = ("__selvedge", libraries[1].1);
    let libraries = libraries
        .iter()
        .chain([&for_macros])
        .filter(|(name, _)| !taken.contains(name))
        .map(library);
    libraries.chain(flags.into_iter().map(str::to_owned)).collect()
}
