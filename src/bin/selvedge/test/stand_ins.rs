//! Building the runtime and the stand-ins, from the source that this command carries.
//!
//! They are kept in the user's cache folder, once for each toolchain and version of
//! that source. Cargo cannot tell when they change, so the same key names the
//! folder in which tests are built.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::{include_dir, Dir, DirEntry};

use crate::child::{cannot_run, follow, Ending, Signals};
use crate::terminal::complain;

pub const PLATFORM: &str = "x86_64-unknown-linux-gnu";
static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
const LOCK_FILE: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock"));
const PROFILE: &str = "stand-ins";

/// What the stand-ins take the place of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Replaced {
    Std,
    Loom,
}

impl Replaced {
    /// What the stand-ins in this folder are for.
    pub fn by(folder: &Path) -> Self {
        if Self::Loom.is_built_in(folder) {
            Self::Loom
        } else {
            Self::Std
        }
    }

    /// Each crate, and the file that stands in for it.
    pub fn libraries(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Std => &[("std", "libselvedge_std.rlib"), ("core", "libselvedge_core.rlib")],
            Self::Loom => &[("loom", "libselvedge_loom.rlib")],
        }
    }

    fn is_built_in(self, folder: &Path) -> bool {
        self.libraries().iter().all(|(_, file)| folder.join(file).exists())
    }

    /// The folder of the manifests, and the flag that the source is built with.
    fn source(self) -> (&'static str, &'static str) {
        match self {
            Self::Std => ("runtime/manifests", "--cfg=selvedge_runtime"),
            Self::Loom => ("loom_api/manifests", "--cfg=selvedge_loom"),
        }
    }
}

pub struct StandIns {
    pub replaced: Replaced,
    pub key: String,
    pub folder: PathBuf,
}

