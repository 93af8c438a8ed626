//! Building the stand-ins, from the source that this command carries.
//!
//! They are kept in the user's cache folder, once for each toolchain and version of
//! that source. Cargo cannot tell when they change, so the same key names the
//! folder in which tests are built.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::{include_dir, Dir, DirEntry};

use crate::cargo::{cannot_run, cargo};
use crate::process::{lines_of, Signals};
use crate::terminal::complain;

pub const PLATFORM: &str = "x86_64-unknown-linux-gnu";
/// A package leaves out any folder with a manifest, so this one has links to the members' files.
static CARRIED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried");
/// What the engine's crate mounts.
static ENGINE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/engine");
static PROTOCOL: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/protocol");
const SITE: &[u8] = include_bytes!("../../../site.rs");
/// By these the host finds the function that an access belongs to.
pub const FRAME_POINTERS: &str = "-Cforce-frame-pointers=yes";
const PROFILE: &str = "stand-ins";

/// What the stand-ins take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replaced {
    Std,
    Loom,
}

impl Replaced {
    pub fn name(self) -> &'static str {
        self.libraries()[0].0
    }

    /// Each crate, and the file that stands in for it.
    pub fn libraries(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Std => &[("std", "libselvedge_std.rlib"), ("core", "libselvedge_core.rlib")],
            Self::Loom => &[("loom", "libselvedge_loom.rlib")],
        }
    }

    fn is_among(self, checksums: &str) -> bool {
        self.libraries().iter().all(|(_, file)| checksums.contains(file))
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

fn files_in(folder: &'static Dir<'_>) -> Vec<(&'static Path, &'static [u8])> {
    let files = |entry: &'static DirEntry<'_>| match entry {
        DirEntry::Dir(inner) => files_in(inner),
        DirEntry::File(file) => vec![(file.path(), file.contents())],
    };
    folder.entries().iter().flat_map(files).collect()
}

/// The workspace's files, where the repository has them. The library's own are left out.
fn workspace() -> Vec<(PathBuf, &'static [u8])> {
    let mut files = vec![(PathBuf::from("src/site.rs"), SITE)];
    for (folder, source) in [("src/engine", &ENGINE), ("src/protocol", &PROTOCOL)] {
        files.extend(
            files_in(source).into_iter().map(|(path, bytes)| (Path::new(folder).join(path), bytes)),
        );
    }
    for (path, bytes) in files_in(&CARRIED) {
        let mut parts = path.iter();
        let place = match (parts.next().and_then(|first| first.to_str()), parts.next()) {
            (Some("sources"), Some(member)) => {
                Path::new("crates").join(member).join("src").join(parts.as_path())
            }
            (_, Some(manifest)) => {
                Path::new("crates").join(manifest).with_extension("").join("Cargo.toml")
            }
            (_, None) => Path::new("Cargo").with_extension(path.extension().unwrap_or_default()),
        };
        files.push((place, bytes));
    }
    files
}

/// A line for each library that a test's build reads: its path within `folder`, and its checksum.
fn checksums(folder: &Path) -> io::Result<String> {
    let mut lines = String::new();
    for entry in fs::read_dir(folder)?.chain(fs::read_dir(folder.join("deps"))?) {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|kind| ["rlib", "rmeta", "so"].iter().any(|known| kind == *known))
        {
            lines += &format!(
                "{} {}\n",
                path.strip_prefix(folder).unwrap_or(&path).display(),
                checksum(&path)?
            );
        }
    }
    Ok(lines)
}

fn checksum(path: &Path) -> io::Result<String> {
    Ok(format!("{:08x}", crc32c::crc32c(&fs::read(path)?)))
}

/// The libraries that are no longer as they were `recorded`.
fn damaged(folder: &Path, recorded: &str) -> Vec<PathBuf> {
    let lines = recorded.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let lines = lines.map(|(name, sum)| (folder.join(name), sum));
    lines
        .filter(|(path, sum)| checksum(path).ok().as_deref() != Some(sum))
        .map(|(path, _)| path)
        .collect()
}

/// Leaves alone what is already there, so that the second stand-in shares the first one's build.
fn unpack(root: &Path) -> io::Result<()> {
    for (path, bytes) in workspace() {
        let path = root.join(path);
        if fs::read(&path).ok().as_deref() != Some(bytes) {
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::write(path, bytes)?;
        }
    }
    Ok(())
}

impl StandIns {
    pub fn obtain(replaced: Replaced, signals: &Signals) -> Result<Self, String> {
        let version = ask_rustc("-vV")?;
        expect_supported(&version)?;
        let mut hasher = DefaultHasher::new();
        (&version, workspace()).hash(&mut hasher);
        let key = format!("{:016x}", hasher.finish());
        let root = cache()?.join(&key);
        let cannot_write = |error: io::Error| {
            format!(
                "cannot write to {}: {error}. SELVEDGE_CACHE names another folder",
                root.display()
            )
        };

        let (folder, built) = (root.join("target").join(PROFILE), root.join("built"));
        let recorded = || fs::read_to_string(&built).unwrap_or_default();
        let is_built =
            || replaced.is_among(&recorded()) && damaged(&folder, &recorded()).is_empty();
        if !is_built() {
            let lock = fs::create_dir_all(&root)
                .and_then(|()| File::create(root.join("lock")))
                .map_err(cannot_write)?;
            lock.lock().map_err(cannot_write)?;
            // Another run may have built them meanwhile.
            if !is_built() {
                let damaged = damaged(&folder, &recorded());
                let why = match damaged.is_empty() {
                    true => "once for this toolchain".to_owned(),
                    false => format!("since the cache in {} is damaged", root.display()),
                };
                complain("note", &format!("building the stand-ins for {}, {why}", replaced.name()));
                // Cargo would take a damaged file to be up to date.
                damaged.iter().for_each(|path| _ = fs::remove_file(path));
                if recorded().is_empty() {
                    let _ = fs::remove_dir_all(root.join("target"));
                }
                unpack(&root).map_err(cannot_write)?;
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
    let mut command = own_cargo.map_or_else(cargo, Command::new);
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
        "--cap-lints=allow",
        "-Cembed-bitcode=yes",
        FRAME_POINTERS,
        &format!("--remap-path-prefix={}=/rustc/selvedge", root.display()),
    ];
    command
        .current_dir(root)
        .env("RUSTC", tools.join("rustc"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    command.env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_BUILD_BUILD_DIR", root.join("target"));
    command.args(["build", "--locked", "--target-dir=target", "--profile", PROFILE]);
    command.args(replaced.libraries().iter().map(|(name, _)| format!("--package=selvedge-{name}")));
    match lines_of(command, signals).map_err(cannot_run)? {
        Some(_) => Ok(()),
        None => Err(format!("the stand-ins did not build, in {}", root.display())),
    }
}
