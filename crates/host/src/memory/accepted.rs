//! The functions whose accesses the user has asked not to be checked for races.
//!
//! An access belongs to the innermost function on its stack that is not of std or of the stand-ins, whether
//! or not that was inlined.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use selvedge_engine::exec::Context;
use selvedge_symbols::{Executable, Symbol};

use super::regions;
use crate::process::{frames, map};

/// `hashbrown` is std's `HashMap`, and the last is the compiler's own.
const STD: [&str; 9] = [
    "core",
    "alloc",
    "std",
    "hashbrown",
    "selvedge_core",
    "selvedge_exec",
    "selvedge_host",
    "selvedge_std",
    "__rustc",
];

/// What is known of a return address. Zero is nothing.
const OF_STD: u8 = 1;
const ACCEPTED: u8 = 2;
const CHECKED: u8 = 3;

/// It is set only if some path is accepted.
static ACCEPTANCE: OnceLock<Acceptance> = OnceLock::new();

struct Acceptance {
    paths: Vec<String>,
    functions: Mutex<Functions>,
    /// By return address. A lookup is slow, so all the test's processes have the same memory for this.
    known: &'static [AtomicU8],
}

struct Functions {
    executable: Executable<'static>,
    /// In order of address. They name the code that has no debug information, such as C's.
    symbols: Vec<(Range<usize>, String)>,
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn is_std(path: &str) -> bool {
    path.starts_with("__tsan_") || STD.iter().any(|name| is_within(path, name))
}

impl Functions {
    fn load() -> io::Result<Self> {
        Ok(Self { executable: frames::mapped_executable()?, symbols: frames::names() })
    }

    /// The innermost function at a return address that is not std's.
    fn at(&self, address: usize) -> Option<String> {
        let inlined = self.executable.symbols_at(address.checked_sub(1)?);
        if !inlined.is_empty() {
            let is_other = |symbol: &Symbol| !frames::is_of_std(Path::new(&symbol.file));
            return inlined.into_iter().find(is_other).map(|symbol| symbol.function);
        }
        let before = self.symbols.partition_point(|(code, _)| code.start < address);
        let (code, path) = self.symbols[..before].last()?;
        (address <= code.end && !is_std(path)).then(|| path.clone())
    }
}

impl Acceptance {
    #[cold]
    fn look_up(&self, address: usize) -> u8 {
        Context::pause(|| {
            match self.functions.lock().unwrap_or_else(PoisonError::into_inner).at(address) {
                Some(path) if self.paths.iter().any(|parent| is_within(&path, parent)) => ACCEPTED,
                Some(_) => CHECKED,
                None => OF_STD,
            }
        })
    }

    /// `None` for an address of std's, or of a shared library's.
    fn accepts(&self, address: usize) -> Option<bool> {
        let known = self.known.get(address)?;
        if known.load(Relaxed) == 0 {
            known.store(self.look_up(address), Relaxed);
        }
        Some(known.load(Relaxed)).filter(|&known| known != OF_STD).map(|known| known == ACCEPTED)
    }
}

pub(super) fn prepare(paths: &[String]) -> io::Result<()> {
    if !paths.is_empty() {
        let (functions, size) = (Mutex::new(Functions::load()?), regions::statics().end);
        // SAFETY: the mapping is zeroed and that long, and is never unmapped.
        let known =
            unsafe { std::slice::from_raw_parts(map(0, size, libc::MAP_SHARED)?.cast(), size) };
        ACCEPTANCE.get_or_init(|| Acceptance { paths: paths.to_vec(), functions, known });
    }
    Ok(())
}

/// The function that an access with this stack belongs to.
pub(crate) fn accessor(stack: &[usize]) -> Option<String> {
    let functions = Functions::load().ok()?;
    stack.iter().find_map(|&address| functions.at(address))
}

pub(super) fn has_any() -> bool {
    ACCEPTANCE.get().is_some()
}

/// Whether the access that the caller is checking belongs to such a function.
#[inline(never)]
pub(super) fn is_caller() -> bool {
    let Some(acceptance) = ACCEPTANCE.get() else { return false };
    regions::callers().find_map(|address| acceptance.accepts(address)) == Some(true)
}