/// What the compiler that cargo would use here prints.
fn ask_rustc(argument: &str) -> Result<String, String> {
    let output =
        Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg(argument).output();
    let output = output.map_err(|error| format!("cannot run rustc: {error}"))?;
    if !output.status.success() {
        return Err(format!("rustc failed: {}", String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn expect_supported(version: &str) -> Result<(), String> {
    let field =
        |name: &str| version.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("unknown");
    let (host, release, least) =
        (field("host: "), field("release: "), env!("CARGO_PKG_RUST_VERSION"));
    let numbers =
        |text: &str| -> Vec<u32> { text.split('.').take(2).flat_map(str::parse).collect() };
    if host != PLATFORM {
        Err(format!("`selvedge test` runs only on x86-64 Linux with glibc, and this toolchain is for {host}"))
    } else if numbers(release) < numbers(least) {
        Err(format!(
            "`selvedge test` needs Rust {least} or later, and this crate's toolchain is {release}"
        ))
    } else {
        Ok(())
    }
}

fn cache() -> Result<PathBuf, String> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || variable("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
    let folder = variable("SELVEDGE_CACHE").or_else(|| Some(shared()?.join("selvedge")));
    let folder =
        folder.ok_or("there is no home folder to cache the stand-ins in; set SELVEDGE_CACHE")?;
    std::path::absolute(&folder)
        .map_err(|error| format!("cannot use {}: {error}", folder.display()))
}

fn hash_files(folder: &Dir<'_>, hasher: &mut DefaultHasher) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => hash_files(inner, hasher),
            DirEntry::File(file) => (file.path(), file.contents()).hash(hasher),
        }
    }
}

/// A line for each library that a test's build reads.
fn checksums(folder: &Path) -> io::Result<String> {
    let mut lines = Vec::new();
    for entry in fs::read_dir(folder)?.chain(fs::read_dir(folder.join("deps"))?) {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if path
            .extension()
            .is_some_and(|kind| ["rlib", "rmeta", "so"].iter().any(|known| kind == *known))
        {
            lines.push(format!("{} {:08x}\n", name.display(), crc32c::crc32c(&fs::read(&path)?)));
        }
    }
    lines.sort_unstable();
    Ok(lines.concat())
}

fn unpack(replaced: Replaced, root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join("src"))?;
    SOURCE.extract(root.join("src"))?;
    for manifest in SOURCE.get_dir(replaced.source().0).into_iter().flat_map(Dir::files) {
        let member =
            manifest.path().file_stem().filter(|name| *name != "workspace").unwrap_or_default();
        fs::create_dir_all(root.join(member))?;
        fs::write(root.join(member).join("Cargo.toml"), manifest.contents())?;
    }
    fs::write(root.join("Cargo.lock"), LOCK_FILE)
}

impl StandIns {
    pub fn obtain(replaced: Replaced, signals: &Signals) -> Result<Self, String> {
        let version = ask_rustc("-vV")?;
        expect_supported(&version)?;
        let mut hasher = DefaultHasher::new();
        (replaced, &version, LOCK_FILE).hash(&mut hasher);
        hash_files(&SOURCE, &mut hasher);
        let key = format!("{:016x}", hasher.finish());
        let root = cache()?.join(&key);
        let cannot_write = |error: io::Error| {
            format!(
                "cannot write to {}: {error}. SELVEDGE_CACHE names another folder",
                root.display()
            )
        };

        let (folder, built) = (root.join("target").join(PROFILE), root.join("built"));
        let is_built = || {
            let recorded = fs::read_to_string(&built);
            recorded.is_ok_and(|recorded| checksums(&folder).is_ok_and(|found| found == recorded))
        };
        if !is_built() {
            let lock = fs::create_dir_all(&root)
                .and_then(|()| File::create(root.join("lock")))
                .map_err(cannot_write)?;
            lock.lock().map_err(cannot_write)?;
            // Another run may have built them meanwhile.
            if !is_built() {
                let name = replaced.libraries()[0].0;
                let why = match built.exists() {
                    true => format!("since the cache in {} is damaged", root.display()),
                    false => "once for this toolchain".to_owned(),
                };
                complain("note", &format!("building the stand-ins for {name}, {why}"));
                // Cargo would take a damaged file to be up to date.
                let _ = fs::remove_dir_all(root.join("target"));
                unpack(replaced, &root).map_err(cannot_write)?;
                build(replaced, &root.canonicalize().map_err(cannot_write)?, signals)?;
                checksums(&folder)
                    .and_then(|sums| fs::write(&built, sums))
                    .map_err(cannot_write)?;
            }
        }
        Ok(Self { replaced, key, folder })
    }
}

fn build(replaced: Replaced, root: &Path, signals: &Signals) -> Result<(), String> {
    // Outside the user's folder, rustup would pick another toolchain.
    let tools = PathBuf::from(ask_rustc("--print=sysroot")?).join("bin");
    let own_cargo = Some(tools.join("cargo")).filter(|cargo| cargo.exists());
    let mut command = own_cargo.map_or_else(crate::child::cargo, Command::new);
    for (name, _) in env::vars_os() {
        let is_setting = |name: &str| {
            ["CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_DIR"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        if name.to_str().is_some_and(is_setting) {
            command.env_remove(name);
        }
    }
    // Frames below `/rustc` are left out of reports. Bitcode is for a user's LTO.
    let flags = [
        replaced.source().1,
        "--cap-lints=allow",
        "-Cembed-bitcode=yes",
        &format!("--remap-path-prefix={}=/rustc/selvedge", root.display()),
    ];
    command
        .current_dir(root)
        .env("RUSTC", tools.join("rustc"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    command.env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_BUILD_BUILD_DIR", root.join("target"));
    command.args(["build", "--workspace", "--target-dir=target", "--profile", PROFILE]);
    let (output, input) = io::pipe().map_err(cannot_run)?;
    command.stdout(input);
    match follow(command, output, signals, |_| ControlFlow::Continue(())).map_err(cannot_run)? {
        Ending::Succeeded => Ok(()),
        _ => Err(format!("the stand-ins did not build, in {}", root.display())),
    }
}
